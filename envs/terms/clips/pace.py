"""Holds a policy to its clips' mean velocity, by a Lagrange multiplier (Stooke et al. 2020)."""

from types import MappingProxyType
from typing import Literal

import numpy as np

from handspring.envs.scene.config import NonNegative, Positive
from handspring.envs.scene.view import ClipView, SceneView
from handspring.envs.terms.body import com_velocity
from handspring.envs.terms.term import Correction, Total
from handspring.motion import rotations

_MOST_PRICE = 1.0  # per m/s, so that a speed which is out of reach cannot outweigh everything
_MOST_ERROR = 3.0  # m/s, so that one character that is flung away cannot move a price
_SETTLED = 1.0  # seconds; an episode starts at the right speed, which says nothing of the policy
_SAMPLED_STATES, _PHASES = 4096, 16


class Pace(Correction):
    """Charges for travelling faster or slower than the clip, at a price that training adjusts.

    After each iteration, the price is `Gain` times the characters' mean velocity error, plus `Rate`
    times the sum of those errors so far. With no clip to follow in time, the error is from the mean
    velocity of all the clips, in the axes of `Frame`.
    """

    saved = MappingProxyType({"prices": None, "integral": None})

    def __init__(
        self,
        scene: SceneView,
        rate: Positive = 0.015,
        gain: NonNegative = 0.3,
        frame: Literal["world", "heading"] = "world",
    ) -> None:
        super().__init__(scene)
        self._rate, self._gain, self._frame = rate, gain, frame
        count = len(scene.library.clips) if scene.clip else 1
        self.prices, self.integral = np.zeros((2, count, 2))
        self._sums = np.zeros((count, _PHASES, 3))
        """For each price and part of its clip: the errors along X and Y, and their number."""
        self._wanted = None if scene.clip else self._mean_of_clips()

    def __call__(self, *ids: np.ndarray) -> np.ndarray:
        scene = self.scene
        if scene.clip:
            apart = scene.state.com_vel - scene.reference.com_vel
            which, errors = scene.start_clip, rotations.turn(apart[:, :2], -scene.clip.turn)
            cycles = scene.clip.time / scene.library.durations[which]
            phase = (cycles * _PHASES).astype(int) % _PHASES
        elif self._wanted is not None:
            which = phase = np.zeros(scene.num_envs, int)
            errors = com_velocity(scene, self._frame)[:, :2] - self._wanted
        else:
            return np.zeros(scene.num_envs)
        errors = np.nan_to_num(errors).clip(-_MOST_ERROR, _MOST_ERROR)
        settled = scene.steps * scene.dt > _SETTLED
        counted = np.column_stack([errors * settled[:, None], np.ones(len(which))])
        np.add.at(self._sums, (which, phase), counted)
        return -np.sum(self.prices[which] * errors, axis=1)

    def adjust(self, total: Total) -> None:
        sums, self._sums = total(self._sums), np.zeros_like(self._sums)
        # Hard starts crowd some parts of a clip, so each part that was seen counts alike.
        errors, counts = sums[..., :2], sums[..., 2:]
        errors = (errors / counts.clip(min=1)).sum(axis=1) / (counts > 0).sum(axis=1).clip(min=1)
        self.integral = _capped(self.integral + self._rate * errors)
        self.prices = _capped(self.integral + self._gain * errors)

    def _mean_of_clips(self) -> np.ndarray | None:
        """A clip that ends has no velocity to keep up."""
        library = self.scene.library
        if not library.loops.all():
            return None
        states = library.states(*library.draw(np.random.default_rng(0), _SAMPLED_STATES))
        return com_velocity(ClipView(self.scene.character, states), self._frame)[:, :2].mean(axis=0)


def _capped(prices: np.ndarray) -> np.ndarray:
    return prices / np.maximum(rotations.length(prices) / _MOST_PRICE, 1)[:, None]
