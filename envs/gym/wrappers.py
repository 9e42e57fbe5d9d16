"""Frame skip, frame stacking and delayed reward, for any Gymnasium environment."""

from collections import deque
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from handspring.envs.gym.checks import CheckedEnv, StepResult, observation_rows
from handspring.envs.gym.options import GymOptions
from handspring.envs.packing import holds_image
from handspring.envs.protocols import Rules


def wrap(env: gymnasium.Env, options: GymOptions, name: str) -> gymnasium.Env:
    env = CheckedEnv(env, name)
    if options.frame_skip > 1:
        env = FrameSkip(env, options.frame_skip)
    if options.reward_delay > 1:
        env = DelayedReward(env, options.reward_delay)
    if options.frame_stack > 1 and holds_image(env.observation_space):
        env = gymnasium.wrappers.FrameStackObservation(env, options.frame_stack)
    elif options.frame_stack > 1:
        env = FrameStack(env, options.frame_stack, name)
    return env


class _Wrapper(gymnasium.Wrapper):
    withdrawn: tuple[str, ...] = Rules._fields
    """The rules that are no longer true of the wrapped environment."""

    def __init__(self, env: gymnasium.Env, count: int) -> None:
        super().__init__(env)
        self._count = count
        vars(self).update(dict.fromkeys(self.withdrawn))


class FrameSkip(_Wrapper):
    """Repeats each action, and sums the rewards."""

    withdrawn = ("model_reward",)

    def step(self, action: Any) -> StepResult:
        total = 0.0
        for _ in range(self._count):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


class DelayedReward(_Wrapper):
    """Pays what has accrued on every `count`th step, and at the end of the episode."""

    withdrawn = ("model_reward",)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._owed: list[float] = []
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> StepResult:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._owed.append(float(reward))
        paid = 0.0
        if terminated or truncated or len(self._owed) == self._count:
            paid, self._owed = sum(self._owed), []
        return observation, paid, terminated, truncated, info


class FrameStack(_Wrapper):
    """Observes the latest frames, oldest first. Unlike Gymnasium's, it leaves goals unstacked."""

    withdrawn = ("model_reward", "model_terminated", "expert_action")

    def __init__(self, env: gymnasium.Env, count: int, name: str) -> None:
        super().__init__(env, count)
        self._name, space = name, env.observation_space
        self._goals = dict(space.spaces) if isinstance(space, spaces.Dict) else {}
        if "desired_goal" not in self._goals:
            self._goals = {}
        self._frame_space = self._goals.pop("observation", space)
        stacked = spaces.Box(-np.inf, np.inf, (count * spaces.flatdim(self._frame_space),))
        self.observation_space = (
            spaces.Dict(self._goals | {"observation": stacked}) if self._goals else stacked
        )
        self._frames: deque[np.ndarray] = deque(maxlen=count)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._push(observation, self._count), info

    def step(self, action: Any) -> StepResult:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._push(observation, 1), float(reward), terminated, truncated, info

    def _push(self, observation: Any, copies: int) -> Any:
        key = "observation" if self._goals else None
        (frame,) = observation_rows(self._frame_space, [observation], self._name, key)
        self._frames.extend([frame] * copies)
        stacked = np.concatenate(self._frames)
        return observation | {"observation": stacked} if self._goals else stacked
