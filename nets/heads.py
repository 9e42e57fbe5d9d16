"""Actors, critics and discriminators: a network between its normalizers."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow_probability.python.distributions import (
    categorical,
    independent,
    normal,
)
from tensorflow_probability.python.distributions.distribution import Distribution

from handspring.nets.builder import build_network, named_variables
from handspring.nets.choices import option_table
from handspring.nets.image_normalizer import ImageNormalizer
from handspring.nets.numpy_net import NumpyNet
from handspring.nets.spec import NetSpec
from handspring.normalizers.running import Normalizer
from handspring.solvers.communicator import Communicator
from handspring.solvers.steps import read


class NamedVariables:
    variables: dict[str, keras.Variable]

    def get_state(self) -> dict[str, np.ndarray]:
        return {name: read(variable.value) for name, variable in self.variables.items()}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        for name, variable in self.variables.items():
            variable.value.assign(np.asarray(state[name], variable.dtype))  # quicker than Keras's


class Head(NamedVariables):
    """Takes raw inputs, and gives outputs in the normalised units of `output_norm`.

    Args:
        action_size: How many values the network takes before the inputs, already normalised.
    """

    squashed = False
    output_names: tuple[str, ...] = ("output",)
    sequence_length = 0
    """With memory, a batch is made of sequences of this many consecutive steps."""

    def __init__(
        self,
        spec: NetSpec,
        input_norm: Normalizer,
        output_norm: Normalizer,
        rng: np.random.Generator,
        goal_size: int = 0,
        output_scale: float | None = None,
        action_size: int = 0,
    ) -> None:
        self.spec, self.goal_size = spec, goal_size
        self.input_norm, self.output_norm = input_norm, output_norm
        inputs, outputs = input_norm.mean.shape[0], output_norm.mean.shape[0]
        self._shape = spec, action_size + inputs, goal_size, outputs, output_scale
        self.images = input_norm.images if isinstance(input_norm, ImageNormalizer) else ()
        self.network = self._build(rng)
        self.trainable = list(self.network.trainable_variables)
        self.variables = named_variables(self.network)
        for name, norm in (("input_norm", input_norm), ("output_norm", output_norm)):
            self.variables |= {f"{name}.{variable.name}": variable for variable in norm.weights}

    def __call__(
        self, inputs: tf.Tensor, actions: tf.Tensor | None = None, memory: tf.Tensor | None = None
    ) -> tf.Tensor:
        """Without a `memory` column, a recurrent network takes each row as an episode's first."""
        return self._finish(self.network(self._network_inputs(inputs, actions, memory)))

    def reinitialize(self, rng: np.random.Generator) -> None:
        self.network.set_weights(self._build(rng).get_weights())

    def to_numpy(self) -> NumpyNet:
        clip = float(min(self.input_norm.clip, 1e30))  # JSON has no infinity
        return NumpyNet(
            self.spec, self.goal_size, self.get_state(), clip, self.squashed, self.images
        )

    def _build(self, rng: np.random.Generator) -> keras.Model:
        return build_network(*self._shape, rng, self.output_names, self.images)

    def _finish(self, outputs: Any) -> tf.Tensor:
        return outputs

    def _network_inputs(
        self, inputs: tf.Tensor, actions: tf.Tensor | None = None, memory: tf.Tensor | None = None
    ) -> Any:
        parts = self.input_norm.unpack(inputs) if self.images else [self.input_norm(inputs)]
        if actions is not None:
            parts[0] = tf.concat([actions, parts[0]], 1)
        if self.spec.memory:
            width = self.network.inputs[-1].shape[-1]
            if memory is None:
                parts.append(tf.zeros([tf.shape(inputs)[0], 1, width], parts[0].dtype))
            else:
                parts.append(tf.reshape(memory, [-1, self.sequence_length, width]))
        return parts if len(parts) > 1 else parts[0]


