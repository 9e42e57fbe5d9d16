"""What comes back to the user: true frames, parts, loops, and figures against their own file."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import handspring
from handspring.motion import rotations
from handspring.motion.clips.clip import Clip
from handspring.motion.clips.part import Part
from handspring.motion.formats import read_clip, read_motion
from handspring.motion.retarget.options import ImportOptions
from handspring.takes.original import Original, compare
from handspring.takes.parts import Excerpt
from tests.bvh_rigs import Style, make_bvh, sample
from tests.gltf_rigs import UNREAL, edited, gltf_of, rehung, rig_motion, save_gltf
from tests.takes.clips import DT, TIMES, saved, standing


def bvh(poses, humanoid, **style):
    (path := Path("in.bvh")).write_text(make_bvh(poses, humanoid, Style(**style)))
    return path


def bends(positions):
    """[F - 2] the largest second difference of any bone."""
    return rotations.length(np.diff(positions, 2, axis=0)).max(axis=1)


def test_a_capture_at_120_frames_a_second_gets_each_frame_simulated(humanoid, walk):
    source = read_motion(path := bvh(sample(walk, humanoid, 0.3, 120), humanoid, fps=120))
    take = handspring.simulate(path, output="out.bvh")
    assert take.dt == pytest.approx(source.frame_time) and len(take.qpos) == 37
    assert (take.performance.proof.states[:, 1:44] == take.qpos).all()
    result = read_motion(Path("out.bvh"))
    assert (result.frame_time, len(result.poses.pos)) == (source.frame_time, 37)


def test_a_blend_starts_and_ends_smoothly():
    shares = Part(1, 2, 0.25, 0).shares(np.array([1, 1.001, 1.125, 1.249, 1.25, 2]))
    assert_allclose(shares, [0, 0, 0.5, 1, 1, 1], atol=1e-6)


def test_a_part_is_blended_wherever_it_meets_the_rest(humanoid, walk):
    clip = Clip("walk", TIMES, walk.poses(humanoid, TIMES), loop=False)
    assert Excerpt.of(clip, humanoid, 0, 9) is None
    assert_allclose(Excerpt.of(clip, humanoid, 0, 1.01).part, [0, 1, 0, 8 * DT])
    assert_allclose(Excerpt.of(clip, humanoid, 1.7, None).part, [1.7, 2, 0.1, 0])
    assert_allclose(Excerpt.of(replace(clip, loop=True), humanoid, 0, 0.3).part, [0, 0.3, 0.1, 0.1])


@pytest.mark.slow
def test_a_clip_keeps_its_own_frames_outside_the_part(humanoid, walk):
    poses = walk.poses(humanoid, TIMES)
    poses[:, 2] -= 0.01  # a take would lift these out of the floor
    own = read_clip(path := saved(poses, humanoid, "in.txt"), humanoid).qpos
    take = handspring.simulate(path, start=1, end=1.6, output="out.npz")
    arrays, report = np.load("out.npz"), take.report()
    assert np.flatnonzero((arrays["qpos"] != own).any(axis=1)).tolist() == list(range(31, 48))
    assert np.flatnonzero(arrays["simulated"] > 1 - 1e-9).tolist() == list(range(36, 43))
    assert_allclose(take.qpos[36:43], take.performance.proof.states[24:49:4, 1:44], atol=1e-9)
    assert (report["start"], report["seconds"]) == pytest.approx((1, 0.6), abs=1e-4)
    assert "1.00 to 1.20 s and 1.40 to 1.60 s" in report["edits"][0]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".bvh", ".glb"])
def test_a_rig_keeps_its_own_frames_outside_the_part(suffix, humanoid, walk):
    poses = sample(walk, humanoid, 1.5)
    if suffix == ".bvh":
        path, lead = bvh(poses, humanoid, unit=1, t_pose_first=True), 1
    else:
        motion = rehung(rig_motion(poses, humanoid), ["foot_l", "foot_r"])
        path, lead = save_gltf(gltf_of(motion), Path("in.gltf")), 0
    handspring.simulate(path, start=0.5, end=1.1, output=f"out{suffix}")
    source, result = (read_motion(Path(name)).poses for name in (path, f"out{suffix}"))
    apart = rotations.length(result.pos - source.pos).max(axis=1)
    turned = np.abs(rotations.difference(result.quat, source.quat)).max(axis=(1, 2))
    changed = np.flatnonzero((apart > 5e-6) | (turned > 5e-6)) - lead
    assert changed.tolist() == list(range(16, 33)) and 0.002 < apart.max() < 0.1
    assert bends(result.pos[lead:]).max() < 1.5 * bends(source.pos[lead:]).max()


@pytest.mark.parametrize(
    ("cycles", "loops"), [(1, True), (0.995, True), (0.9, False), (4.99, False)]
)
def test_a_file_is_a_loop_if_it_ends_as_it_begins(cycles, loops, humanoid, walk):
    poses = walk.poses(humanoid, np.linspace(0, cycles * walk.duration, round(30 * cycles) + 1))
    assert Original.read(bvh(poses, humanoid), humanoid, ImportOptions()).is_cycle == loops


def seam(poses):
    """How far any bone is from repeating the first frame, and the cycle's travel."""
    travels = poses.pos[-1] - poses.pos[0]
    turned = np.abs(rotations.difference(poses.quat[0], poses.quat[-1])).max()
    return max(np.ptp(travels[1:], axis=0).max(), turned), travels[1]


