"""Remember a sign from the start of a corridor, and turn that way at its end (Bakker 2001)."""

import numpy as np
from gymnasium import spaces

from handspring.envs.gym.small.batched import BatchedTask
from handspring.envs.protocols import Observation

MAX_LENGTH = 1000


class TMaze(BatchedTask):
    """Observes the sign, which is 0 after the first step; whether it is at the end; and noise.

    It is carried along the corridor whatever it does, so it cannot use its place as a memory.
    """

    def __init__(self, num_envs: int, length: int = 12) -> None:
        if type(length) is not int or not 2 <= length <= MAX_LENGTH:
            raise ValueError(f"length must be a whole number from 2 to {MAX_LENGTH}")
        self.horizon, self._length = length + 1, length
        self.state = {key: np.zeros(num_envs) for key in ("sign", "end", "noise")}
        super().__init__(num_envs, spaces.Discrete(2))

    def start(self, ids: np.ndarray) -> None:
        sign, end, noise = self.state.values()
        sign[ids] = self.np_random.choice([-1, 1], len(ids))
        end[ids] = self.np_random.integers(self._length // 2, self._length + 1, len(ids))
        noise[ids] = self.np_random.uniform(-1, 1, len(ids))

    def advance(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sign, end, noise = self.state.values()
        noise[:] = self.np_random.uniform(-1, 1, self.num_envs)
        turned = self.steps > end
        right = turned & (2 * actions - 1 == sign)
        return right.astype(float), turned, right

    def observe(self) -> Observation:
        sign, end, noise = self.state.values()
        return np.stack([sign * (self.steps == 0), self.steps == end, noise], 1, dtype=np.float32)
