"""Scene files, and the terms that they name."""

import json

import mujoco
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from numpy.testing import assert_allclose, assert_array_equal

import handspring
from handspring.cli import main
from handspring.envs.protocols import EnvSpec
from handspring.envs.scene import scene_file
from handspring.envs.scene.scene import EvalSettings
from handspring.envs.scene.scene_file import read_scene_file
from handspring.envs.terms import catalog
from handspring.envs.terms.entries import KINDS
from handspring.reference import scene_schema
from handspring.storage.logs import read_log
from tests.support import TESTS, make_scene, refusal, train_tiny, weights

STILL = np.zeros((4, 28))


def own(name, **keys):
    return {"Term": f"{TESTS / 'toy_terms.py'}:{name}"} | keys


@pytest.fixture
def write(tmp_path):
    def write_file(document):
        (path := tmp_path / "scene.json").write_text(json.dumps(document))
        return path

    return write_file


@pytest.fixture
def edited(write):
    def make(document, words="--scene imitate", **options):
        return make_scene(f"{words} --scene_file '{write(document)}'", **options)

    return make


def test_an_added_reward_joins_the_others_and_each_is_logged(edited):
    plain = make_scene("--scene imitate")
    scene = edited({"Rewards": {"tall": own("height", Weight=-2, Above=0.5), "root": None}})
    paid, before = scene.step(STILL)[1], plain.step(STILL)[1]
    tall, root = -2 * (scene.root_pos[:, 2] - 0.5), 0.2 * plain.rewards.terms["root"]()
    assert_allclose(paid, before + tall - root)
    log = scene.pool(lambda values: values)
    names = ["pose", "velocity", "end_effectors", "center_of_mass", "tall"]
    assert list(log) == [f"reward/{name}" for name in names]
    assert_allclose([log["reward/tall"], sum(log.values())], [tall.mean(), paid.mean()])


def test_values_have_bounds_only_while_every_reward_has(edited):
    assert edited({"Rewards": {"torque": {"Weight": -0.5}}}).reward_bounds == (-0.5, 1, 0, 1)
    assert edited({"Rewards": {"alive": {"Weight": 2}}}).reward_bounds == (0, 3, 0, 3)
    assert edited({"Rewards": {"action_rate": {"Weight": -1}}}).reward_bounds is None
    assert edited({"Rewards": {"tall": own("height")}}).reward_bounds is None


def test_keys_merge_with_the_presets_in_any_letter_case(edited):
    scene = edited({"base": "Heading_AMP", "COMMANDS": {"Heading": {"tarspeed": 3}}}, "--seed 0")
    assert_array_equal(scene.commands["heading"].speed, 3)
    scene = edited({"Rewards": {"pose": {"scale": 0}}})
    scene.step(STILL)
    assert scene.pool(lambda values: values)["reward/pose"] == pytest.approx(0.5)


@pytest.mark.parametrize("outcome", ["failure", "success", "timeout"])
def test_a_termination_ends_episodes_by_name(edited, outcome):
    scene = edited({"Terminations": {"late": own("late", Steps=2, Outcome=outcome)}})
    assert not scene.step(STILL)[2].any() and scene.ended_by(0) is None
    _, reward, terminated, truncated, info = scene.step(STILL)
    seen = [terminated.all(), truncated.all(), info["success"].all(), reward.all()]
    assert seen == [
        outcome != "timeout",
        outcome == "timeout",
        outcome == "success",
        outcome != "failure",
    ]
    assert scene.ended_by(0) == "late"
    log = scene.pool(lambda values: values)
    assert (log["termination/late"], log["termination/fall"]) == (1, 0)


def test_the_critic_sees_clean_values_and_its_own_terms(edited):
    actor = {"hinge_angles": {"Noise": 0.5}}
    document = {"Observations": {"Actor": actor, "Critic": {"tall": own("height", Above=1)}}}
    scene, words = edited(document, "--scene target_amp", count=200), "--scene target_amp"
    seen = scene.step(np.zeros((200, 28)))[0]
    critic, size = seen["critic_observation"], seen["observation"].shape[1]
    assert_allclose(critic[:, size], scene.root_pos[:, 2] - 1, atol=1e-6)
    assert_array_equal(critic[:, size + 1 :], seen["desired_goal"])
    deviations = np.std(seen["observation"] - critic[:, :size], axis=0)
    assert_allclose(deviations[deviations > 0], [0.5] * 4, rtol=0.2)
    assert len(EnvSpec.of(scene).critic_inputs.offset) == critic.shape[1]
    tested = edited(document, words, evaluation=EvalSettings()).step(STILL)[0]
    assert_array_equal(tested["observation"], tested["critic_observation"][:, :size])


def test_a_terms_history_is_oldest_first(edited):
    scene = edited({"Observations": {"Actor": {"last_action": {"History": 3}}}})
    assert list(scene.observation_layout().items())[-1] == ("last_action", 84)
    scene.step(STILL + 0.1)
    assert_allclose(scene.step(STILL + 0.2)[0][0, -84:], np.repeat([0, 0.1, 0.2], 28))


