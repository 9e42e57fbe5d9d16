"""Where the humanoid's feet stand above the floor, as on stairs, a ladder or uneven ground."""

from typing import NamedTuple

import numpy as np

from handspring.motion import rotations
from handspring.motion.measures.check import runs
from handspring.motion.retarget.contacts import NEAR_FLOOR, Foot
from handspring.motion.retarget.geometry import blur

_STILL, _SMOOTHING_SECONDS = 0.3, 0.03  # m/s and s
_SHORTEST, _ALONE_SECONDS = 0.2, 0.1  # s: of a footprint, and of its bearing all the weight
_LEVEL = 0.03  # m
_SAME_HEIGHT, _SAME_STEP = 0.055, 0.45  # m: footprints that are so near share a level
_UNDER = 0.35  # m across the floor, from a foot to the body that it bears
_PLAIN_STEP = 0.12  # m


class Footprint(NamedTuple):
    foot: int
    start: int
    stop: int
    level: float
    place: np.ndarray


def find_footprints(feet: list[Foot], frame_time: float) -> list[Footprint]:
    """Each stretch in which a foot keeps still, at any height."""
    found = []
    for index, foot in enumerate(feet):
        slips = blur(foot.slips(), _SMOOTHING_SECONDS / frame_time)
        still, height = rotations.length(slips) < _STILL * frame_time, foot.height()
        for start, stop in runs(still):
            level = float(np.median(height[start : stop + 1]))
            for first, last in start + runs(np.abs(height[start : stop + 1] - level) < _LEVEL):
                if (last - first) * frame_time >= _SHORTEST:
                    place = np.median(foot.ankle[first:last, :2], axis=0)
                    found.append(Footprint(index, first, last, level, place))
    return found


def find_footholds(
    feet: list[Foot], centre: np.ndarray, others: np.ndarray, frame_time: float
) -> tuple[float, list[Footprint]]:
    """The floor's height, and the footprints above it that bear the body, with levels from it.

    Args:
        feet: With the floor that they are mostly on near height 0.
        centre: [F, 3] the centre of mass.
        others: [F] the height of the rest of the body's lowest point.
    """
    prints, heights = find_footprints(feet, frame_time), np.array([own.height() for own in feet])
    standing = np.zeros(heights.shape, bool)
    for own in prints:
        standing[own.foot, own.start : own.stop] = True

    def bears(own: Footprint, floor: float) -> bool:
        frames = slice(own.start, own.stop)
        other = heights[1 - own.foot, frames]
        is_beside = other > own.level - _LEVEL
        is_swinging = ~standing[1 - own.foot, frames] & (other > floor + NEAR_FLOOR)
        alone = (is_beside | is_swinging) & (others[frames] > min(floor, own.level) + NEAR_FLOOR)
        alone &= rotations.length(centre[frames, :2] - own.place) < _UNDER
        return bool(np.sum(alone & (centre[frames, 2] > own.level)) * frame_time >= _ALONE_SECONDS)

    bearing = [own for own in prints if bears(own, min(own.level, 0))]
    floor = min((own.level for own in bearing), default=0.0)
    # A stout body that lies down reaches below its footprints, but not by much.
    is_raised = NEAR_FLOOR < floor < 2 * NEAR_FLOOR
    floor *= is_raised or (floor < 0 and _is_plain([abs(own.level) for own in bearing]))
    holds: list[Footprint] = []
    for own in sorted(prints, key=lambda own: own.start - own.stop):
        if (level := own.level - floor) > NEAR_FLOOR and bears(own, floor):
            near = (h.level for h in holds if rotations.length(h.place - own.place) < _SAME_STEP)
            level = next((other for other in near if abs(other - level) < _SAME_HEIGHT), level)
            holds.append(own._replace(level=level))
    is_real = _is_plain([own.level for own in holds])
    return floor, [own._replace(level=own.level * is_real) for own in holds]


def _is_plain(rises: list[float]) -> bool:
    """Whether these footprints are on another level. One that is off by little is a fault."""
    return sum(rise > NEAR_FLOOR for rise in rises) > 1 or max(rises, default=0) > _PLAIN_STEP


def ground_of(foot: Foot, contact: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """[F] the height of what the foot stands on, given that in its frames of `contact`.

    In a swing, it is that of the last or the next footprint wherever the foot is near their height.
    """
    ground, height = levels.copy(), foot.height()
    for start, stop in runs(~contact):
        steps = np.unique([0, *levels[max(start - 1, 0) : stop + 1]])
        leaving = steps + np.minimum(np.diff(steps, append=np.inf) / 2, NEAR_FLOOR)
        ground[start:stop] = np.interp(
            height[start:stop], np.c_[steps, leaving].ravel(), steps.repeat(2)
        )
    return ground
