"""Pairs a batch's episodes with goals, as weighted transitions."""

from collections.abc import Callable

import numpy as np

from handspring.agents.agent import Context
from handspring.agents.common.buffers import Rows
from handspring.agents.common.rollout import Rollout
from handspring.agents.configs.on_policy import HTRPOConfig
from handspring.agents.htrpo import hindsight

_STILL = 0.5 * 10.0**-hindsight.GOAL_DECIMALS
_MAX_LOG_WEIGHT = 50.0

LogProb = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Of inputs and normalised actions, under the policy that gathered the batch."""


class Episodes:
    """A rollout of whole episodes, with `at` [episodes, T] the row of each step, if `present`."""

    def __init__(self, rollout: Rollout, context: Context) -> None:
        self._context, extras = context, rollout.extras
        self.rows = rows = rollout.by_episode(
            {key: extras[key] for key in ("actions", "achieved", "next_achieved")}
            | {
                "inputs": rollout.inputs,
                "next_inputs": rollout.next_inputs,
                "rewards": rollout.rewards,
                "terminated": rollout.terminated,
            }
        )
        ends = np.flatnonzero(rows["last"]) + 1
        lengths = np.diff(ends, prepend=0)
        self.longest = int(context.comm.max(lengths.max(initial=1)))
        self.present = np.arange(self.longest) < lengths[:, None]
        self.at = ((ends - lengths)[:, None] + np.arange(self.longest)) * self.present
        self.desired = rows["inputs"][self.at[:, 0], -context.spec.goal_size :]
        shifts = rows["next_achieved"][self.at] - rows["achieved"][self.at[:, :1]]
        self.moved = ((np.abs(shifts).max(axis=2) > _STILL) & self.present).any(axis=1)

    def choose_goals(self, config: HTRPOConfig) -> np.ndarray:
        """The same on every rank."""
        comm, rng = self._context.comm, self._context.rng
        achieved = self.rows["next_achieved"][self.at[self.present & self.moved[:, None]]]
        parts = comm.all_gather((hindsight.distinct_goals(achieved), self.desired))
        achieved, desired = map(np.concatenate, zip(*parts, strict=True))
        goals = hindsight.distinct_goals(achieved)
        if config.goals is None or config.goals >= len(goals):
            return goals
        if config.filter_goals and config.goals:
            return comm.broadcast(hindsight.filter_goals(goals, desired, config.goals, rng))
        return comm.broadcast(rng.permutation(goals)[: config.goals])

    def in_hindsight(self, goals: np.ndarray, config: HTRPOConfig, log_prob: LogProb) -> Rows:
        """Every episode that moved, under each of `goals`."""
        at, present = self.at[self.moved], self.present[self.moved]
        goals = np.broadcast_to(goals, (len(at), *goals.shape))
        rewards, success = self._judge(at, goals)
        active = hindsight.until_first_success(success, present[:, None])
        rows, sources = self._transitions(at, goals, active, rewards, success)
        rows["old_log_prob"] = log_prob(rows["inputs"], rows["actions"])
        log_ratios = np.zeros(active.shape)
        real = log_prob(self.rows["inputs"], self.rows["actions"])
        log_ratios[active] = rows["old_log_prob"] - real[sources]
        logs = hindsight.log_weights(log_ratios, active, config.per_decision)
        if config.weighted_importance:
            weights = hindsight.normalized_weights(logs, self._context.comm)
        else:
            weights = np.exp(np.minimum(logs, _MAX_LOG_WEIGHT))
        return rows | {"weights": weights[active]}

    def as_they_were(self, log_prob: LogProb) -> Rows:
        goals = self.desired[:, None]
        active = self.present[:, None]
        rows, sources = self._transitions(self.at, goals, active, *self._judge(self.at, goals))
        rows |= {key: self.rows[key][sources] for key in ("rewards", "terminated")}
        old_log_prob = log_prob(rows["inputs"], rows["actions"])
        return rows | {"old_log_prob": old_log_prob, "weights": np.ones(len(sources))}

    def _judge(self, at: np.ndarray, goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[episodes, goals, T] rewards, and whether each is as high as at the goal itself."""
        achieved, wanted = np.broadcast_arrays(
            self.rows["next_achieved"][at][:, None], goals[:, :, None]
        )
        rewards = self._reward(achieved, wanted)
        return rewards, rewards >= self._reward(goals, goals)[..., None]

    def _reward(self, achieved: np.ndarray, goals: np.ndarray) -> np.ndarray:
        compute, size = self._context.spec.rules.compute_reward, goals.shape[-1]
        assert compute
        rewards = compute(achieved.reshape(-1, size), goals.reshape(-1, size), {})
        return np.reshape(rewards, goals.shape[:-1])

    def _transitions(
        self,
        at: np.ndarray,
        goals: np.ndarray,
        active: np.ndarray,
        rewards: np.ndarray,
        success: np.ndarray,
    ) -> tuple[Rows, np.ndarray]:
        """The `active` steps, and the row that each came from."""
        episode, goal, steps = np.nonzero(active)
        sources, size = at[episode, steps], goals.shape[-1]
        rows = {key: self.rows[key][sources] for key in ("inputs", "next_inputs", "actions")}
        real = self.rows["inputs"][:, -size:]
        met = self._reward(self.rows["next_achieved"], real) >= self._reward(real, real)
        rows["inputs"][:, -size:] = rows["next_inputs"][:, -size:] = goals[episode, goal]
        # Meeting the real goal ends nothing under another one, but a failure still does.
        terminated = success[active] | (self.rows["terminated"] & ~met)[sources]
        ends = {"success": success[active], "terminated": terminated}
        return rows | ends | {"rewards": rewards[active], "steps": steps}, sources