def test_tracking_can_have_a_discriminator(edited):
    assert not EnvSpec.of(make_scene("--scene imitate")).imitable
    scene = edited(
        {"Observations": {"Discriminator": {"joint_offsets": {}, "tall": own("height")}}}
    )
    spec, expert = EnvSpec.of(scene), scene.expert_features(np.random.default_rng(0), 4)
    assert spec.imitable and spec.has_task_reward
    assert scene.step(STILL)[-1]["features"].shape == expert.shape == (4, 2 * (42 + 1))
    assert_allclose(expert[:, 42], 0.85, atol=0.05)


def test_events_happen_when_they_are_due(edited):
    def counts(timing, **options):
        document = {"Commands": {"marks": own("Marks")}, "Events": {"mark": own("mark", **timing)}}
        scene = edited(document, "--scene imitate --time_lim_max 0.2", **options)
        for _ in range(7):
            scene.step(STILL)
        return set(scene.commands["marks"].count)

    assert counts({"At": "startup"}) == {1}
    assert counts({"At": "reset"}) == {2}
    assert counts({"Every": [2 / 30, 2 / 30]}) == {3}
    assert counts({"At": "reset"}, evaluation=EvalSettings()) == {0}
    assert counts({"At": "reset", "During": "always"}, evaluation=EvalSettings()) == {1}


def test_a_push_changes_the_velocity_by_its_speed(edited):
    pushed = edited({"Events": {"push": {"At": "reset", "Speed": 2}}})
    change = pushed.state.com_vel - make_scene("--scene imitate").state.com_vel
    assert_allclose(np.linalg.norm(change, axis=1), 2)


def test_an_episodes_first_velocity_is_its_start_states():
    scene = make_scene("--scene imitate --time_lim_max 0.3")
    for _ in range(9):
        scene.step(STILL)
    assert not scene.steps.any()
    assert_allclose(scene.velocity, scene.state.com_vel, atol=1e-9)


def test_torques_are_those_that_mujoco_applies():
    scene = make_scene("--scene imitate")
    assert not scene.torques.any()
    scene.simulate(np.random.default_rng(0).normal(0, 1, STILL.shape))
    model, data = scene.sim.model, mujoco.MjData(scene.sim.model)
    for state, torques in zip(scene.sim.batch.state, scene.torques, strict=True):
        mujoco.mj_setState(model, data, state, mujoco.mjtState.mjSTATE_INTEGRATION)
        mujoco.mj_forward(model, data)
        assert_allclose(torques, data.qfrc_actuator[6:], atol=1e-6)


def test_the_general_rewards_by_hand(edited):
    scene = edited({"Rewards": {"action_rate": {}, "foot_slide": {}}})
    terms = scene.rewards.terms
    scene.step(STILL + 0.1)
    assert not terms["action_rate"]().any()
    scene.step(STILL - 0.1)
    assert_allclose(terms["action_rate"](), 28 * 0.2**2)
    scene.entity.on_floor[:], scene.entity.body_vel[:] = np.arange(15) < 2, [3, 4, 5]
    assert_allclose(terms["foot_slide"](), 2 * 25)
    assert catalog.OBSERVATIONS["contacts"](scene, ["neck", "root"])[0].tolist() == [0, 1]


@pytest.mark.parametrize("frame", ["heading", "root"])
def test_a_local_frame_hides_which_way_the_character_faces(edited, frame):
    names = ["root_velocity", "root_angular_velocity", "com_velocity", "joint_offsets"]
    actor = {name: {"Frame": frame} for name in names} | {"up_direction": {}}
    words = "--scene heading_amp --enable_rand_rot_reset"
    plain, turned = (edited({"Observations": {"Actor": actor}}, f"{words} {on}") for on in (0, 1))
    assert np.ptp(turned.heading) > 1
    assert_allclose(*(s.observer.observe()["observation"] for s in (plain, turned)), atol=1e-5)


