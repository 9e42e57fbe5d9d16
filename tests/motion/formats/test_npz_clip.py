import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handspring.base.errors import InputError
from handspring.motion.loading import load_clips
from handspring.motion.retarget.rig_file import write_skeleton


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("clips") / "clip.npz"


def read(path, character):
    (clip,) = load_clips(str(path), character, [Path()])
    return clip


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_poses_are_taken_as_mujoco_has_them(path, humanoid, walk, save):
    qpos = np.asfortranarray(walk.qpos, dtype=np.float32)
    qpos[:, 3:7] *= 1.3
    save(path, qpos=qpos, fps=[50], loop=True, notes=np.array({"pickled": "and never opened"}))
    clip = read(path, humanoid)
    np.testing.assert_allclose(clip.qpos, walk.qpos, atol=1e-6)
    assert clip.loop
    assert clip.duration == pytest.approx((len(qpos) - 1) / 50)


def test_one_pose_is_held(path, humanoid, walk):
    np.savez(path, qpos=walk.qpos[3], fps=30)
    clip = read(path, humanoid)
    assert not clip.loop
    np.testing.assert_allclose(clip.poses(humanoid, np.array([0.5]))[0], walk.qpos[3], atol=1e-9)


def spoiled(qpos, frame, columns, value):
    qpos = qpos.copy()
    qpos[frame, columns] = value
    return qpos


REFUSED = {
    "frame 0: has 42 values.*needs 43.*--character_files": lambda q: {"qpos": q[:, 1:]},
    "has 36 values.*root's position": lambda q: {"qpos": q[:, 7:]},
    "Transpose": lambda q: {"qpos": q[:5].T},
    r"frame 4: column 7 \(joint chest\) is nan": lambda q: {"qpos": spoiled(q, 4, 7, np.nan)},
    "frame 2: a quaternion is all zeros": lambda q: {"qpos": spoiled(q, 2, slice(3, 7), 0)},
    r"shape \(0, 43\)": lambda q: {"qpos": q[:0]},
    r"shape \(1, 2, 43\)": lambda q: {"qpos": q[None, :2]},
    "qpos must hold plain numbers": lambda q: {"qpos": q.astype(object)},
    "loop must hold plain numbers": lambda q: {"loop": "wrap"},
    "loop must be True or False": lambda q: {"loop": 3},
    "fps must be above 0": lambda q: {"fps": np.nan},
    "fps must be one value": lambda q: {"fps": [30, 30]},
    "longer than the limit": lambda q: {"fps": 1e-4},
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_cause(path, humanoid, walk, message):
    np.savez(path, **{"qpos": walk.qpos, "fps": 30} | REFUSED[message](walk.qpos))
    with pytest.raises(InputError, match=rf"clip\.npz.*{message}"):
        read(path, humanoid)


def test_a_missing_array_is_named_beside_those_found(path, humanoid, walk):
    np.savez(path, qpos=walk.qpos, frame_rate=30)
    with pytest.raises(InputError, match="no array called fps, only frame_rate, qpos"):
        read(path, humanoid)


def test_size_is_checked_before_any_data_is_read(path, humanoid):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**10, 43)}
    )
    np.savez(path, fps=30)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("qpos.npy", header.getvalue())
    with pytest.raises(InputError, match="qpos is larger than the limit"):
        read(path, humanoid)


@given(st.data())
def test_damage_is_refused_or_harmless(path, humanoid, walk, data):
    np.savez_compressed(path, qpos=walk.qpos[:2], fps=30)
    damaged = bytearray(path.read_bytes())
    place = data.draw(st.integers(0, len(damaged) - 1))
    damaged[place] ^= data.draw(st.integers(1, 255))
    path.write_bytes(damaged[:place] if data.draw(st.booleans()) else damaged)
    try:
        clip = read(path, humanoid)
    except InputError:
        return
    np.testing.assert_allclose(clip.qpos, walk.qpos[:2], atol=1e-12)


def test_a_dataset_mixes_formats(tmp_path, humanoid, walk):
    np.savez(tmp_path / "a.npz", qpos=walk.qpos[:11], fps=20)
    write_skeleton(walk, humanoid, tmp_path / "b.BVH")
    entries = [{"File": "a.npz", "Weight": 3}, {"File": "b.BVH"}, {"File": "builtin:walk"}]
    (tmp_path / "all.json").write_text(json.dumps({"Motions": entries}))
    clips = load_clips(str(tmp_path / "all.json"), humanoid, [Path()])
    assert [clip.weight for clip in clips] == [3, 1, 1]
    durations = [0.5, walk.duration, walk.duration]
    assert [clip.duration for clip in clips] == pytest.approx(durations, abs=0.02)
    np.testing.assert_array_equal(read(tmp_path / "b.BVH", humanoid).qpos, clips[1].qpos)
