import base64
import copy
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial.transform import Rotation, Slerp

from handspring.base.errors import InputError
from handspring.cli import main
from handspring.motion.formats import read_motion, source_motion
from handspring.motion.formats.gltf.animation import Curve, frame_time_of
from handspring.motion.formats.gltf.document import Document
from handspring.motion.formats.gltf.reader import motion_of
from handspring.motion.loading import load_clips
from tests.bvh_rigs import joint_tracks, sample
from tests.support import refusal

seeds = st.integers(0, 2**32)


@pytest.fixture(scope="module")
def glb(tmp_path_factory):
    path = tmp_path_factory.mktemp("gltf") / "walk.glb"
    main(["motion", "view", "builtin:walk", "--seconds", "0.5", "--export", str(path)])
    return path


def as_json(glb, uri=None):
    """The tree of a .gltf file, and the content of its buffer."""
    document = Document.parse(glb.read_bytes(), glb.name)
    uri = uri or "data:application/octet-stream;base64," + base64.b64encode(document.data).decode()
    return document.tree | {
        "buffers": [{"uri": uri, "byteLength": len(document.data)}]
    }, document.data


def parsed(tree):
    return motion_of(Document.parse(json.dumps(tree).encode(), "edited.gltf"), None)


def test_a_glb_holds_the_joints_of_the_replay(glb, walk, humanoid):
    motion = read_motion(glb)
    for name, track in joint_tracks(sample(walk, humanoid, 0.5), humanoid).items():
        found = motion.poses.pos[:, motion.names.index(name)]
        assert_allclose(found, track[:, [0, 2, 1]] * [1, 1, -1], atol=1e-5)


@given(seeds)
def test_curves_are_interpolated_as_the_specification_says(seed):
    rng = np.random.default_rng(seed)
    times, values = np.cumsum(rng.uniform(0.1, 1, 4)), rng.normal(size=(4, 2, 3))
    at, turns = rng.uniform(times[0], times[-1], 9), Rotation.random(4, rng)
    spline = Curve(times, values[:, [1, 0, 1]].reshape(-1, 3), "CUBICSPLINE")
    assert_allclose(spline.at(at), CubicHermiteSpline(times, *values.swapaxes(0, 1))(at))
    found = Curve(times, turns.as_quat(scalar_first=True), "LINEAR").at(at)
    assert Rotation.from_quat(found, scalar_first=True).approx_equal(Slerp(times, turns)(at)).all()
    assert_allclose(Curve(times, values[:, 0], "STEP").at(times + 0.05), values[:, 0])


@given(st.sampled_from([24, 25, 30, 60, 120]), st.integers(3, 5000), st.booleans())
def test_the_frame_rate_is_that_of_the_keys(rate, frames, is_thinned):
    times = (np.arange(frames + 1) / rate).astype(np.float32).astype(float)
    assert frame_time_of([np.delete(times, 2) if is_thinned else times]) == 1 / rate


@pytest.mark.slow
@given(seeds)
def test_a_matrix_above_the_skeleton_moves_it(glb, seed):
    rng, (tree, _) = np.random.default_rng(seed), as_json(glb)
    axes, shift = Rotation.random(rng=rng).as_matrix() * rng.uniform(0.01, 100), rng.normal(size=3)
    matrix = np.r_[np.c_[axes, shift], [[0, 0, 0, 1]]].T.ravel().tolist()
    tree["nodes"].append({"matrix": matrix, "children": tree["scenes"][0]["nodes"]})
    assert_allclose(parsed(tree).poses.pos, read_motion(glb).poses.pos @ axes.T + shift, atol=1e-6)


def test_a_vrm_file_says_which_bone_is_which(glb):
    tree, _ = as_json(glb)
    knee = [node["name"] for node in tree["nodes"]].index("left_knee")
    listed = {"humanoid": {"humanBones": {"leftLowerLeg": {"node": knee}}}}
    motion = parsed(tree | {"extensions": {"VRMC_vrm_animation": listed}})
    assert motion.roles == {"left_knee": motion.names.index("left_knee")}


def test_a_buffer_is_read_from_beside_the_file_and_again_when_it_changes(glb, humanoid, tmp_path):
    tree, data = as_json(glb, "my%20data.bin")
    folder = tmp_path / "takes"
    folder.mkdir()
    (folder / "walk.gltf").write_text(json.dumps(tree), encoding="utf-8-sig")
    (folder / "my data.bin").write_bytes(data)
    archive = shutil.make_archive(str(folder), "zip", folder)
    clips = [load_clips(str(name), humanoid, [Path()])[0] for name in (glb, folder, archive)]
    assert len({clip.digest() for clip in clips}) == 1
    (folder / "my data.bin").write_bytes(data[:100])
    with pytest.raises(InputError, match="cut short"):
        load_clips(str(folder), humanoid, [Path()])


@pytest.mark.parametrize(
    "uri",
    [
        "../data.bin",
        "..%2Fdata.bin",
        "{}/data.bin",
        "file://{}/data.bin",
        "link.bin",
        "http://x.invalid/a",
    ],
)
def test_nothing_outside_the_files_folder_is_read(uri, glb, tmp_path):
    tree, data = as_json(glb, uri.format(tmp_path))
    path = tmp_path / "inner" / "walk.gltf"
    path.parent.mkdir()
    (tmp_path / "data.bin").write_bytes(data)
    path.with_name("link.bin").symlink_to(tmp_path / "data.bin")
    for edited in (tree, as_json(glb)[0] | {"images": tree["buffers"]}):
        path.write_text(json.dumps(edited))
        with pytest.raises(InputError, match="outside its folder"):
            read_motion(path).model.skeleton.document.embed_images()


def test_an_empty_cut_or_non_human_file_gets_one_message(glb, tmp_path, capsys):
    tail, _ = as_json(glb)
    for number, node in enumerate(tail["nodes"][:-2]):
        node |= {
            "name": f"tail{number}",
            "children": [number + 1] * (number < len(tail["nodes"]) - 3),
        }
    for content, message in (
        (b"", "not a whole glTF file"),
        (glb.read_bytes()[:-9], "cut short"),
        (json.dumps(tail).encode(), "found no bone for left_hip"),
        (b"[" * 100_000, "not a whole glTF file"),
    ):
        (tmp_path / "bad.glb").write_bytes(content)
        assert message in refusal(capsys, "simulate", tmp_path / "bad.glb", "--body", "humanoid")


def test_a_long_take_is_refused_before_it_is_sampled(glb, monkeypatch):
    monkeypatch.setattr(source_motion, "MAX_BONE_FRAMES", 100)
    with pytest.raises(InputError, match="limit of 100"):
        read_motion(glb)


@pytest.mark.slow
@settings(max_examples=150)
@given(seeds, st.sampled_from([None, -1, 0, 3, 10**12, 1e300, "x", [], [0], {}, True]))
def test_any_wrong_value_gives_a_message_or_finite_poses(glb, seed, value):
    rng, (tree, _) = np.random.default_rng(seed), as_json(glb)
    inner = tree
    while inner is tree or (isinstance(inner, (dict, list)) and inner and rng.random() < 0.9):
        holder, keys = inner, list(inner) if isinstance(inner, dict) else range(len(inner))
        inner = holder[key := keys[rng.integers(len(keys))]]
    holder[key] = copy.copy(value)
    try:
        assert np.isfinite(parsed(tree).poses.pos).all()
    except InputError as error:
        assert str(error).startswith("edited.gltf")
