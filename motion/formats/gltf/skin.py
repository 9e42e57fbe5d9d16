"""How far a skeleton's skinned mesh reaches around each bone."""

import itertools

import numpy as np

from handspring.motion import rotations
from handspring.motion.formats.gltf.document import Document, Json, damage_reported
from handspring.motion.formats.gltf.skeleton import Skeleton

_DIRECTIONS = np.array(
    [d for d in itertools.product(range(-2, 3), repeat=3) if np.gcd.reduce(d) == 1]
)


def outline(skeleton: Skeleton) -> dict[int, np.ndarray]:
    """For each bone, the outermost vertices [N, 3] that chiefly follow it, in its own frame."""
    document, placed = skeleton.document, skeleton.placed_at_rest()
    bone_of = {node: bone for bone, node in enumerate(skeleton.nodes)}
    found: dict[int, np.ndarray] = {}
    with damage_reported(document.source):
        for node in (node for node in document.tree["nodes"] if node.keys() >= {"mesh", "skin"}):
            skin = document.item("skins", node["skin"])
            binds = np.tile(np.eye(4), (len(skin["joints"]), 1, 1))
            if "inverseBindMatrices" in skin:
                binds = document.values(skin["inverseBindMatrices"]).reshape(-1, 4, 4)
            for primitive in document.item("meshes", node["mesh"])["primitives"]:
                points, owners = _vertices(document, primitive["attributes"])
                for joint in np.unique(owners):
                    if (bone := bone_of.get(skin["joints"][joint])) is not None:
                        stretch = rotations.to_matrix(placed[bone].quat).T @ placed[bone].axes
                        own = points[owners == joint] @ binds[joint, :3, :3] + binds[joint, 3, :3]
                        found[bone] = _outermost(np.r_[own @ stretch.T, found.get(bone, own[:0])])
    return found


def _vertices(document: Document, attributes: Json) -> tuple[np.ndarray, np.ndarray]:
    """Their places, and the strongest joint of each. A mesh that is compressed gives none."""
    listed = [attributes.get(key) for key in ("POSITION", "JOINTS_0", "WEIGHTS_0")]
    if None in listed or any("bufferView" not in document.item("accessors", i) for i in listed):
        return np.zeros((0, 3)), np.zeros(0, dtype=int)
    points, joints, weights = (document.values(index) for index in listed if index is not None)
    return points, joints[np.arange(len(joints)), weights.argmax(axis=1)].astype(int)


def _outermost(points: np.ndarray) -> np.ndarray:
    return points[np.unique([(points @ direction).argmax() for direction in _DIRECTIONS])]
