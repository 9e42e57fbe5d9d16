"""DeepMimic's policy gradient: a one-step actor-critic over a replay buffer."""

import numpy as np
import tensorflow as tf

from handspring.agents.actor_critic.base import ActorCritic, critic_inputs
from handspring.agents.agent import Agent, Context
from handspring.agents.common import losses
from handspring.agents.common.buffers import ReplayBuffer
from handspring.agents.common.building import value_normalizer
from handspring.agents.common.returns import terminal_values, value_range
from handspring.agents.common.rollout import Rollout
from handspring.agents.configs.actor_critic import PGConfig
from handspring.solvers.batching import consecutive_rows
from handspring.solvers.gradient import GradientSolver
from handspring.solvers.steps import Mean, Tensors


class PGAgent(Agent):
    def __init__(self, config: PGConfig, context: Context) -> None:
        super().__init__(context)
        self.config, self.bounds = config, context.spec.reward_bounds
        self.parts = ActorCritic(config, self, value_normalizer(self.bounds, config))
        self.networks = {"actor": self.parts.actor, "critic": self.parts.critic}
        self.solver = GradientSolver(
            context.comm, self.parts.parameters(), self.objective, config.compile
        )
        self.solvers = {"actor_critic": self.solver}
        self.replay = ReplayBuffer(context.comm.share(config.replay_buffer_size), context.rng)
        self.buffers = {"replay": self.replay}

    def iterate(self) -> dict[str, float]:
        config, comm = self.config, self.context.comm
        rollout, report = self.parts.collect()
        fresh = self.transitions(rollout)
        self.replay.add(fresh)
        self.parts.update_normalizers(rollout)
        if self.bounds is None:
            following = self.parts.critic.numpy_value()(fresh["next_inputs"])
            targets = fresh["rewards"] + config.discount * following * ~fresh["terminated"]
            self.parts.critic.rescale(targets, comm)
        if self.context.collector.samples < config.init_samples:
            return report
        steps, width = config.iters_per_update, max(comm.share(config.mini_batch_size), 1)
        rows = consecutive_rows(steps, width) if self.replay.size else np.full((steps, width), -1)
        return report | self.solver.minimize(self.replay.sample(steps * width), rows)

    def transitions(self, rollout: Rollout) -> dict[str, np.ndarray]:
        terminal = terminal_values(rollout.success, self.bounds, self.config.discount)
        columns = {
            "inputs": rollout.inputs,
            "actions": rollout.extras["actions"],
            "explored": rollout.extras["explored"].astype(np.float32),
            "rewards": rollout.rewards.astype(np.float32),
            "next_inputs": rollout.for_critic().next_inputs,  # only the critic looks ahead
            "terminated": rollout.terminated,
            "terminal_values": terminal.astype(np.float32),
        }
        if "critic_inputs" in rollout.extras:
            columns["critic_inputs"] = rollout.extras["critic_inputs"]
        return {key: values[rollout.valid] for key, values in columns.items()}

    def objective(self, batch: Tensors, mask: tf.Tensor) -> dict[str, Mean]:
        actor, critic, discount = self.parts.actor, self.parts.critic, self.config.discount
        following = critic.value(batch["next_inputs"])
        following = tf.where(batch["terminated"], batch["terminal_values"], following)
        target = batch["rewards"] + discount * following
        target = tf.clip_by_value(target, *value_range(self.bounds, discount))
        target, value = critic.output_norm(target[:, None]), critic(critic_inputs(batch))

        mean = actor(batch["inputs"])
        noise = tf.exp(tf.reduce_mean(actor.log_std))
        actor_loss = losses.weighted_regression(mean, batch["actions"], (target - value)[:, 0])
        actor_loss += self.parts.bound_loss(mean)
        return {
            "actor_loss": Mean.of(actor_loss / noise, mask * batch["explored"]),
            "critic_loss": Mean.of(losses.half_squared_error(value, target), mask),
        }
