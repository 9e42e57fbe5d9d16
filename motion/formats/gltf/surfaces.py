"""The meshes that move with a skeleton, as much of them as it takes to draw a character."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.formats.gltf.document import Document, Json, damage_reported, finite
from handspring.motion.formats.gltf.nodes import Nodes
from handspring.motion.formats.gltf.skeleton import Skeleton, Transform

_TRIANGLES = 4
_NO_BONE = -1


class Joints(NamedTuple):
    bones: np.ndarray
    """[J] the skeleton's bone for each joint."""
    binds: np.ndarray
    """[J, 3, 4] what takes a vertex into that bone's frame, which has no scale."""


class Surface(NamedTuple):
    """Triangles of one material."""

    points: np.ndarray
    normals: np.ndarray
    """Zeros if the file has none."""
    uvs: np.ndarray
    colors: np.ndarray
    """[V, 3] in linear light. They tint the picture."""
    joints: np.ndarray
    """[V, 4] indices into `skin`."""
    weights: np.ndarray
    faces: np.ndarray
    skin: Joints
    picture: bytes
    is_cut_out: bool
    """Whether the picture's alpha makes holes, as in hair."""


def surfaces(skeleton: Skeleton, most_triangles: int) -> list[Surface]:
    """Leaves out a mesh that is compressed, and refuses more than `most_triangles` in all."""
    document = skeleton.document
    with damage_reported(document.source):
        parts = [
            (primitive, skin)
            for mesh, skin in _meshes(skeleton)
            for primitive in mesh["primitives"]
            if primitive.get("mode", _TRIANGLES) == _TRIANGLES
            and "bufferView" in document.item("accessors", primitive["attributes"]["POSITION"])
        ]
        corners = (part.get("indices", part["attributes"]["POSITION"]) for part, _ in parts)
        count = sum(document.item("accessors", index)["count"] for index in corners) // 3
        if count > most_triangles:
            raise InputError(
                f"{document.source}: has {count:,} triangles, and the limit is {most_triangles:,}."
            )
        found = (_surface(document, primitive, skin) for primitive, skin in parts)
        return [surface for surface in found if len(surface.faces)]


def _meshes(skeleton: Skeleton) -> Iterator[tuple[Json, Joints]]:
    """Those that are skinned to the skeleton, and those that hang from one of its bones."""
    document, tree = skeleton.document, Nodes(skeleton.document)
    bone_of = {node: bone for bone, node in enumerate(skeleton.nodes)}
    scales = np.array([rotations.to_matrix(p.quat).T @ p.axes for p in skeleton.placed_at_rest()])
    for index, node in enumerate(document.tree["nodes"]):
        if "mesh" not in node:
            continue
        if "skin" in node:
            skin = document.item("skins", node["skin"])
            joints, binds = skin["joints"], np.tile(np.eye(4), (len(skin["joints"]), 1, 1))
            if "inverseBindMatrices" in skin:
                columns = document.values(skin["inverseBindMatrices"])[: len(joints)]
                binds = columns.reshape(-1, 4, 4).swapaxes(1, 2)
        else:
            line, binds = tree.lineage(index), np.eye(4)[None]
            while line and line[-1] not in bone_of:
                binds = Transform.at_rest(document.item("nodes", line.pop())).matrix() @ binds
            joints = line[-1:]
        bones = np.array([bone_of.get(joint, _NO_BONE) for joint in joints], dtype=int)
        if (bones != _NO_BONE).any():
            yield document.item("meshes", node["mesh"]), Joints(bones, scales[bones] @ binds[:, :3])


def _surface(document: Document, primitive: Json, skin: Joints) -> Surface:
    attributes = primitive["attributes"]
    points = document.values(attributes["POSITION"])
    corners = np.arange(len(points))
    if "indices" in primitive:
        corners = document.values(primitive["indices"])[:, 0].astype(int)
    # Several surfaces may draw from one list of vertices.
    used, faces = np.unique(corners[: len(corners) // 3 * 3], return_inverse=True)

    def read(name: str, *default: float) -> np.ndarray:
        if name not in attributes:
            return np.tile(default, (len(used), 1))
        return document.values(attributes[name])[used][:, range(len(default))]

    joints = np.arange(len(skin.bones))[read("JOINTS_0", 0, 0, 0, 0).astype(int)]
    weights = read("WEIGHTS_0", 1, 0, 0, 0).clip(0) * (skin.bones[joints] != _NO_BONE)
    totals, faces = weights.sum(axis=1, keepdims=True), faces.reshape(-1, 3)
    material = document.item("materials", primitive["material"]) if "material" in primitive else {}
    look = material.get("pbrMetallicRoughness", {})
    texture, picture = look.get("baseColorTexture", {}), b""
    plain = [1.0] * 3 if texture or "COLOR_0" in attributes else [0.6] * 3
    tint = finite(look.get("baseColorFactor", plain), "a colour")[:3]
    if texture and "source" in (source := document.item("textures", texture["index"])):
        with suppress(InputError):  # a missing picture leaves the surface plain
            picture = document.picture(source["source"])
    return Surface(
        points[used][:, range(3)],
        read("NORMAL", 0, 0, 0),
        read(f"TEXCOORD_{texture.get('texCoord', 0)}", 0, 0),
        tint * read("COLOR_0", 1, 1, 1),
        joints,
        weights / np.maximum(totals, 1e-9),
        faces[(totals[faces] > 0).all(axis=(1, 2))],
        skin._replace(bones=skin.bones.clip(0)),
        picture,
        material.get("alphaMode", "OPAQUE") != "OPAQUE",
    )
