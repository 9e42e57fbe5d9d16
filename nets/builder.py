"""From a net spec to a Keras model."""

import keras
import numpy as np
import tensorflow as tf

from handspring.nets.layers import Carried, Dense, KerasTools, hidden_layers
from handspring.nets.spec import NetSpec


def build_network(
    spec: NetSpec,
    input_size: int,
    goal_size: int,
    output_size: int,
    output_scale: float | None,
    rng: np.random.Generator,
    output_names: tuple[str, ...] = ("output",),
) -> keras.Model:
    """A model of inputs whose last `goal_size` values are the goal.

    Args:
        output_scale: The output layer starts uniform within this; None for Xavier.
        output_names: One output layer for each, all on the same hidden layers.
    """

    def seed() -> int:
        return int(rng.integers(1, 2**31))

    def hidden_initializer() -> keras.Initializer:
        return keras.initializers.get({"class_name": spec.initializer, "config": {"seed": seed()}})

    def output_initializer() -> keras.Initializer:
        if output_scale is None:
            return keras.initializers.GlorotUniform(seed())
        return keras.initializers.RandomUniform(-output_scale, output_scale, seed())

    hidden = inputs = keras.Input((input_size,))
    carried: Carried = {}
    for layer in hidden_layers(spec, goal_size):
        hidden = layer.in_keras(hidden, carried, KerasTools(keras, hidden_initializer))
    tools = KerasTools(keras, output_initializer)
    outputs = [Dense(name, output_size).in_keras(hidden, carried, tools) for name in output_names]
    return keras.Model(inputs, outputs if len(outputs) > 1 else outputs[0])


def named_variables(model: keras.Model) -> dict[str, tf.Variable]:
    """Variables by `layer.variable`, such as `hidden0.kernel`."""
    return {f"{layer.name}.{v.name}": v for layer in model.layers for v in layer.weights}
