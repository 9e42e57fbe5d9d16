"""A batch of one as an ordinary Gymnasium environment, for other libraries."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from handspring.envs.protocols import Observation


class SingleEnv(gymnasium.Env):
    def __init__(self, batch: VectorEnv) -> None:
        self._batch = batch
        self.observation_space = batch.single_observation_space
        self.action_space = batch.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._batch.np_random = self.np_random
        return first_of(self._batch.reset()[0]), {}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        _, reward, terminated, truncated, info = self.step_batch(np.asarray(action)[None])
        extras: dict[str, Any] = {
            key: info[key][0] for key in ("success", "features") if key in info
        }
        ends = bool(terminated[0]), bool(truncated[0])
        return first_of(info["final_obs"]), float(reward[0]), *ends, extras

    def step_batch(self, actions: np.ndarray) -> tuple[Any, ...]:
        return self._batch.step(actions)


def first_of(observation: Observation) -> Observation:
    if isinstance(observation, dict):
        return {key: rows[0] for key, rows in observation.items()}
    return observation[0]
