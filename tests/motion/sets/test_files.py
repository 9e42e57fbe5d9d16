"""A set's meshes: reading them, cutting them into convex pieces, and writing them."""

import json

import numpy as np
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.formats.gltf.document import Document
from handspring.motion.sets import convex, reading
from handspring.motion.sets.props import Prop, as_ball, as_box
from handspring.motion.sets.reading import read_shapes
from handspring.motion.sets.space import Y_UP, Space
from handspring.motion.sets.writing import write_set
from tests.motion.sets.scenes import box, chair, obj_text, prism, staircase


def pieces_of(triangles):
    return [piece for part in convex.parts_of(triangles) for piece in convex.exact_pieces(part)]


def volume_of(pieces):
    return sum(scipy.spatial.ConvexHull(piece).volume for piece in pieces)


def holds(pieces, point):
    planes = (scipy.spatial.ConvexHull(piece).equations for piece in pieces)
    return any((own @ np.r_[point, 1] < 0).all() for own in planes)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("mesh", "count"), [(staircase(5, 0.17), 5), (chair(), 4)])
def test_flat_faces_are_cut_into_exact_boxes_however_they_are_wound(mesh, count, seed):
    rng, volume = np.random.default_rng(seed), np.linalg.det(mesh).sum() / 6
    mesh = rotations.rotate(rotations.about(2, rng.uniform(0, 6)), mesh) + rng.normal(size=3)
    mesh = np.where(rng.random((len(mesh), 1, 1)) < seed / 2.5, mesh[:, ::-1], mesh)
    pieces = pieces_of(rng.permutation(mesh).astype(np.float32).astype(float))
    assert len(pieces) <= count + 1 and all(map(as_box, pieces))
    assert volume_of(pieces) == pytest.approx(volume, rel=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_the_pieces_of_any_prism_fill_it(seed):
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    radii = np.random.default_rng(seed).uniform(0.3, 1, 12)
    mesh = prism(radii[:, None] * np.c_[np.cos(angles), np.sin(angles)], 0.3)
    assert volume_of(pieces_of(mesh)) == pytest.approx(np.linalg.det(mesh).sum() / 6, rel=5e-3)


def test_open_surfaces_are_solid_underneath():
    stairs = staircase(3, 0.2)
    is_seen = (np.ptp(stairs[..., 1], axis=1) > 0) & (stairs[..., 2].max(axis=1) > 0)
    pieces = pieces_of(stairs[is_seen & (stairs[..., 0].min(axis=1) < 1.09)][:, ::-1])
    assert holds(pieces, [0.55, 0, 0.38]) and not holds(pieces, [0.45, 0, 0.25])
    (sheet,) = pieces_of(np.array([[[0, 0, 1], [1, 0, 1], [0, 1, 1.0]]]))
    assert sheet[:, 2].max() == pytest.approx(1) and volume_of([sheet]) > 0.005


@pytest.mark.slow
def test_a_curved_hollow_is_kept_and_cached(monkeypatch):
    coacd = pytest.importorskip("coacd")
    angles = np.linspace(0.5, np.pi - 0.5, 5)
    arc = np.c_[np.cos(angles), np.sin(angles)]
    rings = [np.insert(radius * arc, 1, y, 1) for radius in (0.12, 0.15) for y in (-0.04, 0.04)]
    loop = np.array(rings)[[0, 1, 3, 2]]
    quads = [
        [loop[k - 1, n], loop[k, n], loop[k, n + 1], loop[k - 1, n + 1]]
        for k in range(4)
        for n in range(4)
    ]
    quads = np.array([*quads, loop[::-1, 0], loop[:, -1]])
    (part,) = convex.parts_of(np.r_[quads[:, :3], quads[:, [0, 2, 3]]])
    pieces = convex.approximate_pieces(part, "arch")
    assert holds(pieces, [0, 0.001, 0.135]) or holds(pieces, [0.005, 0.001, 0.135])
    assert not holds(pieces, [0, 0, 0.09])
    monkeypatch.setattr(coacd, "run_coacd", None)
    assert volume_of(convex.approximate_pieces(part + 1, "arch")) == pytest.approx(
        volume_of(pieces)
    )


@pytest.mark.parametrize("suffix", [".glb", ".obj"])
def test_a_written_set_is_read_back(tmp_path, suffix):
    props = [
        Prop("a chair", pieces_of(chair())),
        Prop("crate", pieces_of(box([1] * 3, [2] * 3)), 4),
    ]
    space = Space(0.01 * Y_UP.matrix, np.array([1.0, 2, 3]))
    write_set(props, {}, space, path := tmp_path / f"set{suffix}")
    shapes = read_shapes(path)
    assert [shape.name for shape in shapes] == ["a chair", "crate"]
    assert [shape.mass for shape in shapes] == [None, 4 if suffix == ".glb" else None]
    for shape, prop in zip(shapes, props, strict=True):
        assert_allclose(space.to_take(shape.triangles), prop.triangles(), atol=1e-5)


def test_gltf_nodes_are_placed_by_their_parents_and_skins_are_left_out(tmp_path):
    document = Document("")
    points = document.add_values(np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0.0]]))
    mesh = document.add("meshes", {"primitives": [{"attributes": {"POSITION": points}, "mode": 5}]})
    document.tree["nodes"] = [
        {"children": [1, 2, 3], "scale": [2, 2, 2], "translation": [0, 0, 5]},
        {"name": "board", "mesh": mesh, "translation": [1, 0, 0], "extras": {"held_by": "hand"}},
        {"name": "board", "mesh": mesh},
        {"name": "hero", "mesh": mesh, "skin": 0},
    ]
    document.scene().append(0)
    (path := tmp_path / "set.glb").write_bytes(document.glb())
    first, second = read_shapes(path)
    assert (first.name, first.holder, second.name) == ("board", "hand", "board.1")
    assert_allclose(first.triangles[1], [[4, 0, 5], [2, 2, 5], [4, 2, 5]])


