"""From a net spec to a Keras model."""

import keras
import numpy as np
import tensorflow as tf

from handspring.nets.spec import LAYER_NORM_EPSILON, NetSpec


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

    Layer names are part of the checkpoint format, and `numpy_net` reads weights by them.

    Args:
        output_scale: The output layer starts uniform within this; None for Xavier.
        output_names: One output layer for each, all on the same hidden layers.
    """

    def seed() -> int:
        return int(rng.integers(1, 2**31))

    def dense(units: int, name: str, activation: str | None = None) -> keras.layers.Dense:
        config = {"class_name": spec.initializer, "config": {"seed": seed()}}
        initializer = keras.initializers.get(config)
        return keras.layers.Dense(units, activation, kernel_initializer=initializer, name=name)

    hidden = inputs = keras.Input((input_size,))
    gating = spec.goal_gating if goal_size else None
    if gating:
        shared = dense(gating.shared_units, "gate", "relu")(inputs[:, -goal_size:])
    for index, units in enumerate(spec.layers):
        hidden = dense(units, f"hidden{index}")(hidden)
        if spec.layer_norm:
            norm = keras.layers.LayerNormalization(epsilon=LAYER_NORM_EPSILON, name=f"norm{index}")
            hidden = norm(hidden)
        if gating:
            gate = dense(gating.units, f"gate{index}", "relu")(shared)
            scale = 2 * dense(units, f"scale{index}", "sigmoid")(gate)
            hidden = scale * hidden + dense(units, f"shift{index}")(gate)
        if spec.activation == "gelu":  # the exact form does not survive export to ONNX
            hidden = keras.ops.gelu(hidden, approximate=True)
        else:
            hidden = keras.layers.Activation(spec.activation)(hidden)

    def output(name: str) -> keras.KerasTensor:
        if output_scale is None:
            initializer = keras.initializers.GlorotUniform(seed())
        else:
            initializer = keras.initializers.RandomUniform(-output_scale, output_scale, seed())
        return keras.layers.Dense(output_size, kernel_initializer=initializer, name=name)(hidden)

    outputs = [output(name) for name in output_names]
    return keras.Model(inputs, outputs if len(outputs) > 1 else outputs[0])


def named_variables(model: keras.Model) -> dict[str, tf.Variable]:
    """Variables by `layer.variable`, such as `hidden0.kernel`."""
    return {f"{layer.name}.{v.name}": v for layer in model.layers for v in layer.weights}
