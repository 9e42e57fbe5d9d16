"""A skeleton and its animation: what every file reader returns, and what retargeting takes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.formats.deepmimic import MAX_FRAMES

if TYPE_CHECKING:
    from handspring.motion.formats.gltf.skeleton import Model

MAX_BONES = 1024
MAX_DEPTH = 64
MAX_BONE_FRAMES = 10_000_000
END = ".End"
"""After a bone's name, this names the point at its tip."""


def check_length(source: str, frames: int, bones: int) -> None:
    if frames > MAX_FRAMES:
        raise InputError(f"{source}: more frames than the limit of {MAX_FRAMES:,}. Split the file.")
    if frames * bones > MAX_BONE_FRAMES:
        raise InputError(
            f"{source}: frames times bones passes the limit of {MAX_BONE_FRAMES:,}. Split the file."
        )


def unposed(frames: int, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Positions and rotations to fill in for `Poses.from_local`, at `offsets` [bones, 3]."""
    # Each bone's frames lie together in memory, because the work goes bone by bone.
    shifts = np.repeat(offsets[:, None], frames, axis=1)
    turns = np.tile(rotations.IDENTITY, (len(offsets), frames, 1))
    return shifts.swapaxes(0, 1), turns.swapaxes(0, 1)


class Poses(NamedTuple):
    """Where a skeleton's bones are in each of F frames."""

    pos: np.ndarray
    """[F, bones, 3] the joint that each bone starts at, in world axes."""
    quat: np.ndarray
    """[F, bones, 4] each bone's rotation, in world axes."""

    @classmethod
    def from_local(cls, parents: list[int], shifts: np.ndarray, turns: np.ndarray) -> "Poses":
        """From each bone's position and rotation in its parent's frame. Overwrites both arrays."""
        for bone, parent in enumerate(parents[1:], start=1):
            shifts[:, bone] = shifts[:, parent] + rotations.rotate(
                turns[:, parent], shifts[:, bone]
            )
            turns[:, bone] = rotations.multiply(turns[:, parent], turns[:, bone])
        return cls(shifts, turns)

    @classmethod
    def from_offsets(cls, parents: list[int], offsets: np.ndarray) -> "Poses":
        """One frame in which no bone is turned, and each is `offsets` away from its parent."""
        return cls.from_local(parents, *unposed(1, offsets))

    def in_parents(self, parents: list[int]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each bone's positions [F, 3] and rotations [F, 4] in its parent's frame."""
        yield self.pos[:, 0], self.quat[:, 0]
        for bone, parent in enumerate(parents[1:], start=1):
            undo = rotations.inverse(self.quat[:, parent])
            shift = rotations.rotate(undo, self.pos[:, bone] - self.pos[:, parent])
            yield shift, rotations.multiply(undo, self.quat[:, bone])

    def at(self, frames: slice | np.ndarray) -> "Poses":
        return Poses(self.pos[frames], self.quat[frames])

    def between(self, parents: list[int], frames: np.ndarray) -> "Poses":
        """At `frames` that need not be whole. The bones keep their lengths."""
        before = np.minimum(frames.astype(int), len(self.pos) - 2)
        shares = np.minimum(frames - before, 1)[:, None]
        shifts, turns = unposed(len(frames), self.pos[0])
        for bone, (shift, turn) in enumerate(self.in_parents(parents)):
            shifts[:, bone] = shift[before] + shares * (shift[before + 1] - shift[before])
            step = shares * rotations.difference(turn[before], turn[before + 1])
            turns[:, bone] = rotations.multiply(turn[before], rotations.from_rotvec(step))
        return Poses.from_local(parents, shifts, turns)

    def sample(self) -> "Poses":
        """At most 200 frames, from all over the motion."""
        return self.at(slice(None, None, len(self.pos) // 200 + 1))

    def moved(self, turn: np.ndarray, scale: float) -> "Poses":
        quat = np.empty_like(self.quat)
        for bone in range(quat.shape[1]):  # all at once would take four times the memory
            quat[:, bone] = rotations.multiply(turn, self.quat[:, bone])
        return Poses(scale * self.pos @ rotations.to_matrix(turn).T, quat)

    def distance(self, first: int, second: int) -> float:
        """The usual distance between two bones' joints."""
        return float(np.median(rotations.length(self.pos[:, first] - self.pos[:, second])))


class Channels(NamedTuple):
    """The columns of a BVH file."""

    kinds: list[list[int]]
    """For each bone: 0 to 2 for a position along X, Y or Z, and 3 to 5 for a rotation about one."""
    origins: np.ndarray
    """[bones, 3] what its position channels count from."""


class Performer(NamedTuple):
    """One of the skeletons of a file that has several."""

    name: str
    read: Callable[[], "SourceMotion"]


@dataclass(frozen=True, eq=False)
class SourceMotion:
    """A performance in the file's own units and axes, which retargeting works out for itself.

    Bone 0 is the root, and a reader puts parents before their children. The tip of a last bone,
    such as the end of a toe, is a bone of its own, named after its parent with ".End" added.
    """

    source: str
    """The file's name, for messages."""
    names: list[str]
    parents: list[int]
    rest: Poses
    """One frame: the skeleton with no animation applied."""
    poses: Poses
    frame_time: float
    """The seconds from one frame to the next, or NaN if the file does not say."""
    warnings: tuple[str, ...] = ()
    """What was odd about the file, though it could be read."""
    is_animated: bool = True
    """If not, `poses` is the rest pose, and the file can serve only as a rig."""
    points_only: bool = False
    """Whether the file gave no rotations. Only animals' files are like that."""
    roles: dict[str, int] = field(default_factory=dict)
    """The bone at each of the humanoid's joints, if the file says."""
    channels: Channels | None = None
    model: "Model | None" = None
    """With `channels`, what it takes to write another motion in the form of the same file."""
    assumed_fps: float | None = None
    """The usual frame rate of this kind of file, for one that states none."""
    takes: dict[int, str] = field(default_factory=dict)
    """The names of the file's animations of this skeleton, by their numbers from 1."""
    performers: tuple[Performer, ...] = ()
    """All of the file's skeletons, if it has several and none was asked for."""

    @classmethod
    def of_points(
        cls, source: str, parents: list[int], points: np.ndarray, frame_time: float
    ) -> "SourceMotion":
        """From the joints' positions [F, bones, 3] alone."""
        poses = Poses(points, np.broadcast_to(rotations.IDENTITY, (*points.shape[:2], 4)))
        names = [f"point {index}" for index in range(len(parents))]
        return cls(source, names, parents, poses.at(slice(1)), poses, frame_time, points_only=True)

    @cached_property
    def children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in self.names]
        for bone, parent in enumerate(self.parents[1:], start=1):
            children[parent].append(bone)
        return children

    def lineage(self, bone: int) -> list[int]:
        """The bones from the root down to `bone`."""
        line = [bone]
        while line[-1] > 0:
            line.append(self.parents[line[-1]])
        return line[::-1]

    def fork(self, first: int, second: int) -> int:
        """The last bone that carries both."""
        return next(bone for bone in self.lineage(first)[::-1] if bone in self.lineage(second))

    def between(self, base: int, tip: int) -> list[int]:
        """The bones down to `tip` that do not also carry `base`."""
        return self.lineage(tip)[len(self.lineage(self.fork(base, tip))) :]

    def mover_of(self, bone: int) -> int:
        """The last bone down to `bone` that can be shifted. In BVH that takes position channels."""
        kinds = self.channels and self.channels.kinds
        return [0, *(b for b in self.lineage(bone) if not kinds or {0, 1, 2} <= {*kinds[b]})][-1]

    def below(self, bone: int) -> list[int]:
        """`bone` and all that it carries, each after its parent."""
        found = [bone]
        for each in found:
            found += self.children[each]
        return found
