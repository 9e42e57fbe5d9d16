"""Reading and writing BVH text."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.formats import read_motion
from handspring.motion.formats.bvh import parse_bvh
from handspring.motion.formats.source_motion import MAX_BONES, MAX_DEPTH
from handspring.motion.retarget.rig_file import write_skeleton
from tests.bvh_rigs import (
    ORDERS,
    Style,
    bone_name,
    crab,
    joint_tracks,
    make_bvh,
    random_clip,
    sample,
)

ARM = """HIERARCHY
ROOT base
{
  OFFSET 0 0 0
  CHANNELS 4 Xposition Yposition Zposition Zrotation
  JOINT upper arm
  {
    OFFSET 2 0 0
    CHANNELS 1 Yrotation
    End Site
    {
      OFFSET 1 0 0
    }
  }
}
MOTION
Frames: 2
Frame Time: 0.5
0 0 0 0 0
1.5 0 0 90 90
"""
TIPS = [[3, 0, 0], [1.5, 2, -1]]


@pytest.mark.parametrize(
    "data",
    [
        ARM.encode(),
        ARM.encode("utf-16"),
        ARM.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        ARM.replace(" 0", "\t0").rstrip().encode(),
        ARM.lower().replace(": ", " :").encode(),
        ARM.replace("arm\n  {", "arm {").encode(),
        ("# by hand\n" + ARM.replace("\n", " // note\n")).encode(),
    ],
)
def test_spellings_of_one_file(data, tmp_path):
    (tmp_path / "arm.bvh").write_bytes(data)
    capture = read_motion(tmp_path / "arm.bvh")
    assert (capture.names[:2], capture.frame_time) == (["base", "upper arm"], 0.5)
    np.testing.assert_allclose(capture.poses.pos[:, -1], TIPS, atol=1e-12)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (ARM, "", "line 1: expected HIERARCHY, found the end"),
        ("OFFSET 2 0 0", "OFFSET 2 0", "line 9: expected a finite number .* 'CHANNELS'"),
        ("1 Yrotation", "1 Yrotaton", "line 9: .* Did you mean Yrotation"),
        ("1 Yrotation", "2 Yrotation Yrotation", "line 9: the channel Yrotation appears twice"),
        ("CHANNELS 4", "CHANNELS 3", "line 5: expected JOINT or End or }, found 'Zrotation'"),
        ("}\nMOTION", "MOTION", "line 15: expected JOINT"),
        ("MOTION", "ROOT other", "line 17: expected {, found 'Frames'"),
        ("Frames: 2", "Frames: 3", "line 20: the file ends after 2 of its 3 frames"),
        (ARM[ARM.index("2\nFrame") :], "0\nFrame Time: 1", "line 18: the file has no frames"),
        ("Frames: 2", "Frames: 99999999", "line 17: .* 0 to 500,000"),
        ("Time: 0.5", "Time: 0", "line 18: Frame Time must be above 0"),
        ("90 90", "90", "line 20: frame 1 has 4 values, but the bones have 5"),
        ("90 90", "90 90 1 2", "line 20: frame 1 has too many values"),
        ("1.5", "nan", "line 20: expected a finite number"),
        ("1.5", "1,5", "line 20: .* decimal points"),
    ],
)
def test_faults_name_the_line(old, new, message):
    with pytest.raises(InputError, match=f"arm.bvh, {message}"):
        parse_bvh(ARM.replace(old, new), "arm.bvh")


@pytest.mark.parametrize("stated", [0, 1])
def test_rows_beyond_the_stated_count_are_kept_with_a_warning(stated):
    motion = parse_bvh(ARM.replace("Frames: 2", f"Frames: {stated}"), "arm.bvh")
    np.testing.assert_allclose(motion.poses.pos[:, -1], TIPS, atol=1e-12)
    assert "has 2 rows" in motion.warnings[0] and not parse_bvh(ARM, "arm.bvh").warnings


def test_a_bvh_file_may_have_any_name(tmp_path):
    (tmp_path / "arm.bvh.txt").write_text(ARM)
    assert read_motion(tmp_path / "arm.bvh.txt").names[0] == "base"


def test_limits():
    head, joint = "HIERARCHY ROOT a { OFFSET 0 0 0 CHANNELS 1 Xrotation\n", "JOINT b { OFFSET 0 0 0"
    with pytest.raises(InputError, match=f"limit of {MAX_DEPTH}"):
        parse_bvh(head + f"{joint}\n" * 5000, "deep")
    with pytest.raises(InputError, match=f"limit of {MAX_BONES}"):
        parse_bvh(head + f"{joint} }}\n" * 5000, "wide")
    with pytest.raises(InputError, match="frames times bones"):
        parse_bvh(head + f"{joint} }}\n" * 500 + "} MOTION Frames: 400000", "long")


@settings(max_examples=300)
@given(st.integers(0, len(ARM)), st.integers(0, 12), st.text("{}-e.,:#\n 019é", max_size=4))
def test_damage_gives_a_message_or_finite_poses(start, length, inserted):
    with contextlib.suppress(InputError):
        capture = parse_bvh(ARM[:start] + inserted + ARM[start + length :], "arm.bvh")
        assert np.isfinite(capture.poses.pos).all()


@pytest.mark.parametrize("position", ["2 0 0", "0 0 0"])
def test_position_channels_with_or_without_the_offset(position):
    text = ARM.replace("1 Yrotation", "4 Yrotation Xposition Yposition Zposition")
    text = text.replace("0 0 0 0 0", f"0 0 0 0 0 {position}").replace("90 90", f"90 90 {position}")
    np.testing.assert_allclose(parse_bvh(text, "").poses.pos[:, -1], TIPS, atol=1e-12)


@pytest.mark.parametrize("order", ORDERS)
def test_every_rotation_order_gives_the_same_joints(order, walk, humanoid):
    qpos, style = sample(walk, humanoid, 0.3), Style(orders=(order,), up="z", unit=1.0)
    capture = parse_bvh(make_bvh(qpos, humanoid, style), "")
    tracks, positions = joint_tracks(qpos, humanoid), capture.poses.pos
    for joint in ("left_ankle", "right_wrist", "neck"):
        bone = capture.names.index(bone_name(style, joint))
        np.testing.assert_allclose(positions[:, bone], tracks[joint], atol=1e-4)


def expected_joints(clip, character):
    return rotations.to_y_up(forward_kinematics(character, clip.qpos).joint_pos)


def test_another_library_reads_what_is_written(humanoid, tmp_path):
    pybvh = pytest.importorskip("pybvh")
    clip = random_clip(humanoid, frames=20)
    clip.qpos[3, 3:7] = rotations.about(0, np.pi / 2)  # gimbal lock
    write_skeleton(clip, humanoid, tmp_path / "out.bvh")
    other = pybvh.read_bvh_file(tmp_path / "out.bvh", world_up="+y")
    order = [other.joint_names.index(name) for name in humanoid.bodies]
    assert other.frame_time == pytest.approx(1 / 30)
    np.testing.assert_allclose(
        other.joint_positions()[:, order], expected_joints(clip, humanoid), atol=1e-5
    )


def test_any_character_can_be_written(tmp_path):
    character = crab()
    clip = random_clip(character)
    write_skeleton(clip, character, tmp_path / "out.bvh")
    capture = read_motion(tmp_path / "out.bvh")
    order = [capture.names.index(name.replace(" ", "_")) for name in character.bodies]
    positions = capture.poses.pos[:, order]
    np.testing.assert_allclose(positions, expected_joints(clip, character), atol=1e-5)


def test_bodies_with_like_names_stay_distinct(tmp_path):
    bodies = ["a b", "a_b", "a#b", "a_b_2", "//a"]
    mjcf = "".join(f'<body name="{name}" pos="0 0 1"><geom size="0.1"/>' for name in bodies)
    mjcf = mjcf.replace("<geom", "<freejoint/><geom", 1) + "</body>" * len(bodies)
    character = Character(f"<mujoco><worldbody>{mjcf}</worldbody></mujoco>", bodies, [], {}, {})
    write_skeleton(random_clip(character), character, tmp_path / "out.bvh")
    assert read_motion(tmp_path / "out.bvh").names[:5] == ["a_b_3", "a_b", "a_b_4", "a_b_2", "_a"]


def test_uneven_frames_keep_their_timing(humanoid, tmp_path):
    clip = replace(random_clip(humanoid, frames=3), times=np.array([0, 0.1, 0.4]))
    write_skeleton(clip, humanoid, tmp_path / "out.bvh")
    capture = read_motion(tmp_path / "out.bvh")
    assert capture.frame_time == pytest.approx(0.1)
    roots = capture.poses.pos[[0, 1, 4], 0]
    np.testing.assert_allclose(roots, expected_joints(clip, humanoid)[:, 0], atol=1e-5)
