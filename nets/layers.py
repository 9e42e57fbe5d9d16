"""Dense layers and their companions, each with its Keras, NumPy and ONNX forms side by side.

Keras trains a network, NumPy acts with it, and ONNX exports it. Keras and the ONNX graph arrive as
arguments, so that acting needs only NumPy. Layer names are part of the checkpoint format.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from handspring.nets.activations import ACTIVATIONS

LAYER_NORM_EPSILON = 1e-5

Weights = dict[str, np.ndarray]
"""By `layer.variable`, such as `hidden0.kernel`."""
Carried = dict[str, Any]
"""What travels beside the hidden values: images, the encoded goal, and any memory."""


class KerasTools(NamedTuple):
    keras: Any
    initializer: Callable[..., Any]
    """Makes a newly seeded one for each matrix: of the spec's kind, or of one that is named."""


class Layer:
    """Each form maps the hidden values `x` to the next ones, and may read or set `carried`."""

    def state_sizes(self) -> dict[str, int]:
        """The entries of `carried` that last from one step to the next. They start at zero."""
        return {}

    def in_keras(self, x: Any, carried: Carried, tools: KerasTools) -> Any:
        raise NotImplementedError

    def in_numpy(self, x: np.ndarray, carried: Carried, weights: Weights) -> np.ndarray:
        raise NotImplementedError

    def in_onnx(self, x: str, carried: Carried, weights: Weights, graph: Any) -> str:
        raise NotImplementedError


@dataclass(frozen=True)
class Dense(Layer):
    name: str
    units: int
    activation: str | None = None

    def in_keras(self, x: Any, carried: Carried, tools: KerasTools) -> Any:
        dense = tools.keras.layers.Dense(
            self.units, self.activation, kernel_initializer=tools.initializer(), name=self.name
        )
        return dense(x)

    def in_numpy(self, x: np.ndarray, carried: Carried, weights: Weights) -> np.ndarray:
        kernel = weights[f"{self.name}.kernel"]
        x = x.dot(kernel) if len(x) == 1 else x @ kernel  # `dot` starts sooner, and `@` runs faster
        x += weights[f"{self.name}.bias"]
        return ACTIVATIONS[self.activation].in_numpy(x) if self.activation else x

    def in_onnx(self, x: str, carried: Carried, weights: Weights, graph: Any) -> str:
        x = graph("Gemm", x, weights[f"{self.name}.kernel"], weights[f"{self.name}.bias"])
        return ACTIVATIONS[self.activation].in_onnx(graph, x) if self.activation else x


@dataclass(frozen=True)
class Activate(Layer):
    activation: str

    def in_keras(self, x: Any, carried: Carried, tools: KerasTools) -> Any:
        return ACTIVATIONS[self.activation].in_keras(tools.keras, x)

    def in_numpy(self, x: np.ndarray, carried: Carried, weights: Weights) -> np.ndarray:
        return ACTIVATIONS[self.activation].in_numpy(x)

    def in_onnx(self, x: str, carried: Carried, weights: Weights, graph: Any) -> str:
        return ACTIVATIONS[self.activation].in_onnx(graph, x)


@dataclass(frozen=True)
class LayerNorm(Layer):
    name: str

    def in_keras(self, x: Any, carried: Carried, tools: KerasTools) -> Any:
        return tools.keras.layers.LayerNormalization(epsilon=LAYER_NORM_EPSILON, name=self.name)(x)

    def in_numpy(self, x: np.ndarray, carried: Carried, weights: Weights) -> np.ndarray:
        x = x - x.mean(axis=-1, keepdims=True)
        x /= np.sqrt(x.var(axis=-1, keepdims=True) + LAYER_NORM_EPSILON)
        return x * weights[f"{self.name}.gamma"] + weights[f"{self.name}.beta"]

    def in_onnx(self, x: str, carried: Carried, weights: Weights, graph: Any) -> str:
        gamma, beta = weights[f"{self.name}.gamma"], weights[f"{self.name}.beta"]
        return graph("LayerNormalization", x, gamma, beta, epsilon=LAYER_NORM_EPSILON)


@dataclass(frozen=True)
class GoalEncoder(Layer):
    """Encodes the last `goal_size` inputs for the gates that follow, and passes all inputs on."""

    goal_size: int
    dense: Dense

    def in_keras(self, x: Any, carried: Carried, tools: KerasTools) -> Any:
        carried["goal"] = self.dense.in_keras(x[:, -self.goal_size :], carried, tools)
        return x

    def in_numpy(self, x: np.ndarray, carried: Carried, weights: Weights) -> np.ndarray:
        carried["goal"] = self.dense.in_numpy(x[..., -self.goal_size :], carried, weights)
        return x

    def in_onnx(self, x: str, carried: Carried, weights: Weights, graph: Any) -> str:
        goal = graph("Slice", x, [-self.goal_size], [np.iinfo(np.int32).max], [1])
        carried["goal"] = self.dense.in_onnx(goal, carried, weights, graph)
        return x


class GoalGate(Layer):
    """Lets the encoded goal scale each hidden value by a factor from 0 to 2, and shift it."""

    def __init__(self, index: int, units: int, gate_units: int) -> None:
        self.gate = Dense(f"gate{index}", gate_units, "relu")
        self.scale = Dense(f"scale{index}", units, "sigmoid")
        self.shift = Dense(f"shift{index}", units)

    def in_keras(self, x: Any, carried: Carried, tools: KerasTools) -> Any:
        gate = self.gate.in_keras(carried["goal"], carried, tools)
        scale = 2 * self.scale.in_keras(gate, carried, tools)
        return scale * x + self.shift.in_keras(gate, carried, tools)

    def in_numpy(self, x: np.ndarray, carried: Carried, weights: Weights) -> np.ndarray:
        gate = self.gate.in_numpy(carried["goal"], carried, weights)
        scale = 2 * self.scale.in_numpy(gate, carried, weights)
        return scale * x + self.shift.in_numpy(gate, carried, weights)

    def in_onnx(self, x: str, carried: Carried, weights: Weights, graph: Any) -> str:
        gate = self.gate.in_onnx(carried["goal"], carried, weights, graph)
        scale = graph("Mul", self.scale.in_onnx(gate, carried, weights, graph), 2.0)
        shift = self.shift.in_onnx(gate, carried, weights, graph)
        return graph("Add", graph("Mul", scale, x), shift)