def test_mjcf_has_fixed_geoms_and_loose_bodies(tmp_path):
    (tmp_path / "stairs.obj").write_text(obj_text(stairs=staircase(2, 0.2)))
    (path := tmp_path / "set.xml").write_text("""<mujoco><asset><mesh file="stairs.obj"/></asset>
        <worldbody><geom type="plane" size="1 1 1"/>
        <geom name="stairs" type="mesh" mesh="stairs" pos="1 0 0"/>
        <geom name="pole" type="capsule" size="0.1 0.5" pos="0 2 0"/>
        <body name="ball" pos="0 0 1"><freejoint/><geom size="0.1" mass="0.4"/></body>
        </worldbody></mujoco>""")
    stairs, pole, ball = read_shapes(path)
    assert (stairs.mass, ball.name, ball.mass) == (None, "ball", 0.4)
    assert_allclose(stairs.triangles.max(axis=(0, 1)), [1.8, 0.5, 0.4], atol=1e-5)
    assert volume_of(pieces_of(stairs.triangles)) == pytest.approx(0.18, rel=1e-3)
    assert_allclose(pole.triangles.max(axis=(0, 1)), [0.1, 2.1, 0.6], atol=1e-3)
    assert as_ball(*pieces_of(ball.triangles))[1] == pytest.approx(0.1)


_LOOP = {"asset": {"version": "2.0"}, "scenes": [{"nodes": [0]}], "nodes": [{"children": [0]}]}


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("a.obj", "v 0 0 0\nv 1,5 0 0\n", "line 2: .*decimal points"),
        ("a.obj", "v 0 0\n", "line 1: .*the end of the line"),
        ("a.obj", "v 0 0 0\nf 1 2 3\n", "line 2: '2' is not one of the 1 vertices"),
        ("a.obj", "v 0 0 0\n", "has no faces"),
        ("a.obj", "v 0 0 0\n" + "f 1 1 1\n" * 11, "limit of 10 triangles"),
        ("a.gltf", json.dumps(_LOOP), "two parents"),
        ("a.xml", "<mujoco>\n<worldbody>\n<geom/></worldbody></mujoco>", "line 3: MuJoCo refuses"),
        ("a.blend", "", r"read from \.glb"),
    ],
)
def test_a_bad_file_gets_one_message(tmp_path, monkeypatch, name, text, said):
    monkeypatch.setattr(reading, "MAX_TRIANGLES", 10)
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=said):
        read_shapes(tmp_path / name)


_WORDS = st.sampled_from(
    ["v", "f", "o", "1", "2", "-1", "3//1", "0", "nan", "1e-9", "#", "\n", "²"]
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(_WORDS, max_size=12))
def test_any_obj_is_read_or_refused(tmp_path_factory, words):
    path = tmp_path_factory.getbasetemp() / "any.obj"
    path.write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n" + " ".join(words), encoding="utf-8")
    try:
        shapes = read_shapes(path)
    except InputError as error:
        assert "line" in str(error)
    else:
        assert volume_of(pieces_of(shapes[0].triangles)) > 0
