"""What a BVH file holds: a tree of bones and a row of channel values per frame."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from handspring.motion import rotations

CHANNELS = ("Xposition", "Yposition", "Zposition", "Xrotation", "Yrotation", "Zrotation")


class Poses(NamedTuple):
    pos: np.ndarray
    """[F, bones, 3] in world axes."""
    quat: np.ndarray
    """[F, bones, 4]"""

    def at(self, frames: slice) -> "Poses":
        return Poses(self.pos[frames], self.quat[frames])

    def sample(self) -> "Poses":
        """At most 200 frames, from all over the motion."""
        return self.at(slice(None, None, len(self.pos) // 200 + 1))

    def moved(self, turn: np.ndarray, scale: float) -> "Poses":
        return Poses(
            scale * self.pos @ rotations.to_matrix(turn).T, rotations.multiply(turn, self.quat)
        )

    def distance(self, first: int, second: int) -> float:
        """The usual distance between two bones' joints."""
        return float(np.median(rotations.length(self.pos[:, first] - self.pos[:, second])))


@dataclass(frozen=True, eq=False)
class Capture:
    """Parents come before their children. An End Site is a bone without channels."""

    source: str
    names: list[str]
    parents: list[int]
    offsets: np.ndarray
    """[bones, 3]"""
    channels: list[list[int]]
    """Each bone's, as indices into `CHANNELS`."""
    values: np.ndarray
    """[F, all channels]"""
    frame_time: float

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
        return max(set(self.lineage(first)) & set(self.lineage(second)))

    def rest_pose(self) -> Poses:
        pos = self.offsets.copy()
        for bone, parent in enumerate(self.parents[1:], start=1):
            pos[bone] += pos[parent]
        return Poses(pos[None], np.tile(rotations.IDENTITY, (1, len(pos), 1)))

    def poses(self) -> Poses:
        frames, bones = len(self.values), len(self.names)
        pos, quat = np.empty((frames, bones, 3)), np.empty((frames, bones, 4))
        columns = iter(self.values.T)
        for bone, parent in enumerate(self.parents):
            shift, turn = np.zeros((frames, 3)), np.tile(rotations.IDENTITY, (frames, 1))
            for channel in self.channels[bone]:
                if channel < 3:
                    shift[:, channel] = next(columns)
                else:
                    step = rotations.about(channel - 3, np.radians(next(columns)))
                    turn = rotations.multiply(turn, step)
            shift += self._fixed_offset(bone, shift)
            if parent >= 0:
                shift = pos[:, parent] + rotations.rotate(quat[:, parent], shift)
                turn = rotations.multiply(quat[:, parent], turn)
            pos[:, bone], quat[:, bone] = shift, turn
        return Poses(pos, quat)

    def _fixed_offset(self, bone: int, shift: np.ndarray) -> np.ndarray:
        """Position channels replace the OFFSET, except from exporters that leave them near 0."""
        offset = self.offsets[bone]
        unmoved = offset * [axis not in self.channels[bone] for axis in range(3)]
        is_relative = np.median(rotations.length(shift)) < rotations.length(offset - unmoved) / 10
        return offset if is_relative else unmoved
