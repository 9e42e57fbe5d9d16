"""Holds a tracking policy to its clip's mean velocity, by a Lagrange multiplier."""

import numpy as np

from handspring.envs.config import Positive
from handspring.envs.terms.term import Term
from handspring.envs.view import SceneView
from handspring.motion import rotations

_MOST_PRICE = 1.0  # per m/s, so that a speed which is out of reach cannot outweigh everything
_MOST_ERROR = 3.0  # m/s, so that one character that is flung away cannot move a price


class Pace(Term):
    """Charges for travelling faster or slower than the clip, at a price that training adjusts.

    Each second, a clip's price changes by `Rate` times the characters' mean velocity error.
    """

    saved = ("prices",)

    def __init__(self, scene: SceneView, rate: Positive = 0.06) -> None:
        super().__init__(scene)
        self._rate, self.prices = rate, np.zeros((len(scene.library.clips), 2))

    def update(self) -> None:
        if self.scene.testing:
            return
        clips, sums = self.scene.start_clip, np.zeros_like(self.prices)
        np.add.at(sums, clips, np.nan_to_num(self._errors()).clip(-_MOST_ERROR, _MOST_ERROR))
        counts = np.bincount(clips, minlength=len(sums)).clip(min=1)
        self.prices += self._rate * self.scene.dt * sums / counts[:, None]
        self.prices /= np.maximum(rotations.length(self.prices) / _MOST_PRICE, 1)[:, None]

    def __call__(self, *ids: np.ndarray) -> np.ndarray:
        return -np.sum(self.prices[self.scene.start_clip] * self._errors(), axis=1)

    def _errors(self) -> np.ndarray:
        """[N, 2] of the centre of mass along the floor, in the clip's own axes."""
        scene = self.scene
        apart = scene.state.com_vel - scene.reference.com_vel
        return rotations.turn(apart[:, :2], -scene.tracked_clip().turn)
