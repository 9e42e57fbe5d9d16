"""The user's own mesh on the page."""

import base64
import io
import json
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from handspring.base.errors import InputError
from handspring.cli import main
from handspring.motion import rotations
from handspring.motion.formats import read_motion
from handspring.motion.formats.gltf.document import Document
from handspring.motion.formats.gltf.surfaces import surfaces
from handspring.replay.display import skin
from tests.bvh_rigs import Style, make_bvh, sample
from tests.replay.test_replay import orange
from tests.replay.test_replay_page import browser, visit  # noqa: F401

NAME = "</script><b>"


@pytest.fixture(scope="module")
def rig(walk, humanoid, tmp_path_factory):
    """A stick figure in centimetres that walks sideways on the spot, in a magenta picture, and
    with a blue plate that hangs from its head."""
    bvh, path = (tmp_path_factory.mktemp("rig") / name for name in ("rig.bvh", "rig.glb"))
    poses = sample(walk, humanoid, 1)
    poses[:, :2], poses[:, 3:7] = 3, rotations.multiply(rotations.about(2, 1.0), poses[:, 3:7])
    bvh.write_text(make_bvh(poses, humanoid, Style()))
    main(["motion", "view", str(bvh), "--rig", str(bvh), "--seconds", "1", "--export", str(path)])
    document = Document.parse(path.read_bytes(), str(path))
    Image.new("RGB", (2000, 4), "magenta").save(picture := io.BytesIO(), "PNG")
    image = document.add("images", document.stored_image(picture.getvalue()))
    texture = {"baseColorTexture": {"index": document.add("textures", {"source": image})}}
    document.tree["materials"] = [
        {"name": NAME, "pbrMetallicRoughness": texture},
        {"pbrMetallicRoughness": {"baseColorFactor": [0, 0, 1, 1]}},
    ]
    corners = document.add_values(np.r_[np.eye(3), -np.eye(3)[[0]], np.eye(3)[1:]])
    mesh = {"primitives": [{"attributes": {"POSITION": corners}, "material": 1}]}
    plate = {"name": NAME, "mesh": document.add("meshes", mesh), "scale": [20, 20, 20]}
    head = next(
        node for node in document.tree["nodes"] if re.search("(?i)(head|neck)$", node["name"])
    )
    head.setdefault("children", []).append(document.add("nodes", plate))
    path.write_bytes(document.glb())
    return path


def page_of(rig, path):
    main(["motion", "view", str(rig), "--rig", str(rig), "--seconds", "0.5", "--html", str(path)])
    return json.loads(re.search(r'application/json">(.*?)</script>', path.read_text())[1])


def near(picture, color):
    return np.argwhere((np.abs(picture - color) < 90).all(axis=2))


@pytest.mark.slow
def test_the_mesh_is_drawn_where_the_simulated_body_is(rig, visit, tmp_path):  # noqa: F811
    recording = page_of(rig, tmp_path / "a.html")
    content = base64.b64decode(recording["skins"][0]["pictures"][0].partition(",")[2])
    assert Image.open(io.BytesIO(content)).width == 1024
    assert NAME not in (tmp_path / "a.html").read_text()
    page = visit(tmp_path / "a.html")
    for frame in (0, 14):
        page.tab.check("#skin")
        picture = page.scrub(frame)
        mesh, plate = near(picture, (230, 30, 230)), near(picture, (30, 30, 230))
        page.tab.uncheck("#skin")
        body = np.argwhere(orange(plain := page.look()) | (plain.max(axis=2) < 130))
        assert not orange(picture).any() and not len(near(plain, (230, 30, 230)))
        assert np.abs(mesh.min(axis=0) - body.min(axis=0)).max() < 20
        assert np.abs(mesh.max(axis=0) - body.max(axis=0)).max() < 12
        assert len(plate) > 50 and plate[:, 0].mean() < body[:, 0].min() + 40


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["MOST_TRIANGLES", "MOST_BONE_FRAMES"])
def test_past_a_limit_the_page_shows_the_simulated_body(limit, rig, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(skin, limit, 10)
    assert page_of(rig, tmp_path / "a.html")["skins"] == []
    assert re.search("limit (is|of) 10. The page shows the simulated", capsys.readouterr().err)


@pytest.mark.slow
def test_a_damaged_mesh_is_drawn_or_refused(rig):
    skeleton, random = read_motion(Path(rig)).model.skeleton, np.random.default_rng(0)
    tree, refused = skeleton.document.tree, 0

    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key]) if isinstance(value[key], dict | list) else ()

    kinds = "meshes", "materials", "textures", "images"
    for holder, key in [place for kind in kinds for place in places(tree[kind])]:
        own, holder[key] = holder[key], [None, -1, 0, 10**9, "a", [], {}][random.integers(7)]
        refused += 1
        with suppress(InputError):
            for part in surfaces(skeleton, 1000):
                assert part.faces.max() < len(part.points) == len(part.colors)
            refused -= 1
        holder[key] = own
    assert refused > 10
