"""Flip one bit on each step, to turn zeros into a goal (Andrychowicz et al. 2017)."""

from typing import Any

import numpy as np
from gymnasium import spaces

from handspring.envs.gym.small.batched import BatchedTask, goal_observation
from handspring.envs.protocols import Observation

MAX_BITS = 1024


class BitFlip(BatchedTask):
    def __init__(self, num_envs: int, bits: int = 16) -> None:
        if type(bits) is not int or not 2 <= bits <= MAX_BITS:
            raise ValueError(f"bits must be a whole number from 2 to {MAX_BITS}")
        self.horizon = bits
        self.state = {key: np.zeros((num_envs, bits), dtype=bool) for key in ("bits", "goal")}
        super().__init__(num_envs, spaces.Discrete(bits))

    def start(self, ids: np.ndarray) -> None:
        bits, goal = self.state.values()
        bits[ids] = False
        while len(ids):  # a goal of zeros would be reached already
            goal[ids] = self.np_random.random((len(ids), goal.shape[1])) < 0.5
            ids = ids[~goal[ids].any(axis=1)]

    def advance(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        bits, goal = self.state.values()
        bits[np.arange(self.num_envs), actions] ^= True
        reached = self.compute_terminated(bits, goal, {})
        return reached - 1.0, reached, reached

    def observe(self) -> Observation:
        return goal_observation(self.state["bits"], self.state["bits"], self.state["goal"])

    def compute_reward(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> np.ndarray:
        return self.compute_terminated(achieved, desired, info) - 1.0

    def compute_terminated(
        self, achieved: np.ndarray, desired: np.ndarray, info: Any
    ) -> np.ndarray:
        return (achieved == desired).all(axis=-1)
