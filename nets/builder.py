"""From a net spec to a Keras model."""

import keras
import numpy as np
import tensorflow as tf

from handspring.nets.architecture import hidden_layers
from handspring.nets.images import Image
from handspring.nets.layers import Carried, Dense, KerasTools
from handspring.nets.spec import NetSpec


def build_network(
    spec: NetSpec,
    input_size: int,
    goal_size: int,
    output_size: int,
    output_scale: float | None,
    rng: np.random.Generator,
    output_names: tuple[str, ...] = ("output",),
    images: tuple[Image, ...] = (),
) -> keras.Model:
    """A model of inputs whose last `goal_size` values are the goal.

    If there are images or memory, it takes a list: those inputs, each image, and the memory.

    Args:
        output_scale: The output layer starts uniform within this; None for Xavier.
        output_names: One output layer for each, all on the same hidden layers.
    """

    def seed() -> int:
        return int(rng.integers(1, 2**31))

    def hidden_initializer(kind: str = spec.initializer) -> keras.Initializer:
        return keras.initializers.get({"class_name": kind, "config": {"seed": seed()}})

    def output_initializer() -> keras.Initializer:
        if output_scale is None:
            return keras.initializers.GlorotUniform(seed())
        return keras.initializers.RandomUniform(-output_scale, output_scale, seed())

    layers, hidden = hidden_layers(spec, goal_size, images), keras.Input((input_size,))
    carried: Carried = {
        f"image{i}": keras.Input(image.seen_shape) for i, image in enumerate(images)
    }
    for layer in layers:
        carried |= {name: keras.Input((None, n + 1)) for name, n in layer.state_sizes().items()}
    inputs = [hidden, *carried.values()] if carried else hidden
    for layer in layers:
        hidden = layer.in_keras(hidden, carried, KerasTools(keras, hidden_initializer))
    tools = KerasTools(keras, output_initializer)
    outputs = [Dense(name, output_size).in_keras(hidden, carried, tools) for name in output_names]
    return keras.Model(inputs, outputs if len(outputs) > 1 else outputs[0])


def named_variables(model: keras.Model) -> dict[str, tf.Variable]:
    """Variables by `layer.variable`, such as `hidden0.kernel`."""
    return {f"{layer.name}.{v.name}": v for layer in model.layers for v in layer.weights}
