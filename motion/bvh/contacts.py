"""When each of the humanoid's feet is on the floor."""

from typing import NamedTuple

import numpy as np

from handspring.motion import rotations
from handspring.motion.check import runs

_NEAR_FLOOR = 0.07  # m; captured floors are neither flat nor level
_NEAR_OTHER_FOOT = 0.04
_STILL = 0.4  # m/s
_STILL_IF_BEARING = 0.9
_SHORTEST = 0.04  # s, of a contact or of a gap in one
_TREADMILL = 0.3  # m/s


class Foot(NamedTuple):
    ankle: np.ndarray
    """[F, 3]"""
    quat: np.ndarray
    """[F, 4]"""
    corners: np.ndarray
    """[F, 8, 3] relative to the ankle, in world axes."""

    def height(self) -> np.ndarray:
        return self.ankle[:, 2] + self.corners[..., 2].min(axis=1)

    def rolling_steps(self) -> np.ndarray:
        """[F - 1, 3] how the ankle moves if the foot rolls on the floor without slipping."""
        heights = self.corners[1:, :, 2] + self.corners[:-1, :, 2]
        # Corners that are equally low share the load, so a flat foot pivots about its middle.
        load = np.exp((heights.min(axis=1, keepdims=True) - heights) / 0.006)
        load /= load.sum(axis=1, keepdims=True)
        steps = -np.einsum("fc,fci->fi", load, np.diff(self.corners, axis=0))
        steps[:, 2] = -np.diff(self.corners[..., 2].min(axis=1))
        return steps

    def slips(self) -> np.ndarray:
        """[F - 1, 3] the ankle's steps beyond those."""
        return np.diff(self.ankle, axis=0) - self.rolling_steps()


def treadmill_velocity(feet: list[Foot], frame_time: float) -> np.ndarray:
    """[3] how fast the floor runs under a clip that was exported in place; mostly zero."""
    heights = np.array([foot.height()[:-1] for foot in feet])
    slips = np.array([foot.slips() for foot in feet])
    bearing = slips[heights.argmin(axis=0), np.arange(heights.shape[1])]
    down = heights.min(axis=0) <= np.quantile(heights.min(axis=0), 0.4)
    velocity = np.median(bearing[down], axis=0) * [1, 1, 0] / frame_time
    return velocity * (rotations.length(velocity) > _TREADMILL)


def find_contacts(feet: list[Foot], frame_time: float) -> np.ndarray:
    """[feet, F] booleans, for feet above a floor near height 0."""
    heights = np.array([foot.height() for foot in feet])
    contacts = []
    for foot, height in zip(feet, heights, strict=True):
        steps = rotations.length(foot.slips()) / frame_time
        speed = np.minimum(np.r_[steps[0], steps], np.r_[steps, steps[-1]])
        above_other = height - heights.min(axis=0)
        bearing = (above_other == 0) & (height < _NEAR_FLOOR / 2)
        down = speed < np.where(bearing, _STILL_IF_BEARING, _STILL)
        down &= (height < _NEAR_FLOOR) & (above_other < _NEAR_OTHER_FOOT)
        for value in (False, True):
            for start, stop in runs(down == value):
                if (stop - start) * frame_time < _SHORTEST and start > 0 and stop < len(down):
                    down[start:stop] = not value
        contacts.append(down)
    return np.array(contacts)
