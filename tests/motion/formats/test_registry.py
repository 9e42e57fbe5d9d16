"""Every format is recognised, and what is written reads back."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from handspring import InputError
from handspring.motion import formats
from handspring.motion.loading import character_of_clip, load_clips


@pytest.mark.parametrize("suffix", formats.WRITTEN_SUFFIXES)
def test_what_is_written_reads_back(suffix, walk, humanoid, tmp_path):
    formats.write_motion(walk, humanoid, path := tmp_path / f"walk{suffix}")
    assert formats.is_capture(path) == (suffix not in formats.CLIP_SUFFIXES)
    (clip,) = load_clips(str(path), humanoid, [tmp_path])
    assert clip.duration == pytest.approx(walk.duration, abs=0.02)
    assert_allclose(clip.qpos[-1, 0] - clip.qpos[0, 0], walk.cycle()[0][0], atol=0.05)


@pytest.mark.parametrize(
    ("name", "content", "title"),
    [
        ("a.txt", "HIERARCHY\nROOT a", "BVH"),
        ("a.motion", '{"Frames": [], "Loop": "none"}', "DeepMimic's JSON"),
        ("a.txt", "{", "DeepMimic's JSON"),
        ("a.txt", '{"LoopMode": "Wrap", "FrameDuration": 1}', "quadrupeds' JSON"),
        ("a.txt", "title\n" + "0.5,\t" * 81, "a dog's keypoints"),
        ("a.npz", ["poses", "trans"], "SMPL poses"),
        ("a.npz", ["joint_pos", "body_pose", "qpos"], "NumPy clips"),
        ("a.npz", ["joint_pos", "fps"], "BeyondMimic's clips"),
    ],
)
def test_content_tells_formats_that_share_a_suffix(name, content, title, tmp_path):
    path = tmp_path / name
    if isinstance(content, str):
        path.write_text(content)
    else:
        np.savez(path, **dict.fromkeys(content, 0))
    assert formats.format_of(path).title == title


@pytest.mark.parametrize("suffix", formats.CLIP_SUFFIXES)
def test_a_fitted_humanoid_travels_in_its_clip(suffix, walk, humanoid, tmp_path):
    fitted = replace(humanoid, mjcf=humanoid.mjcf.replace('size="0.09', 'size="0.08'))
    assert fitted != humanoid
    for character, found in ((fitted, fitted), (humanoid, None)):
        formats.write_motion(walk, character, path := tmp_path / f"walk{suffix}")
        assert character_of_clip(str(path), [tmp_path]) == found
        assert_allclose(load_clips(str(path), character, [tmp_path])[0].qpos, walk.qpos, atol=1e-8)
    np.savez(tmp_path / "a.npz", qpos=walk.qpos, FittedBody="<mujoco/>")
    with pytest.raises(InputError, match="not the humanoid's"):
        character_of_clip("a.npz", [tmp_path])


def test_a_programs_own_clip_is_checked(walk, humanoid):
    (clip,) = load_clips(replace(walk, qpos=walk.qpos.tolist()), humanoid, [])
    assert (clip.qpos == walk.qpos).all()
    for change in ({"times": walk.times[::-1]}, {"times": [0, 1]}, {"qpos": walk.qpos[:, 1:]}):
        with pytest.raises(InputError, match="builtin:walk"):
            load_clips(replace(walk, **change), humanoid, [])
    with pytest.raises(InputError, match="--take is for one motion capture file"):
        load_clips(walk, humanoid, [], take="2")
