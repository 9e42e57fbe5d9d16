from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handspring.base.errors import InputError
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips import editing
from handspring.motion.clips.clip import Clip
from handspring.motion.loading import load_clips
from handspring.motion.measures.check import check_clip
from tests.bvh_rigs import crab, random_clip, sample


def joints(character, qpos):
    return forward_kinematics(character, qpos).joint_pos


def unrolled(clip, humanoid, seconds):
    qpos = sample(clip, humanoid, seconds, fps=60)
    return Clip("long", np.arange(len(qpos)) / 60, qpos, loop=False)


@given(start=st.floats(0, 0.5), length=st.floats(0.01, 0.5))
def test_trim_keeps_the_poses_at_their_times(start, length, walk, humanoid):
    part = editing.trim(walk, humanoid, start, start + length)
    assert part.duration == pytest.approx(length) and not part.loop
    assert (np.diff(part.times) > 1e-6).all()
    times = np.linspace(0, length, 5)
    expected = joints(humanoid, walk.poses(humanoid, start + times))
    np.testing.assert_allclose(joints(humanoid, part.poses(humanoid, times)), expected, atol=1e-4)


@pytest.mark.parametrize(("start", "end"), [(-1, None), (5, None), (0.5, 0.2), (0, np.nan)])
def test_trim_refuses_an_empty_span(start, end, walk, humanoid):
    with pytest.raises(InputError, match=r"--start before --end, within 0 to \d"):
        editing.trim(walk, humanoid, start, end)


def test_resample_keeps_the_duration(walk, humanoid):
    clip = editing.resample(walk, humanoid, 24)
    assert clip.duration == walk.duration
    assert np.diff(clip.times) == pytest.approx(1 / 24, rel=0.03)


@given(seed=st.integers(0, 1000), is_crab=st.booleans())
def test_mirror_reflects_every_joint(seed, is_crab, humanoid):
    character = crab() if is_crab else humanoid
    clip = random_clip(character, seed)
    swap = {"left": "right", "right": "left"}
    twins = [
        next((name.replace(a, b) for a, b in swap.items() if name.startswith(a)), name)
        for name in character.bodies
    ]
    expected = joints(character, clip.qpos)[:, list(map(character.bodies.index, twins))]
    mirrored = joints(character, editing.mirror(clip, character).qpos)
    np.testing.assert_allclose(mirrored, expected * [1, -1, 1], atol=1e-9)


def test_mirror_refuses_a_lopsided_character():
    character = crab(left_length=0.5)
    with pytest.raises(InputError, match="left_claw has no mirror image"):
        editing.mirror(random_clip(character), character)


@pytest.mark.parametrize("gait", ["walk", "run", "walk_left"])
def test_one_stride_is_found_and_closed(gait, humanoid):
    stride = load_clips(f"builtin:{gait}", humanoid, [])[0]
    long = unrolled(stride, humanoid, 3.3)
    # Standing still repeats perfectly, but is not the loop that anyone wants.
    long = replace(long, qpos=long.qpos[np.maximum(np.arange(len(long.qpos)) - 60, 0)])
    cycle = editing.trim(long, humanoid, *editing.find_loop(long, humanoid))
    loop = editing.close_loop(cycle, humanoid)
    assert loop.duration == pytest.approx(stride.duration, abs=0.02)
    assert loop.cycle()[1] == pytest.approx(stride.cycle()[1], abs=0.03)


def test_closing_spreads_the_seam(walk, humanoid):
    rough = replace(editing.trim(walk, humanoid, 0, walk.duration - 0.08), loop=True)
    assert "seam" in {found.kind for found in check_clip(rough, humanoid)}
    loop = editing.close_loop(rough, humanoid)
    np.testing.assert_allclose(
        humanoid.difference(loop.qpos[:1], loop.qpos[-1:])[0, 2:], 0, atol=1e-9
    )
    assert not {"seam", "jump", "limit"} & {found.kind for found in check_clip(loop, humanoid)}


def test_half_a_stride_has_no_loop(walk, humanoid):
    with pytest.raises(InputError, match="found no loop"):
        editing.find_loop(unrolled(walk, humanoid, 0.6), humanoid)
