"""SOAP (Vyas et al. 2024): Adam, along the principal axes of each weight matrix's gradients.

A network's inputs are strongly correlated, and so are its units. Adam scales each weight's step
alone, so it hardly moves along the directions in which they vary little. SOAP scales those too.
"""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from handspring.solvers.communicator import Communicator
from handspring.solvers.optimizers import Optimizer
from handspring.solvers.steps import graph, read

_WIDEST = 1024  # the cost of finding axes grows with the cube of their number
_MOST_STEPS_BETWEEN = 64
_MEMORY = 0.65
_WARM_UP_STEPS = 64  # until the axes are known, a whole step would undo a trained network


class _Axes:
    """The principal axes of the gradients of variable `index`, along its rows or its columns."""

    def __init__(self, index: int, side: int, size: int, dtype: str) -> None:
        self.index, self.side = index, side
        self.covariance = tf.Variable(np.zeros((size, size), dtype))
        self.basis = tf.Variable(np.eye(size, dtype=dtype))

    def record(self, gradient: tf.Tensor) -> None:
        self.covariance.assign_add(
            tf.matmul(gradient, gradient, transpose_a=bool(self.side), transpose_b=not self.side)
        )

    def turned(self, matrix: tf.Tensor, back: bool = False) -> tf.Tensor:
        if self.side:
            return tf.matmul(matrix, self.basis, transpose_b=back)
        return tf.matmul(self.basis, matrix, transpose_a=not back)


class Soap(Optimizer):
    """Biases, convolutions and very wide layers get Adam's own step."""

    SECOND_DECAY = 0.99

    def __init__(self, stepsize: float, momentum: float = 0.9, epsilon: float = 1e-7) -> None:
        super().__init__("adam", stepsize, momentum, epsilon)
        self._renewed_at = tf.Variable(0, dtype=tf.int64)
        self._adopt = graph(self._turn_to)

    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        # Adam steps from zero in the turned axes, and the step is then turned back.
        self._weights = self._variables
        self._variables = [tf.Variable(tf.zeros_like(weights)) for weights in self._weights]
        self._axes = [
            _Axes(index, side, size, self._dtype)
            for index, variable in enumerate(variables)
            for side, size in enumerate(variable.shape)
            if len(variable.shape) == 2 and 1 < size <= _WIDEST
        ]

    def apply(self, gradients: Sequence[tf.Tensor]) -> None:
        turned = list(gradients)
        for axes in self._axes:
            axes.record(gradients[axes.index])
            turned[axes.index] = axes.turned(turned[axes.index])
        for step in self._variables:
            step.assign(tf.zeros(step.shape, step.dtype))
        super().apply(turned)
        steps = [step.read_value() for step in self._variables]
        for axes in self._axes:
            steps[axes.index] = axes.turned(steps[axes.index], back=True)
        share = tf.minimum(tf.cast(self.steps, self._dtype) / _WARM_UP_STEPS, 1)
        for weights, step in zip(self._weights, steps, strict=True):
            weights.assign_add(share * step)

    def prepare(self, comm: Communicator) -> None:
        """Finds the axes again if they are old. Each rank finds some, and all use the same."""
        steps, renewed_at = int(self.steps), int(self._renewed_at)
        if not steps or steps - renewed_at < min(renewed_at / 4, _MOST_STEPS_BETWEEN):
            return
        self._renewed_at.assign(steps)
        own = self._axes[comm.rank :: comm.size]
        shares = comm.all_gather([_principal(read(axes.covariance)) for axes in own])
        order = range(len(self._axes))
        self._adopt([tf.constant(shares[n % comm.size][n // comm.size]) for n in order])

    def _turn_to(self, bases: list[tf.Tensor]) -> None:
        for axes, basis in zip(self._axes, bases, strict=True):
            turn = tf.matmul(axes.basis, basis, transpose_a=True)
            for moments, mix in ((self._first, turn), (self._second, tf.square(turn))):
                moment = moments[axes.index]
                moment.assign(moment @ mix if axes.side else tf.matmul(mix, moment, True))
            axes.basis.assign(basis)
            axes.covariance.assign(_MEMORY * axes.covariance)

    def _state(self) -> dict[str, tf.Variable]:
        state = super()._state() | {"renewed_at": self._renewed_at}
        for number, axes in enumerate(self._axes):
            state |= {f"covariance{number}": axes.covariance, f"basis{number}": axes.basis}
        return state


def _principal(covariance: np.ndarray) -> np.ndarray:
    # The run reports a diverged network itself, which it cannot do if `eigh` raises first.
    return np.linalg.eigh(np.nan_to_num(covariance, posinf=0, neginf=0))[1]


def optimizer_named(kind: str, stepsize: float, *keys: float) -> Optimizer:
    """`keys` are the momentum and Adam's epsilon."""
    return Soap(stepsize, *keys) if kind == "soap" else Optimizer(kind, stepsize, *keys)
