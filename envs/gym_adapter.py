"""Any Gymnasium environment, as the vector environment that agents expect."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from handspring.envs.gym_checks import observation_rows
from handspring.envs.protocols import Family, Observation, Rules, as_vector
from handspring.motion.errors import InputError, log

MAX_VECTOR_SIZE = 100_000
# Past this, an episode's actions are no longer kept, and a resumed run starts it anew.
MAX_REPLAYED_STEPS = 100_000
_GOAL_KEYS = ("observation", "achieved_goal", "desired_goal")


class GymAdapter(VectorEnv):
    """Steps copies of one environment in turn.

    Every episode has a seed of its own. So any environment whose episodes depend only on the seed
    and the actions can be resumed exactly, by playing the current episode's actions again.
    """

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

    def __init__(self, make: Callable[[], gymnasium.Env], num_envs: int, name: str) -> None:
        self.envs = [make() for _ in range(num_envs)]
        self.num_envs, self._name = num_envs, name
        self._observed, self._acted = self.envs[0].observation_space, self.envs[0].action_space
        self.single_observation_space = _flat_observation_space(self._observed, name)
        self.single_action_space = _flat_action_space(self._acted, name)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.rules = Rules(*map(self._stated, Rules._fields))
        self.family = Family(*family) if (family := self._stated("family")) else None
        self._seeds = np.zeros(num_envs, dtype=np.int64)
        self._histories: list[list[np.ndarray]] = [[] for _ in range(num_envs)]
        self._latest: list[Any] = [None] * num_envs

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        for index in range(self.num_envs):
            self._start(index)
        return self._stack(self._latest), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if isinstance(space := self.single_action_space, spaces.Box):
            # A diverged policy's NaN is the training loop's to report, not the environment's fault.
            actions = np.where(np.isnan(actions), 0, actions)
            actions = np.minimum(np.maximum(actions, space.low), space.high, dtype=np.float32)
        results = [self._play(index, action) for index, action in enumerate(np.array(actions))]
        rewards, terminated, truncated, success = np.array(results, dtype=float).T
        final = self._stack(self._latest)
        terminated = terminated > 0
        truncated = (truncated > 0) & ~terminated
        ended = terminated | truncated
        for index in np.flatnonzero(ended):
            self._start(int(index))
        info = {"final_obs": final, "_final_obs": ended, "success": success > 0}
        info["invalid"] = np.zeros_like(ended)
        info["metrics"] = {} if np.isnan(success).all() else {"success_rate": success}
        observation = self._stack(self._latest) if ended.any() else final
        return observation, rewards, terminated, truncated, info

    def set_members(self, members: np.ndarray) -> None:
        for env, member in zip(self.envs, members, strict=True):
            env.get_wrapper_attr("set_member")(int(member))

    def get_state(self) -> dict[str, Any]:
        actions = [action for history in self._histories for action in history]
        return {
            "random": self.np_random.bit_generator.state,
            "seeds": self._seeds.copy(),
            "lengths": np.array([len(history) for history in self._histories]),
            "actions": np.array(actions),
            "observation": as_vector(self._stack(self._latest)),
        }

    def set_state(self, state: dict[str, Any]) -> Observation:
        self.np_random.bit_generator.state = state["random"]
        histories = np.split(state["actions"], np.cumsum(state["lengths"])[:-1])
        exact = True
        for index, history in enumerate(histories):
            self._start(index, int(state["seeds"][index]))
            ended = any(any(self._play(index, action)[1:3]) for action in history)
            reached = as_vector(self._stack([self._latest[index]]))[0]
            if ended or not np.array_equal(reached, state["observation"][index]):
                exact = False
                self._start(index)
        if not exact:
            log.warning(
                f"{self._name} did not repeat its episodes from their seeds and actions, so they "
                "start anew. Training continues, but not exactly as an unbroken run would."
            )
        return self._stack(self._latest)

    def close_extras(self, **kwargs: Any) -> None:
        for env in self.envs:
            env.close()

    def _stated(self, name: str) -> Any:
        """The attribute `name` of the outermost wrapper that has it, or else None."""
        return self.envs[0].get_wrapper_attr(name) if self.envs[0].has_wrapper_attr(name) else None

    def _start(self, index: int, seed: int | None = None) -> None:
        self._seeds[index] = self.np_random.integers(2**31) if seed is None else seed
        self._latest[index], _ = self.envs[index].reset(seed=int(self._seeds[index]))
        self._histories[index] = []

    def _play(self, index: int, action: np.ndarray) -> tuple[float, bool, bool, float]:
        if len(self._histories[index]) < MAX_REPLAYED_STEPS:
            self._histories[index].append(action)
        native = _native_action(self._acted, action)
        self._latest[index], reward, terminated, truncated, info = self.envs[index].step(native)
        success = info.get("is_success", info.get("success"))
        return float(reward), terminated, truncated, np.nan if success is None else np.mean(success)

    def _stack(self, observations: Sequence[Any]) -> Observation:
        if isinstance(flat := self.single_observation_space, spaces.Dict):
            assert isinstance(self._observed, spaces.Dict)
            return {
                key: observation_rows(self._observed[key], observations, self._name, key)
                for key in flat
            }
        return observation_rows(self._observed, observations, self._name)


def _native_action(space: spaces.Space, action: np.ndarray) -> Any:
    """The member of the environment's own `space` that is nearest to an agent's action."""
    if isinstance(space, spaces.Discrete):
        return int(action) + int(space.start)
    assert isinstance(space, spaces.Box) and space.dtype is not None
    if space.dtype != np.float32:  # a bound may have moved when it was rounded to float32
        nearest = action if space.dtype.kind == "f" else np.rint(action)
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
    if _holds_image(space) or not space.is_np_flattenable:
        raise InputError(
            f"--env {name}: observations must be vectors or goal dictionaries, not images, text or "
            "sequences. Wrap the environment in a file of your own, and pass --env file.py:make."
        )
    if spaces.flatdim(space) > MAX_VECTOR_SIZE:
        raise InputError(f"--env {name}: observes more than {MAX_VECTOR_SIZE:,} values, the limit.")
    return spaces.Box(-np.inf, np.inf, (spaces.flatdim(space),))


def _holds_image(space: spaces.Space) -> bool:
    if isinstance(space, spaces.Dict):
        return any(map(_holds_image, space.values()))
    dimensions = len(space.shape or ())
    return dimensions > 2 or (dimensions == 2 and space.dtype == np.uint8)


def _flat_action_space(space: spaces.Space, name: str) -> spaces.Space:
    if isinstance(space, spaces.Discrete):
        return spaces.Discrete(space.n)
    if isinstance(space, spaces.Box):
        low, high = (bound.ravel().astype(np.float32) for bound in (space.low, space.high))
        return spaces.Box(low, high)
    raise InputError(
        f"--env {name}: actions must be a Box or Discrete, not {type(space).__name__}. Wrap the "
        "environment in a file of your own, and pass --env file.py:make."
    )
