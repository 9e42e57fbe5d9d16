"""Demonstration-augmented policy gradient (Rajeswaran et al. 2018): cloning, then NPG."""

import numpy as np
import tensorflow as tf

from handspring.agents.agent import Context
from handspring.agents.common.rewards import RewardComponent
from handspring.agents.configs.imitation import DAPGConfig
from handspring.agents.imitation.cloning import Cloner
from handspring.agents.policy_gradient.agent import Guide, PolicyGradientAgent
from handspring.solvers.natural import WholeBatch
from handspring.solvers.steps import Tensors


def build_dapg(
    config: DAPGConfig, context: Context, reward: RewardComponent | None = None
) -> PolicyGradientAgent:
    return PolicyGradientAgent(config, context, reward, DemoGuide(config))


class DemoGuide(Guide):
    def __init__(self, config: DAPGConfig) -> None:
        self._config = config

    def attach(self, agent: PolicyGradientAgent) -> None:
        actor, self._schedules = agent.actor, agent.schedules
        self._cloner = Cloner(self._config, agent.context, actor)

        def likelihood(data: Tensors) -> tf.Tensor:
            each = actor.log_prob(data["inputs"], data["actions"], data.get("memory"))
            return tf.reduce_sum(tf.sign(data["share"]) * each)

        self._likelihood = WholeBatch(agent.context.comm, actor.trainable, likelihood)
        self._schedules["demo_weight"] = self._config.demo_weight

    def prepare(self) -> None:
        if self._config.clone_epochs:
            self._cloner.fix_scaling()
            self._schedules |= self._cloner.train(self._config.clone_epochs)

    def gradient(self, samples: int) -> tuple[np.ndarray, dict[str, float]]:
        report = {k: v for k, v in self._schedules.items() if k.startswith(("clone_", "demo_"))}
        self._schedules["demo_weight"] *= self._config.demo_decay
        pull = self._likelihood.gradient(self._cloner.whole())
        return report["demo_weight"] / max(samples, 1) * pull, report
