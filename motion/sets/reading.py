"""Reads the objects of a set from glTF, OBJ or MJCF, in the file's own units and axes."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np

from handspring.base.errors import InputError, log
from handspring.base.files import read_bytes, read_text
from handspring.motion.characters.models.meshes import load_meshes
from handspring.motion.characters.models.mjcf import colour_of
from handspring.motion.characters.models.parsing import ModelXml
from handspring.motion.formats.gltf.document import Document, Json, damage_reported, finite
from handspring.motion.formats.gltf.nodes import MAX_NODES
from handspring.motion.formats.gltf.skeleton import Placed, Transform
from handspring.motion.formats.text import line_error, number_fault, quote
from handspring.motion.sets.props import CORNERS, WOOD, Color, hull_triangles

MAX_TRIANGLES = 200_000
MAX_OBJECTS = 1000
_MAX_OBJ_BYTES = 64 * 2**20
_TRIANGLES, _STRIP, _FAN = 4, 5, 6  # glTF's modes
_GEOM = mujoco.mjtGeom


class Shape(NamedTuple):
    """One of a file's objects."""

    name: str
    triangles: np.ndarray
    """[triangles, 3, 3]"""
    mass: Any = None
    holder: Any = None
    """These two are as the file states them, and are not checked yet."""
    color: Color = WOOD


def read_shapes(path: Path) -> list[Shape]:
    """Each has a name of its own."""
    if not (reader := _READERS.get(path.suffix.lower())):
        raise InputError(
            f"{path}: a set is read from {', '.join(_READERS)} files. Export it as one of those."
        )
    shapes: dict[str, Shape] = {}
    count = 0
    for shape in reader(path):
        _check_size(path, count := count + len(shape.triangles), len(shapes) + 1)
        name = stem = "".join(filter(str.isprintable, shape.name))[:100] or path.stem
        while name in shapes:
            name = f"{stem}.{len(shapes)}" if name == stem else f"{name}_"
        shapes[name] = shape._replace(name=name)
    return list(shapes.values())


def _check_size(path: Path, triangles: int, objects: int = 1) -> None:
    if triangles > MAX_TRIANGLES or objects > MAX_OBJECTS:
        raise InputError(
            f"{path}: passes a set's limit of {MAX_TRIANGLES:,} triangles or {MAX_OBJECTS:,} "
            "objects. Export only what the character touches, or decimate it."
        )


def _read_obj(path: Path) -> Iterator[Shape]:
    """Each `o` is an object. In a file that has none, each `g` is."""
    points: list[list[float]] = []
    faces: dict[tuple[str, str], list[tuple[int, int, int]]] = {}
    names, count = {"o": "", "g": ""}, 0
    for number, line in enumerate(read_text(path, _MAX_OBJ_BYTES).split("\n"), start=1):
        kind, *words = line.partition("#")[0].split() or [""]
        if kind == "v":
            if fault := number_fault([*words, "", "", ""][:3]):
                raise line_error(str(path), number, fault.replace("the file", "the line"))
            points.append([float(word) for word in words[:3]])
        elif kind == "f":
            corners = [_corner(word, len(points), path, number) for word in words]
            if len(corners) < 3:
                raise line_error(str(path), number, "a face needs three corners. Mend it")
            _check_size(path, count := count + len(corners) - 2)
            own = faces.setdefault((names["o"], "" if names["o"] else names["g"]), [])
            own += [(corners[0], *corners[at : at + 2]) for at in range(1, len(corners) - 1)]  # type: ignore[misc]
        elif kind in names:
            names[kind] = " ".join(words)
    if not faces:
        raise InputError(f"{path}: has no faces. Export the set again, as meshes.")
    vertices = np.array(points)
    return (Shape("".join(name), vertices[np.array(own)]) for name, own in faces.items())


def _corner(word: str, points: int, path: Path, line: int) -> int:
    text = word.partition("/")[0]
    if not (text.removeprefix("-").isdecimal() and len(text) < 12 and 0 < abs(int(text)) <= points):
        problem = f"{quote(word)} is not one of the {points} vertices so far. Export the file again"
        raise line_error(str(path), line, problem)
    return int(text) - 1 if int(text) > 0 else points + int(text)


def _read_gltf(path: Path) -> Iterator[Shape]:
    """Each mesh that has no skin is an object. Its node's `extras` give `mass` and `held_by`."""
    document = Document.parse(read_bytes(path), str(path))
    with damage_reported(str(path)):
        waiting = [(node, Placed()) for node in reversed(document.scene())]
        seen: set[int] = set()
        while waiting:
            number, above = waiting.pop()
            node = document.item("nodes", number)
            if number in seen or len(seen) >= MAX_NODES:
                raise ValueError(f"node {number} has two parents, or is past {MAX_NODES:,} others")
            seen.add(number)
            placed = above.child(Transform.at_rest(node))
            waiting += [(child, placed) for child in reversed(node.get("children", []))]
            if "mesh" not in node or "skin" in node:
                continue
            mesh = document.item("meshes", node["mesh"])
            if len(triangles := _mesh_triangles(document, mesh)):
                extras = node["extras"] if isinstance(node.get("extras"), dict) else {}
                yield Shape(
                    str(node.get("name") or mesh.get("name") or ""),
                    finite(triangles @ placed.axes.T + placed.pos, "a mesh"),
                    extras.get("mass"),
                    extras.get("held_by"),
                    _base_color(document, mesh["primitives"][0]),
                )


