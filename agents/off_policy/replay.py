"""Replay of transitions as they happened, or with goals chosen in hindsight."""

import numpy as np

from handspring.agents.agent import Context
from handspring.agents.common.buffers import ReplayBuffer, Rows
from handspring.agents.common.rollout import Rollout
from handspring.agents.configs.off_policy import HERConfig, OffPolicyConfig


class Replay:
    def __init__(self, config: OffPolicyConfig, context: Context) -> None:
        self.buffer = ReplayBuffer(context.comm.share(config.replay_buffer_size), context.rng)

    def add(self, rollout: Rollout) -> None:
        self.buffer.add({k: v[rollout.valid] for k, v in _transitions(rollout).items()})

    def sample(self, count: int) -> Rows:
        return self.buffer.sample(count)

    def typical_inputs(self, rollout: Rollout) -> np.ndarray:
        """Of the newest batch, for the normalizer."""
        return rollout.inputs[rollout.valid]


class HindsightReplay(Replay):
    """Hindsight experience replay (Andrychowicz et al. 2017). Episodes lie whole and in order."""

    def __init__(self, config: HERConfig, context: Context) -> None:
        super().__init__(config, context)
        self._config, self._spec, self._rng = config, context.spec, context.rng

    def add(self, rollout: Rollout) -> None:
        achieved = {"next_achieved": rollout.extras["next_achieved"]}
        self.buffer.add(rollout.by_episode(_transitions(rollout) | achieved))

    def sample(self, count: int) -> Rows:
        places, ratio = (
            self._rng.integers(self.buffer.size, size=count),
            self._config.hindsight_ratio,
        )
        rows = self.buffer.by_age(places)
        chosen = self._rng.random(count) < ratio / (ratio + 1)
        achieved, rules, size = rows.pop("next_achieved"), self._spec.rules, self._spec.goal_size
        del rows["last"]
        sources = self._goal_places(places[chosen])
        goals = self.buffer.by_age(sources, ["next_achieved"])["next_achieved"]
        rows["inputs"][chosen, -size:] = rows["next_inputs"][chosen, -size:] = goals
        # For every row, so that skipped frames or a delay cannot set real goals apart.
        assert rules.compute_reward
        rows["rewards"][:] = rules.compute_reward(achieved, rows["inputs"][:, -size:], {})
        reached = np.zeros(len(goals), dtype=bool)
        if rules.compute_terminated and len(goals):
            reached[:] = rules.compute_terminated(achieved[chosen], goals, {})
        # Reaching the real goal ends nothing under another one, but a failure still does.
        failed = (rows["terminated"] & ~rows["success"])[chosen]
        rows["terminated"][chosen], rows["success"][chosen] = failed | reached, reached
        return rows

    def typical_inputs(self, rollout: Rollout) -> np.ndarray:
        """Relabelled, as achieved goals may lie far from all desired ones."""
        if not self.buffer.size:
            return super().typical_inputs(rollout)
        return self.sample(int(rollout.valid.sum()))["inputs"]

    def _goal_places(self, places: np.ndarray) -> np.ndarray:
        ends = np.flatnonzero(self.buffer.by_age(np.arange(self.buffer.size), ["last"])["last"])
        episode = np.searchsorted(ends, places)
        # The oldest episode may have lost its start, and then begins at the oldest row.
        firsts = {"future": places, "final": ends[episode], "episode": np.r_[0, ends + 1][episode]}
        return self._rng.integers(firsts[self._config.hindsight_strategy], ends[episode] + 1)


def _transitions(rollout: Rollout) -> Rows:
    return {
        "inputs": rollout.inputs,
        "actions": rollout.extras["actions"],
        "rewards": rollout.rewards.astype(np.float32),
        "next_inputs": rollout.next_inputs,
        "terminated": rollout.terminated,
        "success": rollout.success,
    }
