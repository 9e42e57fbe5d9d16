"""Finds the skeleton among a glTF file's nodes, and poses it."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
import scipy

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.formats.gltf.animation import Curve, unit_quats
from handspring.motion.formats.gltf.document import Document, Json, finite, position
from handspring.motion.formats.source_motion import MAX_BONES, MAX_DEPTH, Poses, unposed

MAX_NODES = 100_000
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

    def __init__(self, document: Document, moving: Collection[int]) -> None:
        """`moving` are the nodes that the animation takes away from their rest pose."""
        self.document, self._all = document, document.tree.get("nodes", [])
        if not 0 < len(self._all) <= MAX_NODES:
            raise InputError(
                f"{document.source}: has {len(self._all):,} nodes, where 1 to {MAX_NODES:,} are "
                "read. Export one character, with its skeleton."
            )
        self._parent_of: dict[int, int] = {}
        for parent, node in enumerate(self._all):
            for child in node.get("children", []):
                position(child, self._all, "nodes")
                if self._parent_of.setdefault(child, parent) != parent:
                    raise ValueError(f"node {child} has two parents")
        skins = [self._checked(skin["joints"]) for skin in document.tree.get("skins", [])]
        joints = set().union(*skins)
        largest = max(skins, key=len, default=set(moving or range(len(self._all))))
        line = self._shared_line(largest)
        top = next((node for node in line if node in joints or node in moving), line[-1])
        self.nodes = self._below(top, joints)
        self.others = len(joints.union(moving) - set(self.nodes))
        """How many joints and moving nodes are not part of it."""
        self.parents = [-1, *(self.nodes.index(self._parent_of[node]) for node in self.nodes[1:])]
        self.names = [str(self._all[node].get("name") or f"node_{node}") for node in self.nodes]
        self.rest = [Transform.at_rest(self._all[node]) for node in self.nodes]
        self.base = Placed()
        """Where the first bone's parent is."""
        for node in line[: line.index(top)]:
            self.base = self.base.child(Transform.at_rest(self._all[node]))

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

    def _checked(self, nodes: Iterable[int]) -> set[int]:
        return {position(node, self._all, "nodes") for node in nodes}

    def _lineage(self, node: int) -> list[int]:
        line = [node]
        while line[-1] in self._parent_of:
            line.append(self._parent_of[line[-1]])
            if len(line) > MAX_DEPTH:
                raise self._too_large(f"is nested deeper than the limit of {MAX_DEPTH}")
        return line[::-1]

    def _shared_line(self, members: Iterable[int]) -> list[int]:
        """From the top of the tree that holds most of `members`, down to where they part."""
        lines = [self._lineage(node) for node in members]
        (top, _), *_ = Counter(line[0] for line in lines).most_common(1)
        levels = zip(*(line for line in lines if line[0] == top), strict=False)
        return [level[0] for level in levels if len(set(level)) == 1]

    def _below(self, top: int, joints: set[int]) -> list[int]:
        found, waiting = [], [top]
        while waiting:
            node = self._all[index := waiting.pop()]
            is_prop = node.keys() & {"mesh", "camera"} and not node.get("children")
            if index == top or index in joints or not is_prop:
                self._lineage(index)
                found.append(index)
                waiting += dict.fromkeys(reversed(node.get("children", [])))
            if len(found) > MAX_BONES:
                raise self._too_large(f"has more bones than the limit of {MAX_BONES}")
        return found

    def _too_large(self, problem: str) -> InputError:
        return InputError(f"{self.document.source}: {problem}. Export the body alone.")


class Model(NamedTuple):
    """The glTF scene that a motion came from, into which another motion can be put."""

    skeleton: Skeleton
    take: Json | None
    start: float
    """The time of the take's first frame."""


def _numbers(node: Json, key: str, default: list[int]) -> np.ndarray:
    return finite(node.get(key, default), f"a node's {key}").reshape(len(default))
