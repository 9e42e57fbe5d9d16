"""Mirror symmetry of a scene, and of the networks that are trained in it."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import handspring
from handspring.agents.policy import critic_value, policy_from_state
from tests.support import make_scene, make_world


@pytest.mark.parametrize("name", ["tracker", "imitate"])
def test_mirrored_actions_in_a_mirrored_clip_give_mirrored_observations(name, tmp_path):
    (path := tmp_path / "both.json").write_text(
        '{"Mirror": true, "Motions": [{"File": "builtin:turn_left"}]}'
    )
    scene = make_scene(f"--scene {name} --motion_file '{path}'", count=2)
    mirrors, rng = scene.mirrors(), np.random.default_rng(0)
    scene.start_from_beginning(np.array([0, 1]))
    for _ in range(3):
        action = rng.normal(0, 0.1, 28)
        seen, reward, *_ = scene.step(np.array([action, mirrors["actions"](action)]))
    assert_allclose(mirrors["inputs"](seen[0]), seen[1], atol=0.01)
    assert np.abs(seen[0] - seen[1]).max() > 1
    assert reward[0] == pytest.approx(reward[1], abs=1e-3)


@pytest.mark.slow
def test_training_keeps_the_actor_and_the_critic_symmetric():
    net = {"Layers": [7, 6], "LayerNorm": True}
    keys = {"ActorNet": net, "ActorInitOutputScale": 1, "LearnNoise": True}
    world = make_world("args/tracker.txt", settings=keys, motion_file="builtin:turn_left")
    world.iterate()
    state, mirrors = world.agent.shared_state(), world.collector.env.mirrors()
    seen = world.collector.latest.inputs[-1]
    actions, images = map(policy_from_state(state).act, (seen, mirrors["inputs"](seen)))
    assert_allclose(mirrors["actions"](actions), images, atol=1e-5)
    assert np.abs(actions - images).max() > 0.1
    assert_allclose(*(critic_value(state, x) for x in (seen, mirrors["inputs"](seen))), atol=1e-4)


def test_a_lopsided_observation_is_refused(tmp_path):
    (tmp_path / "mine.py").write_text("def hand(scene): return scene.position_of('left_wrist')")
    document = {"Observations": {"Actor": {"hand": {"Term": "mine.py:hand"}}}}
    (path := tmp_path / "scene.json").write_text(json.dumps(document))
    with pytest.raises(handspring.InputError, match="has no mirror image"):
        make_scene(f"--scene tracker --scene_file '{path}'").mirrors()


@pytest.mark.parametrize("recipe", ["dribble", "target", "heading"])
def test_a_tasks_goals_are_mirrored_with_the_body(recipe):
    scene = make_scene(f"--arg_file args/{recipe}.txt")
    layout, mirror = scene.observation_layout(), scene.mirrors()["inputs"]
    size = sum(layout.values())
    assert mirror(np.ones(size + 3))[size:].tolist() == [1, -1, 1]
    if recipe == "dribble":
        start = sum(list(layout.values())[: list(layout).index("ball_velocity")])
        assert mirror(np.ones(size + 3))[start : start + 3].tolist() == [1, -1, 1]