@pytest.mark.slow
@pytest.mark.parametrize("on_the_spot", [False, True])
def test_a_file_that_loops_comes_back_with_no_seam(on_the_spot, humanoid, walk):
    poses = walk.poses(humanoid, np.linspace(0, walk.duration, 27))
    poses[:, :2] -= on_the_spot * np.outer(np.linspace(0, 1, 27), poses[-1, :2] - poses[0, :2])
    motion = rig_motion(poses, humanoid, replace(UNREAL, fps=24))
    motion = edited(motion, "hand_l", turns=rotations.about(2, np.linspace(0, 0.1, 27)))
    path = save_gltf(gltf_of(motion), Path("in.gltf"))
    take = handspring.simulate(path, output=["out.glb", "out.txt"])
    assert take.report()["loop_gap_m"] < 0.002 and read_clip(Path("out.txt"), humanoid).loop
    result = read_motion(Path("out.glb")).poses
    gap, travel = seam(result)
    assert len(result.pos) == 27 and gap < 1e-5
    assert_allclose(travel, seam(motion.poses)[1], atol=1e-5 if on_the_spot else 0.05)
    twice = np.r_[result.pos[:-1], result.pos + travel][:, 1:]
    assert bends(twice)[25] < 1.2 * bends(result.pos[:, 1:]).max()
    assert not handspring.simulate(path, loop=False).clip.loop


@pytest.mark.slow
def test_a_cycle_is_cut_from_a_capture_on_its_own_frames(humanoid, walk):
    path = bvh(sample(walk, humanoid, 3, 25), humanoid, fps=25, unit=1, t_pose_first=True)
    take = handspring.simulate(path, loop=True, start=0.5, output="out.bvh")
    result = read_motion(Path("out.bvh"))
    assert take.clip.loop and take.clip.duration == pytest.approx(walk.duration, abs=0.03)
    assert (result.frame_time, len(result.poses.pos)) == (0.04, len(take.qpos))
    assert seam(result.poses)[0] < 1e-5 and take.report()["file_local_error_m"] < 0.025
    source = read_motion(path).poses.pos[13:]
    assert rotations.length(source - result.poses.pos[0]).mean(axis=1).min() < 0.03

    other = save_gltf(gltf_of(rig_motion(sample(walk, humanoid), humanoid)), Path("other.gltf"))
    handspring.simulate(path, loop=True, rig=other, output="out.glb")
    assert seam(read_motion(Path("out.glb")).poses)[0] < 1e-5


@pytest.mark.slow
def test_the_fall_of_a_lost_loop_is_not_blended_away(humanoid):
    poses = standing(humanoid)[:25] + 2.0 * np.eye(humanoid.model.nq)[2]
    take = handspring.simulate(Clip("hover", TIMES[:25], poses, loop=True), assist="none")
    assert take.outcome.status == 3 and not take.clip.loop and not take.report()["edits"]
    assert (take.performance.proof.states[::4, 1:44] == take.qpos).all()


@pytest.mark.slow
def test_a_robots_take_of_a_capture_is_written_on_the_robots_skeleton(humanoid, walk, outside_data):
    robot = outside_data / "robots/g1/g1_29dof_rev_1_0.xml"
    path = bvh(sample(walk, humanoid, 0.6), humanoid)
    take = handspring.simulate(path, character_files=robot, start=0.2, end=0.4, output="out.glb")
    assert "left_knee_link" in read_motion(Path("out.glb")).names and len(take.qpos) == 19
    assert take.report()["followed"] and take.report()["file_local_error_m"] is None


def test_the_files_figures_by_hand(humanoid, walk):
    reference = walk.poses(humanoid, TIMES)
    poses, elsewhere = reference.copy(), reference.copy()
    poses[:, 1] += 0.1
    elsewhere[:, :3] += np.outer(TIMES, [-1, 0, 0]) + np.array([5, 3, 0.2])
    same = compare(humanoid, reference, reference, DT, Clip("", TIMES, reference, loop=False))
    found = compare(humanoid, poses, reference, DT, Clip("", TIMES, elsewhere, loop=False))
    assert found == pytest.approx(same | {"file_world_error_m": 0.1}, abs=1e-6)


def test_the_files_own_noise_is_measured_before_it_is_cleaned(humanoid, walk):
    poses = sample(walk, humanoid, 0.4, 60)
    poses[:, :2] += np.random.default_rng(0).normal(0, 0.005, (len(poses), 2))
    report = handspring.simulate(bvh(poses, humanoid, fps=60)).report()
    assert report["file_jitter_mps2"] > 3 * max(
        report["reference_jitter_mps2"], report["jitter_mps2"]
    )
    assert report["file_foot_slide_mps"] > 3 * report["reference_foot_slide_mps"]
    assert 0.002 < report["file_world_error_m"] < 0.05 and report["file_local_error_m"] < 0.03
