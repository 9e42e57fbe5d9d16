"""Robots' motion files, and retargeting onto robots."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from handspring import InputError
from handspring.cli import main
from handspring.motion import rotations
from handspring.motion.characters.kinematics import body_rotation, forward_kinematics
from handspring.motion.formats.robot_clips import beyondmimic_arrays
from handspring.motion.loading import load_character, load_clips
from handspring.motion.measures.check import check_clip
from handspring.motion.retarget.robots.limbs import find_limbs
from tests import toy_robots
from tests.support import refusal


@pytest.fixture(scope="module")
def biped(robots):
    return load_character("biped.xml", [robots])


@pytest.fixture(scope="module")
def quadruped(robots):
    return load_character("quadruped.xml", [robots])


@pytest.fixture(scope="module")
def steps(robots, biped):
    return load_clips("walk.csv", biped, [robots], fps=60)[0]


def made(text, folder):
    (folder / "made.xml").write_text(text)
    return load_character("made.xml", [folder])


@pytest.mark.slow
def test_a_csv_has_its_quaternion_last_and_needs_a_rate(robots, biped, steps, capsys):
    assert_allclose(steps.qpos, load_clips("builtin:walk", biped, [])[0].qpos, atol=1e-9)
    assert steps.qpos[0, 3] > 0.99 and steps.times[60] == 1
    check = "motion", "check", robots / "walk.csv", "--character_files"
    assert "--motion_fps" in refusal(capsys, *check, robots / "biped.xml")
    assert "needs 19" in refusal(capsys, *check, robots / "quadruped.xml", "--motion_fps", 60)


def test_importing_a_robots_clip_cuts_it(robots, biped, steps, tmp_path):
    words = f"--motion_fps 60 --start 0.25 --end 0.75 -o {tmp_path / 'part.npz'}".split()
    main(
        [
            "motion",
            "import",
            str(robots / "walk.csv"),
            "--character_files",
            str(robots / "biped.xml"),
            *words,
        ]
    )
    with np.load(tmp_path / "part.npz") as saved:
        assert_allclose(saved["qpos"][:, 7:], steps.qpos[15:46, 7:], atol=1e-9)
        assert saved["fps"] == 60 and saved["joint_names"].tolist() == biped.joints


@pytest.mark.parametrize("isaac", [False, True])
def test_beyondmimics_joints_are_read_in_either_order(biped, steps, tmp_path, isaac):
    arrays = beyondmimic_arrays(steps, biped, 60)
    if isaac:
        levels = [0, 6, 12, 1, 7, 13, 2, 8, 14, 3, 9, 15, 22, 4, 10, 16, 23, 5, 11]
        levels += [17, 24, 18, 25, 19, 26, 20, 27, 21, 28]
        arrays["joint_pos"] = arrays["joint_pos"][:, levels]
    np.savez(tmp_path / "clip.npz", **arrays)
    (clip,) = load_clips("clip.npz", biped, [tmp_path])
    assert_allclose(clip.qpos, steps.qpos, atol=1e-5)


def test_a_quadrupeds_json_is_in_the_order_of_its_motors(quadruped, tmp_path):
    row = [0, 0, 0.3, 0, 0, 0, 1, *(np.arange(12) / 100)]
    document = {"LoopMode": "Wrap", "FrameDuration": 0.5, "Frames": [row + [9] * 42] * 2}
    (tmp_path / "own.txt").write_text(json.dumps(document))
    (clip,) = load_clips("own.txt", quadruped, [tmp_path])
    assert_allclose(clip.qpos[0], [0, 0, 0.3, 1, 0, 0, 0, *row[:6:-1]])
    assert clip.loop and clip.duration == 0.5


def test_the_original_robots_json_is_retargeted(quadruped, tmp_path):
    """It stands with Y up, and lifts its first leg, which is the front right one."""
    rows = np.tile([0, 0, 0.46, 0.5, 0.5, 0.5, 0.5, *[0] * 12], (30, 1))
    rows[10:20, 8:10] = np.sin(np.linspace(0, np.pi, 10))[:, None] * [0.5, -1]
    (tmp_path / "lift.txt").write_text(json.dumps({"FrameDuration": 0.04, "Frames": rows.tolist()}))
    (clip,) = load_clips("lift.txt", quadruped, [tmp_path])
    lifts = forward_kinematics(quadruped, clip.qpos).clearance[:, quadruped.end_indices].max(axis=0)
    assert (lifts > 0.05).tolist() == [False, True, False, False]


def test_a_dogs_stride_becomes_a_loop_with_planted_feet(robots, quadruped):
    (clip,) = load_clips("trot.txt", quadruped, [robots], fps=60)
    assert clip.loop and clip.duration == pytest.approx(toy_robots.DOG_PERIOD)
    scale = 0.87 * 0.4 / np.hypot(0.4, 0.1)
    assert clip.qpos[-1, 0] / clip.duration == pytest.approx(scale * toy_robots.DOG_SPEED, rel=0.05)
    heights = forward_kinematics(quadruped, clip.qpos).clearance[:, quadruped.end_indices]
    assert (heights[22] > 0.03).tolist() == [True, False, False, True]
    assert_allclose(heights[22, 1:3], 0, atol=0.004)
    assert check_clip(clip, quadruped) == []
    assert load_clips("trot.txt", quadruped, [robots], fps=60)[0].loop  # from the cache


@pytest.mark.slow
@pytest.mark.parametrize(
    "shape",
    [{}, {"size": 1.4, "ankle_roll": False}, {"size": 0.6, "arms_out": True}, {"crouched": True}],
)
def test_a_walk_fits_any_biped(shape, humanoid, tmp_path):
    robot, source = made(toy_robots.biped(**shape), tmp_path), "builtin:walk_left"
    (clip,), (human,) = load_clips(source, robot, []), load_clips(source, humanoid, [])
    assert check_clip(clip, robot) == []
    placement, limbs = forward_kinematics(robot, clip.qpos), find_limbs(robot)
    assert np.abs(placement.clearance.min(axis=1)).max() < 0.006
    low, high = robot.model.jnt_range[1:].T
    assert (clip.qpos[:, 7:] > low - 1e-3).all() and (clip.qpos[:, 7:] < high + 1e-3).all()
    scale = limbs["left_foot"].lengths.sum() / 0.8315
    assert clip.qpos[-1, 0] - clip.qpos[0, 0] == pytest.approx(
        scale * (human.qpos[-1, 0] - human.qpos[0, 0]), rel=0.03
    )
    joints = forward_kinematics(humanoid, human.poses(humanoid, clip.times)).joint_pos
    own = (
        placement.joint_pos[:, limbs["left_hand"].end - 1]
        - placement.joint_pos[:, limbs["left_hand"].lower_body - 1]
    )
    theirs = np.subtract(
        *(joints[:, humanoid.bodies.index(f"left_{n}")] for n in ("wrist", "elbow"))
    )
    assert np.sum(rotations.normalize(own) * rotations.normalize(theirs), axis=1).min() > 0.95


def test_limbs_are_found_by_shape_or_named_in_a_file(biped, tmp_path):
    limbs = find_limbs(biped)
    bends = {role: biped.model.joint(limb.bend).name for role, limb in limbs.items()}
    assert bends["right_foot"] == "right_knee_joint" and bends["left_hand"] == "left_elbow_joint"
    assert biped.model.body(limbs["left_hand"].base).name == "torso_link"
    feet = {role: biped.model.body(limbs[role].end).name for role in ("left_foot", "right_foot")}
    (path := tmp_path / "limbs.json").write_text(json.dumps(feet))
    assert {role: limb.end for role, limb in find_limbs(biped, path).items()} == {
        role: limbs[role].end for role in feet
    }
    for wrong, said in (({"left_foot": "prt0"}, "part0"), ({"tail": "base"}, "its keys must be")):
        path.write_text(json.dumps(feet | wrong))
        with pytest.raises(InputError, match=said):
            find_limbs(biped, path)


def test_a_person_and_a_dog_are_not_swapped(robots, tmp_path, capsys):
    main(["motion", "view", "builtin:walk", "--seconds", "1", "--export", str(tmp_path / "a.bvh")])
    out = "-o", tmp_path / "b.npz", "--motion_fps", 60, "--character_files"
    assert "no four feet" in refusal(
        capsys, "motion", "import", tmp_path / "a.bvh", *out, robots / "quadruped.xml"
    )
    assert "four legs" in refusal(
        capsys, "motion", "import", robots / "trot.txt", *out, robots / "biped.xml"
    )


@given(st.integers(0, 10**6))
def test_one_bodys_rotation_is_mujocos(biped, seed):
    turns = np.random.default_rng(seed).normal(size=(3, biped.model.nv))
    qpos, body = biped.displace(np.tile(biped.model.qpos0, (3, 1)), turns), seed % len(biped.bodies)
    own = body_rotation(biped.model, biped.bodies[body], qpos)
    assert_allclose(
        rotations.to_matrix(own),
        rotations.to_matrix(forward_kinematics(biped, qpos).body_quat[:, body]),
        atol=1e-9,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "motion"),
    [
        ("g1/unitree_mujoco/scene_29dof.xml", "../bvh/cmu_walk.bvh"),
        ("go2/scene.xml", "motions/dog/dog_trot_joint_pos.txt"),
        ("go2/go2.xml", "motions/laikago/dog_pace.txt"),
    ],
)
def test_real_captures_fit_unitrees_robots(outside_data, model, motion):
    robot = load_character(model, [outside_data / "robots"])
    (clip,) = load_clips(motion, robot, [outside_data / "robots"], fps=60)
    assert forward_kinematics(robot, clip.qpos).clearance.min() > -0.01
    assert [finding for finding in check_clip(clip, robot) if finding.serious] == []
