"""How far a skeleton's skinned mesh reaches around each bone."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from handspring.motion import rotations
from handspring.motion.formats.gltf.document import Document, Json, damage_reported
from handspring.motion.formats.gltf.skeleton import Skeleton

_DIRECTIONS = np.array(
    [d for d in itertools.product(range(-2, 3), repeat=3) if np.gcd.reduce(d) == 1]
)


def outline(skeleton: Skeleton) -> dict[int, np.ndarray]:
    """For each bone, the outermost vertices [N, 3] that chiefly follow it, in its own frame."""
    placed = skeleton.placed_at_rest()
    found: dict[int, np.ndarray] = {}
    with damage_reported(skeleton.document.source):
        for bone, own in vertices_by_bone(skeleton, _strongest):
            stretch = rotations.to_matrix(placed[bone].quat).T @ placed[bone].axes
            found[bone] = _outermost(np.r_[own @ stretch.T, found.get(bone, own[:0])])
    return found


def vertices_by_bone(
    skeleton: Skeleton, owned: Callable[..., tuple[np.ndarray, np.ndarray]]
) -> Iterator[tuple[int, np.ndarray]]:
    """Each bone of each skinned primitive, with its vertices [N, 3] in its own frame.

    Args:
        owned: From a primitive and its places, joints and weights, to points and the joint that
            each belongs to, which is negative for none.
    """
    document = skeleton.document
    bone_of = {node: bone for bone, node in enumerate(skeleton.nodes)}
    for node in (node for node in document.tree["nodes"] if node.keys() >= {"mesh", "skin"}):
        skin = document.item("skins", node["skin"])
        binds = np.tile(np.eye(4), (len(skin["joints"]), 1, 1))
        if "inverseBindMatrices" in skin:
            binds = document.values(skin["inverseBindMatrices"]).reshape(-1, 4, 4)
        for primitive in document.item("meshes", node["mesh"])["primitives"]:
            if arrays := attributes(document, primitive, "POSITION", "JOINTS_0", "WEIGHTS_0"):
                points, owners = owned(primitive, *arrays)
                for joint in np.unique(owners[owners >= 0]):
                    if (bone := bone_of.get(skin["joints"][joint])) is not None:
                        own = points[owners == joint]
                        yield bone, own @ binds[joint, :3, :3] + binds[joint, 3, :3]


def attributes(document: Document, primitive: Json, *keys: str) -> list[np.ndarray]:
    """Nothing, if one is missing or the mesh is compressed."""
    listed = [primitive["attributes"].get(key) for key in keys]
    if None in listed or any("bufferView" not in document.item("accessors", i) for i in listed):
        return []
    return [document.values(index) for index in listed]


def _strongest(
    primitive: Json, points: np.ndarray, joints: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return points, joints[np.arange(len(joints)), weights.argmax(axis=1)].astype(int)


def _outermost(points: np.ndarray) -> np.ndarray:
    return points[np.unique([(points @ direction).argmax() for direction in _DIRECTIONS])]
