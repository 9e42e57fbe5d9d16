"""Adversarial motion priors (Peng et al. 2021): PPO with a discriminator's style reward."""

import numpy as np
import tensorflow as tf

from handspring.agents.actor_critic.ppo import PPOAgent
from handspring.agents.agent import Agent, Context
from handspring.agents.common import losses
from handspring.agents.common.adversary import (
    DiscriminatorBatches,
    build_discriminator,
    discriminator_solver,
)
from handspring.agents.common.returns import mean_and_std
from handspring.agents.common.rewards import RewardComponent
from handspring.agents.common.rollout import Rollout
from handspring.agents.configs.actor_critic import AMPConfig
from handspring.envs.protocols import Imitable, RewardBounds
from handspring.solvers.batching import consecutive_rows
from handspring.solvers.steps import Mean, Tensors

_EXPERT_CHUNK = 4096


class AMPAgent(PPOAgent):
    """PPO that is paid for moving as the clips do. Subclass it as you would `PPOAgent`."""

    Config = AMPConfig

    def __init__(self, config: AMPConfig, context: Context) -> None:
        super().__init__(config, context, StyleReward(config, context))


def style_reward(score: np.ndarray) -> np.ndarray:
    """Equation 7 of the paper: 1 at the expert's target, and 0 from the agent's downwards."""
    return np.maximum(0, 1 - 0.25 * (1 - score) ** 2)


class StyleReward(RewardComponent):
    def __init__(self, config: AMPConfig, context: Context) -> None:
        super().__init__(context)
        self.config, comm = config, context.comm
        self.task_share = config.task_reward_lerp if context.spec.has_task_reward else 0.0
        expert = self._draw_expert(max(comm.share(config.disc_expert_buffer_size), 1))
        self.batches = DiscriminatorBatches({"features": expert}, config, context)
        self.discriminator = build_discriminator(config.disc_net, expert.shape[1], config, context)
        self.solver = discriminator_solver(self.discriminator, self.objective, config, context)

    def _draw_expert(self, count: int) -> np.ndarray:
        """Drawn from the seed alone, so that checkpoints need not hold them."""
        env, comm = self.context.collector.env, self.context.comm
        assert isinstance(env, Imitable)
        rng = self.context.shared_rng.spawn(comm.size)[comm.rank]
        sizes = [min(_EXPERT_CHUNK, count - start) for start in range(0, count, _EXPERT_CHUNK)]
        return np.concatenate([env.expert_features(rng, size) for size in sizes])

    def attach(self, agent: Agent) -> None:
        agent.networks["discriminator"] = self.discriminator
        agent.solvers["discriminator"] = self.solver
        agent.buffers["discriminator"] = self.batches.past
        if possible := self.possible_bounds():
            agent.schedules |= {"reward_low": possible.high, "reward_high": possible.low}
        self._seen = agent.schedules

    def possible_bounds(self) -> RewardBounds | None:
        style, share = (1 - self.task_share) * self.config.reward_scale, self.task_share
        if not share:
            return RewardBounds(0.0, style, 0.0, 0.0)
        if (task := self.context.spec.reward_bounds) is None:
            return None
        low, high, failure, success = (share * reward for reward in task)
        return RewardBounds(low, style + high, failure, style + success)

    def bounds(self) -> RewardBounds | None:
        if (possible := self.possible_bounds()) is None:
            return None
        low, high = self._seen["reward_low"], self._seen["reward_high"]
        return RewardBounds(low, high, possible.failure, min(possible.success, high))

    def relabel(self, rollout: Rollout) -> tuple[np.ndarray, dict[str, float]]:
        comm, features, valid = self.context.comm, rollout.extras["features"], rollout.valid
        report = self._train(features[valid], int(comm.sum(valid.size)))
        scores = self.discriminator.to_numpy()(features.reshape(valid.size, -1))
        style = self.config.reward_scale * style_reward(scores.reshape(valid.shape))
        # With no task, a scene pays nothing, or only its charge for the wrong pace.
        scene_share = self.task_share if self.context.spec.has_task_reward else 1.0
        rewards = (1 - self.task_share) * style + scene_share * rollout.rewards

        if self.possible_bounds():
            seen, (lowest, highest) = self._seen, comm.extremes(rewards[valid])
            seen["reward_low"] = min(seen["reward_low"], lowest)
            seen["reward_high"] = max(seen["reward_high"], highest)
        report["style_reward"], report["style_reward_std"] = mean_and_std(style[valid], comm)
        return rewards, report

    def _train(self, fresh: np.ndarray, samples: int) -> dict[str, float]:
        steps = self.config.disc_steps(samples)
        expert, agent = (rows["features"] for rows in self.batches.draw({"features": fresh}, steps))
        self.discriminator.input_norm.update(np.concatenate([expert, agent]), self.context.comm)
        rows = consecutive_rows(steps, self.batches.width)
        return self.solver.minimize({"expert": expert, "agent": agent}, rows)

    def objective(self, batch: Tensors, mask: tf.Tensor) -> dict[str, Mean]:
        config, discriminator = self.config, self.discriminator
        expert, slope = discriminator.score_and_slope(batch["expert"])
        agent = discriminator(batch["agent"])[:, 0]
        penalty = losses.gradient_penalty(slope)
        last_layer = tf.nn.l2_loss(discriminator.variables["output.kernel"])
        loss = losses.least_squares_gan(expert, agent) + config.disc_grad_penalty * penalty
        values = {
            "disc_loss": loss + config.disc_logit_reg_weight * last_layer,
            "disc_expert_accuracy": tf.cast(expert > 0, mask.dtype),
            "disc_agent_accuracy": tf.cast(agent < 0, mask.dtype),
            "disc_grad_penalty": penalty,
            "disc_abs_score": (tf.abs(expert) + tf.abs(agent)) / 2,
        }
        return {name: Mean.of(value, mask) for name, value in values.items()}
