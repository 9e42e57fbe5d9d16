"""Runs a step on one minibatch after another, as one graph."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

Tensors = dict[str, tf.Tensor]
Arrays = dict[str, np.ndarray]


class Mean(NamedTuple):
    """A mean kept as a sum and a count, so that ranks with uneven shares weigh right."""

    total: tf.Tensor
    weight: tf.Tensor

    @classmethod
    def of(cls, values: tf.Tensor, mask: tf.Tensor) -> "Mean":
        """The mean of `values` [B] where `mask` [B] is 1."""
        values = tf.ensure_shape(values, mask.shape)
        return cls(tf.reduce_sum(tf.where(mask > 0, values * mask, 0)), tf.reduce_sum(mask))


Step = Callable[[Tensors, tf.Tensor], dict[str, Mean]]
"""From a minibatch and its [B] mask to named means."""


def graph(function: Callable[..., Any], compiled: bool = False) -> Any:
    return tf.function(function, autograph=False, jit_compile=compiled)


def read(variable: tf.Variable) -> np.ndarray:
    """A copy of its value, in a third of the time of its own `numpy`."""
    return tf.raw_ops.ReadVariableOp(resource=variable.handle, dtype=variable.dtype).numpy()


def as_tensors(data: Arrays) -> Tensors:
    """With every floating-point array in the networks' precision."""
    precision = keras.config.floatx()
    return {
        key: tf.constant(values.astype(precision, copy=False) if _is_float(values) else values)
        for key, values in data.items()
    }


def any_length(data: Tensors) -> dict[str, tf.TensorSpec]:
    """A signature that suits any number of rows, so that a graph is traced only once."""
    return {key: tf.TensorSpec([None, *v.shape[1:]], v.dtype) for key, v in data.items()}


class BatchFunction:
    """A function of a batch, traced once for any number of rows, that returns an array."""

    def __init__(self, function: Callable[[Tensors], tf.Tensor]) -> None:
        self._function, self._graph = function, None

    def __call__(self, data: Tensors) -> np.ndarray:
        traced = self._graph or graph(self._function).get_concrete_function(any_length(data))
        self._graph = traced
        return traced(data).numpy().astype(float)


class StepLoop:
    """The whole loop is one graph, as a call from Python costs more than a small step.

    Args:
        compiled: Compile the loop with XLA. `step` may then not call another rank.
    """

    def __init__(self, step: Step, compiled: bool = False) -> None:
        self._step, self._function = step, graph(self._steps, compiled)
        self._graphs: dict[int, Any] = {}
        self._names: list[str] = []

    def __call__(self, data: Arrays, rows: np.ndarray, whole: Arrays) -> dict[str, float]:
        """Take one step for each line of `rows` [steps, B], which index `data`; -1 is padding.

        Args:
            whole: Arrays that every minibatch gets entire.

        Returns:
            Each of the step's means, over all steps.
        """
        padded = {key: v if len(v) else np.zeros_like(v, shape=(1, *v.shape[1:]))
                  for key, v in data.items()}  # fmt: skip
        tensors, entire, width = as_tensors(padded), as_tensors(whole), rows.shape[1]
        if width not in self._graphs:
            self._graphs[width] = self._function.get_concrete_function(
                any_length(tensors), tf.TensorSpec([None, width], tf.int32), any_length(entire)
            )
        sums = self._graphs[width](tensors, tf.constant(rows.astype(np.int32)), entire)
        totals, weights = sums.numpy()
        return dict(zip(self._names, map(float, totals / np.maximum(weights, 1e-30)), strict=True))

    def _steps(self, data: Tensors, rows: tf.Tensor, whole: Tensors) -> tf.Tensor:
        dtype = tf.as_dtype(keras.config.floatx())

        def step(line: tf.Tensor) -> tf.Tensor:
            batch = {key: tf.gather(values, tf.maximum(line, 0)) for key, values in data.items()}
            means = self._step(batch | whole, tf.cast(line >= 0, dtype))
            self._names = list(means)
            return tf.stack([tf.stack(part) for part in zip(*means.values(), strict=True)])

        sums = tf.map_fn(step, rows, fn_output_signature=dtype, parallel_iterations=1)
        return tf.reduce_sum(sums, 0)


def _is_float(values: np.ndarray) -> bool:
    return values.dtype.kind == "f"
