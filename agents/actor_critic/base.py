"""The actor, the critic and the exploration that PG and PPO share."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from handspring.agents.actor_critic.exploration import ExplorationSchedule
from handspring.agents.agent import Agent
from handspring.agents.common import losses
from handspring.agents.common.building import build_actor, input_normalizer, sampling
from handspring.agents.common.rollout import Rollout
from handspring.agents.configs.actor_critic import ActorCriticConfig
from handspring.nets.heads import Critic
from handspring.normalizers.running import Normalizer
from handspring.solvers.gradient import Parameters
from handspring.solvers.soap import optimizer_named
from handspring.solvers.steps import Tensors


def critic_inputs(batch: Tensors) -> tf.Tensor:
    """The critic's own inputs if the environment gives it any, and otherwise the actor's."""
    return batch.get("critic_inputs", batch["inputs"])


class ActorCritic:
    def __init__(
        self,
        config: ActorCriticConfig,
        agent: Agent,
        value_norm: Normalizer,
        learn_noise: bool = False,
    ) -> None:
        context = agent.context
        self._exploration = ExplorationSchedule(config, context, agent.schedules)
        self._config, self._context, self._learn_noise = config, context, learn_noise
        context.collector.notes_steady_actions = bool(getattr(config, "target_change_penalty", 0))
        self.actor = build_actor(config, context, config.exp_params_beg.noise, learn_noise)
        self.input_norm = self.critic_norm = self.actor.input_norm
        if context.spec.critic_inputs is not None:
            self.critic_norm = input_normalizer(context.spec.critic_inputs, config)
        self.critic = self.build_critic(value_norm)

    def build_critic(self, value_norm: Normalizer) -> Critic:
        rng, goal_size = self._context.shared_rng, self._context.spec.goal_size
        spec, scale = self._config.critic_net, self._config.critic_init_output_scale
        critic = Critic(spec, self.critic_norm, value_norm, rng, goal_size, scale)
        critic.sequence_length = self.actor.sequence_length
        return critic

    def parameters(self) -> dict[str, Parameters]:
        c = self._config
        optimizer = optimizer_named(c.optimizer, c.actor_stepsize, c.actor_momentum, c.adam_epsilon)
        actor = Parameters(self.actor.trainable, optimizer, c.actor_weight_decay, c.max_grad_norm)
        return {"actor_loss": actor, "critic_loss": self.critic_parameters(self.critic)}

    def critic_parameters(self, critic: Critic) -> Parameters:
        c = self._config
        optimizer = optimizer_named(
            c.optimizer, c.critic_stepsize, c.critic_momentum, c.adam_epsilon
        )
        return Parameters(critic.trainable, optimizer, c.critic_weight_decay, c.max_grad_norm)

    def bound_loss(self, mean: tf.Tensor) -> tf.Tensor:
        spec = self._context.spec
        bounds = tf.constant(np.array([spec.action_low, spec.action_high]), mean.dtype)
        return losses.bound_loss(mean, *tf.unstack(self.actor.output_norm(bounds)))

    def collect(self) -> tuple[Rollout, dict[str, float]]:
        rate, noise = self._exploration.current()
        if not self._learn_noise:
            self.actor.log_std.assign(np.full(self.actor.log_std.shape, np.log(noise)))
        behaviour = sampling(self.actor, self._context.rng, rate, self._config.noise_memory)
        rollout = self._context.collector.batch(behaviour, self._config)
        self._exploration.observe(rollout)
        noise = float(np.exp(self.actor.log_std.numpy()).mean())
        return rollout, {"exploration_rate": rate, "noise": noise}

    def collect_and(self, learn: Callable[[Rollout], dict[str, float]]) -> dict[str, float]:
        """One on-policy iteration."""
        rollout, report = self.collect()
        if self._context.collector.samples >= self._config.init_samples:
            report |= learn(rollout)
        # Only now, so that the update saw the inputs as the behaviour did.
        self.update_normalizers(rollout)
        return report

    def update_normalizers(self, rollout: Rollout) -> None:
        comm, valid = self._context.comm, rollout.valid
        if self.input_norm.is_learning:
            self.input_norm.update(rollout.inputs[valid], comm)
        if self.critic_norm is not self.input_norm and self.critic_norm.is_learning:
            self.critic_norm.update(rollout.for_critic().inputs[valid], comm)