class Actor(Head):
    """A diagonal Gaussian around the output, or categoricals with the output as logits.

    Args:
        choices: If an action is several discrete choices, the number of options in each.
    """

    def __init__(
        self,
        spec: NetSpec,
        input_norm: Normalizer,
        action_norm: Normalizer,
        rng: np.random.Generator,
        goal_size: int,
        output_scale: float,
        discrete: bool,
        noise: float,
        learn_noise: bool,
        choices: tuple[int, ...] = (),
    ) -> None:
        super().__init__(spec, input_norm, action_norm, rng, goal_size, output_scale)
        self.discrete, self.choices = discrete, choices
        self.log_std = keras.Variable(
            np.full(action_norm.mean.shape, np.log(noise)), dtype=action_norm.dtype, name="log_std"
        )
        self.variables["log_std"] = self.log_std
        if learn_noise and not discrete:
            self.trainable.append(self.log_std)

    def distribution(self, outputs: tf.Tensor, log_std: tf.Tensor | None = None) -> Distribution:
        if self.choices:
            columns, padding = option_table(self.choices)
            logits = tf.gather(outputs, columns, axis=1) + tf.constant(padding, outputs.dtype)
            return independent.Independent(categorical.Categorical(logits=logits), 1)
        if self.discrete:
            return categorical.Categorical(logits=outputs)
        std = tf.exp(self.log_std if log_std is None else log_std)
        return independent.Independent(normal.Normal(outputs, std), 1)

    def distribution_with(
        self, weights: list[tf.Tensor], inputs: tf.Tensor, memory: tf.Tensor | None = None
    ) -> Distribution:
        """As it would be with `weights` in place of `trainable`."""
        count = len(self.network.trainable_variables)
        given = self._network_inputs(inputs, memory=memory)
        outputs, _ = self.network.stateless_call(weights[:count], [], given)
        return self.distribution(outputs, *weights[count:])

    def log_prob(
        self, inputs: tf.Tensor, applied: tf.Tensor, memory: tf.Tensor | None = None
    ) -> tf.Tensor:
        """[B] of actions in the environment's units. The density is in normalised ones."""
        policy = self.distribution(self(inputs, memory=memory))
        return policy.log_prob(applied if self.discrete else self.output_norm(applied))

    def floor_log_std(self, least: float) -> None:
        self.log_std.assign(np.maximum(self.log_std.numpy(), least))


class SquashedActor(Head):
    """A deterministic action within the bounds, which are -1 and 1 in normalised units."""

    squashed = True

    def _finish(self, outputs: Any) -> tf.Tensor:
        return tf.tanh(outputs)


class SoftActor(Head):
    """A Gaussian that passes through tanh, and whose deviation depends on the input."""

    squashed = True
    output_names = ("output", "log_std")
    LOG_STD_RANGE = (-20.0, 2.0)

    def _finish(self, outputs: Any) -> tf.Tensor:
        return tf.tanh(outputs[0])

    def gaussian(self, inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The mean and the log deviation, before tanh."""
        mean, log_std = self.network(self._network_inputs(inputs))
        return mean, tf.clip_by_value(log_std, *self.LOG_STD_RANGE)


class Critic(Head):
    def value(self, inputs: tf.Tensor) -> tf.Tensor:
        """[B] in the reward's own units."""
        return self.output_norm.restore_units(self(inputs))[:, 0]

    def numpy_value(self) -> Callable[..., np.ndarray]:
        """`value` as it is now, in NumPy. It ignores any further argument."""
        net = self.to_numpy()
        return lambda inputs, *_: net.restore_units(net(inputs))[:, 0]

    def rescale(self, targets: np.ndarray, comm: Communicator) -> None:
        """Update the value statistics from `targets` [N], and leave every prediction as it was.

        Otherwise bootstrapped targets would chase their own statistics (van Hasselt et al. 2016).
        """
        norm = self.output_norm
        if norm.is_fixed:
            return
        mean, std = norm.mean.numpy(), norm.std.numpy()
        norm.update(targets[:, None], comm)
        kernel, bias = self.variables["output.kernel"], self.variables["output.bias"]
        kernel.assign(kernel * (std / norm.std))
        bias.assign((bias * std + mean - norm.mean) / norm.std)


class Discriminator(Head):
    def score_and_slope(self, inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """[B] scores, and [B, F] their gradients with respect to the normalised inputs."""
        standard = self.input_norm(inputs)
        with tf.GradientTape() as tape:
            tape.watch(standard)
            score = self.network(standard)[:, 0]
        return score, tape.gradient(score, standard)
