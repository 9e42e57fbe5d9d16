"""A skeleton among a glTF file's nodes, and its poses."""

from typing import NamedTuple

import numpy as np
import scipy

from handspring.motion import rotations
from handspring.motion.formats.gltf.animation import Curve, unit_quats
from handspring.motion.formats.gltf.document import Json, finite
from handspring.motion.formats.gltf.nodes import Nodes
from handspring.motion.formats.source_motion import Poses, unposed

Curves = dict[tuple[int, str], Curve]
"""By a node and the name of its property."""


class Transform(NamedTuple):
    """A node in its parent's frame. Each array may have a row for each frame."""

    translation: np.ndarray
    rotation: np.ndarray
    scale: np.ndarray

    @classmethod
    def at_rest(cls, node: Json) -> "Transform":
        if "matrix" not in node:
            quat = np.roll(_numbers(node, "rotation", [0, 0, 0, 1]), 1)
            shift, scale = _numbers(node, "translation", [0] * 3), _numbers(node, "scale", [1] * 3)
            return cls(shift, unit_quats(quat), scale)
        columns = _numbers(node, "matrix", [0] * 16).reshape(4, 4)[:, :3]
        scale = rotations.length(columns[:3]) * np.sign(np.linalg.det(columns[:3]))
        if not scale.all():
            return cls(columns[3], rotations.IDENTITY, scale)
        turn = scipy.spatial.transform.Rotation.from_matrix(columns[:3].T / scale)
        return cls(columns[3], turn.as_quat(scalar_first=True), scale)

    def matrix(self) -> np.ndarray:
        """[4, 4], for a transform with no frames."""
        axes = rotations.to_matrix(self.rotation) * self.scale
        return np.r_[np.c_[axes, self.translation], [[0, 0, 0, 1]]]

    def half_turn(self) -> np.ndarray:
        """Scales with mixed signs are this rotation, times a scale that has one sign."""
        signs = np.where(self.scale.reshape(-1, 3)[0] < 0, -1, 1)
        kept = signs * signs.prod() > 0
        return rotations.IDENTITY if kept.all() else np.r_[0.0, kept]


class Placed(NamedTuple):
    """A node in the world."""

    pos: np.ndarray = np.zeros(3)
    quat: np.ndarray = rotations.IDENTITY
    axes: np.ndarray = np.eye(3)
    """Its rotation and scale, as a matrix."""

    def child(self, local: Transform) -> "Placed":
        return Placed(
            self.pos + np.einsum("...ij,...j->...i", self.axes, local.translation),
            rotations.multiply(self.quat, rotations.multiply(local.rotation, local.half_turn())),
            self.axes @ (rotations.to_matrix(local.rotation) * local.scale[..., None, :]),
        )


class Skeleton:
    """The bones of one character: `nodes`, of which each comes after its parent."""

    def __init__(self, tree: Nodes, top: int) -> None:
        self.document, self.nodes = tree.document, tree.bones(top)
        self.parents = [-1, *(self.nodes.index(tree.parent_of[node]) for node in self.nodes[1:])]
        self.names = [tree.name(node) for node in self.nodes]
        self.rest = [Transform.at_rest(self.document.item("nodes", node)) for node in self.nodes]
        self.base = Placed()
        """Where the first bone's parent is."""
        for node in tree.lineage(top)[:-1]:
            self.base = self.base.child(Transform.at_rest(self.document.item("nodes", node)))

    def placed_at_rest(self) -> list[Placed]:
        placed: list[Placed] = []
        for parent, local in zip(self.parents, self.rest, strict=True):
            placed.append((placed[parent] if parent >= 0 else self.base).child(local))
        return placed

    def poses(self, curves: Curves, times: np.ndarray) -> Poses:
        poses = Poses(*unposed(len(times), np.zeros((len(self.nodes), 3))))
        line = [(-1, self.base)]  # only a bone's ancestors are kept, as each is as long as the take
        for bone, (node, rest) in enumerate(zip(self.nodes, self.rest, strict=True)):
            while line[-1][0] != self.parents[bone]:
                line.pop()
            moved = {
                path: curves[node, path].at(times)
                for path in rest._fields
                if (node, path) in curves
            }
            line.append((bone, placed := line[-1][1].child(rest._replace(**moved))))
            poses.pos[:, bone], poses.quat[:, bone] = finite(placed.pos, "a pose"), placed.quat
        return poses


class Model(NamedTuple):
    """The glTF scene that a motion came from, into which another motion can be put."""

    skeleton: Skeleton
    take: Json | None
    start: float
    """The time of the take's first frame."""


def _numbers(node: Json, key: str, default: list[int]) -> np.ndarray:
    return finite(node.get(key, default), f"a node's {key}").reshape(len(default))
