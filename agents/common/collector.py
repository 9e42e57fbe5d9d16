"""Gathers experience from this rank's environments."""

import time
from typing import Any, cast

import numpy as np
from gymnasium.vector import VectorEnv

from handspring.agents.common.behaviour import Behaviour, PolicyState, restarted
from handspring.agents.common.rollout import Rollout
from handspring.agents.configs.base import AgentConfig
from handspring.envs.protocols import Bounded, Observation, Resumable, Scheduled, Steady, as_vector
from handspring.solvers.communicator import Communicator

MAX_EPISODE_STEPS = 100_000
_SCORE_MEMORY = 0.9
_STATE_PREFIX = "policy."


class Collector:
    def __init__(self, env: VectorEnv, comm: Communicator, seed: int) -> None:
        self.env, self._comm = env, comm
        self.total_envs = int(comm.sum(env.num_envs))
        self.samples = 0
        """Steps taken so far by all ranks. An agent that takes none counts its own work here."""
        self.running_score: float | None = None
        self.latest: Rollout | None = None
        self.notes_steady_actions = False
        """Whether rollouts hold the scene's `steady` actions, which take some time to find."""
        self._finished: list[np.ndarray] = []
        self._blown, self._seconds, self._ended = 0, 0.0, np.zeros(env.num_envs, dtype=bool)
        self._nobody, self._everyone = self._ended.copy(), ~self._ended
        self.restart(seed)

    def restart(self, seed: int | None = None) -> None:
        self._tell_samples()
        self._observation: Observation = self.env.reset(seed=seed)[0]
        self._returns = np.zeros(self.env.num_envs)
        self.steps = np.zeros(self.env.num_envs, dtype=int)
        """So far in each environment's episode."""
        self._policy_state: PolicyState = {}

    def batch(self, behaviour: Behaviour, config: AgentConfig) -> Rollout:
        """One iteration's experience, for learning."""
        if config.batch_episodes:
            rollout = self.collect_episodes(behaviour, config.batch_episodes)
        else:
            rollout = self.collect(behaviour, self.steps_for(config.batch_size))
        # A scene pays for a success with its greatest reward for ever. Where it has no greatest,
        # the critic's estimate stands in, or else finishing a clip would cost as much as a fall.
        unbounded_scene = isinstance(self.env, Bounded) and self.env.reward_bounds is None
        return rollout.with_successes_truncated() if unbounded_scene else rollout

    def steps_for(self, samples: int) -> int:
        """The steps of every environment that come nearest to that many samples."""
        return max(round(samples / self.total_envs), 1)

    def collect(self, behaviour: Behaviour, steps: int) -> Rollout:
        """`steps` of every environment. Episodes run on from one call to the next."""
        self._tell_samples()
        started, everyone = time.monotonic(), self._everyone
        self.latest = Rollout.stack([self._step(behaviour, everyone) for _ in range(steps)])
        self._seconds += time.monotonic() - started
        self.samples += steps * self.total_envs
        return self.latest

    def collect_episodes(self, behaviour: Behaviour, episodes: int) -> Rollout:
        """Each environment owes a set number, so that short episodes are not favoured."""
        self._tell_samples()
        started, own, count = time.monotonic(), self._comm.share(episodes), self.env.num_envs
        owed = own // count + (np.arange(count) < own % count)
        records: list[tuple[Any, ...]] = []
        taken = 0
        while owed.any() or not records:
            wanted = owed > 0
            records.append(self._step(behaviour, wanted))
            taken += int(wanted.sum())
            owed = (owed - (wanted & self._ended)) * (self.steps < MAX_EPISODE_STEPS)
        if self.steps.any():
            self.restart()
        self.latest = Rollout.stack(records)
        self._seconds += time.monotonic() - started
        self.samples += int(self._comm.sum(taken))
        return self.latest

    def episode_report(self) -> dict[str, float]:
        """On the episodes that ended since the last report, over all ranks."""
        returns, lengths, successes = np.concatenate([np.zeros((3, 0)), *self._finished], axis=1)
        judged = successes[~np.isnan(successes)]
        local = [len(returns), returns.sum(), returns @ returns, lengths.sum(), len(judged)]
        count, total, squares, steps, judgements, successful, blown = self._comm.sum(
            [*local, judged.sum(), self._blown]
        ).tolist()
        lowest, highest = self._comm.extremes(returns)
        report = {"episodes": int(count), "blown_up_episodes": int(blown)}
        seconds, self._finished, self._blown, self._seconds = self._seconds, [], 0, 0.0
        if not count:
            return report | {"collect_seconds": seconds}
        mean = total / count
        earlier = mean if self.running_score is None else self.running_score
        self.running_score = _SCORE_MEMORY * earlier + (1 - _SCORE_MEMORY) * mean
        return report | {
            "train_return": mean,
            "train_return_std": max(squares / count - mean**2, 0) ** 0.5,
            "train_return_min": lowest,
            "train_return_max": highest,
            "running_score": self.running_score,
            "train_success_rate": successful / judgements if judgements else np.nan,
            "episode_steps": steps / count,
            "collect_seconds": seconds,
        }

    def get_state(self) -> dict[str, Any]:
        assert isinstance(self.env, Resumable)
        episodes = {"returns": self._returns.copy(), "steps": self.steps.copy()}
        return episodes | _prefixed(self._policy_state) | {"env": self.env.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        assert isinstance(self.env, Resumable)
        self._observation = self.env.set_state(state["env"])
        self._returns, self.steps = state["returns"].copy(), state["steps"].copy()
        saved = [key for key in state if key.startswith(_STATE_PREFIX)]
        self._policy_state = {key.removeprefix(_STATE_PREFIX): state[key] for key in saved}

    def _tell_samples(self) -> None:
        if isinstance(self.env, Scheduled):
            self.env.set_samples(self.samples)

    def _step(self, behaviour: Behaviour, wanted: np.ndarray) -> tuple[Any, ...]:
        before, inputs = self._observation, as_vector(self._observation)
        state = self._policy_state or behaviour.initial_state(len(inputs))
        actions, extras, self._policy_state = behaviour.act(inputs, state)
        if self.notes_steady_actions:
            extras = extras | {"steady": cast(Steady, self.env).steady_actions().astype(np.float32)}
        self._observation, rewards, terminated, truncated, info = self.env.step(actions)
        absent = info.get("absent", self._nobody)
        present = ~absent if "absent" in info else self._everyone
        final, valid = info["final_obs"], wanted & present & ~info["invalid"]
        extras = extras | _prefixed(state) | {"applied": actions, "steps": self.steps}
        if "features" in info:
            extras["features"] = info["features"]
        if isinstance(before, dict) and "achieved_goal" in before:
            extras |= {"achieved": before["achieved_goal"], "next_achieved": final["achieved_goal"]}
        if isinstance(before, dict) and "critic_observation" in before:
            extras["critic_inputs"] = before["critic_observation"].astype(np.float32)
            extras["next_critic_inputs"] = final["critic_observation"].astype(np.float32)
        self._returns += rewards
        self.steps = self.steps + present
        ended = self._ended = terminated | truncated
        if np.count_nonzero(ended | absent):
            successes = info.get("metrics", {}).get("success_rate", np.full(len(ended), np.nan))
            self._finished.append(
                np.array([self._returns, self.steps, successes])[:, ended & valid]
            )
            self._blown += int((wanted & info["invalid"]).sum())
            self._returns[ended] = self.steps[ended] = 0
            if self._policy_state:
                initial = behaviour.initial_state(len(ended))
                self._policy_state = restarted(self._policy_state, initial, ended | absent)
        ends = terminated, truncated, info["success"]
        return inputs, as_vector(final), rewards, *ends, valid, extras


def _prefixed(state: PolicyState) -> dict[str, np.ndarray]:
    return {_STATE_PREFIX + name: values for name, values in state.items()}
