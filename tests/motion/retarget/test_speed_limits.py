"""Retargeting keeps to the speed limits that a URDF states."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from handspring.base.errors import InputError
from handspring.motion.characters.character import character_key
from handspring.motion.clips.clip import Clip
from handspring.motion.loading import load_character, load_clips
from handspring.motion.retarget.robots.speeds import within_speed_limits
from tests.motion.characters.test_model_file import quadruped


def dog(folder, speed):
    (folder / "dog.urdf").write_text(quadruped().replace('velocity="20"', f'velocity="{speed}"'))
    return load_character("dog.urdf", [folder])


def top_speed(clip):
    return np.abs(np.diff(clip.qpos[:, 7:], axis=0) / np.diff(clip.times)[:, None]).max()


@pytest.fixture(scope="module")
def slow_dog(tmp_path_factory):
    return dog(tmp_path_factory.mktemp("dog"), 3)


def test_a_urdfs_limits_are_read(slow_dog, tmp_path):
    assert slow_dog.speed_limits == dict.fromkeys(slow_dog.joints, 3)
    assert (unlimited := dog(tmp_path, 0)).speed_limits == {}
    assert character_key(unlimited) != character_key(slow_dog)
    with pytest.raises(InputError, match=r"line \d+: velocity is 'fast'"):
        dog(tmp_path, "fast")


@pytest.mark.slow
@pytest.mark.parametrize(("model", "name"), [("biped", "builtin:walk"), ("quadruped", "trot.txt")])
def test_a_retargeted_loop_keeps_to_them(robots, model, name):
    free = load_character(f"{model}.xml", [robots])
    slow = replace(free, speed_limits=dict.fromkeys(free.joints, 2.0))
    fast, kept = (load_clips(name, robot, [robots], fps=60)[0] for robot in (free, slow))
    assert top_speed(fast) > 6 and 1.9 < top_speed(kept) <= 2 + 1e-6


@given(st.integers(0, 10**6), st.booleans())
def test_any_clip_is_brought_within_them_and_then_left_alone(slow_dog, seed, loop):
    rng = np.random.default_rng(seed)
    qpos = np.tile(slow_dog.model.qpos0, (20, 1))
    qpos[:, 7:] = rng.normal(size=(20, 12))
    qpos[-1] = qpos[0] if loop else qpos[-1]
    clip = Clip("noise", np.r_[0, rng.uniform(0.01, 0.1, 19).cumsum()], qpos, loop)
    kept = within_speed_limits(clip, slow_dog)
    assert top_speed(kept) <= 3 + 1e-9 and np.abs(kept.qpos).max() <= np.abs(qpos).max()
    assert_allclose(within_speed_limits(kept, slow_dog).qpos, kept.qpos, atol=1e-9)
    assert not loop or np.allclose(kept.qpos[0], kept.qpos[-1])
