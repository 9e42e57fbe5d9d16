"""A policy that is carried to another robot with two legs does there what it did on its own."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from handspring.envs.scene.scene import EvalSettings
from handspring.factories.kinship import carried
from handspring.factories.scene import SceneFactory
from tests import toy_robots
from tests.support import make_scene

_START = "--scene robot --robot_file auto --physics_rate 100 --leads none --character_files"


def scene_of(model, path, clip="builtin:walk"):
    path.write_text(model)
    settings = EvalSettings(from_start=True)
    return make_scene(f"{_START} {path} --motion_file {clip}", 1, evaluation=settings)


def random_policy(scene):
    rng, size, joints = np.random.default_rng(0), scene.observer.actor.size, 29
    weights = {
        "input_norm.mean": scene.observer.observe()["observation"][0] + rng.normal(0, 0.002, size),
        "input_norm.std": rng.uniform(0.5, 2, size),
        "input_norm.moments": np.ones((3, size)),
        "hidden0.kernel": rng.normal(size=(size, 8)),
        "output.kernel": rng.normal(size=(8, joints)),
        "output.bias": rng.normal(size=joints),
        "output_norm.mean": np.zeros(joints),
        "output_norm.std": rng.uniform(0.1, 0.5, joints),
        "output_norm.moments": np.zeros((3, joints)),
        "log_std": np.zeros(joints),
    }
    agent = {"networks": {"actor": {"weights": weights}}, "policy": {}, "actions": {}}
    return {"agent": agent, "environment": SceneFactory(scene.scene_spec).get_state()}


def radians(tree, scene):
    """The action after a few steps with none, by a network that has no activation."""
    for _ in range(5):
        seen = scene.step(np.zeros(scene.action_space.shape))[0]["observation"][0]
    own = tree["agent"]["networks"]["actor"]["weights"]
    hidden = (seen - own["input_norm.mean"]) / own["input_norm.std"] @ own["hidden0.kernel"]
    actions = (hidden @ own["output.kernel"] + own["output.bias"]) * own["output_norm.std"]
    return dict(zip(scene.character.joints, actions, strict=True))


@pytest.mark.slow
def test_joints_are_matched_by_place_whatever_their_names_order_and_signs(tmp_path):
    model = toy_robots.biped()
    own = scene_of(model, tmp_path / "own.xml")
    # Its first leg is the right one, its knees turn the other way, and its legs' names say nothing.
    other = re.sub(r'pos="0 (-?0\.1) -0\.08"', lambda m: f'pos="0 {-float(m[1])} -0.08"', model)
    other = other.replace('axis="0 1 0" range="-0.05 2.6"', 'axis="0 -1 0" range="-2.6 0.05"')
    other = re.sub(r"(left|right)_(hip|knee|ankle)", lambda m: f"{m[1][::-1]}_{m[2]}", other)
    scene = scene_of(other, tmp_path / "other.xml")
    tree = random_policy(own)
    wanted, got = radians(tree, own), radians(carried(tree, scene), scene)
    names = [n.replace("tfel", "right").replace("thgir", "left") for n in got]
    signed = [wanted[name] * (-1 if "knee" in name else 1) for name in names]
    assert_allclose(list(got.values()), signed, atol=0.1 * np.std(signed))


@pytest.mark.slow
def test_a_policy_is_not_carried_to_four_legs(robots, tmp_path):
    tree = random_policy(scene_of(toy_robots.biped(), tmp_path / "own.xml"))
    clip = f"{robots / 'trot.txt'} --motion_fps 60"
    dog = scene_of(toy_robots.quadruped(), tmp_path / "dog.xml", clip)
    assert carried(tree, dog) is None
    assert "anchor_error" not in dog.observation_layout()  # its program could not supply that
