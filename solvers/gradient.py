"""Minibatch gradient descent whose gradients are averaged over ranks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from handspring.solvers.communicator import Communicator
from handspring.solvers.optimizers import Optimizer
from handspring.solvers.soap import Soap
from handspring.solvers.steps import Arrays, Mean, Step, StepLoop, Tensors, graph


@dataclass(frozen=True)
class Parameters:
    """Variables that one loss trains, and how."""

    variables: Sequence[keras.Variable]
    optimizer: Optimizer
    weight_decay: float = 0.0
    """Adds weight_decay * |W|^2 / 2 for each matrix W; biases are spared."""
    max_grad_norm: float | None = None

    def regularized(self, gradients: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """`gradients` with weight decay added, and then clipped."""
        decay = self.weight_decay
        gradients = [
            gradient + decay * variable if decay and len(variable.shape) == 2 else gradient
            for gradient, variable in zip(gradients, self.variables, strict=True)
        ]
        if not self.max_grad_norm:
            return gradients
        # Not tf.clip_by_global_norm, whose derivative is NaN where any one gradient is zero.
        squared_norm = 2 * tf.add_n([tf.nn.l2_loss(gradient) for gradient in gradients])
        scale = self.max_grad_norm * tf.math.rsqrt(tf.maximum(squared_norm, self.max_grad_norm**2))
        return [gradient * scale for gradient in gradients]


def sum_over_ranks(values: tf.Tensor, comm: Communicator) -> tf.Tensor:
    """Inside a graph. Differentiable, where the loss is the sum of every rank's."""
    if comm.size == 1:
        return values

    def reduce(part: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(tf.numpy_function(comm.sum, [part], part.dtype), values.shape)

    return tf.custom_gradient(lambda part: (reduce(part), reduce))(values)


def gradients_of(
    tape: tf.GradientTape, value: tf.Tensor, variables: Sequence[keras.Variable]
) -> list[tf.Tensor]:
    return tape.gradient(value, [v.value for v in variables], unconnected_gradients="zero")


def flatten(tensors: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)


def unflatten(flat: tf.Tensor, variables: Sequence[keras.Variable]) -> list[tf.Tensor]:
    pieces = tf.split(flat, [int(np.prod(variable.shape)) for variable in variables])
    return [tf.reshape(piece, v.shape) for piece, v in zip(pieces, variables, strict=True)]


class GradientSolver:
    """Minimises several losses at once, with one flat all-reduce per step.

    SOAP's steps cost as much as the gradients, so where several losses use it, each one's steps are
    taken by one rank, and a second all-reduce shares the weights.

    Args:
        objective: A mean named like an entry of `parameters` is the loss that trains it; the others
            are only reported.
        compiled: Compile with XLA. On several ranks, `objective` may then not call another.
    """

    def __init__(
        self,
        comm: Communicator,
        parameters: dict[str, Parameters],
        objective: Step,
        compiled: bool = False,
    ) -> None:
        self._comm, self.parameters, self._objective = comm, parameters, objective
        for group in parameters.values():
            group.optimizer.build(group.variables)
        costly = [name for name, group in parameters.items() if isinstance(group.optimizer, Soap)]
        divided = comm.size > 1 and len(costly) > 1 and not compiled
        self._owners = {name: index % comm.size for index, name in enumerate(costly) if divided}
        self._names: list[str] = []
        self._before_sum, self._after_sum = self._local_sums, self._apply
        if compiled and comm.size > 1:
            self._before_sum, self._after_sum = graph(self._packed, True), graph(self._unpack, True)
        elif comm.size > 1:
            self._before_sum, self._after_sum = self._packed, self._unpack
        self._loop = StepLoop(self.step, compiled and comm.size == 1)

    def minimize(
        self, data: Arrays, rows: np.ndarray, whole: Arrays | None = None
    ) -> dict[str, float]:
        """Step as `StepLoop` says. Returns the objective's means, over all steps and ranks."""
        for name, group in self.parameters.items():
            if self._steps_here(name):
                group.optimizer.prepare(Communicator() if name in self._owners else self._comm)
        return self._loop(data, rows, whole or {})

    def minimize_whole(self, data: Arrays, steps: int) -> dict[str, float]:
        """Every step is on all of `data`, so the objective must make its own mask."""
        return self.minimize({}, np.zeros((steps, 1)), data)

    def step(self, batch: Tensors, mask: tf.Tensor) -> dict[str, Mean]:
        """One step, as part of a graph."""
        report = self._after_sum(sum_over_ranks(self._before_sum(batch, mask), self._comm))
        return {name: Mean(report[0, i], report[1, i]) for i, name in enumerate(self._names)}

    def set_stepsize(self, name: str, stepsize: float) -> None:
        self.parameters[name].optimizer.stepsize.assign(stepsize)

    def get_state(self) -> dict[str, Any]:
        """Every rank must call this."""
        state = {name: group.optimizer.get_state() for name, group in self.parameters.items()}
        if self._owners:
            shares = self._comm.all_gather({n: state[n] for n in state if self._steps_here(n)})
            state |= {name: shares[rank][name] for name, rank in self._owners.items()}
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        for name, group in self.parameters.items():
            group.optimizer.set_state(state[name])

    def _local_sums(self, batch: Tensors, mask: tf.Tensor) -> Any:
        """The gradient of each loss's total, and then [2, means] all totals and weights."""
        with tf.GradientTape(persistent=True) as tape:
            means = self._objective(batch, mask)
        self._names = list(means)
        gradients = [
            gradient
            for name, group in self.parameters.items()
            for gradient in gradients_of(tape, means[name].total, group.variables)
        ]
        report = tf.stack([tf.stack(part) for part in zip(*means.values(), strict=True)])
        return [*gradients, report]

    def _packed(self, batch: Tensors, mask: tf.Tensor) -> Any:
        return flatten(self._local_sums(batch, mask))

    def _unpack(self, sums: Any) -> tf.Tensor:
        variables = [v for group in self.parameters.values() for v in group.variables]
        return self._apply(unflatten(sums, [*variables, np.empty((2, len(self._names)))]))

    def _apply(self, sums: Any) -> tf.Tensor:
        pieces, report = iter(sums), sums[-1]
        for name, group in self.parameters.items():
            share = 1 / tf.maximum(report[1, self._names.index(name)], 1e-30)
            gradients = [next(pieces) for _ in group.variables]
            if self._steps_here(name):
                group.optimizer.apply(group.regularized([g * share for g in gradients]))
        if self._owners:
            self._share_weights()
        return report

    def _steps_here(self, name: str) -> bool:
        return self._owners.get(name, self._comm.rank) == self._comm.rank

    def _share_weights(self) -> None:
        owned = [(v, name) for name in self._owners for v in self.parameters[name].variables]
        own = [
            v.value if self._steps_here(name) else tf.zeros(v.shape, v.dtype) for v, name in owned
        ]
        variables = [variable for variable, _ in owned]
        shared = unflatten(sum_over_ranks(flatten(own), self._comm), variables)
        for variable, weights in zip(variables, shared, strict=True):
            variable.value.assign(weights)
