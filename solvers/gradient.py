"""Minibatch gradient descent whose gradients are averaged over ranks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from solvers.communicator import Communicator

Tensors = dict[str, tf.Tensor]


class Mean(NamedTuple):
    """A mean kept as a sum and a count, so that ranks with uneven shares weigh right."""

    total: tf.Tensor
    weight: tf.Tensor

    @classmethod
    def of(cls, values: tf.Tensor, mask: tf.Tensor) -> "Mean":
        """The mean of `values` [B] where `mask` [B] is 1."""
        values = tf.ensure_shape(values, mask.shape)
        return cls(tf.reduce_sum(tf.where(mask > 0, values * mask, 0)), tf.reduce_sum(mask))


@dataclass(frozen=True)
class Parameters:
    """Variables that one loss trains, and how."""

    variables: Sequence[keras.Variable]
    optimizer: keras.optimizers.Optimizer
    weight_decay: float = 0.0
    """Adds weight_decay * |W|^2 / 2 for each matrix W; biases are spared."""
    max_grad_norm: float | None = None


def make_optimizer(kind: str, stepsize: float, momentum: float) -> keras.optimizers.Optimizer:
    if kind == "adam":
        return keras.optimizers.Adam(stepsize, beta_1=momentum)
    return keras.optimizers.SGD(stepsize, momentum=momentum)


class GradientSolver:
    """Minimises several losses at once, with one flat all-reduce per step.

    Args:
        objective: Maps a minibatch and its [B] mask to named means. One named like an entry of
            `parameters` is the loss that trains it; the others are only reported.
    """

    def __init__(
        self,
        comm: Communicator,
        parameters: dict[str, Parameters],
        objective: Callable[[Tensors, tf.Tensor], dict[str, Mean]],
    ) -> None:
        self._comm, self.parameters, self._objective = comm, parameters, objective
        self._variables = [v for group in parameters.values() for v in group.variables]
        self._names: list[str] = []
        for group in parameters.values():
            group.optimizer.build(list(group.variables))
        # XLA is no faster on these layer sizes, and takes seconds to compile at each launch.
        self._run_steps = tf.function(self._steps, autograph=False)

    def minimize(self, data: dict[str, np.ndarray], rows: np.ndarray) -> dict[str, float]:
        """Take one step for each line of `rows` [steps, B], which index `data`; -1 is padding.

        Returns:
            Each of the objective's means, over all steps and ranks.
        """
        totals, weights = self._run_steps(data, rows.astype(np.int32)).numpy().reshape(2, -1)
        return dict(zip(self._names, map(float, totals / np.maximum(weights, 1e-30)), strict=True))

    def set_stepsize(self, name: str, stepsize: float) -> None:
        self.parameters[name].optimizer.learning_rate.assign(stepsize)

    def get_state(self) -> dict[str, Any]:
        return {
            name: {str(index): v.numpy() for index, v in enumerate(group.optimizer.variables)}
            for name, group in self.parameters.items()
        }

    def set_state(self, state: dict[str, Any]) -> None:
        for name, group in self.parameters.items():
            for index, variable in enumerate(group.optimizer.variables):
                variable.assign(state[name][str(index)])

    def _steps(self, data: Tensors, rows: tf.Tensor) -> tf.Tensor:
        """The whole loop is one graph: a call from Python costs as much as a small step."""

        def step(line: tf.Tensor) -> tf.Tensor:
            batch = {key: tf.gather(values, tf.maximum(line, 0)) for key, values in data.items()}
            sums = self._local_sums(batch, tf.cast(line >= 0, self._variables[0].dtype))
            if self._comm.size > 1:
                reduced = tf.numpy_function(self._comm.sum, [sums], sums.dtype)
                sums = tf.ensure_shape(reduced, sums.shape)
            return self._apply(sums)

        dtype = tf.as_dtype(self._variables[0].dtype)
        return tf.reduce_sum(
            tf.map_fn(step, rows, fn_output_signature=dtype, parallel_iterations=1), 0
        )

    def _local_sums(self, batch: Tensors, mask: tf.Tensor) -> tf.Tensor:
        """One vector: the gradient of each loss's total, then all totals, then all weights."""
        with tf.GradientTape(persistent=True) as tape:
            means = self._objective(batch, mask)
        self._names = list(means)
        gradients = [
            tf.reshape(gradient, [-1])
            for name, group in self.parameters.items()
            for gradient in tape.gradient(
                means[name].total, list(group.variables), unconnected_gradients="zero"
            )
        ]
        totals, weights = zip(*means.values(), strict=True)
        return tf.concat([*gradients, tf.stack(totals), tf.stack(weights)], axis=0)

    def _apply(self, sums: tf.Tensor) -> tf.Tensor:
        sizes = [int(np.prod(variable.shape)) for variable in self._variables]
        *flat, report = tf.split(sums, [*sizes, 2 * len(self._names)])
        pieces = iter(flat)
        for name, group in self.parameters.items():
            weight = tf.maximum(report[len(self._names) + self._names.index(name)], 1e-30)
            gradients = []
            for variable in group.variables:
                gradient = tf.reshape(next(pieces), variable.shape) / weight
                decays = group.weight_decay and len(variable.shape) == 2
                gradients.append(gradient + group.weight_decay * variable if decays else gradient)
            if group.max_grad_norm:
                gradients, _ = tf.clip_by_global_norm(gradients, group.max_grad_norm)
            group.optimizer.apply(gradients)
        return report
