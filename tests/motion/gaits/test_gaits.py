"""A clip's style, steered to any command."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from handspring.base.errors import InputError
from handspring.base.paths import DATA_ROOT
from handspring.motion import rotations
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.characters.robot import read_robot
from handspring.motion.clips import editing
from handspring.motion.clips.clip import Clip, place
from handspring.motion.gaits.legs import Legs
from handspring.motion.gaits.steered import SteeredGait
from handspring.motion.gaits.strides import travelled
from handspring.motion.gaits.style import style_of
from handspring.motion.loading import load_character, load_clips
from tests import toy_robots

RANGES = np.array([[-0.5, 1], [-0.5, 0.5], [-1, 1]])
PHASES = np.arange(100) / 100
FILES = {"biped": ("walk.csv", "g1"), "quadruped": ("builtin:trot", "go2")}


def load(robots, kind):
    character, (motion, robot) = load_character(f"{kind}.xml", [robots]), FILES[kind]
    (clip,) = load_clips(motion, character, [robots], fps=60)
    stand = character.model.qpos0.copy()
    stand[7:] = read_robot(DATA_ROOT / f"args/robots/{robot}.json", character).values("default")
    return character, replace(clip, loop=True), stand


@pytest.fixture(scope="module", params=["quadruped", pytest.param("biped", marks=pytest.mark.slow)])
def steered(request, robots):
    character, clip, stand = load(robots, request.param)
    return character, SteeredGait(character, clip, stand, RANGES, period=0.5), stand


def cycle(gait, command, phases=PHASES):
    """Its states, and its poses in the world."""
    commands = np.tile(command, (len(phases), 1))
    states = gait.states(commands, phases, np.ones(len(phases)))
    return states, place(states.qpos, *travelled(commands, phases * gait.period))


@pytest.mark.parametrize("seed", range(4))
def test_planted_feet_stay_still_and_the_others_clear_the_floor(steered, seed):
    character, gait, _ = steered
    legs, command = Legs(character), np.random.default_rng(seed).uniform(*RANGES.T)
    states, poses = cycle(gait, command)
    placement = forward_kinematics(character, poses)
    places = legs.ends(placement)[0]
    heights, step = places[..., 2] - legs.ankle_height, gait.period / len(PHASES)
    speeds = rotations.length(np.gradient(places[..., :2], step, axis=0))
    assert (np.mean(heights < 0.004, axis=0) > 0.3).all() and (heights.max(axis=0) > 0.04).all()
    assert np.median(speeds[heights < 0.004]) < 0.04 and placement.clearance.min() > -0.007
    assert_allclose(states.qvel[:, [0, 1, 5]].mean(axis=0), command, atol=0.02)
    assert_allclose(states.com_vel.mean(axis=0)[:2], command[:2], atol=0.03)
    assert np.abs(np.gradient(poses[:, 7:], step, axis=0) - states.qvel[:, 6:]).mean() < 0.15


def test_the_mirrored_command_gives_the_mirrored_gait(steered):
    character, gait, _ = steered
    own = cycle(gait, [0.4, 0.3, -0.6])[0].qpos
    other = cycle(gait, [0.4, -0.3, 0.6], PHASES + 0.5)[0].qpos
    assert_allclose(editing.mirror(Clip("", PHASES, own, True), character).qpos, other, atol=2e-3)


def test_it_fades_to_the_stand_on_the_floor(steered):
    character, gait, stand = steered
    still = gait.states(np.ones((1, 3)), np.array([0.3]), np.zeros(1))
    assert_allclose(still.qpos[0, 3:], stand[3:])
    assert not still.qvel.any()
    assert abs(forward_kinematics(character, still.qpos).clearance.min()) < 1e-9


@pytest.mark.slow
def test_the_style_is_the_clips_wherever_it_heads(robots):
    character = load_character("quadruped.xml", [robots])
    (trot,) = load_clips("trot.txt", character, [robots], fps=60)
    times = np.arange(100) / 60
    turned = place(trot.poses(character, times), np.array([3, 1, 0]), np.full(len(times), 2.0))
    style = style_of(Clip("long", times, turned, loop=False), Legs(character))
    assert style.period == pytest.approx(toy_robots.DOG_PERIOD, abs=0.02)
    assert style.stride == pytest.approx(trot.cycle()[0][0], rel=0.05)
    assert style.swing_share == pytest.approx(0.5, abs=0.07)
    assert_allclose(np.cos(2 * np.pi * (style.swings - style.swings[0])), [1, -1, -1, 1], atol=0.05)


def test_what_is_no_walk_or_trot_is_refused(robots):
    character, trot, stand = load(robots, "quadruped")
    standing, hopping = np.tile(trot.qpos[0], (len(trot.times), 1)), trot.qpos.copy()
    hopping[:, 10:13] = hopping[:, 7:10]
    twice = {"qpos": trot.poses(character, 2 * trot.times), "times": 2 * trot.times}
    for edits, said in (
        ({"qpos": standing}, "goes 0.00 m"),
        ({"qpos": hopping}, "in turn"),
        (twice, "more than one stride"),
    ):
        with pytest.raises(InputError, match=said):
            style_of(replace(trot, **edits), Legs(character))
    with pytest.raises(InputError, match="longer steps"):
        SteeredGait(character, trot, stand, RANGES, period=2.5)


def test_the_trot_is_for_four_legs(robots, humanoid):
    for character in (humanoid, load_character("biped.xml", [robots])):
        with pytest.raises(InputError, match="four legs"):
            load_clips("builtin:trot", character, [])
