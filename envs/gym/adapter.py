"""Any Gymnasium environment, as the vector environment that agents expect."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from handspring.base.errors import log
from handspring.envs.gym.spaces import FlatSpaces
from handspring.envs.protocols import Family, Observation, Rules, as_vector

# Past this, an episode's actions are no longer kept, and a resumed run starts it anew.
MAX_REPLAYED_STEPS = 100_000


class GymAdapter(VectorEnv):
    """Steps copies of one environment in turn.

    Every episode has a seed of its own. So any environment whose episodes depend only on the seed
    and the actions can be resumed exactly, by playing the current episode's actions again.
    """

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

    def __init__(self, make: Callable[[], gymnasium.Env], num_envs: int, name: str) -> None:
        self.envs = [make() for _ in range(num_envs)]
        self.num_envs, self._name = num_envs, name
        self._flat = FlatSpaces(self.envs[0].observation_space, self.envs[0].action_space, name)
        self.single_observation_space = self._flat.observation_space
        self.single_action_space, self.packing = self._flat.action_space, self._flat.packing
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
        return self._flat.stack(self._latest), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        # With one environment, each NumPy call here costs a tenth of a MuJoCo step.
        results = [self._play(*indexed) for indexed in enumerate(self._flat.bounded(actions))]
        final = observation = self._flat.stack(self._latest)
        rewards, *_, scores = zip(*results, strict=True)
        flags = [(a, b and not a, a or b, score > 0, False) for _, a, b, score in results]
        terminated, truncated, ended, success, invalid = np.array(flags).T
        info = {"final_obs": final, "_final_obs": ended, "success": success, "invalid": invalid}
        info["metrics"] = {} if all(map(math.isnan, scores)) else {"success_rate": np.array(scores)}
        if over := ended.nonzero()[0].tolist():
            for index in over:
                self._start(index)
            observation = self._flat.stack(self._latest)
        return observation, np.array(rewards), terminated, truncated, info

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
            "observation": as_vector(self._flat.stack(self._latest)),
        }

    def set_state(self, state: dict[str, Any]) -> Observation:
        self.np_random.bit_generator.state = state["random"]
        histories = np.split(state["actions"], np.cumsum(state["lengths"])[:-1])
        exact = True
        for index, history in enumerate(histories):
            self._start(index, int(state["seeds"][index]))
            ended = any(any(self._play(index, action)[1:3]) for action in history)
            reached = as_vector(self._flat.stack([self._latest[index]]))[0]
            if ended or not np.array_equal(reached, state["observation"][index]):
                exact = False
                self._start(index)
        if not exact:
            warn_of_inexact_resume(self._name)
        return self._flat.stack(self._latest)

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
        native = self._flat.native(action)
        self._latest[index], reward, terminated, truncated, info = self.envs[index].step(native)
        success = info.get("is_success", info.get("success"))
        score = math.nan if success is None else float(np.mean(success))
        return float(reward), bool(terminated), bool(truncated), score


def warn_of_inexact_resume(name: str) -> None:
    log.warning(
        f"{name} did not repeat its episodes from their seeds and actions, so they start anew. "
        "Training continues, but not exactly as an unbroken run would."
    )
