"""One character as an ordinary Gymnasium environment, for other libraries."""

from typing import Any

import gymnasium
import numpy as np

from envs.protocols import Observation
from envs.scene import CharacterScene


class SingleScene(gymnasium.Env):
    def __init__(self, scene: CharacterScene) -> None:
        self._scene = scene
        self.observation_space = scene.single_observation_space
        self.action_space = scene.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._scene.np_random = self.np_random
        return first_of(self._scene.reset()[0]), {}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        _, reward, terminated, truncated, info = self._scene.step(np.asarray(action)[None])
        extras: dict[str, Any] = {
            key: info[key][0] for key in ("success", "features") if key in info
        }
        ends = bool(terminated[0]), bool(truncated[0])
        return first_of(info["final_obs"]), float(reward[0]), *ends, extras


def first_of(observation: Observation) -> Observation:
    if isinstance(observation, dict):
        return {key: rows[0] for key, rows in observation.items()}
    return observation[0]
