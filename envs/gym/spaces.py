"""Between an environment's own spaces and the flat ones that agents use."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from handspring.base.errors import InputError
from handspring.envs.gym.checks import observation_rows
from handspring.envs.packing import Packing
from handspring.envs.protocols import Observation

MAX_VECTOR_SIZE, MAX_IMAGE_BYTES = 100_000, 2**22
_NO_BOUND = 1e9
_GOAL_KEYS = ("observation", "achieved_goal", "desired_goal")
_WRAP = "Wrap the environment in a file of your own, and pass --env file.py:make."


class FlatSpaces:
    """`name` is the environment's, for messages."""

    def __init__(self, observed: spaces.Space, acted: spaces.Space, name: str) -> None:
        self._observed, self._acted, self._name = observed, acted, name
        try:
            self.packing = Packing.of(observed)
        except ValueError as error:
            raise InputError(
                f"--env {name}: an image must stand alone or in a Dict of arrays and discrete "
                f"values, but {error}. {_WRAP}"
            ) from None
        if self.packing and self.packing.row_size > MAX_IMAGE_BYTES:
            raise InputError(
                f"--env {name}: an observation takes more than {MAX_IMAGE_BYTES:,} bytes, the "
                "limit. Shrink the images with gymnasium.wrappers.ResizeObservation."
            )
        self.observation_space: spaces.Space = (
            spaces.Box(0, 255, (self.packing.row_size,), np.uint8)
            if self.packing
            else _flat_observation_space(observed, name)
        )
        self.action_space = _flat_action_space(acted, name)

    def stack(self, observations: Sequence[Any]) -> Observation:
        if self.packing:
            try:
                return np.array([self.packing.pack(one).reshape(-1) for one in observations])
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"--env {self._name}: an observation does not fit observation_space: {error}."
                ) from None
        if isinstance(flat := self.observation_space, spaces.Dict):
            assert isinstance(self._observed, spaces.Dict)
            return {
                key: observation_rows(self._observed[key], observations, self._name, key)
                for key in flat
            }
        return observation_rows(self._observed, observations, self._name)

    def bounded(self, actions: np.ndarray) -> np.ndarray:
        if not isinstance(space := self.action_space, spaces.Box):
            return np.array(actions)
        # A diverged policy's NaN is the training loop's to report, not the environment's fault.
        if math.isnan(np.vdot(actions, actions)):
            actions = np.where(np.isnan(actions), 0, actions)
        return np.minimum(np.maximum(actions, space.low), space.high, dtype=np.float32)

    def native(self, action: np.ndarray) -> Any:
        """The member of the environment's own action space that is nearest to an agent's action."""
        space: Any = self._acted
        if isinstance(space, spaces.Discrete):
            return int(action) + int(space.start)
        if isinstance(space, spaces.MultiDiscrete):
            action = action + space.start.ravel()
        elif isinstance(space, spaces.Box) and space.dtype != np.float32:
            # A bound may have moved when it was rounded to float32.
            nearest = action if np.issubdtype(space.dtype, np.floating) else np.rint(action)
            action = np.clip(nearest, space.low.ravel(), space.high.ravel())
        return action.reshape(space.shape).astype(space.dtype)


def _flat_observation_space(space: spaces.Space, name: str) -> spaces.Space:
    if isinstance(space, spaces.Dict) and {"observation", "desired_goal"} <= set(space):
        parts = {
            key: _flat_observation_space(space[key], name)
            for key in _GOAL_KEYS
            if key in space.spaces
        }
        return spaces.Dict(parts)
    if not space.is_np_flattenable:
        raise InputError(
            f"--env {name}: observations must be numbers or images of a fixed size, and not "
            f"sequences or graphs. {_WRAP}"
        )
    if spaces.flatdim(space) > MAX_VECTOR_SIZE:
        raise InputError(f"--env {name}: observes more than {MAX_VECTOR_SIZE:,} values, the limit.")
    return spaces.Box(-np.inf, np.inf, (spaces.flatdim(space),))


def _flat_action_space(space: spaces.Space, name: str) -> spaces.Space:
    if isinstance(space, spaces.Discrete):
        return spaces.Discrete(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(space.nvec.ravel())
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiDiscrete(np.full(spaces.flatdim(space), 2))
    if isinstance(space, spaces.Box):
        # A type's largest number is a way to write "no bound", and no scale for an action.
        bounds = np.array([space.low.ravel(), space.high.ravel()], float)
        beyond = bounds * [[-1], [1]] >= _NO_BOUND
        low, high = np.where(beyond, [[-np.inf], [np.inf]], bounds).astype(np.float32)
        return spaces.Box(low, high)
    raise InputError(
        f"--env {name}: actions must be a Box, Discrete, MultiDiscrete or MultiBinary, not "
        f"{type(space).__name__}. {_WRAP}"
    )
