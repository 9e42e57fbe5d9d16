from dataclasses import replace

import mujoco
import numpy as np
import pytest

from handspring.motion import rotations
from handspring.motion.clips.editing import slowed
from handspring.motion.feasibility.demands import Demands
from handspring.motion.feasibility.verdict import judge
from handspring.motion.loading import load_clips
from tests.motion.stands.conftest import standing


def judged(toy, clip, **limits):
    stance, motors = toy
    joints = {name: keys | limits.get(name, {}) for name, keys in motors.joints.items()}
    return judge(clip, stance.character, replace(motors, joints=joints))


def kinds(verdict):
    return {obstacle.kind for obstacle in verdict.obstacles}


@pytest.mark.parametrize("model", ["biped", "quadruped"])
def test_a_robot_can_stand_but_cannot_float(toys, model):
    stance = toys[model][0]
    verdict = judged(toys[model], standing(stance))
    assert not verdict.obstacles and verdict.slowdown == 1
    verdict = judged(toys[model], standing(stance, 0.8, z=lambda t: 0.3))
    assert kinds(verdict) == {"flight"} and verdict.slowdown is None


def test_a_robot_can_walk_and_can_fall_freely(toys, robots):
    stance = toys["biped"][0]
    assert not judged(toys["biped"], *load_clips("builtin:walk", stance.character, [])).obstacles
    jump = standing(stance, 0.6, z=lambda t: 9.81 / 2 * t * (0.6 - t))
    assert "flight" not in kinds(judged(toys["biped"], jump))


def test_a_held_arm_needs_the_torque_of_its_weight(toys):
    stance, motors = toys["biped"]
    clip = standing(stance, left_shoulder_pitch_joint=lambda t: -1.9)
    data, joint = stance.data, stance.model.joint("left_shoulder_pitch_joint")
    stance.feet(clip.qpos[0])
    mujoco.mj_comPos(stance.model, data)
    arm = stance.model.jnt_bodyid[joint.id]
    lever = data.subtree_com[arm, 0] - data.xanchor[joint.id, 0]
    weight = 9.81 * stance.model.body_subtreemass[arm] * lever
    demands = Demands(clip, stance.character, 0.04 * np.arange(5), 0.7)
    torques = demands.torques(motors.values("torque_limit"))
    assert torques[:, joint.id - 1] == pytest.approx(-weight)

    verdict = judged(toys["biped"], clip, left_shoulder_pitch_joint={"torque_limit": weight / 2})
    (obstacle,) = verdict.obstacles
    assert (obstacle.kind, obstacle.parts, verdict.slowdown) == ("torque", [joint.name], None)
    assert obstacle.size == pytest.approx(2)


def test_the_slowdown_that_is_named_is_enough_and_is_needed(toys):
    stance, slow_motor = toys["biped"][0], {"left_wrist_roll_joint": {"speed_limit": 2.0}}
    wave = standing(
        stance, 2, left_wrist_roll_joint=lambda t: 0.9 * np.sin(4 * np.clip(t - 1, 0, 1))
    )
    verdict = judged(toys["biped"], wave, **slow_motor)
    assert "speed" in kinds(verdict) and 0.9 < verdict.obstacles[0].start < 1.2
    assert 1.5 <= verdict.slowdown <= 1.75  # it turns at 1.8 times the limit
    slower = slowed(wave, stance.character, verdict.slowdown)
    assert not judged(toys["biped"], slower, **slow_motor).obstacles


@pytest.mark.slow
def test_a_lean_off_the_feet_topples_and_a_sudden_dash_slips(toys):
    stance = toys["biped"][0]
    lean = standing(
        stance, 2, left_ankle_pitch_joint=lambda t: -0.5, right_ankle_pitch_joint=lambda t: -0.5
    )
    lean.qpos[:, 3:7] = rotations.about(1, 0.5)
    lean.qpos[:, 2] -= stance.heights(stance.feet(lean.qpos[0])).min()
    assert "balance" in kinds(judged(toys["biped"], lean))
    dog = toys["quadruped"][0]
    dash = standing(dog, 1.2, x=lambda t: 8 * np.maximum(t - 0.6, 0))
    assert kinds(judged(toys["quadruped"], dash)) & {"friction", "balance"}


def test_poses_that_no_pace_mends_are_named_with_their_times(toys, monkeypatch):
    monkeypatch.setattr("handspring.motion.feasibility.verdict._DEEPEST", 0.03)  # its arms are thin
    stance = toys["biped"][0]
    clip = standing(stance, left_wrist_yaw_joint=lambda t: 1.5 * t)
    (obstacle,) = judged(toys["biped"], clip).obstacles
    assert (obstacle.kind, obstacle.parts) == ("range", ["left_wrist_yaw_joint"])
    assert (obstacle.start, obstacle.end, obstacle.size) == pytest.approx((0.78, 1, 0.5))
    hug = standing(stance, 0.3, left_shoulder_roll_joint=lambda t: -1.25)
    assert "overlap" in kinds(judged(toys["biped"], hug))
    hug.qpos[:, 3:7] = rotations.about(1, 1.1)
    assert "lean" in kinds(judged(toys["biped"], hug))


def test_a_slowed_clip_passes_through_the_same_poses(walk, humanoid):
    slow = slowed(walk, humanoid, 2)
    assert (
        slow.duration == 2 * walk.duration and slow.loop and len(slow.times) > 1.9 * len(walk.times)
    )
    same = slow.poses_within(humanoid, 2 * walk.times)
    assert np.abs(humanoid.difference(same, walk.qpos)).max() < 1e-3
