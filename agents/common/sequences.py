"""Lays samples out in sequences of consecutive steps, for networks with memory.

A sequence starts from the state that the network had when its first step was taken, and gradients
flow no further back than that. With a `length` of 0, there is no memory and no order.
"""

import math

import numpy as np

from handspring.agents.common.behaviour import restarted
from handspring.agents.common.rollout import Rollout
from handspring.nets.numpy_net import NumpyNet
from handspring.nets.recurrent import STATE
from handspring.solvers.batching import minibatch_rows
from handspring.solvers.communicator import Communicator
from handspring.solvers.natural import weighted
from handspring.solvers.steps import Arrays, Tensors


class Sequences:
    """`table` [sequences, steps] holds indices of rows, and -1 where there is no sample."""

    def __init__(self, table: np.ndarray, comm: Communicator) -> None:
        self._table, self._comm = table[(table >= 0).any(axis=1)], comm

    @classmethod
    def of(cls, valid: np.ndarray, length: int, comm: Communicator) -> "Sequences":
        """Of the rows that `as_rows` makes from [steps, environments] arrays."""
        rows, length = np.where(valid, np.arange(valid.size).reshape(valid.shape), -1), length or 1
        rows = np.pad(rows, ((0, -len(rows) % length), (0, 0)), constant_values=-1)
        table = rows.reshape(-1, length, valid.shape[1]).swapaxes(1, 2)
        return cls(table.reshape(-1, length), comm)

    def minibatches(self, rng: np.random.Generator, size: int, epochs: int) -> np.ndarray:
        """[gradient steps, B] rows for a solver, about `size` at a time over all ranks."""
        count, length = self._table.shape
        chosen = minibatch_rows(rng, np.ones(count), max(size // length, 1), epochs, self._comm)
        return np.vstack([self._table, np.full(length, -1)])[chosen].reshape(len(chosen), -1)

    def whole(self, data: Arrays) -> Tensors:
        """All of `data` in order, with each row's `share` of a mean over all ranks."""
        rows = self._table.ravel()
        ordered = {key: values[np.maximum(rows, 0)] for key, values in data.items()}
        return weighted(ordered, self._comm, rows >= 0)

    def subsample(self, share: float, rng: np.random.Generator) -> "Sequences":
        count = len(self._table)
        return Sequences(
            self._table[rng.permutation(count)[: math.ceil(share * count)]], self._comm
        )


def memory_column(states: np.ndarray, begins: np.ndarray) -> np.ndarray:
    """A head's `memory`: the state before each step, and whether an episode `begins` there."""
    return np.concatenate([states, begins[..., None]], axis=-1, dtype=states.dtype)


def recall(
    net: NumpyNet, inputs: np.ndarray, begins: np.ndarray, state: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Runs `net` from `state` along [steps, environments, ...] arrays.

    Returns its outputs, and its states before and after each step.
    """
    current, blank, steps = {STATE: state}, net.initial_state(len(state)), []
    for rows, fresh in zip(inputs, begins, strict=True):
        before = restarted(current, blank, fresh)
        outputs, current = net.step(rows, before)
        steps.append((outputs, before[STATE], current[STATE]))
    outputs, befores, afters = map(np.array, zip(*steps, strict=True))
    return outputs, befores, afters


def episode_memory(net: NumpyNet, inputs: np.ndarray, last: np.ndarray) -> np.ndarray:
    """The `memory` column for whole episodes that lie one after another, each with a `last` row."""
    begins, ends = np.r_[True, last[:-1]][: len(last)], np.flatnonzero(last)
    rows, states = np.flatnonzero(begins), net.initial_state(len(inputs))[STATE]
    while (going_on := rows < ends).any():
        rows, ends = rows[going_on], ends[going_on]
        states[rows + 1] = net.step(inputs[rows], {STATE: states[rows]})[1][STATE]
        rows = rows + 1
    return memory_column(states, begins)


class CriticMemory:
    """A recurrent critic's state in each environment, from one batch to the next."""

    def __init__(self) -> None:
        self._state = np.zeros((0, 0), np.float32)

    def values(self, net: NumpyNet, seen: Rollout) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """[T, N] the value of each state and of what followed it, and the `memory` column."""
        begins = seen.extras["steps"] == 0
        if len(self._state) != begins.shape[1]:  # a new run, or one on another number of ranks
            self._state = net.initial_state(begins.shape[1])[STATE]
        outputs, before, after = recall(net, seen.inputs, begins, self._state)
        self._state, following, cut = after[-1], np.roll(outputs, -1, axis=0), seen.cut_short
        following[cut] = net.step(seen.next_inputs[cut], {STATE: after[cut]})[0]
        values, next_values = (net.restore_units(part)[..., 0] for part in (outputs, following))
        return values, next_values, memory_column(before, begins)

    def get_state(self) -> dict[str, np.ndarray]:
        return {STATE: self._state}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        self._state = state[STATE]
