"""Gathers experience from this rank's environments."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from envs.protocols import Resumable, Scheduled, as_vector
from solvers.communicator import Communicator

Behaviour = Callable[[np.ndarray], tuple[np.ndarray, dict[str, np.ndarray]]]
"""From inputs [N, size] to actions, and anything else to record for each."""


@dataclass(frozen=True)
class Rollout:
    """Arrays of [steps, environments, ...]."""

    inputs: np.ndarray
    next_inputs: np.ndarray
    """What each step led to, before any reset."""
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    success: np.ndarray
    valid: np.ndarray
    """False where the simulation blew up. Such a step is truncated and must not be learned from."""
    extras: dict[str, np.ndarray]
    """What the behaviour recorded, and the environment's discriminator `features`."""


class Collector:
    """Episodes run on from one call of `collect` to the next."""

    def __init__(self, env: VectorEnv, comm: Communicator, seed: int) -> None:
        self.env, self._comm = env, comm
        self.total_envs = int(comm.sum(env.num_envs))
        self.samples = 0
        """Steps taken so far by all ranks."""
        self.restart(seed)

    def restart(self, seed: int) -> None:
        self._tell_samples()
        self._inputs = as_vector(self.env.reset(seed=seed)[0])
        self._returns, self._lengths = np.zeros((2, self.env.num_envs))
        self._ended = np.zeros(4)

    def steps_for(self, samples: int) -> int:
        """How many steps of every environment come nearest to `samples` in all."""
        return max(round(samples / self.total_envs), 1)

    def collect(self, behaviour: Behaviour, steps: int) -> Rollout:
        self._tell_samples()
        records, extras = [], []
        for _ in range(steps):
            actions, extra = behaviour(self._inputs)
            observation, rewards, terminated, truncated, info = self.env.step(actions)
            final, valid = as_vector(info["final_obs"]), ~info["invalid"]
            records.append(
                (self._inputs, final, rewards, terminated, truncated, info["success"], valid)
            )
            extras.append(extra | ({"features": info["features"]} if "features" in info else {}))
            self._count(rewards, terminated | truncated, valid)
            self._inputs = as_vector(observation)
        self.samples += steps * self.total_envs
        arrays: list[Any] = [np.stack(column) for column in zip(*records, strict=True)]
        arrays.append({key: np.stack([extra[key] for extra in extras]) for key in extras[0]})
        return Rollout(*arrays)

    def episode_report(self) -> dict[str, float]:
        """On the episodes that ended since the last report, over all ranks."""
        episodes, returns, lengths, blown = self._comm.sum(self._ended).tolist()
        self._ended = np.zeros(4)
        means = {"train_return": returns, "episode_steps": lengths}
        report = {key: total / episodes if episodes else np.nan for key, total in means.items()}
        return report | {"episodes": int(episodes), "blown_up_episodes": int(blown)}

    def get_state(self) -> dict[str, Any]:
        assert isinstance(self.env, Resumable)
        episodes = {"returns": self._returns.copy(), "lengths": self._lengths.copy()}
        return episodes | {"env": self.env.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        assert isinstance(self.env, Resumable)
        self._inputs = as_vector(self.env.set_state(state["env"]))
        self._returns, self._lengths = state["returns"].copy(), state["lengths"].copy()

    def _tell_samples(self) -> None:
        if isinstance(self.env, Scheduled):
            self.env.set_samples(self.samples)

    def _count(self, rewards: np.ndarray, ended: np.ndarray, valid: np.ndarray) -> None:
        self._returns += rewards
        self._lengths += 1
        if ended.any():
            sound = ended & valid
            totals = self._returns[sound].sum(), self._lengths[sound].sum()
            self._ended += [sound.sum(), *totals, (~valid).sum()]
            self._returns[ended] = self._lengths[ended] = 0
