import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.gait import GAITS
from handspring.motion.clips.library import MotionLibrary
from handspring.motion.formats.deepmimic import clip_document, parse_clip, write_clip
from handspring.motion.loading import load_clips
from handspring.motion.measures.check import check_clip

UNIT = [1, 0, 0, 0]


def frame(duration=0.5, root=(0, 1, 0), knee=0.0, shoulder=UNIT):
    """In the file's order: root, chest, neck, right leg, right arm, left leg, left arm."""
    right = [*UNIT, knee, *UNIT, *shoulder, 0]
    return [duration, *root, *UNIT * 3, *right, *UNIT, 0, *UNIT * 2, 0]


def clip_of(humanoid, *frames, loop="wrap", **keys):
    return parse_clip({"Loop": loop, "Frames": list(frames), **keys}, humanoid, "c.txt")


def states(humanoid, clip, times):
    return MotionLibrary(humanoid, [clip]).states(np.zeros(len(times), int), np.array(times))


def test_the_humanoid_has_deepmimics_size(humanoid):
    assert humanoid.model.body_mass.sum() == pytest.approx(45)
    assert humanoid.model.nv - 6 == 28


def test_joints_are_mapped_by_name_and_axes_to_z_up(humanoid):
    forward = [0.5**0.5, 0, 0, 0.5**0.5]
    clip = clip_of(humanoid, frame(root=(1, 2, 3), knee=-np.pi / 2, shoulder=forward))
    joints = dict(
        zip(humanoid.bodies, forward_kinematics(humanoid, clip.qpos).joint_pos[0], strict=True)
    )
    assert_allclose(joints["root"], [1, -3, 2])
    assert_allclose(joints["right_ankle"] - joints["right_knee"], [-0.41, 0, 0], atol=1e-9)
    assert_allclose(joints["left_ankle"] - joints["left_knee"], [0, 0, -0.41], atol=1e-9)
    assert_allclose(joints["right_elbow"] - joints["right_shoulder"], [0.275, 0, 0], atol=1e-9)


@given(st.integers(0, 10**6), st.booleans())
def test_a_clip_survives_export_and_load(humanoid, walk, tmp_path_factory, seed, loop):
    rng = np.random.default_rng(seed)
    qpos = humanoid.displace(walk.qpos[:5], rng.normal(size=(5, humanoid.model.nv)))
    clip = replace(walk, qpos=qpos, times=np.r_[0, rng.uniform(0.01, 1, 4).cumsum()], loop=loop)
    write_clip(clip, humanoid, path := tmp_path_factory.getbasetemp() / "round_trip.txt")
    (loaded,) = load_clips(str(path), humanoid, [path.parent])
    assert loaded.loop == loop
    assert_allclose(loaded.qpos, qpos, atol=1e-8)
    assert_allclose(loaded.times, clip.times, atol=1e-8)


def test_unnormalised_and_sign_flipped_quaternions_play_the_same(humanoid, walk):
    document = clip_document(walk, humanoid)
    frames = np.array(document["Frames"])
    frames[::2, 4:12] *= -1.4
    odd = parse_clip(document | {"Frames": frames.tolist()}, humanoid, "odd")
    times = np.linspace(0, 1, 50)
    clean, messy = states(humanoid, walk, times), states(humanoid, odd, times)
    assert_allclose(humanoid.difference(clean.qpos, messy.qpos), 0, atol=1e-7)
    assert_allclose(messy.qvel, clean.qvel, atol=1e-6)


def test_the_last_duration_and_foreign_keys_are_ignored(humanoid):
    clip = clip_of(humanoid, frame(), frame(duration=9), LeftJoints=[9])
    assert clip.duration == 0.5


def test_a_loop_carries_its_travel_but_not_its_height(humanoid):
    frames = frame(), frame(root=(2, 0.8, 0))
    clip, later = clip_of(humanoid, *frames), np.array([1.5])
    assert_allclose(clip.poses(humanoid, later)[0, :3], [6, 0, 1])
    assert any(found.kind == "seam" and found.serious for found in check_clip(clip, humanoid))
    stairs = clip_of(humanoid, *frames, CycleSyncRootHeight=True, CycleSyncRootPos=False)
    assert_allclose(stairs.poses(humanoid, later)[0, :3], [0, 0, 0.4])
    assert_allclose(
        clip_of(humanoid, *frames, loop="none").poses(humanoid, later)[0, :3], [2, 0, 0.8]
    )


