"""Captures whose world, floor, hierarchy or body is not the usual one."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.formats.source_motion import Poses, SourceMotion
from handspring.motion.retarget.importer import import_capture, retarget_motion
from handspring.motion.retarget.options import ImportOptions
from tests.bvh_rigs import Style, bone_name, joint_tracks, sample
from tests.gltf_rigs import UNREAL, edited, gltf_of, rehung, rig_motion, save_gltf

pytestmark = pytest.mark.filterwarnings("ignore:Gimbal lock")

Z_UP = Style(unit=1, up="z")
LOOSE = {
    "feet": ["foot_l", "foot_r"],
    "hands and head": ["hand_l", "hand_r", "head"],
    "limbs": ["thigh_l", "thigh_r", "upperarm_l", "upperarm_r"],
    "collarbones and spine": ["clavicle_l", "clavicle_r", "spine0"],
}


@pytest.fixture(scope="module")
def steps(walk, humanoid):
    return sample(walk, humanoid, 4)


@pytest.fixture(scope="module")
def plain(steps, humanoid):
    return imported(rig_motion(steps, humanoid, Z_UP), humanoid)


def imported(motion, humanoid, **options):
    return retarget_motion(motion, humanoid, ImportOptions(**options)).clip.qpos


def turned(motion, degrees):
    return replace(motion, poses=motion.poses.moved(rotations.from_rotvec(np.radians(degrees)), 1))


def lean(qpos):
    return np.degrees(np.arccos(np.minimum(rotations.to_matrix(qpos[:, 3:7])[:, 2, 2], 1)))


@pytest.mark.parametrize(
    "degrees", [(0, 15, 0), (0, -8, 0), (12, 0, 0), (-15, 20, 60), (90, 25, 0), (195, 0, 0)]
)
@pytest.mark.parametrize("in_place", [False, True])
def test_a_tilted_world_is_levelled(degrees, in_place, steps, plain, humanoid):
    source = steps.copy()
    source[:, 0] *= not in_place
    source[:, :3] += 2, -1, -3  # the origin is the camera's
    qpos = imported(turned(rig_motion(source, humanoid, Z_UP), degrees), humanoid)
    assert_allclose(qpos[:, 2], plain[:, 2], atol=0.02)
    assert abs(lean(qpos) - lean(plain)).mean() < 2
    assert qpos[-1, 0] == pytest.approx(plain[-1, 0], rel=0.05)


@pytest.mark.parametrize("drift", ["rising", "sinking", "wandering"])
def test_a_floor_that_drifts_is_held_still(drift, steps, plain, humanoid):
    source, share = steps.copy(), np.linspace(0, 1, len(steps))
    source[:, 2] += {"rising": 0.8 * share, "sinking": -0.3 * share**2}.get(
        drift, 0.15 * np.sin(4 * share)
    )
    qpos = imported(rig_motion(source, humanoid, Z_UP), humanoid)
    assert_allclose(qpos[:, 2], plain[:, 2], atol=0.025)
    assert abs(lean(qpos) - lean(plain)).mean() < 1


@pytest.mark.parametrize("rise", [0.1, 0.18])
def test_stairs_are_not_taken_for_a_tilted_floor(rise, humanoid):
    qpos = np.tile(humanoid.model.qpos0, (181, 1))
    qpos[:, 2] = 0.88
    # It hops up one stair each second, after a second on the floor.
    hops = np.r_[30:180:30].repeat(2) + [20, 30] * 5
    stair = np.interp(np.arange(181), hops, np.r_[1:11] // 2)
    qpos[:, [0, 2]] += np.outer(stair, [0.4, rise])
    result = imported(rig_motion(qpos, humanoid, Z_UP), humanoid)
    assert result[-1, 2] - result[0, 2] == pytest.approx(5 * rise, abs=0.1)
    assert lean(result).max() < 2


def test_a_body_that_lies_in_a_scene_is_not_stood_up(humanoid, tmp_path):
    qpos = np.tile(humanoid.model.qpos0, (20, 1))
    qpos[:, :3], qpos[:, 3:7] = (0.85, 0, 0.3), rotations.about(1, np.radians(78))
    motion = rig_motion(qpos, humanoid, replace(UNREAL, facing=-np.pi / 2))
    clip = import_capture(save_gltf(gltf_of(motion), tmp_path / "plank.gltf"), humanoid).clip
    assert lean(clip.qpos).min() > 70


@pytest.mark.parametrize(("twist", "way"), [(32, 1), (-40, 1), (25, -1)])
def test_a_walk_goes_along_x_however_the_hips_start(twist, way, steps, humanoid):
    source = steps[::way].copy()
    source[:, 0] = 0
    swing = rotations.about(2, np.radians(twist) * np.cos(np.linspace(0, 8 * np.pi, len(source))))
    source[:, 3:7] = rotations.multiply(source[:, 3:7], swing)
    for joint in ("left_hip", "right_hip", "chest"):
        columns = humanoid.model.joint(joint).qposadr[0] + np.arange(4)
        source[:, columns] = rotations.multiply(rotations.inverse(swing), source[:, columns])
    x, y = imported(rig_motion(source, humanoid, Style(facing=1)), humanoid)[-1, :2]
    assert way * x > 3 and abs(y / x) < np.tan(np.radians(5))


@pytest.mark.parametrize("loose", [*LOOSE, "all"])
def test_bones_that_hang_from_the_root_import_as_joined_ones_do(loose, steps, humanoid):
    motion = rig_motion(steps[:30], humanoid)
    found = imported(rehung(motion, LOOSE.get(loose, motion.names[1:])), humanoid)
    apart = (forward_kinematics(humanoid, q).joint_pos for q in (found, imported(motion, humanoid)))
    assert np.abs(np.subtract(*apart)).max() < 0.01


def test_a_bone_map_serves_for_a_rig_with_no_names_and_no_hierarchy(steps, humanoid, tmp_path):
    style = replace(UNREAL, naming="numbers")
    motion = rig_motion(steps[:30], humanoid, style)
    flat, bone_map = rehung(motion, motion.names[1:]), tmp_path / "bones.json"
    with pytest.raises(InputError, match="--bone_map"):
        imported(flat, humanoid)
    joints = ["hip", "knee", "ankle", "shoulder", "elbow", "wrist"]
    roles = [f"{side}_{joint}" for side in ("left", "right") for joint in joints]
    bone_map.write_text(json.dumps({role: bone_name(style, role) for role in roles}))
    found, wanted = imported(flat, humanoid, bone_map=bone_map), imported(motion, humanoid)
    assert np.abs(found - wanted).max() < 0.03


def test_a_hand_alone_is_not_taken_for_a_body(humanoid):
    offsets, parents = [(0, 0, 0)], [-1]
    for finger in range(5):
        offsets += [(9 - abs(finger - 2), 2 * finger, 0), (4, 0, 0), (3.5, 0, 0), (2, 0, 0)]
        parents += [0, *range(len(parents), len(parents) + 3)]
    pose = Poses.from_offsets(parents, np.array(offsets, dtype=float))
    hand = SourceMotion("hand", [f"b{n}" for n in range(21)], parents, pose, pose, 1 / 30)
    with pytest.raises(InputError, match="found no bone for left_hip"):
        imported(hand, humanoid)


def wide(motion, extra=0.28):
    return edited(edited(motion, "thigh_l", (0, 0, -extra)), "thigh_r", (0, 0, extra))


def test_wide_hips_do_not_splay_the_legs(steps, humanoid):
    tracks = joint_tracks(imported(wide(rig_motion(steps, humanoid)), humanoid), humanoid)
    gaps = (tracks["left_ankle"] - tracks["right_ankle"])[:, 1]
    assert 0.1 < gaps.min() < gaps.max() < 0.22


def test_a_wide_stance_on_narrow_hips_is_kept(humanoid):
    qpos = np.tile(humanoid.model.qpos0, (10, 1))
    for side, sign in (("left", 1), ("right", -1)):
        start = humanoid.model.joint(f"{side}_hip").qposadr[0]
        qpos[:, start : start + 4] = rotations.about(0, 0.35 * sign)
    tracks = joint_tracks(imported(rig_motion(qpos, humanoid), humanoid), humanoid)
    assert (tracks["left_ankle"] - tracks["right_ankle"])[:, 1].min() > 0.7


def on_all_fours(humanoid):
    qpos = np.tile(humanoid.model.qpos0, (10, 1))
    qpos[:, 2], qpos[:, 3:7] = 0.85, rotations.about(1, np.pi / 2)
    for joint in ("left_hip", "right_hip", "left_shoulder", "right_shoulder"):
        start = humanoid.model.joint(joint).qposadr[0]
        qpos[:, start : start + 4] = rotations.about(1, -np.pi / 2)
    motion = rig_motion(qpos, humanoid)
    return replace(motion, rest=motion.poses.at(slice(1)))


def test_an_animal_is_said_to_have_four_legs_but_a_person_may_crawl(humanoid):
    person = on_all_fours(humanoid)
    assert lean(imported(person, humanoid, up_axis="y")).min() > 70
    with pytest.raises(InputError, match="animal with four legs"):
        imported(edited(person, "spine1", (0, 0.5, 0)), humanoid)


def test_a_fox_is_said_to_have_four_legs(outside_data, humanoid):
    with pytest.raises(InputError, match="animal with four legs"):
        import_capture(outside_data / "suite" / "fox-animations.glb", humanoid)
