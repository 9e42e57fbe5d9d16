"""What differs between DDPG or TD3, and SAC: how the actor explores, is valued and learns.

Actions here are in units of half their range, so within -1 and 1.
"""

import math
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import keras
import numpy as np
import tensorflow as tf

from handspring.agents.agent import Agent, Context
from handspring.agents.common import losses
from handspring.agents.common.behaviour import Behaviour, Extras, PolicyState
from handspring.agents.common.building import images_of, input_normalizer
from handspring.agents.configs.off_policy import OffPolicyConfig, SACConfig, TD3Config
from handspring.envs.protocols import FIXED
from handspring.nets.heads import Head, SoftActor, SquashedActor
from handspring.nets.layers import Dense
from handspring.nets.numpy_net import NumpyNet
from handspring.normalizers.running import Normalizer
from handspring.solvers.gradient import Parameters
from handspring.solvers.optimizers import Optimizer
from handspring.solvers.steps import Tensors

Values = Callable[[tf.Tensor, tf.Tensor], list[tf.Tensor]]
"""From inputs and actions to each critic's [B] values."""
SomeHead = TypeVar("SomeHead", bound=Head)


class OffPolicy(Protocol):
    actor: Any
    parameters: dict[str, Parameters]
    followers: list[tuple[Head, Head]]
    """Each target network, and the one that it follows."""

    def attach(self, agent: Agent) -> None: ...

    def behaviour(self, random: bool) -> tuple[Behaviour, dict[str, float]]: ...

    def next_value(self, batch: Tensors, targets: Values) -> tf.Tensor:
        """[B]. A batch has standard normal `noise` [B, 2, A]: for this, and then for `terms`."""

    def terms(self, batch: Tensors, critics: Values) -> Tensors:
        """[B] losses, named as in `parameters`, and whatever is logged with them."""


def build_optimizer(config: OffPolicyConfig, stepsize: float) -> Optimizer:
    return Optimizer(config.optimizer, stepsize, 0.9 if config.optimizer == "adam" else 0.0)


class DeterministicPolicy:
    """DDPG (Lillicrap et al. 2016), with TD3's smoothed targets (Fujimoto et al. 2018)."""

    def __init__(self, config: TD3Config, context: Context) -> None:
        self._config, self._context = config, context
        inputs = input_normalizer(context.spec.inputs, config, images_of(context.spec))
        self.actor, self.target = (_actor(SquashedActor, inputs, config, context) for _ in range(2))
        self.parameters = {"actor_loss": _actor_parameters(self.actor, config)}
        self.followers: list[tuple[Head, Head]] = [(self.target, self.actor)]

    def attach(self, agent: Agent) -> None:
        agent.networks |= {"actor": self.actor, "target_actor": self.target}

    def behaviour(self, random: bool) -> tuple[Behaviour, dict[str, float]]:
        config, context = self._config, self._context
        steps = int(self.parameters["actor_loss"].optimizer.steps)
        std = max(config.noise * (1 - config.noise_decay) ** steps, config.min_noise)
        net, rate = self.actor.to_numpy(), 1.0 if random else config.random_action_rate

        def initial_state(count: int) -> PolicyState:
            return net.initial_state(count) | {"noise": np.zeros((count, context.spec.action_size))}

        def explore(inputs: np.ndarray, state: PolicyState) -> tuple[np.ndarray, PolicyState]:
            actions, state = net.step(inputs, state)
            noise = config.noise_memory * state["noise"]
            noise += std * context.rng.standard_normal(noise.shape)
            return np.clip(actions + noise, -1, 1), state | {"noise": noise}

        return Behaviour(_mixed(explore, net, rate, context.rng), initial_state), {"noise": std}

    def next_value(self, batch: Tensors, targets: Values) -> tf.Tensor:
        config, actions = self._config, self.target(batch["next_inputs"])
        if config.target_noise:
            noise, limit = config.target_noise * batch["noise"][:, 0], config.target_noise_clip
            actions = tf.clip_by_value(actions + tf.clip_by_value(noise, -limit, limit), -1, 1)
        return tf.reduce_min(targets(batch["next_inputs"], actions), axis=0)

    def terms(self, batch: Tensors, critics: Values) -> Tensors:
        actions = self.actor(batch["inputs"])
        effort = tf.reduce_mean(tf.square(actions), axis=1)
        loss = self._config.action_penalty * effort - critics(batch["inputs"], actions)[0]
        return {"actor_loss": loss, "squared_action": effort}


