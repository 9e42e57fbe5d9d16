"""A NumPy copy of a Keras network with its normalizers.

For a few inputs it is many times faster than calling TensorFlow, and it lets a trained policy run
without importing it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from handspring.nets.spec import LAYER_NORM_EPSILON, NetSpec


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "elu": lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
    "silu": lambda x: x * _sigmoid(x),
    "gelu": lambda x: 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    "linear": lambda x: x,
}


@dataclass(frozen=True)
class NumpyNet:
    spec: NetSpec
    goal_size: int
    weights: dict[str, np.ndarray]
    """The layers' variables, and `mean` and `std` of `input_norm` and `output_norm`."""
    input_clip: float
    squashed: bool
    """The output passes through tanh."""

    @property
    def input_size(self) -> int:
        return len(self.weights["input_norm.mean"])

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Outputs in normalised units, from raw inputs [..., size]."""
        outputs = self.dense("output", self.hidden(inputs))
        return np.tanh(outputs) if self.squashed else outputs

    def dense(self, name: str, x: np.ndarray) -> np.ndarray:
        return x @ self.weights[f"{name}.kernel"] + self.weights[f"{name}.bias"]

    def hidden(self, inputs: np.ndarray) -> np.ndarray:
        """What the output layer is given."""
        weights, dense = self.weights, self.dense
        hidden = (inputs - weights["input_norm.mean"]) / weights["input_norm.std"]
        hidden = np.minimum(np.maximum(hidden, -self.input_clip), self.input_clip)
        gated = self.spec.goal_gating and self.goal_size
        if gated:
            shared = np.maximum(dense("gate", hidden[..., -self.goal_size :]), 0)
        for index in range(len(self.spec.layers)):
            hidden = dense(f"hidden{index}", hidden)
            if self.spec.layer_norm:
                hidden -= hidden.mean(axis=-1, keepdims=True)
                hidden /= np.sqrt(hidden.var(axis=-1, keepdims=True) + LAYER_NORM_EPSILON)
                hidden = hidden * weights[f"norm{index}.gamma"] + weights[f"norm{index}.beta"]
            if gated:
                gate = np.maximum(dense(f"gate{index}", shared), 0)
                scale = 2 * _sigmoid(dense(f"scale{index}", gate))
                hidden = scale * hidden + dense(f"shift{index}", gate)
            hidden = _ACTIVATIONS[self.spec.activation](hidden)
        return hidden

    def restore_units(self, outputs: np.ndarray) -> np.ndarray:
        return outputs * self.weights["output_norm.std"] + self.weights["output_norm.mean"]

    def get_state(self) -> dict[str, Any]:
        return {
            "spec": self.spec.model_dump(),
            "goal_size": self.goal_size,
            "weights": self.weights,
            "input_clip": self.input_clip,
            "squashed": self.squashed,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "NumpyNet":
        rest = (state[key] for key in ("goal_size", "weights", "input_clip", "squashed"))
        return cls(NetSpec.model_validate(state["spec"]), *rest)
