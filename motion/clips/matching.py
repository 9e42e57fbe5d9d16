"""Motion matching (Clavet 2016): which moment of which clip to play next."""

from typing import NamedTuple

import numpy as np

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.clips.library import MotionLibrary, State
from handspring.motion.measures.metrics import PoseSet

MAX_SECONDS = 3600
LOOK_AHEAD = 0.4
"""A clip that does not loop is left this many seconds before its end, as a tracker looks ahead."""
_RATE = 30
_SMOOTHING, _LATER = 0.2, 0.5  # seconds
_LYING, _STANDING = 0.45, 0.85  # shares of the root's height at rest
_STILL = 0.3  # m/s; slower than this, a character is going wherever it faces

# What each feature's difference is multiplied by, before all are squared and summed.
_FOOT, _HAND, _FOOT_VELOCITY, _VELOCITY, _HEIGHT = 4.0, 1.0, 0.4, 0.8, 6.0
_SPEED, _LATER_SPEED, _TURNING, _CRABBING, _CLIP_END = 2.0, 1.5, 0.3, 2.0, 0.6


class Wish(NamedTuple):
    """How N characters are asked to travel."""

    speed: np.ndarray
    later_speed: np.ndarray
    turning: np.ndarray
    """In radians a second."""


class Moments:
    """Every thirtieth of a second of a library, with its pose and how it travels.

    Attributes:
        clips, times: [M] where each moment is.
        speeds, turnings: [M] of its path, smoothed over a step.
        sways: [M] how far the root faces to the left of that path.
        stillest: The one moment that is most like standing.
        rising: [M] whether it is part of a clip that gets up from the floor.
    """

    def __init__(self, library: MotionLibrary) -> None:
        if library.durations.sum() > MAX_SECONDS:
            raise InputError(
                f"The clips last over {MAX_SECONDS // 60} minutes, which is more than can be "
                "searched while steering. Name only the walks, runs and turns."
            )
        self._library, self._ends = library, library.character.end_indices
        is_foot = library.clearance.max(axis=0)[self._ends] < 0.1
        self._end_weights = np.where(is_foot, _FOOT, _HAND)[:, None]
        self._counts = np.maximum(np.round(library.durations * _RATE), 1).astype(int)
        self._firsts = np.cumsum(self._counts) - self._counts
        self.clips = np.repeat(np.arange(len(self._counts)), self._counts)
        steps = np.arange(len(self.clips)) - self._firsts[self.clips]
        self.times = steps / self._counts[self.clips] * library.durations[self.clips]

        states = library.states(self.clips, self.times)
        self._offsets, heights = states.offsets, states.qpos[:, 2]
        self.poses = self._pose_features(states)
        velocity, facing = self._travel(self.times)
        later_velocity, later_facing = self._travel(self.times + _LATER)
        path = np.angle(velocity + _STILL * facing)
        self.speeds = np.abs(velocity)
        self.turnings = np.angle(later_facing / facing) / _LATER
        self.sways = wrapped(rotations.heading(states.qpos[:, 3:7]) - path)

        standing = np.percentile(heights, 75)
        self.lying_height = _LYING * standing
        lasts = self._firsts + self._counts - 1
        rises = (heights[self._firsts] < self.lying_height) & (
            heights[lasts] > _STANDING * standing
        )
        self.rising = rises[self.clips]
        self._lying = np.flatnonzero(self.rising & (heights < self.lying_height))
        left = np.where(
            library.loops[self.clips], np.inf, library.durations[self.clips] - self.times
        )
        self.usable = ~self.rising & (left > LOOK_AHEAD) & (heights > self.lying_height)
        if not self.usable.any():
            raise InputError(
                f"No clip both stays on its feet and lasts over {LOOK_AHEAD} s, so there is "
                "nothing to steer with. Name some walks, runs and turns."
            )
        self.stillest = int(
            np.where(self.usable, self.speeds - heights - np.minimum(left, 1), np.inf).argmin()
        )
        travel = [_SPEED * _pace(self.speeds), _LATER_SPEED * _pace(np.abs(later_velocity))]
        self._features = np.c_[self.poses, *travel, _TURNING * self.turnings].astype(np.float32)
        # Walking sideways or backwards never suits a character that is to face where it goes.
        self._penalties = (_CRABBING * wrapped(path - np.angle(facing))).astype(np.float32) ** 2
        self._penalties += _CLIP_END * np.clip(1 - (left - LOOK_AHEAD) / _LATER, 0, 1)
        self._penalties += np.where(self.usable, np.sum(self._features**2, axis=1), np.inf)

    def at(self, clips: np.ndarray, times: np.ndarray) -> np.ndarray:
        """[N] the moments nearest to these."""
        counts = self._counts[clips]
        steps = np.round(times / self._library.durations[clips] * counts).astype(int)
        looping = self._library.loops[clips]
        return self._firsts[clips] + np.where(looping, steps % counts, steps.clip(0, counts - 1))

    def costs(self, present: np.ndarray, wish: Wish) -> np.ndarray:
        """[N, M] of going from the `present` moments to each, less a constant for each row."""
        travel = _SPEED * _pace(wish.speed), _LATER_SPEED * _pace(wish.later_speed)
        query = np.c_[self.poses[present], *travel, _TURNING * wish.turning].astype(np.float32)
        costs = -2 * query @ self._features.T
        return np.add(costs, self._penalties, out=costs)

    @property
    def can_get_up(self) -> bool:
        return bool(len(self._lying))

    def nearest_lying(self, offsets: np.ndarray) -> np.ndarray:
        """[N] the moments of getting up that lie most as these joints [N, bodies, 3] do."""
        return self._lying[
            [PoseSet(one[None]).distance(self._offsets[self._lying]).argmin() for one in offsets]
        ]

    def _pose_features(self, states: State) -> np.ndarray:
        unturn, count = -rotations.heading(states.qpos[:, 3:7]), len(states.qpos)
        after = self._library.states(self.clips, self.times + 1 / _RATE).offsets[:, self._ends]
        ends = states.offsets[:, self._ends]
        parts = [
            rotations.turn(ends, unturn) * self._end_weights,
            rotations.turn(after - ends, unturn)
            * self._end_weights
            / _FOOT
            * _FOOT_VELOCITY
            * _RATE,
            rotations.turn(states.com_vel, unturn) * _VELOCITY,
            states.qpos[:, 2] * _HEIGHT,
        ]
        features = np.hstack([part.reshape(count, -1) for part in parts])
        return features - features.mean(axis=0)

    def _travel(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The velocity over the floor and the facing, both smoothed, as complex numbers."""
        velocity, facing = np.zeros((2, len(times)), complex)
        spans = np.linspace(-2, 2, 9)
        for span, weight in zip(spans, np.exp(-(spans**2) / 2), strict=True):
            states = self._library.unrolled_states(self.clips, times + span * _SMOOTHING)
            velocity += weight * (states.com_vel[:, :2] @ [1, 1j])
            facing += weight * np.exp(1j * rotations.heading(states.qpos[:, 3:7]))
        return velocity / np.exp(-(spans**2) / 2).sum(), np.exp(1j * np.angle(facing))


def _pace(speeds: np.ndarray) -> np.ndarray:
    """Stretches low speeds, as hurrying a clip cannot turn a stand into a walk."""
    return 2.5 * np.sqrt(speeds + 0.05)


def best_turn(joints: np.ndarray, onto: np.ndarray) -> np.ndarray:
    """[N] the turn about Z that takes one set of points [N, bodies, 3] nearest to another."""
    return np.angle(np.sum((onto[..., :2] @ [1, 1j]) * (joints[..., :2] @ [1, -1j]), axis=1))


def wrapped(angles: np.ndarray) -> np.ndarray:
    return (angles + np.pi) % (2 * np.pi) - np.pi
