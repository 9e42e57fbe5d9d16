"""Scenes with several characters and props, and the order in which a scene's sources count."""

import json

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import handspring
from handspring.config.options import options_from
from handspring.envs.entities.physics import Entities, build_model, build_spec
from handspring.envs.scene.scene import EvalSettings
from handspring.evaluation.trained import open_trained
from handspring.factories.choosing import load_factory
from handspring.storage.folder import open_checkpoint
from tests.support import make_scene, refusal, train_tiny, weights

BOX = {"Shape": "box", "Size": [0.15, 0.15, 0.15], "Mass": 2, "Position": [0.9, 0, 0.5]}
PARTNER = {"Character": "builtin:humanoid", "Motion": "builtin:jog", "Position": [0, 2]}
DUET = {
    "Entities": {"partner": PARTNER, "box": BOX},
    "Commands": {"partner_clip": {"Term": "clip", "Entity": "partner"}},
    "Actions": {"partner": {"Term": "joint_targets", "Entity": "partner", "Mode": "residual"}},
    "Observations": {
        "Actor": {
            "box": {"Term": "entity_state", "Of": "box"},
            "partner_angles": {"Term": "hinge_angles", "Entity": "partner"},
        }
    },
    "Rewards": {"partner_pose": {"Term": "pose", "Entity": "partner"}},
    "Events": {"gains": {"At": "reset", "Entity": "partner"}, "latency": {"At": "reset"}},
}


@pytest.fixture
def write(tmp_path):
    def write_file(document):
        (path := tmp_path / "scene.json").write_text(json.dumps(document))
        return path

    return write_file


def test_physics_needs_only_the_entities_and_survives_as_text(humanoid):
    spec = build_spec(Entities.alone(humanoid), 2)
    model, again = build_model(Entities.alone(humanoid), 2), spec.compile()
    assert (model.nq, model.nu) == (again.nq, again.nu) == (43, 36)
    assert_allclose(mujoco.MjModel.from_xml_string(spec.to_xml()).geom_solref[:, 0], 1 / 30, 1e-4)


def test_each_of_two_humanoids_moves_as_it_would_alone(write):
    settings = {"evaluation": EvalSettings(from_start=True), "count": 2}
    duet = make_scene(f"--scene imitate --scene_file {write(DUET)}", **settings)
    alone = [
        make_scene(f"--scene imitate --motion_file builtin:{c}", **settings)
        for c in ("walk", "jog")
    ]
    assert duet.single_action_space.shape == (56,) and duet.sim.model.nq == 2 * 43 + 7
    for actions in np.random.default_rng(0).normal(0, 0.1, (3, 2, 56)):
        observation = duet.step(actions)[0]
        for scene, own in zip(alone, np.hsplit(actions, 2), strict=True):
            scene.step(own)
    partner = duet.views["partner"]
    assert_allclose(duet.state.qpos, alone[0].state.qpos, atol=1e-3)
    assert_allclose(partner.state.qpos[:, 2:], alone[1].state.qpos[:, 2:], atol=1e-3)
    assert_allclose(partner.root_pos - alone[1].root_pos, [[0, 2, 0]] * 2, atol=1e-3)
    assert_array_equal(partner.contacts, alone[1].contacts)
    assert_allclose(partner.torques, alone[1].torques, atol=0.5)
    assert_allclose(observation[:, -4:], partner.state.qpos[:, duet.character.hinge_columns], 1e-5)
    assert_allclose(duet.rewards.terms["partner_pose"](), alone[1].rewards.terms["pose"](), 1e-3)


def test_a_loose_box_falls_is_kicked_and_returns_with_the_next_episode(write):
    options = options_from(scene_file=write({"Entities": {"box": BOX}}))
    trained = open_trained("walk", options)
    scene = trained.make_env(1, EvalSettings(from_start=True))
    policy, box, places = trained.policy_for(scene), scene.find_entity("box"), []
    observation, _ = scene.reset(seed=0)
    for _ in range(45):
        observation = scene.advance(policy.act(observation))[0]
        places.append(box.qpos[0, :3].copy())
    assert places[10][2] < 0.2 and places[-1][0] > places[10][0] + 0.05
    scene.reset()
    assert_allclose(box.qpos[0, :3], BOX["Position"])


def test_a_fixed_prop_is_ground_and_an_undriven_character_holds_its_pose(write):
    stage = {"Shape": "box", "Size": [0.5, 0.5, 0.02], "Position": [0, 2, 0]}
    statue = {"Character": "builtin:humanoid", "Position": [0, 2]}
    scene = make_scene(
        f"--scene imitate --scene_file {write({'Entities': {'a': stage, 'b': statue}})}"
    )
    for _ in range(10):
        scene.advance(np.zeros((4, 28)))
    view = scene.views["b"]
    assert scene.sim.model.nq == 86 and (view.contacts.sum(axis=1) == 2).all()
    assert (view.body_positions[..., 2].min(axis=1) > 0.03).all()
    assert_allclose(view.joint_angles, [view.character.model.qpos0[7:]] * 4, atol=0.1)


