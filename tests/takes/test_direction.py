"""Directing a take: its flags and timeline, hits, limpness, gravity, mass and strength."""

import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

import handspring
from handspring.commands.simulate import SimulateOptions
from handspring.config.arg_file import parse_command_line
from handspring.config.direction import Direction
from handspring.envs.entities.physics import Entities
from handspring.motion import rotations
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip
from handspring.motion.formats import read_motion
from handspring.motion.retarget.options import ImportOptions
from handspring.optimiser.physics.derivatives import Differentiator
from handspring.optimiser.physics.layout import Layout
from handspring.optimiser.physics.model import take_physics
from handspring.optimiser.physics.ranges import Ranges
from handspring.optimiser.physics.rollout import STATE
from handspring.optimiser.problem import Problem
from handspring.takes.direction.footsteps import KNOT, Gait, Upset, plan_footsteps
from handspring.takes.direction.pacing import repace
from handspring.takes.direction.script import Script
from handspring.takes.original import Original
from tests.bvh_rigs import Style, make_bvh, sample
from tests.support import refusal
from tests.takes.clips import TIMES, jumping, standing


@pytest.fixture(scope="module")
def model(humanoid):
    return take_physics(Entities.alone(humanoid), 30).model


@pytest.fixture(scope="module")
def ranges(model, humanoid):
    return Ranges(Layout(model), humanoid.body_ids[humanoid.end_indices], model.qpos0[None])


def directed(*words):
    fields = SimulateOptions.flags()
    given = parse_command_line(["builtin:walk", *map(str, words)], fields, "clip")
    return SimulateOptions.fill(given, "simulate").directed()


def script_of(humanoid, clip, original=None, **keys):
    return Script.of(Direction.model_validate(keys), humanoid, clip, original)


def replayed(take):
    """The model, and its data before each step, having checked that plain MuJoCo agrees."""
    model = mujoco.MjModel.from_xml_string(take.performance.proof.mjcf)
    data, rows = mujoco.MjData(model), []
    for state, following in pairwise(take.performance.proof.states):
        mujoco.mj_setState(model, data, state, STATE)
        mujoco.mj_step(model, data)
        assert (data.qpos == following[1 : 1 + model.nq]).all()
        rows.append((data.qfrc_applied.copy(), data.xfrc_applied.copy(), data.qfrc_actuator.copy()))
    return model, *map(np.array, zip(*rows, strict=True))


def test_flags_add_to_a_timeline_and_replace_its_values():
    hit = {"time": 1, "body": "neck", "impulse": [1, 2, 3]}
    timeline = {"axes": "FILE", "hits": [hit], "Mass": 3, "Gravity": [[0, 9], [1, 2]]}
    Path("a.json").write_text(json.dumps(timeline), encoding="utf-16")
    found = directed("--direction", "a.json", "--hit", 2, "chest", -4, 0, 5, "--mass", 2)
    assert [(hit.body, hit.impulse, hit.axes) for hit in found.hits] == [
        ("neck", (1, 2, 3), "file"),
        ("chest", (-4, 0, 5), None),
    ]
    assert found.mass == [(0, 2)] and found.gravity == [(0, 9), (1, 2)] and not found.is_steady
    assert directed() is None and directed("--gravity", 1.62).is_steady


@pytest.mark.parametrize(
    ("timeline", "words", "said"),
    [
        ({"Hit": []}, [], "a.json: unknown key Hit"),
        ({"Hits": [{"Time": 0, "Body": "chest"}]}, [], "Hits.0.Impulse: this key is required"),
        ({"Mass": [[1, 2], [0, 1]]}, [], "Sort the keys"),
        ({"Gravity": -1}, [], "a.json: Gravity"),
        ({"Strength": "weak"}, [], "a.json: Strength"),
        ({"Limp": [{"Time": 0, "Bodies": ["nek"]}]}, [], "neck"),
        ({}, ["--hit", 9, "chest", 1, 0, 0], "--seconds"),
        ({}, ["--hit", 0, "chest", 1], "--hit"),
        ({}, ["--limp", 0, "--loop"], "--loop"),
        ({}, ["--gravity", 1, "--start", 0.3, "--end", 0.8], "--start and --end"),
        ({}, ["--no_search"], "preview"),
        ({"Axes": "file", "Hits": [{"Time": 0, "Body": "neck", "Impulse": [1, 0, 0]}]}, [], "Axes"),
    ],
)
def test_a_bad_direction_gets_one_message(capsys, timeline, words, said):
    Path("a.json").write_text(json.dumps(timeline))
    assert said in refusal(capsys, "simulate", "builtin:walk", "--direction", "a.json", *words)