def _mesh_triangles(document: Document, mesh: Json) -> np.ndarray:
    found, total = [np.zeros((0, 3, 3))], 0
    for primitive in mesh["primitives"]:
        if (mode := primitive.get("mode", _TRIANGLES)) not in (_TRIANGLES, _STRIP, _FAN):
            continue
        if "KHR_draco_mesh_compression" in primitive.get("extensions", {}):
            raise InputError(
                f"{document.source}: is compressed with Draco. Export it again without compression."
            )
        position = primitive["attributes"]["POSITION"]
        count = document.item("accessors", primitive.get("indices", position))["count"]
        _check_size(Path(document.source), total := total + count // 3)
        points, order = document.values(position), np.arange(count)
        if "indices" in primitive:
            order = document.values(primitive["indices"])[:, 0].astype(int)
        faces = order[: count - count % 3].reshape(-1, 3)
        if mode != _TRIANGLES:
            faces = np.c_[order[:-2] if mode == _STRIP else order[[0] * (count - 2)], order[1:-1]]
            faces = np.c_[faces, order[2:]]
        found.append(points[faces])
    return np.vstack(found)


def _base_color(document: Document, primitive: Json) -> Color:
    material = document.item("materials", primitive["material"]) if "material" in primitive else {}
    factor = material.get("pbrMetallicRoughness", {}).get("baseColorFactor", WOOD)
    red, green, blue = np.clip(finite(factor, "a colour")[:3], 0, 1).tolist()
    return red, green, blue


def _read_mjcf(path: Path) -> Iterator[Shape]:
    """Each geom of the world is an object, and so is each body of it. A free body is loose."""
    xml = ModelXml(path)
    if xml.is_urdf:
        raise InputError(f"{path}: is URDF, and a set is MJCF. Save it as that, or as glTF or OBJ.")
    try:
        spec = mujoco.MjSpec.from_string(xml.text())
        load_meshes(spec)
        model = spec.compile()
    except InputError:
        raise
    except (ValueError, mujoco.FatalError) as error:
        said = " ".join(str(error).split()).partition(", line ")[0]
        raise InputError(f"{xml.place(str(error))}: MuJoCo refuses it. {said}") from None
    mujoco.mj_kinematics(model, data := mujoco.MjData(model))
    free = model.jnt_type == mujoco.mjtJoint.mjJNT_FREE
    if not free.all():
        log.warning(f"{path}: a prop is rigid, so its joints stay as they start.")
    if (model.geom_type == _GEOM.mjGEOM_HFIELD).any():
        log.warning(f"{path}: its height fields are left out. Give them as meshes.")
    solid = (model.geom_contype | model.geom_conaffinity) > 0
    solid &= ~np.isin(model.geom_type, [_GEOM.mjGEOM_PLANE.value, _GEOM.mjGEOM_HFIELD.value])
    geoms, roots = np.flatnonzero(solid), model.body_rootid[model.geom_bodyid]
    groups = [[geom] for geom in geoms[roots[geoms] == 0]]
    groups += [list(geoms[roots[geoms] == root]) for root in np.unique(roots[geoms]) if root]
    for own in groups:
        root, count, triangles = roots[own[0]], 0, []
        for geom in own:
            local = _geom_triangles(model, geom)
            _check_size(path, count := count + len(local))
            triangles.append(local @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom])
        if not np.isfinite(surface := np.vstack(triangles)).all():
            raise InputError(f"{path}: holds a number that is not finite. Mend it.")
        mass = float(model.body_subtreemass[root]) if root in model.jnt_bodyid[free] else None
        red, green, blue, _ = colour_of(model, own[0]).tolist()
        name = (model.body(root) if root else model.geom(own[0])).name
        yield Shape(name, surface, mass, None, (red, green, blue))


def _geom_triangles(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """In the geom's own frame."""
    kind, size, mesh = _GEOM(model.geom_type[geom]), model.geom_size[geom], model.geom_dataid[geom]
    if kind == _GEOM.mjGEOM_MESH:
        faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
        return model.mesh_vert[model.mesh_vertadr[mesh] + faces].astype(float)
    if kind == _GEOM.mjGEOM_BOX:
        return hull_triangles(CORNERS.astype(float)) * size
    around = np.exp(2j * np.pi * np.arange(24) / 24).view(float).reshape(-1, 2)
    if kind == _GEOM.mjGEOM_CYLINDER:
        rims = np.c_[np.tile(around, (2, 1)), np.repeat([-1, 1], len(around))]
        return hull_triangles(rims) * size[[0, 0, 1]]
    rings = np.radians(np.arange(-85, 90, 17))
    ball = hull_triangles(np.vstack([np.c_[around * np.cos(a), [np.sin(a)] * 24] for a in rings]))
    if kind == _GEOM.mjGEOM_CAPSULE:
        return hull_triangles(np.vstack([*(ball * size[0] + [0, 0, size[1]]),
                                         *(ball * size[0] - [0, 0, size[1]])]))  # fmt: skip
    return ball * (size if kind == _GEOM.mjGEOM_ELLIPSOID else size[0])


_READERS: dict[str, Callable[[Path], Iterator[Shape]]] = {
    ".glb": _read_gltf,
    ".gltf": _read_gltf,
    ".obj": _read_obj,
    ".xml": _read_mjcf,
    ".mjcf": _read_mjcf,
}
