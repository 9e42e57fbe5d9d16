"""Where an on-policy learner's reward comes from."""

import numpy as np

from handspring.agents.agent import Agent, Context
from handspring.agents.common.rollout import Rollout
from handspring.envs.protocols import RewardBounds


class RewardComponent:
    """The environment's own reward. A learned reward overrides these methods."""

    def __init__(self, context: Context) -> None:
        self.context = context

    def attach(self, agent: Agent) -> None:
        """Add the component's networks, solvers, schedules and buffers to the agent's."""

    def possible_bounds(self) -> RewardBounds | None:
        """Known before training; they scale the critic."""
        return self.context.spec.reward_bounds

    def bounds(self) -> RewardBounds | None:
        """As known now; they clip values."""
        return self.possible_bounds()

    def relabel(self, rollout: Rollout) -> tuple[np.ndarray, dict[str, float]]:
        """Learn from `rollout`, which stays unchanged. Returns [T, N] rewards, and what to log."""
        return rollout.rewards, {}
