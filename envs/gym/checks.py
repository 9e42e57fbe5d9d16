"""Holds a user's environment to Gymnasium's interface, and says how it departs from it."""

import math
import reprlib
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from handspring.base.errors import InputError

StepResult = tuple[Any, float, bool, bool, dict[str, Any]]

_LARGEST = float(np.finfo(np.float32).max)  # agents compute in single precision
_STEP = "Gymnasium's returns five: observation, reward, terminated, truncated and info"
_OLD_STEP = f"step returns four values, as in the older Gym library. {_STEP}"


class CheckedEnv(gymnasium.Wrapper):
    """Every step gives a finite float, two bools and a dict, or else raises `InputError`."""

    def __init__(self, env: gymnasium.Env, name: str) -> None:
        super().__init__(env)
        self._name, self._steps = name, 0
        for layer in _layers(env):
            if _keeps_statistics(layer):
                raise self._refusal(
                    f"remove the {type(layer).__name__} wrapper. Its running statistics are not "
                    "saved and would start afresh in every evaluation, so scores would be wrong. "
                    "Agents normalise observations and values themselves, and save the statistics"
                )

    def reset(self, **settings: Any) -> tuple[Any, dict[str, Any]]:
        self._steps = 0
        try:
            result = self.env.reset(**settings)
        except TypeError as error:
            if "reset() got an unexpected keyword argument" not in str(error):
                raise
            raise self._refusal(
                "reset must be written as reset(self, *, seed=None, options=None)"
            ) from None
        is_pair = isinstance(result, (tuple, list)) and len(result) == 2
        if not (is_pair and isinstance(result[1], dict | None)):
            raise self._refusal(
                f"reset returned {reprlib.repr(result)}. Return the observation and a dict of "
                "info, which may be empty"
            )
        return result

    def step(self, action: Any) -> StepResult:
        self._steps += 1
        try:
            result = self.env.step(action)
        except ValueError as error:
            if "(expected 5, got 4)" not in str(error):  # from a wrapper, such as the time limit
                raise
            raise self._refusal(_OLD_STEP) from None
        count = len(result) if isinstance(result, (tuple, list)) else None
        if count != 5:
            other = f"step returned {reprlib.repr(result)}. {_STEP}"
            raise self._refusal(_OLD_STEP if count == 4 else other)
        observation, reward, terminated, truncated, info = result
        if not isinstance(info, dict):
            raise self._refusal(f"step's info is {reprlib.repr(info)}. Return a dict, such as {{}}")
        ends = self._flag(terminated, "terminated"), self._flag(truncated, "truncated")
        return observation, self._reward(reward), *ends, info

    def _flag(self, value: Any, role: str) -> bool:
        try:
            return bool(value)
        except ValueError:
            raise self._refusal(f"{role} is {reprlib.repr(value)}. Return True or False") from None

    def _reward(self, value: Any) -> float:
        """`value` may be an array that holds one number."""
        try:
            number = float(value if isinstance(value, (float, int)) else np.asarray(value).item())
        except (TypeError, ValueError, OverflowError):
            number = np.nan
        if not abs(number) <= _LARGEST:
            shown = value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value
            raise self._refusal(
                f"the reward is {reprlib.repr(shown)} at step {self._steps} of an episode. Make "
                "every reward one finite number"
            )
        return number

    def _refusal(self, problem: str) -> InputError:
        return InputError(f"--env {self._name}: {problem}.")


def observation_rows(
    space: spaces.Space, observations: Sequence[Any], name: str, key: str | None = None
) -> np.ndarray:
    """[N, size] the observations, or their entries under `key`, flattened and all finite."""
    is_box, what = (
        isinstance(space, spaces.Box),
        f"an observation's {key}" if key else "an observation",
    )
    size = math.prod(space.shape or ()) if is_box else spaces.flatdim(space)
    rows = np.empty((len(observations), size), dtype=np.float32)
    for index, observation in enumerate(observations):
        try:
            value = observation[key] if key else observation
            flat = np.asarray(value if is_box else spaces.flatten(space, value), np.float32)
        except (TypeError, ValueError, LookupError):
            raise InputError(
                f"--env {name}: {what} does not fit {str(space)[:200]}, which observation_space "
                f"declares. The observation is {reprlib.repr(observation)}."
            ) from None
        if flat.size != size:
            raise InputError(
                f"--env {name}: {what} has {flat.size} values, but observation_space declares "
                f"{size}. Give every observation the declared size."
            )
        rows[index] = flat.ravel()
    if np.count_nonzero(np.isfinite(rows)) < rows.size:  # which is quicker than `all`
        index, column = np.argwhere(~np.isfinite(rows))[0]
        raise InputError(
            f"--env {name}: {what} has {rows[index, column]} at index {column}. Make reset and "
            "step return finite numbers."
        )
    return rows


def _layers(env: gymnasium.Env) -> Iterator[gymnasium.Wrapper]:
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def _keeps_statistics(layer: gymnasium.Wrapper) -> bool:
    """As `NormalizeObservation` and `NormalizeReward` do, and the many copies of them."""
    running = any(type(value).__name__ == "RunningMeanStd" for value in vars(layer).values())
    return running and getattr(layer, "update_running_mean", True)