@pytest.mark.slow
def test_a_hit_may_be_in_the_bones_and_axes_of_the_file(humanoid, walk):
    path = Path("walk.bvh")
    path.write_text(make_bvh(sample(walk, humanoid, 0.6), humanoid, Style(facing=2, extras=True)))
    clip, original = handspring.import_clip(path), Original.read(path, humanoid, ImportOptions())
    hips = read_motion(path).poses.pos[:, 0]
    along = (hips[-1] - hips[0]) * [1, 0, 1]
    hits = [
        {"Time": 0, "Body": bone, "Impulse": along / np.linalg.norm(along), "Axes": "file"}
        for bone in ("rig:LeftHand", "rig:RightUpLeg", "rig:LeftShoulder")
    ]
    blows = script_of(humanoid, clip, original, Hits=hits).blows
    assert [blow.body for blow in blows] == ["left_wrist", "right_hip", "chest"]
    assert_allclose(blows[0].impulse, [1, 0, 0], atol=0.1)


@pytest.mark.parametrize(
    ("joint", "axis", "inside", "outside"),
    [
        ("left_hip", 1, -115, 35),
        ("left_hip", 0, 40, -40),
        ("right_hip", 0, -40, 40),
        ("right_shoulder", 1, -150, 70),
        ("neck", 2, 65, 90),
        ("chest", 1, 70, -40),
        ("left_knee", 0, -140, -160),
        ("right_elbow", 0, 140, 160),
    ],
)
def test_a_joint_has_a_persons_range(model, humanoid, ranges, joint, axis, inside, outside):
    turns = np.zeros((2, model.nv))
    turns[:, model.joint(joint).dofadr[0] + axis] = np.radians([inside, outside])
    within, without = humanoid.displace(np.tile(model.qpos0, (2, 1)), turns)
    assert not ranges.beyond(within).any() and ranges.beyond(without) @ turns[1] < 0


def test_the_way_back_ends_in_range(model, humanoid, ranges):
    turns = np.random.default_rng(0).normal(scale=0.9, size=(30, model.nv))
    poses = humanoid.displace(np.tile(model.qpos0, (30, 1)), turns)
    mended = humanoid.displace(poses, np.array([ranges.beyond(pose) for pose in poses]))
    assert np.abs(mended - poses).max() > 0.3
    assert max(np.abs(ranges.beyond(pose)).max() for pose in mended) < 1e-6


def test_the_derivatives_hold_for_a_weak_body_in_other_gravity(model, humanoid, walk):
    poses = walk.poses(humanoid, np.arange(5) / 120) + np.eye(model.nq)[2]
    problem = Problem.of(model, poses, 4, humanoid.body_ids[humanoid.end_indices])
    plain = problem.plain_conditions()
    weak = replace(plain, strength=0.1 * plain.strength, gravity=plain.gravity + 20)
    simulator, rng = replace(problem, conditions=weak).simulator(), np.random.default_rng(0)
    control, nudge = rng.normal(scale=0.1, size=(2, model.nv))
    start = simulator.state_of(poses[0], problem.velocities[0])
    trace, nudged = (
        simulator.run(start, 0, 1, lambda *_, each=each: each)
        for each in (control, control + 1e-6 * nudge)
    )
    wanted = simulator.split(nudged.states[-1] - trace.states[-1])[1] / 1e-6
    found = Differentiator(simulator).transitions(trace)[0, model.nv :, 2 * model.nv :] @ nudge
    assert np.linalg.norm(found - wanted) < 0.05 * np.linalg.norm(wanted)


@pytest.mark.slow
@pytest.mark.parametrize("angle", [0, 1.7, 3.9])
def test_footsteps_catch_a_shove_without_crossing_the_legs(angle):
    knots, home = 67, np.array([[0, 0.1], [0, -0.1]])
    centre, feet = np.tile([0, 0, 0.95], (knots, 1)), np.tile(home, (knots, 1, 1))
    gait = Gait(centre, feet, np.ones((knots, 2), bool), np.zeros(knots), home)
    shove = KNOT * np.array([np.cos(angle), np.sin(angle), 0])
    upset = Upset(centre[0], shove, home, 0 * home, gait.down[0], np.zeros((knots, 2)))
    plan = next(plan_footsteps(gait, upset, anchored=False))
    assert plan.rejoins and plan.shift @ shove[:2] / KNOT > 0.2
    assert_allclose(plan.feet[-1], home + plan.shift, atol=0.02)
    assert (np.diff(plan.feet[plan.down.all(axis=1), :, 1]) < -0.1).all()
    assert rotations.length(next(plan_footsteps(gait, upset, anchored=True)).shift) < 0.03
    assert not next(plan_footsteps(gait, upset._replace(velocity=shove / 20), False)).rejoins


@pytest.mark.parametrize(
    ("keys", "higher", "longer"),
    [({"Mass": 2}, 0.5, 0.5**0.5), ({"Strength": 2}, 2, 2**0.5), ({"Gravity": 1.62}, 6.06, 6.06)],
)
def test_a_jump_flies_as_it_must(humanoid, keys, higher, longer):
    clip = jumping(humanoid)
    aim = repace(clip, humanoid, script_of(humanoid, clip, **keys), None, False).aim
    flights = []
    for each in clip, aim:
        heights = forward_kinematics(humanoid, each.qpos).com[:, 2]
        speeds = np.diff(heights)
        first, last = speeds.argmax(), speeds.argmin()
        flights.append([heights.max() - heights[first], each.times[last] - each.times[first]])
    assert_allclose(np.divide(*flights[::-1]), [higher, longer], rtol=0.1)


