"""When each of the humanoid's feet is on the floor."""

from typing import NamedTuple

import numpy as np

from handspring.motion import rotations
from handspring.motion.measures.check import runs
from handspring.motion.retarget.geometry import blur

NEAR_FLOOR = 0.07  # m; captured floors are neither flat nor level
_NEAR_OTHER_FOOT = 0.04
_STILL = 0.4  # m/s
_STILL_IF_BEARING = 0.9
_SHORTEST = 0.04  # s, of a contact or of a gap in one
_TWITCH, _TWITCH_SECONDS = 0.05, 0.12  # m and s
_TREADMILL = _TRAVELLING = 0.3  # m/s
_SKATING = 0.12  # of the root's speed
_STANDING = 0.85  # legs, from the root down to the floor
_LOWEST_STAIR, _FASTEST_DRIFT = 0.06, 0.5  # m and m/s
_LEAST_SLOPE = np.tan(np.radians(5))
_FOOTFALL, _DRIFT_SECONDS = 0.2, 0.5  # s
_ACROSS = np.array([1, 1, 0])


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
        """[F - 1, 3] how far the ankle moves in each frame, beyond what rolling explains."""
        return np.diff(self.ankle, axis=0) - self.rolling_steps()


def missing_travel(root: np.ndarray, feet: list[Foot], frame_time: float) -> np.ndarray:
    """[F, 3] what to add to the root's path [F, 3] where it plainly does not match the steps.

    That is so if the clip was exported in place, or if its travel has another scale than its
    bones. For ordinary capture the result is zero.
    """
    heights = np.array([foot.height()[:-1] for foot in feet])
    slips = np.array([foot.slips() for foot in feet])
    down = heights.min(axis=0) <= np.quantile(heights.min(axis=0), 0.4)
    slip = slips[heights.argmin(axis=0), np.arange(heights.shape[1])][down] * _ACROSS / frame_time
    path = (root - root[0]) * _ACROSS
    velocity = np.diff(path, axis=0)[down] / frame_time

    belt = np.median(slip, axis=0)
    belt_speed = rotations.length(belt)
    steady = np.median(rotations.length(slip - belt)) < belt_speed
    in_place = rotations.length(path[-1]) < belt_speed * len(path) * frame_time / 2
    if belt_speed > _TREADMILL and steady and in_place:
        return -np.outer(np.arange(len(path)) * frame_time, belt)

    moving = rotations.length(velocity) > _TRAVELLING
    if moving.mean() > 0.5:
        shares = np.sum(slip * velocity, axis=1)[moving] / np.sum(velocity**2, axis=1)[moving]
        # Feet also slip as they land and push off, but they do not keep to one rate then.
        low, share, high = np.quantile(shares, [0.2, 0.5, 0.8])
        if abs(share) > _SKATING and high - low < abs(share):
            return -share * path
    return np.zeros_like(path)


def floor_drift(root: np.ndarray, feet: list[Foot], leg: float, frame_time: float) -> np.ndarray:
    """[F] how far the floor has risen, in capture whose height drifts, as an inertial suit's does.

    Stairs and seats change the height of the feet at a stroke, and those changes are kept. For
    ordinary capture, for a ramp, and for ground that is uneven all over, the result is zero.
    """
    heights = np.array([foot.height() for foot in feet])
    speeds = np.array([rotations.length(foot.slips() * _ACROSS) / frame_time for foot in feet])
    lowest, none = heights.min(axis=0), np.zeros(len(root))
    is_still = speeds[heights[:, :-1].argmin(axis=0), np.arange(len(root) - 1)] < _STILL
    is_still &= np.abs(np.diff(lowest)) < _FASTEST_DRIFT * frame_time
    frames = np.flatnonzero(is_still & (root[:, 2] - lowest > _STANDING * leg)[:-1])
    if len(frames) < 0.1 * len(root) + 2:
        return none
    # The frames are thinned, so that a step up lies between two of them.
    frames = frames[np.unique(frames // round(_FOOTFALL / frame_time), return_index=True)[1]]
    rises, gaps = np.diff(lowest[frames]), np.diff(frames)
    rate = np.median(rises / gaps) if len(gaps) else 0.0
    rises = np.where(np.abs(rises - rate * gaps) < _LOWEST_STAIR, rises, rate * gaps)
    steady = rate * np.arange(len(root))
    drift = np.interp(np.arange(len(root)), frames, np.r_[0, np.cumsum(rises)] - steady[frames])
    drift = steady + blur(drift, _DRIFT_SECONDS / frame_time)
    before, after = (
        np.mean(np.abs(own[frames] - np.median(own[frames])) < NEAR_FLOOR / 2)
        for own in (lowest, lowest - drift)
    )
    # Drift moves the whole body. Feet that a dancer or a swimmer draws up do not.
    moves_body = np.std(root[frames, 2] - drift[frames]) < np.std(root[frames, 2])
    helps = moves_body and after > max(0.7, before + 0.1)
    if not (helps and np.ptp(drift[frames]) > NEAR_FLOOR):
        return none
    # On a ramp or a flight of stairs the body climbs, but a foot that stands does not.
    climbs = np.diff(drift)[is_still]
    follows = np.diff(lowest)[is_still] @ climbs > climbs @ climbs / 2
    path = rotations.length(np.diff(root[frames, :2], axis=0)).sum()
    return drift if follows or np.ptp(drift[frames]) < _LEAST_SLOPE * path else none


def find_contacts(feet: list[Foot], frame_time: float) -> np.ndarray:
    """[feet, F] whether each foot is planted in each frame. The floor must be near height 0."""
    heights = np.array([foot.height() for foot in feet])
    contacts = []
    for foot, height in zip(feet, heights, strict=True):
        steps = rotations.length(foot.slips()) / frame_time
        speed = np.minimum(np.r_[steps[0], steps], np.r_[steps, steps[-1]])
        above_other = height - heights.min(axis=0)
        bearing = (above_other == 0) & (height < NEAR_FLOOR / 2)
        down = speed < np.where(bearing, _STILL_IF_BEARING, _STILL)
        down &= (height < NEAR_FLOOR) & (above_other < _NEAR_OTHER_FOOT)
        slid = np.r_[np.zeros((1, 3)), np.cumsum(foot.slips(), axis=0)]
        for start, stop in runs(~down):
            # A foot that twitches where it stands has not taken a step.
            brief = (stop - start) * frame_time < _TWITCH_SECONDS and start > 0 and stop < len(down)
            if brief and rotations.length(slid[start : stop + 1] - slid[start - 1]).max() < _TWITCH:
                down[start:stop] = True
        for value in (False, True):
            for start, stop in runs(down == value):
                if (stop - start) * frame_time < _SHORTEST and start > 0 and stop < len(down):
                    down[start:stop] = not value
        contacts.append(down)
    return np.array(contacts)
