"""A point mass in a plane, which must reach a target and stay there."""

from typing import Any

import numpy as np
from gymnasium import spaces

from handspring.envs.gym.small.batched import BatchedTask, goal_observation
from handspring.envs.protocols import Observation

TOLERANCE = 0.1
_KEPT_VELOCITY, _THRUST, _STEP_SECONDS = 0.7, 0.6, 0.1
_EXPERT_STIFFNESS, _EXPERT_DAMPING = 5.0, 0.8


def _near(position: np.ndarray, target: np.ndarray) -> np.ndarray:
    return np.linalg.norm(position - target, axis=-1) < TOLERANCE


class PointMass(BatchedTask):
    """Observes its position, its velocity and the target."""

    horizon = 25

    def __init__(self, num_envs: int) -> None:
        self.state = {key: np.zeros((num_envs, 2)) for key in ("position", "velocity", "target")}
        super().__init__(num_envs, spaces.Box(-1, 1, (2,)))

    def start(self, ids: np.ndarray) -> None:
        state = self.state
        state["position"][ids], state["target"][ids] = self.np_random.uniform(
            -1, 1, (2, len(ids), 2)
        )
        state["velocity"][ids] = 0

    def advance(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        position, velocity, target = self.state.values()
        velocity[:] = _KEPT_VELOCITY * velocity + _THRUST * actions
        position += _STEP_SECONDS * velocity
        return self.reward(position, target), np.zeros(len(target), bool), _near(position, target)

    def observe(self) -> Observation:
        return np.concatenate(list(self.state.values()), axis=1, dtype=np.float32)

    def reward(self, position: np.ndarray, target: np.ndarray) -> np.ndarray:
        offset = position - target
        return -np.abs(offset).sum(axis=-1) - 0.5 * np.linalg.norm(offset, axis=-1)

    def model_reward(self, _: np.ndarray, actions: np.ndarray, following: np.ndarray) -> np.ndarray:
        return self.reward(following[..., :2], following[..., 4:])

    def expert_action(self, observation: np.ndarray) -> np.ndarray:
        position, velocity, target = np.split(observation, 3, axis=-1)
        return np.clip(_EXPERT_STIFFNESS * (target - position) - _EXPERT_DAMPING * velocity, -1, 1)


class SparsePointMass(PointMass):
    def reward(self, position: np.ndarray, target: np.ndarray) -> np.ndarray:
        return _near(position, target).astype(float)


class GoalPointMass(PointMass):
    def observe(self) -> Observation:
        position, velocity, target = self.state.values()
        return goal_observation(np.hstack([position, velocity]), position, target)

    def reward(self, position: np.ndarray, target: np.ndarray) -> np.ndarray:
        return _near(position, target) - 1.0

    def compute_reward(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> np.ndarray:
        return self.reward(achieved, desired)
