"""Steer a green square onto a red one, and not onto a blue one, seeing only their picture."""

import numpy as np
from gymnasium import spaces

from handspring.envs.gym.small.batched import BatchedTask
from handspring.envs.packing import Packing
from handspring.envs.protocols import Observation

SIDE, SQUARE, STRIDE = 32, 4, 2
_RED, _GREEN, _BLUE = range(3)


class PixelChase(BatchedTask):
    """An action is two choices: up, neither or down; and left, neither or right."""

    horizon = 24
    picture = spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)

    def __init__(self, num_envs: int) -> None:
        self.state = {"corners": np.zeros((num_envs, 3, 2), dtype=int)}
        self.packing = Packing.of(self.picture)
        super().__init__(num_envs, spaces.MultiDiscrete([3, 3]))

    def start(self, ids: np.ndarray) -> None:
        corners = self.state["corners"]
        while len(ids):  # until no two squares are close
            corners[ids] = self.np_random.integers(SIDE - SQUARE + 1, size=(len(ids), 3, 2))
            gaps = np.abs(corners[ids] - np.roll(corners[ids], 1, axis=1)).max(axis=2)
            ids = ids[gaps.min(axis=1) < 2 * SQUARE]

    def advance(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        corners = self.state["corners"]
        corners[:, _GREEN] = np.clip(corners[:, _GREEN] + STRIDE * (actions - 1), 0, SIDE - SQUARE)
        touches = np.abs(corners - corners[:, _GREEN, None]).max(axis=2) < SQUARE
        caught = touches[:, _RED]
        return caught.astype(float), caught | touches[:, _BLUE], caught

    def observe(self) -> Observation:
        offsets = np.arange(SIDE)[:, None, None] - self.state["corners"][:, None]
        rows, columns = np.moveaxis((offsets >= 0) & (offsets < SQUARE), 3, 0).view(np.uint8)
        return (255 * rows[:, :, None] * columns[:, None]).reshape(self.num_envs, -1)
