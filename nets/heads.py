"""Actors, critics and discriminators: a network between its normalizers."""

import keras
import numpy as np
import tensorflow as tf
from tensorflow_probability.python.distributions import (
    categorical,
    distribution,
    independent,
    normal,
)

from nets.builder import build_network, named_variables
from nets.numpy_net import NumpyNet
from nets.spec import NetSpec
from normalizers.running import Normalizer
from solvers.communicator import Communicator


class Head:
    """Takes raw inputs, and gives outputs in the normalised units of `output_norm`."""

    def __init__(
        self,
        spec: NetSpec,
        input_norm: Normalizer,
        output_norm: Normalizer,
        rng: np.random.Generator,
        goal_size: int = 0,
        output_scale: float | None = None,
    ) -> None:
        self.spec, self.goal_size = spec, goal_size
        self.input_norm, self.output_norm = input_norm, output_norm
        inputs, outputs = input_norm.mean.shape[0], output_norm.mean.shape[0]
        self.network = build_network(spec, inputs, goal_size, outputs, output_scale, rng)
        self.trainable = list(self.network.trainable_variables)
        self.variables = named_variables(self.network)
        for name, norm in (("input_norm", input_norm), ("output_norm", output_norm)):
            self.variables |= {f"{name}.{variable.name}": variable for variable in norm.weights}

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        return self.network(self.input_norm(inputs))

    def get_state(self) -> dict[str, np.ndarray]:
        return {name: variable.numpy() for name, variable in self.variables.items()}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        for name, variable in self.variables.items():
            variable.assign(state[name])

    def to_numpy(self) -> NumpyNet:
        return NumpyNet(self.spec, self.goal_size, self.get_state())


class Actor(Head):
    """A diagonal Gaussian around the output, or a categorical with the output as logits."""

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
    ) -> None:
        super().__init__(spec, input_norm, action_norm, rng, goal_size, output_scale)
        self.discrete = discrete
        self.log_std = keras.Variable(
            np.full(action_norm.mean.shape, np.log(noise)), dtype=action_norm.dtype, name="log_std"
        )
        self.variables["log_std"] = self.log_std
        if learn_noise and not discrete:
            self.trainable.append(self.log_std)

    def distribution(
        self, outputs: tf.Tensor, log_std: tf.Tensor | None = None
    ) -> distribution.Distribution:
        if self.discrete:
            return categorical.Categorical(logits=outputs)
        std = tf.exp(self.log_std if log_std is None else log_std)
        return independent.Independent(normal.Normal(outputs, std), 1)


class Critic(Head):
    def value(self, inputs: tf.Tensor) -> tf.Tensor:
        """[B] in the reward's own units."""
        return self.output_norm.restore_units(self(inputs))[:, 0]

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
