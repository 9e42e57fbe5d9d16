from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from handspring.base.errors import InputError
from handspring.cli import main
from handspring.motion.formats import read_motion
from handspring.motion.formats.bvh import parse_bvh
from handspring.motion.loading import load_clips
from tests.bvh_rigs import Style, make_bvh, sample
from tests.fbx_rigs import make_fbx
from tests.support import refusal


@pytest.fixture(scope="module")
def rig(walk, humanoid):
    return parse_bvh(make_bvh(sample(walk, humanoid), humanoid, Style()), "rig")


@pytest.fixture
def fbx(rig, tmp_path):
    path = tmp_path / "two takes.FBX"
    path.write_text(make_fbx(rig, {"Short": slice(5, 21), "Long": slice(None)}))
    return path


@pytest.mark.slow
def test_an_fbx_file_gives_its_longest_take_or_the_one_that_is_named(rig, fbx, humanoid):
    longest = read_motion(fbx)
    assert (longest.names, longest.parents) == (rig.names, rig.parents)
    assert longest.frame_time == pytest.approx(1 / 30)
    assert_allclose(longest.poses.pos, rig.poses.pos, atol=1e-3)
    assert "1: Short (0.50 s), 2: Long (1.50 s)" in longest.warnings[0]
    assert_allclose(read_motion(fbx, "short").poses.pos, rig.poses.pos[5:21], atol=1e-3)
    durations = [load_clips(str(fbx), humanoid, [Path()], t)[0].duration for t in ("1", None)]
    assert durations == pytest.approx([0.5, 1.5])


@pytest.mark.slow
@pytest.mark.parametrize("span", [(0, 6), (0, 0), (20, 45), (45, 0), (100, 130), (0, 300)])
def test_a_take_with_a_stale_span_lasts_as_long_as_its_keys(span, rig, fbx):
    fbx.write_text(make_fbx(rig, {"Walk": slice(None)}, {"Walk": span}))
    assert_allclose(read_motion(fbx).poses.pos, rig.poses.pos, atol=1e-3)


@pytest.mark.slow
def test_takes_that_are_cut_from_one_timeline_keep_their_spans(rig, fbx):
    spans = {"Start": (0, 10), "Rest": (11, 45)}
    fbx.write_text(make_fbx(rig, dict.fromkeys(spans, slice(None)), spans))
    assert_allclose(read_motion(fbx, "Start").poses.pos, rig.poses.pos[:11], atol=1e-3)
    assert_allclose(read_motion(fbx).poses.pos, rig.poses.pos[11:], atol=1e-3)


@pytest.mark.slow
def test_an_fbx_skin_goes_into_the_glb_in_metres(rig, fbx, tmp_path):
    main(["motion", "view", str(fbx), "--rig", str(fbx), "--export", str(tmp_path / "out.glb")])
    result = read_motion(tmp_path / "out.glb")
    document = result.model.skeleton.document
    (skin,), (mesh,) = document.tree["skins"], document.tree["meshes"]
    corners = document.values(mesh["primitives"][0]["attributes"]["POSITION"])
    undo_bind = document.values(skin["inverseBindMatrices"])[0].reshape(4, 4)
    assert document.item("nodes", skin["joints"][0])["name"] == rig.names[0]
    assert_allclose((np.c_[corners, np.ones(3)] @ undo_bind)[:, :3], 10 * np.eye(3), atol=1e-4)
    assert_allclose(result.rest.pos, rig.rest.pos / 100, atol=1e-6)


@pytest.mark.slow
def test_a_bad_fbx_file_gets_one_message(fbx, rig, tmp_path, capsys):
    words = "motion", "import", fbx, "-o", tmp_path / "clip.txt"
    assert "has no take Run. Its takes are 1: Short" in refusal(capsys, *words, "--take", "Run")
    for text, message in (
        ("", "not a whole FBX file"),
        (fbx.read_text()[:9000], "FBX file"),
        (make_fbx(rig, {}), "has no animation"),
    ):
        fbx.write_text(text)
        assert message in refusal(capsys, *words)


def smpl(path, joints=52, frames=9, **changes):
    """A person who stands with Z up, and bends their left knee."""
    poses = np.zeros((frames, joints, 3))
    poses[:, 0, 0], poses[:, 4, 0] = np.pi / 2, np.linspace(0, 1, frames)
    arrays = {"poses": poses.reshape(frames, -1), "trans": np.tile([0, 0, 1.1], (frames, 1))}
    arrays |= {"mocap_framerate": 20.0, "gender": "female", "betas": np.ones(16)} | changes
    np.savez(path, **{key: value for key, value in arrays.items() if value is not None})
    return path


@pytest.mark.parametrize("joints", [22, 24, 52, 55])
def test_an_smpl_file_imports_with_no_body_model(joints, humanoid, tmp_path):
    (clip,) = load_clips(str(smpl(tmp_path / "a.npz", joints).parent), humanoid, [Path()])
    left, right = (humanoid.model.joint(f"{side}_knee").qposadr[0] for side in ("left", "right"))
    assert clip.duration == pytest.approx(0.4)
    assert clip.qpos[-1, left] < -0.9 and clip.qpos[-1, right] > -0.3
    assert clip.qpos[0, 2] == pytest.approx(0.88, abs=0.02)


@given(st.integers(0, 2**32))
def test_smpl_rotations_compose_from_the_root_outward(tmp_path_factory, seed):
    poses = np.random.default_rng(seed).normal(size=(1, 52, 3))
    path = smpl(tmp_path_factory.getbasetemp() / "random.npz", frames=1, poses=poses)
    motion, turns = read_motion(path), Rotation.from_rotvec(poses[0])
    found = Rotation.from_quat(
        motion.poses.quat[0, motion.names.index("left_ankle")], scalar_first=True
    )
    assert found.approx_equal(turns[0] * turns[1] * turns[4] * turns[7])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"trans": None}, "needs trans"),
        ({"poses": np.zeros((9, 70))}, "70 values in a frame"),
        ({"poses": np.zeros((0, 72))}, "has no poses"),
        ({"trans": np.full((9, 3), np.nan)}, "frame 0: trans is not finite"),
        ({"poses": np.array([[print]] * 9)}, "plain numbers"),
        ({"mocap_framerate": None}, "--motion_fps"),
    ],
)
def test_a_bad_smpl_file_gets_one_message(changes, message, humanoid, tmp_path):
    with pytest.raises(InputError, match=message):
        load_clips(str(smpl(tmp_path / "a.npz", **changes)), humanoid, [Path()])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "seconds"), [("cesium_man.gltf", 2), ("cmu_85_04.fbx", 21.3), ("ozz_run.fbx", 2 / 3)]
)
def test_outside_files_import_upright(name, seconds, outside_data, humanoid):
    (clip,) = load_clips(name, humanoid, [outside_data / "formats"])
    assert clip.duration == pytest.approx(seconds)
    assert Rotation.from_quat(clip.qpos[0, 3:7], scalar_first=True).as_matrix()[2, 2] > 0.9
