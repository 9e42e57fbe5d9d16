from dataclasses import replace

import numpy as np
import pytest

from handspring.motion import rotations
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import place
from handspring.motion.clips.editing import trim
from handspring.motion.loading import load_clips
from handspring.motion.measures.check import overlaps, slips
from handspring.motion.stands.leads import is_standing, repeated, with_leads
from tests.motion.stands.conftest import standing


def posed(stance, seed):
    """A still pose somewhere on the floor, with the feet flat but apart, staggered and turned."""
    rng, clip = np.random.default_rng(seed), standing(stance, 0.2)
    angles = clip.qpos[:, 7:]
    if stance.has_soles:
        stride, spread, crouch = rng.uniform([-0.25, 0, 0], [0.25, 0.15, 0.4])
        for first, sign in ((0, 1), (6, -1)):
            pitch, roll = sign * stride, sign * spread
            angles[:, first : first + 6] += (
                pitch - crouch,
                roll,
                0,
                2 * crouch,
                -pitch - crouch,
                -roll,
            )
        angles[:, 15:] += rng.uniform(-0.15, 0.15, 14)
    else:
        angles[:, 1::3] += rng.uniform(0.1, 0.25) * np.array([1, -1, -1, 1])
    qpos = place(clip.qpos, np.r_[rng.normal(size=2), 0], np.full(11, rng.uniform(-4, 4)))
    qpos[:, 2] -= forward_kinematics(stance.character, qpos).clearance.min()
    return replace(clip, qpos=qpos)


def assert_leads_are_sound(clip, stance, speed_change):
    character, led = stance.character, with_leads(clip, stance)
    assert np.array_equal(led.qpos[led.own_frames], clip.qpos)
    assert is_standing(stance, led.qpos[led.times < 0.3])
    assert is_standing(stance, led.qpos[led.times > led.duration - 1])
    assert 0.5 < led.lead_in < 2.5 and 1.2 < led.lead_out < 3.2

    speeds = character.difference(led.qpos[:-1], led.qpos[1:]) / np.diff(led.times)[:, None]
    changes = np.abs(np.diff(speeds, axis=0))
    for join in np.flatnonzero(led.own_frames)[[0, -1]]:
        assert changes[join - 1, :3].max() < 0.1 * speed_change
        assert changes[join - 1].max() < speed_change

    added, placement = ~led.own_frames, forward_kinematics(character, led.qpos)
    assert placement.clearance[added].min() > -0.006
    for body in stance.foot_ids:
        foot = character.body_ids.tolist().index(body)
        down = added & (placement.clearance[:, foot] < 0.002)
        assert (
            rotations.length(slips(character, placement, foot)[down[1:] & down[:-1]]).sum() < 0.05
        )
    assert not [
        depth for frame, _, depth in overlaps(led, character) if added[frame] and depth > 0.02
    ]
    return led


@pytest.mark.parametrize(
    "model, seed", [("biped", 0), ("biped", 1), ("biped", 2), ("quadruped", 0)]
)
def test_a_still_pose_is_stepped_into_with_the_weight_over_the_feet(toys, model, seed):
    stance = toys[model][0]
    led = assert_leads_are_sound(posed(stance, seed), stance, 1.0)
    poses = led.qpos[~led.own_frames & (led.times < led.lead_in)]
    com = forward_kinematics(stance.character, poses).com
    push = np.diff(com[::2], 2, axis=0) / 0.04**2 + [0, 0, 9.81]
    pressures = com[::2][1:-1, :2] - com[::2][1:-1, 2:] * push[:, :2] / push[:, 2:]
    ways, lifted = np.exp(2j * np.pi * np.arange(16) / 16).view(float).reshape(-1, 2).T, 0
    for pose, pressure in zip(poses[::2][1:-1], pressures, strict=True):
        feet = stance.feet(pose)
        down = stance.heights(feet) < 0.012
        corners = (feet.tips[:, None] + stance.corners(feet.quats))[down].reshape(-1, 3)
        assert ((corners[:, :2] - pressure) @ ways).max(axis=0).min() > -0.025
        lifted += not down.all()
    assert lifted


@pytest.mark.parametrize("start", [0.1, 0.35])
def test_a_walk_is_joined_and_left_at_its_own_speed(toys, robots, start):
    stance = toys["biped"][0]
    (walk,) = load_clips("walk.csv", stance.character, [robots], fps=60)
    assert_leads_are_sound(trim(walk, stance.character, start, start + 0.6), stance, 3.5)


def test_feet_that_are_in_place_take_no_step_and_leads_are_not_added_twice(toys):
    stance = toys["biped"][0]
    led = with_leads(standing(stance, left_shoulder_pitch_joint=lambda t: -0.5 - t), stance)
    assert max(stance.heights(stance.feet(pose)).max() for pose in led.qpos[::3]) < 0.002
    assert np.array_equal(with_leads(led, stance).qpos, led.qpos)


def test_an_end_that_is_lying_down_gets_no_lead(toys, caplog):
    stance = toys["biped"][0]
    clip = standing(stance, 0.2, left_elbow_joint=lambda t: -0.5)
    clip.qpos[5:, 2:7] = 0.09, *rotations.about(1, np.pi / 2)
    led = with_leads(clip, stance)
    assert led.lead_in and not led.lead_out and "--end" in caplog.text


def test_a_repeated_loop_carries_on_from_each_cycle(toys):
    stance = toys["biped"][0]
    loop = replace(standing(stance, 0.5, x=lambda t: 2 * t), loop=True)
    thrice = repeated(loop, stance.character, 3)
    assert not thrice.loop and thrice.duration == 1.5 and len(thrice.times) == 76
    assert thrice.qpos[:, 0] == pytest.approx(2 * thrice.times)
