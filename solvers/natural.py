"""Whole-batch steps on a policy: plain and natural gradients, and a line search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf
from scipy.sparse import linalg

from handspring.solvers.communicator import Communicator
from handspring.solvers.gradient import flatten, gradients_of, unflatten
from handspring.solvers.steps import Arrays, BatchFunction, Tensors, as_tensors, graph

_RESIDUAL = 1e-5

Term = Callable[[Tensors], tf.Tensor]
"""This rank's part of a sum over ranks. It divides by the whole job's counts itself."""


class Outcome(NamedTuple):
    """Of a line search. All are 0 if it failed."""

    scale: float = 0.0
    improvement: float = 0.0
    divergence: float = 0.0


@dataclass(frozen=True)
class Curvature:
    """How to solve (F + damping I) x = g."""

    damping: float
    iterations: int
    method: str = "cg"


class WholeBatch:
    """A term's value and derivatives, summed over ranks."""

    def __init__(self, comm: Communicator, variables: Sequence[keras.Variable], term: Term) -> None:
        self._comm, self._variables, self._term = comm, list(variables), term
        self._graphs = [BatchFunction(part) for part in (term, self._gradient, self._product)]

    def value(self, data: Tensors) -> float:
        return float(self._comm.sum(self._graphs[0](data)))

    def gradient(self, data: Tensors) -> np.ndarray:
        return self._comm.sum(self._graphs[1](data))

    def hessian_product(self, data: Tensors, vector: np.ndarray) -> np.ndarray:
        return self._comm.sum(self._graphs[2](data | as_tensors({"vector": vector})))

    def _gradient(self, data: Tensors) -> tf.Tensor:
        with tf.GradientTape() as tape:
            value = self._term(data)
        return flatten(gradients_of(tape, value, self._variables))

    def _product(self, data: Tensors) -> tf.Tensor:
        with tf.GradientTape() as tape:
            slope = tf.reduce_sum(self._gradient(data) * data["vector"])
        return flatten(gradients_of(tape, slope, self._variables))


class NaturalSolver:
    """Raises a `gain` while it watches a `divergence` from the policy that gathered the data.

    Args:
        constrain: Called after every change to the variables, to put them back in their bounds.
    """

    def __init__(
        self,
        comm: Communicator,
        variables: Sequence[keras.Variable],
        gain: Term,
        divergence: Term,
        constrain: Callable[[], None] = lambda: None,
    ) -> None:
        self.gain = WholeBatch(comm, variables, gain)
        self.divergence = WholeBatch(comm, variables, divergence)

        def assign(flat: tf.Tensor) -> None:
            for variable, value in zip(variables, unflatten(flat, variables), strict=True):
                variable.assign(value)

        self._read, self._assign = graph(lambda: flatten(variables)), graph(assign)
        self._constrain = constrain

    def natural_direction(
        self, gradient: np.ndarray, data: Tensors, curvature: Curvature
    ) -> np.ndarray:
        """x, where F is the divergence's Hessian on `data`."""

        def product(vector: np.ndarray) -> np.ndarray:
            return self.divergence.hessian_product(data, vector) + curvature.damping * vector

        fisher = linalg.LinearOperator((len(gradient),) * 2, product, dtype=float)
        if curvature.method == "minres":
            return linalg.minres(fisher, gradient, rtol=_RESIDUAL, maxiter=curvature.iterations)[0]
        with np.errstate(divide="ignore", invalid="ignore"):
            return linalg.cg(
                fisher, gradient, rtol=0, atol=_RESIDUAL, maxiter=curvature.iterations
            )[0]

    def search(
        self,
        step: np.ndarray,
        data: Tensors,
        accept: Callable[[Outcome], bool] | None = None,
        shrink: float = 0.5,
        tries: int = 1,
    ) -> Outcome:
        """Move by the first of `step`, `shrink * step`, ... that is accepted, or not at all."""
        start, before = self._read().numpy(), self.gain.value(data)
        for attempt in range(tries):
            scale = shrink**attempt
            self._assign(tf.constant((start + scale * step).astype(start.dtype)))
            self._constrain()
            outcome = Outcome(scale, self.gain.value(data) - before, self.divergence.value(data))
            if accept is None or (np.isfinite(outcome).all() and accept(outcome)):
                return outcome
        self._assign(tf.constant(start))
        return Outcome()


def weighted(data: Arrays, comm: Communicator, counted: np.ndarray | None = None) -> Tensors:
    """`data` with a `share` for each row, such that a sum over rows and ranks is a mean."""
    if counted is None:
        counted = np.ones(len(next(iter(data.values()))), dtype=bool)
    return as_tensors(data | {"share": counted / max(int(comm.sum(int(counted.sum()))), 1)})
