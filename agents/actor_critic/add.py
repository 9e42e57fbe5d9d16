"""Adversarial differential discriminators (Zhang et al. 2025): tracking with a learned reward.

The discriminator sees how the character differs from its reference. Its only example of a good
difference is zero, so it learns which errors to weigh from those that the policy still makes.
"""

import numpy as np
import tensorflow as tf

from handspring.agents.actor_critic.ppo import PPOAgent
from handspring.agents.agent import Agent, Context
from handspring.agents.common import losses
from handspring.agents.common.adversary import DiscriminatorBatches, discriminator_solver
from handspring.agents.common.building import fixed_normalizer
from handspring.agents.common.returns import mean_and_std
from handspring.agents.common.rewards import RewardComponent
from handspring.agents.common.rollout import Rollout
from handspring.agents.configs.actor_critic import ADDConfig
from handspring.nets.heads import Discriminator
from handspring.normalizers.running import MagnitudeNormalizer
from handspring.solvers.batching import consecutive_rows
from handspring.solvers.steps import Mean, Tensors

_LEAST_CHANCE = 1e-4


class ADDAgent(PPOAgent):
    Config = ADDConfig

    def __init__(self, config: ADDConfig, context: Context) -> None:
        super().__init__(config, context, DifferenceReward(config, context))


def difference_reward(logit: np.ndarray) -> np.ndarray:
    """-log(1 - D), where D is the chance that the discriminator gives a perfect match."""
    return np.minimum(np.logaddexp(0, logit), -np.log(_LEAST_CHANCE))


class DifferenceReward(RewardComponent):
    def __init__(self, config: ADDConfig, context: Context) -> None:
        super().__init__(context)
        self.config, size = config, context.spec.difference_size
        self.task_share = config.task_reward_lerp if context.spec.has_task_reward else 0.0
        self._zero = np.zeros((1, size), np.float32)
        self.batches = DiscriminatorBatches({"features": self._zero}, config, context)
        self.discriminator = Discriminator(
            config.disc_net,
            MagnitudeNormalizer(size),
            fixed_normalizer(1),
            context.shared_rng,
            output_scale=config.disc_init_output_scale,
        )
        self.solver = discriminator_solver(self.discriminator, self.objective, config, context)

    def attach(self, agent: Agent) -> None:
        agent.networks["discriminator"] = self.discriminator
        agent.solvers["discriminator"] = self.solver
        agent.buffers["discriminator"] = self.batches.past

    def possible_bounds(self) -> None:
        """The reward's cap is far above what is ever paid, so the critic learns its own scale."""

    def relabel(self, rollout: Rollout) -> tuple[np.ndarray, dict[str, float]]:
        comm, features, valid = self.context.comm, rollout.extras["features"], rollout.valid
        self.discriminator.input_norm.update(features[valid], comm)
        steps = self.config.disc_steps(int(comm.sum(valid.size)))
        agent = self.batches.draw({"features": features[valid]}, steps)[1]["features"]
        report = self.solver.minimize({"agent": agent}, consecutive_rows(steps, self.batches.width))

        logits = self.discriminator.to_numpy()(features.reshape(valid.size, -1))
        style = self.config.reward_scale * difference_reward(logits.reshape(valid.shape))
        report["style_reward"], report["style_reward_std"] = mean_and_std(style[valid], comm)
        return (1 - self.task_share) * style + self.task_share * rollout.rewards, report

    def objective(self, batch: Tensors, mask: tf.Tensor) -> dict[str, Mean]:
        config, discriminator = self.config, self.discriminator
        agent, slope = discriminator.score_and_slope(batch["agent"])
        zero, slope_at_zero = discriminator.score_and_slope(tf.constant(self._zero, agent.dtype))
        # Half the sum of the two squared norms, as each penalty has its own half.
        penalty = losses.gradient_penalty(slope) + losses.gradient_penalty(slope_at_zero)
        last_layer = tf.nn.l2_loss(discriminator.variables["output.kernel"])
        loss = losses.cross_entropy_gan(zero, agent) + config.disc_grad_penalty * penalty
        values = {
            "disc_loss": loss + config.disc_logit_reg_weight * last_layer,
            "disc_agent_accuracy": tf.cast(agent < 0, mask.dtype),
            "disc_grad_penalty": penalty,
            "disc_margin": zero - agent,
        }
        return {name: Mean.of(value, mask) for name, value in values.items()}