class SoftPolicy:
    """Soft actor-critic, with a tuned temperature (Haarnoja et al. 2018)."""

    def __init__(self, config: SACConfig, context: Context) -> None:
        self._config, self._context = config, context
        inputs = input_normalizer(context.spec.inputs, config, images_of(context.spec))
        self.actor = _actor(SoftActor, inputs, config, context)
        start = np.array([math.log(config.init_temperature)])
        self.log_temperature = keras.Variable(start, dtype=inputs.dtype)
        self.actor.variables["log_temperature"] = self.log_temperature
        optimizer = build_optimizer(config, config.temperature_stepsize)
        self.parameters = {
            "actor_loss": _actor_parameters(self.actor, config),
            "temperature_loss": Parameters([self.log_temperature], optimizer),
        }
        self.followers: list[tuple[Head, Head]] = []

    def attach(self, agent: Agent) -> None:
        agent.networks["actor"] = self.actor

    def behaviour(self, random: bool) -> tuple[Behaviour, dict[str, float]]:
        net, rng = self.actor.to_numpy(), self._context.rng
        heads = [Dense(name, self._context.spec.action_size) for name in SoftActor.output_names]

        def explore(inputs: np.ndarray, state: PolicyState) -> tuple[np.ndarray, PolicyState]:
            hidden, state = net.hidden(inputs, state)
            mean, log_std = (head.in_numpy(hidden, {}, net.weights) for head in heads)
            std = np.exp(np.clip(log_std, *SoftActor.LOG_STD_RANGE))
            return np.tanh(mean + std * rng.standard_normal(std.shape)), state

        temperature = float(np.exp(net.weights["log_temperature"][0]))
        act = _mixed(explore, net, float(random), rng)
        return Behaviour(act, net.initial_state), {"temperature": temperature}

    def next_value(self, batch: Tensors, targets: Values) -> tf.Tensor:
        return self._soft_value(batch["next_inputs"], batch["noise"][:, 0], targets)[0]

    def terms(self, batch: Tensors, critics: Values) -> Tensors:
        value, log_prob, actions = self._soft_value(batch["inputs"], batch["noise"][:, 1], critics)
        effort, wanted = tf.reduce_mean(tf.square(actions), axis=1), self._config.target_entropy
        shortfall = log_prob + (-actions.shape[1] if wanted is None else wanted)
        return {
            "actor_loss": self._config.action_penalty * effort - value,
            "temperature_loss": -self.log_temperature * tf.stop_gradient(shortfall),
            "entropy": -log_prob,
            "squared_action": effort,
        }

    def _soft_value(
        self, inputs: tf.Tensor, noise: tf.Tensor, critics: Values
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        mean, log_std = self.actor.gaussian(inputs)
        unsquashed = mean + tf.exp(log_std) * noise
        actions, log_prob = (
            tf.tanh(unsquashed),
            losses.squashed_log_prob(unsquashed, noise, log_std),
        )
        value = tf.reduce_min(critics(inputs, actions), axis=0)
        return value - tf.exp(self.log_temperature) * log_prob, log_prob, actions


def _actor(
    kind: type[SomeHead], inputs: Normalizer, config: OffPolicyConfig, context: Context
) -> SomeHead:
    spec = context.spec
    low, high = spec.action_low, spec.action_high
    bounds = Normalizer((high + low) / 2, (high - low) / 2, np.full(len(low), FIXED))
    scale = config.actor_init_output_scale
    return kind(config.actor_net, inputs, bounds, context.shared_rng, spec.goal_size, scale)


def _actor_parameters(actor: Head, config: OffPolicyConfig) -> Parameters:
    optimizer = build_optimizer(config, config.actor_stepsize)
    return Parameters(actor.trainable, optimizer, config.actor_weight_decay)


def _mixed(
    explore: Callable[[np.ndarray, PolicyState], tuple[np.ndarray, PolicyState]],
    net: NumpyNet,
    rate: float,
    rng: np.random.Generator,
) -> Callable[[np.ndarray, PolicyState], tuple[np.ndarray, Extras, PolicyState]]:
    """`explore`, with a uniformly random action in its place at the given `rate`."""

    def act(inputs: np.ndarray, state: PolicyState) -> tuple[np.ndarray, Extras, PolicyState]:
        actions, state = explore(inputs, state)
        actions = actions.astype(np.float32)
        if rate:
            replaced = rng.random(len(actions)) < rate
            actions[replaced] = rng.uniform(-1, 1, actions[replaced].shape)
        return net.restore_units(actions), {"actions": actions}, state

    return act