def test_a_walk_keeps_its_pace_with_any_mass_and_slows_on_the_moon(humanoid, walk):
    assert repace(walk, humanoid, script_of(humanoid, walk, Mass=2), None, False) is None
    paced = repace(walk, humanoid, script_of(humanoid, walk, Gravity=9.81 / 4), None, False)
    assert paced.clip.loop and paced.clip.duration == pytest.approx(2 * walk.duration)


@pytest.mark.slow
def test_a_hit_is_a_surprise_that_is_caught_by_stepping(humanoid):
    clip = Clip("still", TIMES, standing(humanoid), loop=False)
    calm, take = (handspring.simulate(clip, hit=hit) for hit in (None, (0.2, "chest", 0, 0, 45)))
    states, before = take.performance.proof.states, calm.performance.proof.states
    assert (states[:24] == before[:24]).all() and (take.qpos[:7] == calm.qpos[:7]).all()
    model, assists, pushes, _ = replayed(take)
    assert not assists.any()
    impulse = pushes[:, model.body("chest").id, :3].sum(axis=0) * model.opt.timestep
    assert_allclose(impulse, [0, -45, 0], atol=1e-9)

    data, targets = mujoco.MjData(model), []
    for state in (*states[[37, 44]], *before[[37, 44]]):
        mujoco.mj_setState(model, data, state, STATE)
        targets.append(data.ctrl.copy())
    assert np.allclose(targets[0], targets[2]) and not np.allclose(
        targets[1], targets[3], atol=0.01
    )
    report, ends = take.report(), forward_kinematics(humanoid, take.qpos[-1:]).joint_pos[0]
    assert report["unaided"] and report["hits"][0]["recovered"]
    assert ends[:, 1].max() < -0.1 and ends[0, 2] > 0.85


@pytest.mark.slow
@pytest.mark.parametrize("how", [{"limp": 0.1}, {"hit": (0.1, "chest", -250, 0, 40)}])
def test_a_body_that_falls_comes_to_rest_within_its_ranges(humanoid, ranges, how):
    take = handspring.simulate("builtin:walk", seconds=3.3, **how)
    report, resting = take.report(), forward_kinematics(humanoid, take.qpos[-12:])
    assert "failure" not in report and report["down_at"] < 0.5 and not replayed(take)[1].any()
    assert np.ptp(resting.joint_pos, axis=0).max() < 0.003 and take.qpos[-1, 2] < 0.3
    assert resting.clearance.min() > -0.003 and not ranges.beyond(take.qpos[-1]).any()


@pytest.mark.slow
def test_a_limp_arm_drops_while_the_body_stands(humanoid):
    poses, shoulder = standing(humanoid)[:31], humanoid.model.joint("left_shoulder").qposadr[0]
    poses[:, shoulder : shoulder + 4] = rotations.about(0, np.pi / 2)
    limp = {"Limp": [{"Time": 0.1, "Bodies": ["left_shoulder"]}]}
    take = handspring.simulate(Clip("reach", TIMES[:31], poses, loop=False), direction=limp)
    heights = forward_kinematics(humanoid, take.qpos).joint_pos[..., 2]
    assert np.ptp(heights[:, humanoid.bodies.index("left_wrist")]) > 0.45
    assert take.report()["unaided"] and np.ptp(heights[:, 0]) < 0.02


@pytest.mark.slow
def test_changes_over_time_are_in_the_states(humanoid):
    poses = standing(humanoid)[:31]
    poses[:, 2] += 0.5
    changes = {"Gravity": [[0, 9.81], [0.5, 15]], "Strength": 0.01, "Mass": 2}
    changes["Assist"] = [[0, True], [0.8, False]]
    clip = Clip("hover", TIMES[:31], poses, loop=False)
    take = handspring.simulate(clip, direction=changes, props="none")
    model, assists, pulls, torques = replayed(take)
    gravity = model.opt.gravity[2] + pulls[..., 2].sum(axis=1) / (mass := model.body_mass.sum())
    # Later it falls, and its ligaments are as strong as ever.
    assert mass == pytest.approx(90) and np.abs(torques[:96]).max() < 2.001
    assert_allclose(gravity, -np.interp(np.arange(120) / 120, [0, 0.5], [9.81, 15]), atol=1e-3)
    assert assists[:96, 2].mean() > 5 * mass and not assists[96:].any()


@pytest.mark.slow
def test_a_retimed_take_goes_back_on_its_rig_at_its_new_pace(humanoid, walk):
    Path("walk.bvh").write_text(make_bvh(sample(walk, humanoid, 0.3), humanoid, Style()))
    take = handspring.simulate("walk.bvh", gravity=9.81 / 4, output="take.bvh")
    own, slow = (read_motion(Path(name)).poses.pos for name in ("walk.bvh", "take.bvh"))
    assert len(slow) == len(take.qpos) == 2 * len(own) - 1
    assert rotations.length(slow[::2] - own).mean() < 5  # cm
