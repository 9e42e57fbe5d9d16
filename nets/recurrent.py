"""Recurrent layers: the GRU (Cho et al. 2014) and the LSTM (Hochreiter and Schmidhuber 1997).

The gates lie in Keras's order. An LSTM's state is its output and then its cell, in one array.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from handspring.nets.activations import ACTIVATIONS
from handspring.nets.layers import Carried, Dense, KerasTools, Layer, Weights
from handspring.nets.spec import Memory

STATE = "memory"
_FORGET_BIAS = 1.0  # so that a new LSTM keeps what it holds (Jozefowicz et al. 2015)
_NUMPY = SimpleNamespace(sigmoid=ACTIVATIONS["sigmoid"].in_numpy, tanh=np.tanh, split=np.split)


def gru_step(ops: Any, driven: Any, fed_back: Any, state: list[Any]) -> list[Any]:
    """`driven` and `fed_back` are the gates' inputs from this step's values and from the output."""
    (keep, reset, new), (own_keep, own_reset, own_new) = (
        ops.split(gates, 3, axis=1) for gates in (driven, fed_back)
    )
    candidate = ops.tanh(new + ops.sigmoid(reset + own_reset) * own_new)
    return [candidate + ops.sigmoid(keep + own_keep) * (state[0] - candidate)]


def lstm_step(ops: Any, driven: Any, fed_back: Any, state: list[Any]) -> list[Any]:
    write, keep, new, read = ops.split(driven + fed_back, 4, axis=1)
    cell = ops.sigmoid(keep + _FORGET_BIAS) * state[1] + ops.sigmoid(write) * ops.tanh(new)
    return [ops.sigmoid(read) * ops.tanh(cell), cell]


class Recurrent(Layer):
    def __init__(self, memory: Memory) -> None:
        is_gru = memory.kind == "gru"
        self.units, self.step = memory.units, gru_step if is_gru else lstm_step
        self.parts = 1 if is_gru else 2
        self.gates = Dense("memory", (3 if is_gru else 4) * memory.units)

    def state_sizes(self) -> dict[str, int]:
        return {STATE: self.parts * self.units}

    def in_keras(self, x: Any, carried: Carried, tools: KerasTools) -> Any:
        from handspring.nets.unrolling import Unrolled  # imports Keras

        driven = self.gates.in_keras(x, carried, tools)
        return Unrolled(self, tools.initializer("orthogonal"))(driven, carried[STATE])

    def in_numpy(self, x: np.ndarray, carried: Carried, weights: Weights) -> np.ndarray:
        state = np.split(carried[STATE], self.parts, axis=1)
        driven = self.gates.in_numpy(x, carried, weights)
        state = self.step(_NUMPY, driven, state[0] @ weights["feedback.kernel"], state)
        carried[STATE] = np.concatenate(state, axis=1)
        return state[0]

    def in_onnx(self, x: str, carried: Carried, weights: Weights, graph: Any) -> str:
        def split(value: _Node, count: int, axis: int) -> list[_Node]:
            starts = range(0, count * self.units, self.units)
            return [value.apply("Slice", [at], [at + self.units], [axis]) for at in starts]

        ops = SimpleNamespace(
            sigmoid=lambda v: v.apply("Sigmoid"), tanh=lambda v: v.apply("Tanh"), split=split
        )
        state = split(_Node(graph, carried[STATE]), self.parts, 1)
        driven = _Node(graph, self.gates.in_onnx(x, carried, weights, graph))
        state = self.step(ops, driven, state[0].apply("MatMul", weights["feedback.kernel"]), state)
        carried[STATE] = graph("Concat", *(part.name for part in state), axis=1)
        return state[0].name


class _Node:
    """A value of an ONNX graph with arithmetic, so that each cell's formula is written once."""

    def __init__(self, graph: Any, name: str) -> None:
        self._graph, self.name = graph, name

    def apply(self, operator: str, *others: Any) -> "_Node":
        names = [other.name if isinstance(other, _Node) else other for other in others]
        return _Node(self._graph, self._graph(operator, self.name, *names))

    def __add__(self, other: Any) -> "_Node":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "_Node":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "_Node":
        return self.apply("Mul", other)