def test_a_copy_of_a_character_goes_on_as_the_original_does(write):
    scene, sources = make_scene(f"--scene imitate --scene_file {write(DUET)}", 2), np.array([1, 1])
    scene.step(np.random.default_rng(0).normal(0, 0.2, (2, 56)))
    scene.set_state(scene.state_of_copies(sources))  # latency's buffer is two deep, like the batch
    scene.advance(np.zeros((2, 56)))
    assert_array_equal(*scene.sim.batch.qpos)


def test_two_humanoids_and_a_box_train_resume_and_replay_from_the_checkpoint(write, tmp_path):
    path = write(DUET)
    whole = train_tiny("args/ppo.txt", tmp_path / "whole", scene_file=path)
    run = train_tiny("args/ppo.txt", tmp_path / "run", scene_file=path, max_iters=1)
    path.unlink()
    handspring.train(output_path=run, resume=True, max_iters=2)
    assert weights(run) == weights(whole)
    assert handspring.evaluate(run, 1)["length_mean"] > 1


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"Entities": {"character": BOX}}, "the flags describe character"),
        ({"Entities": {"a": BOX | {"Size": [1]}}}, "Size of a box has 3"),
        ({"Entities": {"a": PARTNER | {"Mocion": "x"}}}, "Did you mean Motion?"),
        ({"Entities": {f"a{i}": BOX for i in range(65)}}, "at most 64"),
        ({"Rewards": {"pose": {"Entity": "nobody"}}}, "no character is called nobody"),
        ({"Observations": {"Actor": {"entity_state": {"Of": "b"}}}}, "no character or loose prop"),
        ({"Actions": {"joint_targets": None}}, "needs an action"),
        ({"Actions": {"again": {"Term": "joint_targets"}}}, "first action, and no other"),
    ],
)
def test_a_bad_entity_or_action(document, message, write, capsys):
    assert message in refusal(capsys, "eval", "walk", "--scene_file", write(document))


def test_a_typed_flag_beats_the_scene_file_which_beats_the_arg_file(write, tmp_path):
    def speed(words):
        return make_scene(f"--arg_file {recipe} {words}").commands["heading"].speed[0]

    (recipe := tmp_path / "recipe.txt").write_text("--scene heading_amp --tar_speed 2")
    edit = f"--scene_file {write({'Commands': {'heading': {'TarSpeed': 3}}})}"
    assert [speed(words) for words in ("", edit, f"{edit} --tar_speed 1")] == [2, 3, 1]


def test_a_typed_flag_edits_a_stored_scene_and_leaves_the_rest():
    was, now = (
        open_trained("run", options_from(**o)).factory.spec.terms
        for o in ({}, {"sync_char_root_rot": True})
    )
    assert (
        now["Commands"]["clip"]
        == was["Commands"]["clip"] | {"SyncHeading": True}
        != was["Commands"]["clip"]
    )
    assert now | {"Commands": None} == was | {"Commands": None}


@pytest.mark.parametrize("place", ["terms", "edits"])
def test_a_checkpoint_never_chooses_code_to_run(place, tmp_path):
    (code := tmp_path / "code.py").write_text("raise SystemExit('it ran')")
    stored, name = open_checkpoint("walk")["environment"], f"{code}:reward"
    stored[place]["Rewards"] = {"a": {"Term": name}} if place == "terms" else {name: {}}
    with pytest.raises(handspring.InputError, match="is not run unless you name it"):
        load_factory(options_from(**{"scene": "imitate"} if place == "edits" else {}), stored)


@pytest.mark.slow
def test_a_null_critic_takes_the_presets_away(robots, write):
    words = f"--arg_file args/g1.txt --character_files {robots / 'biped.xml'} --motion_fps 60 "
    words += f"--motion_file {robots / 'walk.csv'}"
    plain = f"{words} --scene_file {write({'Observations': {'Critic': None}})}"
    assert make_scene(words).critic_scaling() and not make_scene(plain).critic_scaling()


@pytest.mark.slow
def test_a_command_may_be_listed_before_one_that_it_needs(write):
    commands = {"matched_clip": {}, "clip": None}
    words = "--scene tracker --motion_file args/datasets/steering.json --scene_file"
    scene = make_scene(f"{words} {write({'Commands': commands | {'heading': {}}})}")
    assert list(scene.commands) == ["heading", "matched_clip"]
    with pytest.raises(handspring.InputError, match="matched_clip: it needs the heading command"):
        make_scene(f"{words} {write({'Commands': commands})}")
