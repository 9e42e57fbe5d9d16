"""What the small tasks share: episodes, state, and a form for other libraries."""

from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from handspring.envs.gym.single import SingleEnv, first_of
from handspring.envs.protocols import Observation, Rules, Varied


class BatchedTask(VectorEnv):
    """A subclass keeps all its state in the arrays of `state`, one row for each environment."""

    metadata: ClassVar[dict[str, Any]] = {"autoreset_mode": AutoresetMode.SAME_STEP}  # type: ignore[misc]
    horizon: int
    state: dict[str, np.ndarray]
    picture: spaces.Box | None = None
    """For a task that shows an image: its space. `observe` then gives each as a row of bytes."""

    def __init__(self, num_envs: int, actions: spaces.Space) -> None:
        self.num_envs, self.rules = num_envs, Rules.of(self)
        self.steps = np.zeros(num_envs, dtype=int)
        self.single_action_space, self.action_space = actions, batch_space(actions, num_envs)
        self.single_observation_space = _space_of(self.observe())
        self.observation_space = batch_space(self.single_observation_space, num_envs)

    def start(self, ids: np.ndarray) -> None:
        raise NotImplementedError

    def advance(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Take a step. Returns the rewards, the terminations, and any successes."""
        raise NotImplementedError

    def observe(self) -> Observation:
        """The present observations, as new float32 arrays."""
        raise NotImplementedError

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.steps[:] = 0
        self.start(np.arange(self.num_envs))
        return self.observe(), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        rewards, terminated, success = self.play(actions)
        truncated = (self.steps >= self.horizon) & ~terminated
        ended, observation = terminated | truncated, self.observe()
        info = {
            "final_obs": observation,
            "_final_obs": ended,
            "success": np.zeros_like(ended) if success is None else success,
            "invalid": np.zeros_like(ended),
            "metrics": {} if success is None else {"success_rate": success.astype(float)},
        }
        if ended.any():
            self.steps[ended] = 0
            self.start(np.flatnonzero(ended))
            observation = self.observe()
        return observation, rewards, terminated, truncated, info

    def play(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Clip the actions to their bounds, count the step, and take it with `advance`."""
        if isinstance(space := self.single_action_space, spaces.Box):
            actions = np.clip(np.nan_to_num(actions), space.low, space.high)
        self.steps += 1
        return self.advance(actions)

    def get_state(self) -> dict[str, Any]:
        arrays = {name: values.copy() for name, values in self.state.items()}
        return arrays | {"steps": self.steps.copy(), "random": self.np_random.bit_generator.state}

    def set_state(self, state: dict[str, Any]) -> Observation:
        self.np_random.bit_generator.state = state["random"]
        self.steps[:] = state["steps"]
        for name, values in self.state.items():
            values[:] = state[name]
        return self.observe()


class SingleTask(SingleEnv):
    """One copy of a task, with no time limit of its own: `gymnasium.make` adds that."""

    def __init__(self, task: BatchedTask) -> None:
        super().__init__(task)
        self._task = task
        self.observation_space = task.picture or self.observation_space
        vars(self).update({name: rule for name, rule in task.rules._asdict().items() if rule})
        if isinstance(task, Varied):
            self.family, self.set_member = task.family, task.set_members

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        rewards, terminated, success = self._task.play(np.asarray(action)[None])
        info = {} if success is None else {"is_success": bool(success[0])}
        return self._observe(), float(rewards[0]), bool(terminated[0]), False, info

    def _observe(self) -> Observation:
        observation, picture = first_of(self._task.observe()), self._task.picture
        return np.reshape(np.asarray(observation), picture.shape) if picture else observation


def goal_observation(
    observation: np.ndarray, achieved: np.ndarray, desired: np.ndarray
) -> dict[str, np.ndarray]:
    parts = {"observation": observation, "achieved_goal": achieved, "desired_goal": desired}
    return {key: values.astype(np.float32) for key, values in parts.items()}


def _space_of(observation: Observation) -> spaces.Space:
    if isinstance(observation, dict):
        return spaces.Dict({key: _space_of(values) for key, values in observation.items()})
    if observation.dtype == np.uint8:
        return spaces.Box(0, 255, observation.shape[1:], np.uint8)
    return spaces.Box(-np.inf, np.inf, observation.shape[1:])