@pytest.mark.slow
def test_a_run_with_every_kind_of_term_resumes_exactly_and_exports(write, tmp_path, capsys):
    actor = {"wander": own("Wander", Noise=0.1, History=2)}
    path = write({
        "Observations": {"Actor": actor, "Critic": {"tall": own("height")}},
        "Rewards": {"wander": own("Wander", Weight=-0.01, Stride=2), "action_rate": {"Weight": -1}},
        "Events": {"push": {"Every": [0.1, 0.3]}},
    })  # fmt: skip
    whole = train_tiny("args/ppo.txt", tmp_path / "whole", scene_file=path)
    run = train_tiny("args/ppo.txt", tmp_path / "run", scene_file=path, max_iters=1)
    for words in (["eval", run], ["train", "--resume", "--output_path", run]):
        assert f"add --scene_file {path}" in refusal(capsys, *words)
    handspring.train(output_path=run, resume=True, scene_file=path, max_iters=2)
    assert weights(run) == weights(whole)
    assert {"reward/pose", "reward/wander", "termination/fall"} < set(read_log(run / "log.csv")[0])
    assert handspring.evaluate(run, 1, scene_file=path)["length_mean"] > 1

    main(["export", str(run), "-o", str(tmp_path / "policy.onnx")])
    facts = {fact.key: fact.value for fact in onnx.load(tmp_path / "policy.onnx").metadata_props}
    assert json.loads(facts["observation_layout"])[-1] == ["wander", 2]
    write(json.loads(path.read_text()) | {"Events": {}})
    words = ["train", "--resume", "--output_path", run, "--scene_file", path]
    assert "terms differs" in refusal(capsys, *words)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"Reward": {}}, "Did you mean Rewards?"),
        ({"Base": "imitat"}, "Did you mean imitate?"),
        ({"Rewards": {"action_rat": {}}}, "Did you mean action_rate?"),
        ({"Rewards": {"pose": {"Wieght": 1}}}, "Rewards.pose.Wieght. Did you mean Weight?"),
        ({"Rewards": {"pose": 1}}, "Rewards.pose"),
        ({"Rewards": {"pse": None}}, "no pse to remove. Did you mean pose?"),
        ({"Rewards": {"=a": own("height")}}, "cannot name a term"),
        ({"Rewards": {"a": own("height", Above="high")}}, "Rewards.a.Above"),
        ({"Rewards": {"a": own("hieght")}}, "Did you mean height?"),
        ({"Rewards": {"a": {"Term": "gone.py:a"}}}, "gone.py: no such file"),
        ({"Rewards": {"a": own("column")}}, "Rewards.a: must return an array with one number"),
        ({"Rewards": {"a": own("not_a_number")}}, "Rewards.a: gave nan"),
        ({"Rewards": {"a": own("reserved")}}, "called weight"),
        ({"Rewards": {"a": own("np")}}, "must be a function or a subclass"),
        ({"Rewards": {"heading": {}}}, "Rewards.heading: it needs the heading command"),
        ({"Rewards": {f"a{i}": {"Term": "alive"} for i in range(257)}}, "limit of 256"),
        ({"Commands": {"clip": None}}, "needs the clip command"),
        ({"Terminations": {"a": own("late")}}, "Steps: this key is required"),
        ({"Observations": {"Actor": {"a": own("swapped")}}}, "one row for each"),
        ({"Observations": {"Actor": {"a": own("not_a_number")}}}, "Actor.a: gave nan"),
        ({"Observations": {"Discriminator": {"a": own("late", Steps=1)}}}, "scene.steps"),
        ({"Events": {"push": {}}}, "say when it happens"),
    ],
)
def test_a_bad_scene_file(document, message, write, tmp_path, capsys):
    words = ["--arg_file", "args/ppo.txt", "--output_path", tmp_path / "run"]
    assert message in refusal(capsys, "train", *words, "--scene_file", write(document))
    assert not (tmp_path / "run").exists()


def test_a_reward_that_turns_to_nan_stops_an_evaluation(write, capsys):
    path = write({"Rewards": {"a": own("not_a_number", After=4)}})
    assert "Rewards.a: gave nan" in refusal(capsys, "eval", "walk", "--scene_file", path)


def test_another_tasks_key_warns(caplog):
    make_scene("--scene heading_amp --tar_speed 2")
    assert not caplog.text
    make_scene("--scene heading_amp --ball_radius 2")
    assert "No effect in the heading_amp scene" in caplog.text and "--ball_radius" in caplog.text


NAMES = st.sampled_from([*catalog.REWARDS, "push", "clip", "fall", "Term", "Weight", "Every", "x"])
JSON = st.recursive(
    st.none() | st.booleans() | st.floats(-3, 3) | NAMES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
)


@pytest.mark.slow
@given(
    st.dictionaries(
        st.sampled_from([*KINDS, "Base", "Entities"]), st.dictionaries(NAMES, JSON), max_size=2
    )
)
def test_any_scene_file_loads_or_is_refused(tmp_path_factory, document):
    (path := tmp_path_factory.getbasetemp() / "fuzzed.json").write_text(json.dumps(document))
    try:
        terms = scene_file.edited({}, read_scene_file(path, []).terms, str(path))
        entries = scene_file.check_terms(terms, str(path))
    except handspring.InputError as error:
        assert str(path) in str(error)
    else:
        assert {k: set(v) for k, v in entries.items() if v} == {
            k: {name.lower() for name in v} for k, v in document.items() if v and k != "Entities"
        }


def test_the_schema_checks_a_terms_own_keys():
    is_valid = Draft202012Validator(scene_schema()).is_valid
    assert is_valid({"Rewards": {"pose": {"Scale": 1}, "root": None, "mine": own("height")}})
    assert not is_valid({"Rewards": {"pose": {"Scale": -1}}})
    assert not is_valid({"Observations": {"Actor": {"mine": {"History": 0}}}})
