"""The actor, the critic and the exploration that PG and PPO share."""

import numpy as np
import tensorflow as tf

from agents import losses
from agents.agent import Context
from agents.collector import Rollout
from agents.config import ActorCriticConfig, AgentConfig
from agents.returns import value_range
from envs.protocols import ALONE, FIXED, RewardBounds, Scaling
from nets.heads import Actor, Critic
from nets.numpy_net import INPUT_CLIP
from normalizers.running import Normalizer
from solvers.gradient import Parameters, make_optimizer


def input_normalizer(scaling: Scaling, config: AgentConfig) -> Normalizer:
    return Normalizer(*scaling, config.normalizer_min_std, INPUT_CLIP, config.normalizer_samples)


def value_normalizer(bounds: RewardBounds | None, discount: float) -> Normalizer:
    """Maps the range of values to [-1, 1], or learns their statistics if there is none."""
    if bounds is None:
        return Normalizer(*Scaling.unit(1, ALONE), min_std=1e-2)
    low, high = value_range(bounds, discount)
    return Normalizer(np.array([high + low]) / 2, np.array([high - low]) / 2, np.array([FIXED]))


class ActorCritic:
    def __init__(
        self,
        config: ActorCriticConfig,
        context: Context,
        value_norm: Normalizer,
        learn_noise: bool = False,
    ) -> None:
        self._config, self._context, self._learn_noise = config, context, learn_noise
        spec, rng = context.spec, context.shared_rng
        self.input_norm = input_normalizer(spec.inputs, config)
        self.actor = Actor(
            config.actor_net,
            self.input_norm,
            Normalizer(*spec.actions),
            rng,
            spec.goal_size,
            config.actor_init_output_scale,
            spec.discrete,
            config.exp_params_beg.noise,
            learn_noise,
        )
        self.critic = Critic(config.critic_net, self.input_norm, value_norm, rng, spec.goal_size)

    def parameters(self) -> dict[str, Parameters]:
        c = self._config
        actor = make_optimizer(c.optimizer, c.actor_stepsize, c.actor_momentum)
        critic = make_optimizer(c.optimizer, c.critic_stepsize, c.critic_momentum)
        clip = c.max_grad_norm
        return {
            "actor_loss": Parameters(self.actor.trainable, actor, c.actor_weight_decay, clip),
            "critic_loss": Parameters(self.critic.trainable, critic, c.critic_weight_decay, clip),
        }

    def bound_loss(self, mean: tf.Tensor) -> tf.Tensor:
        spec = self._context.spec
        low, high = (
            np.array([spec.action_low, spec.action_high]) - spec.actions.offset
        ) / spec.actions.scale
        return losses.bound_loss(mean, tf.constant(low, mean.dtype), tf.constant(high, mean.dtype))

    def exploration(self) -> tuple[float, float]:
        """The rate and the noise that the schedule has reached."""
        config, samples = self._config, self._context.collector.samples
        start, end = config.exp_params_beg, config.exp_params_end or config.exp_params_beg
        done = min(samples / config.exp_anneal_samples, 1) if config.exp_anneal_samples else 0
        return start.rate + done * (end.rate - start.rate), start.noise + done * (
            end.noise - start.noise
        )

    def collect(self) -> tuple[Rollout, dict[str, float]]:
        """One batch. Its extras are `outputs`, `actions` in normalised units, and `explored`."""
        rate, noise = self.exploration()
        if not self._learn_noise:
            self.actor.log_std.assign(np.full(self.actor.log_std.shape, np.log(noise)))
        net, rng, collector = self.actor.to_numpy(), self._context.rng, self._context.collector
        std = np.exp(net.weights["log_std"])

        def behave(inputs: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
            outputs, explored = net(inputs), rng.random(len(inputs)) < rate
            if self.actor.discrete:
                gumbel = rng.gumbel(size=outputs.shape) * explored[:, None]
                applied = actions = (outputs + gumbel).argmax(axis=1)
            else:
                normal = rng.standard_normal(outputs.shape, dtype=np.float32) * explored[:, None]
                actions = outputs + std * normal
                applied = net.restore_units(actions)
            return applied, {"outputs": outputs, "actions": actions, "explored": explored}

        rollout = collector.collect(behave, collector.steps_for(self._config.batch_size))
        return rollout, {"exploration_rate": rate, "noise": float(std.mean())}