def test_velocities_are_in_metres_and_radians_per_second(humanoid):
    state = states(humanoid, clip_of(humanoid, frame(), frame(root=(1, 1, 0), knee=-1)), [0, 0.3])
    assert_allclose(state.qvel[:, 0], 2)
    assert_allclose(state.qvel[:, humanoid.model.joint("right_knee").dofadr[0]], -2)


def test_the_velocity_filter_is_honoured(humanoid):
    shaking = [frame(0.05, knee=-0.2 * (index % 2)) for index in range(41)]
    peaks = [
        np.abs(
            states(humanoid, clip_of(humanoid, *shaking, **keys), np.linspace(0.8, 1.2, 30)).qvel
        ).max()
        for keys in ({}, {"VelFilterCutoff": 2})
    ]
    assert peaks[1] < 0.1 * peaks[0]


@pytest.mark.parametrize("count", [1, 2])
def test_a_still_clip_has_no_velocity(humanoid, count):
    assert_allclose(states(humanoid, clip_of(humanoid, *[frame()] * count), [0, 0.2]).qvel, 0)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (frame()[:-1], "frame 1: has 43 values, but this character needs 44"),
        (frame(knee=float("nan")), "frame 1: expected 44 finite numbers"),
        (frame(knee="0.1"), "frame 1: expected 44 finite numbers"),
        (frame(duration=0), "frame 1: its duration"),
        (frame(shoulder=[0] * 4), "frame 1: a quaternion is all zeros"),
        (frame(duration=4000), "limit of 3600 s"),
    ],
)
def test_a_bad_frame_is_named(humanoid, bad, cause):
    with pytest.raises(InputError, match=f"c.txt.*{cause}"):
        clip_of(humanoid, frame(), bad, frame())


@pytest.mark.slow
def test_too_many_frames_are_refused_unread(humanoid):
    with pytest.raises(InputError, match="limit of 500,000"):
        clip_of(humanoid, *[None] * 500_001)


def test_a_dataset_is_drawn_by_weight_and_lists_what_is_missing(humanoid, tmp_path):
    def dataset(*entries):
        motions = [{"File": name, "Weight": weight} for name, weight in entries]
        (tmp_path / "set.json").write_text(json.dumps({"Motions": motions}))
        return load_clips("set.json", humanoid, [tmp_path])

    write_clip(clip_of(humanoid, frame(), loop="none"), humanoid, tmp_path / "own.txt")
    library = MotionLibrary(humanoid, dataset(("own.txt", 3), ("builtin:run", 1)))
    clips, times = library.draw(np.random.default_rng(0), 4000)
    assert clips.mean() == pytest.approx(0.25, abs=0.03)
    assert (times < library.durations[clips]).all()
    with pytest.raises(InputError, match=r"missing[\s\S]*a\.txt\n  b\.txt"):
        dataset(("a.txt", 1), ("own.txt", 1), ("b.txt", 1))


@pytest.mark.parametrize("name", GAITS)
def test_generated_gaits_plant_their_feet_and_close_their_loops(humanoid, name):
    (clip,) = load_clips(f"builtin:{name}", humanoid, [])
    assert check_clip(clip, humanoid) == []
    poses = clip.poses(humanoid, np.arange(0, 3 * clip.duration, 0.005))
    steps = humanoid.difference(poses[:-1], poses[1:])
    assert np.abs(steps).max() < 0.12
    assert rotations.length(steps[:, :2]).mean() / 0.005 == pytest.approx(
        GAITS[name].speed, rel=0.03
    )
    assert forward_kinematics(humanoid, clip.qpos).clearance.min() == pytest.approx(0, abs=1e-3)


def test_the_walk_lands_on_its_heel_stands_straight_and_leaves_from_its_toe(walk, humanoid):
    knee = -np.degrees(walk.qpos[:, humanoid.model.joint("right_knee").qposadr[0]])
    foot = forward_kinematics(humanoid, walk.qpos).body_quat[
        :, humanoid.bodies.index("right_ankle")
    ]
    toe_up, phase = np.degrees(np.arcsin(rotations.to_6d(foot)[:, 2])), walk.times / walk.duration
    assert toe_up[0] > 20 and toe_up[np.searchsorted(phase, 0.6)] < -50
    assert knee[phase < 0.45].max() < 18 and knee[phase < 0.45].min() < 10
