"""Working out a set from a motion, and keeping its steps through an import."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from handspring.envs.entities.physics import Entities, build_model
from handspring.motion import rotations
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import place
from handspring.motion.loading import load_clips
from handspring.motion.retarget.feet import plant_feet
from handspring.motion.retarget.humanoid import Humanoid
from handspring.motion.sets.finding import find_set
from handspring.motion.sets.ground import place_on_set, set_geoms
from handspring.motion.sets.props import SKIN
from tests.motion.sets.scenes import ANKLE, DT, SEAT, climbing, posed, sitting


def tops(props):
    return [prop.pieces[0][:, 2].max() + SKIN for prop in props]


def model_with(humanoid, props):
    return build_model(replace(Entities.alone(humanoid), set=props), 4)


def deepest(model, poses):
    data, depths = mujoco.MjData(model), [0.0]
    for data.qpos in poses:
        mujoco.mj_fwdPosition(model, data)
        depths += list(-data.contact.dist[set_geoms(model)[data.contact.geom].any(axis=1)])
    return max(depths)


@pytest.mark.parametrize("heights", [(0.17, 0.34, 0.51), (0.09, 0.18, 0.18), (0.2, 0, 0)])
def test_each_footprint_gets_a_step_that_the_body_never_enters(humanoid, heights):
    poses = climbing(humanoid, heights)
    poses = place(poses, np.array([3.0, -2, 0]), np.full(len(poses), 0.6))
    props = find_set(humanoid, poses, DT)
    assert_allclose(tops(props), sorted({*heights} - {0}), atol=0.005)
    model = model_with(humanoid, props)
    assert deepest(model, poses[::2]) < 0.01
    assert place_on_set(humanoid, poses, model).clearance.min(axis=1).max() < 0.01


def test_a_sitter_gets_a_seat_and_a_squatter_gets_none(humanoid):
    (seat,) = props = find_set(humanoid, sitting(humanoid), DT)
    assert seat.name == "seat_1" and tops(props) == pytest.approx([SEAT], abs=0.01)
    ankles = [0.1, 0.12, ANKLE], [0.1, -0.12, ANKLE]
    assert not find_set(humanoid, posed(humanoid, [0, 0, 0.47], ankles, pitch=0.4), DT)


def test_a_foot_that_is_held_in_the_air_gets_no_step(humanoid):
    poses = posed(humanoid, [0, 0.05, 0.85], ([-0.03, 0.05, ANKLE], [0.2, -0.1, 0.4]))
    assert not find_set(humanoid, poses, DT)


@pytest.mark.parametrize(("overshoot", "steps"), [(0.0, 0), (0.15, 1)], ids=["hangs", "lands"])
def test_only_a_jump_that_comes_down_gets_a_step(humanoid, overshoot, steps):
    ankles = [-0.03, 0.1, ANKLE], [-0.03, -0.1, ANKLE]
    poses = posed(humanoid, [0, 0, 0.85], ankles, seconds=1.5)
    times = DT * np.arange(len(poses))
    poses[:, 0] += np.interp(times, [0.4, 0.8], [0, 0.5])
    poses[:, 2] += np.interp(times, [0.3, 0.6, 0.8], [0, 0.3 + overshoot, 0.3])
    assert len(find_set(humanoid, poses, DT)) == steps


def test_hands_that_carry_a_plank_get_something_to_lean_on(humanoid):
    poses = np.tile(humanoid.model.qpos0, (60, 1))
    poses[:, 3:7] = rotations.about(1, 0.9)
    for side in ("left", "right"):
        poses[:, Humanoid(humanoid, "").columns(f"{side}_shoulder")] = rotations.about(1, -1.1)
    clearance = forward_kinematics(humanoid, poses[:1]).clearance[0]
    poses[:, 2] -= clearance.min()
    props = find_set(humanoid, poses, DT)
    hand = clearance[humanoid.bodies.index("left_wrist")] - clearance.min()
    assert props and all(prop.name.startswith("rail") for prop in props)
    assert_allclose(tops(props), hand, atol=0.01)


def test_no_step_stands_where_the_body_later_walks(humanoid):
    over, through = climbing(humanoid, (0.2, 0, 0)), climbing(humanoid, (0, 0, 0))
    poses = np.r_[over, through]
    assert deepest(model_with(humanoid, find_set(humanoid, over, DT)), through[::3]) > 0.02
    assert deepest(model_with(humanoid, find_set(humanoid, poses, DT)), poses[::3]) < 0.01


@pytest.mark.parametrize("name", ["builtin:walk", "builtin:run"])
def test_a_clip_on_flat_ground_gets_no_prop(humanoid, name):
    (clip,) = load_clips(name, humanoid, [])
    assert not find_set(humanoid, clip.poses(humanoid, DT * np.arange(120)), DT)


@pytest.mark.parametrize(
    "heights",
    [(0.17, 0.34, 0.51, 0.51), (0.3, *[0.3] * 9), 0.058 * np.arange(1, 9)],
    ids=["stairs", "mostly on a platform", "a ramp"],
)
def test_an_import_plants_the_feet_at_their_own_heights(humanoid, heights):
    poses = climbing(humanoid, heights)
    shaky = poses.copy()
    shaky[:, 2] += 0.3 + 0.008 * np.sin(9 * DT * np.arange(len(poses)))
    planted = plant_feet(shaky, Humanoid(humanoid, ""), DT)
    feet = [humanoid.bodies.index(f"{side}_ankle") for side in ("left", "right")]
    wanted, found = (forward_kinematics(humanoid, q).clearance[:, feet] for q in (poses, planted))
    # Anything lower is taken for the floor.
    standing = np.isin(wanted.round(4), np.round([0, *(h for h in heights if h > 0.07)], 4))
    assert np.quantile(np.abs(found - wanted)[standing], 0.9) < 0.012
    last = found[-30:].min(axis=1)
    assert np.ptp(last[-10:]) < 0.002
