"""A NumPy copy of a Keras network with its normalizers.

For a few inputs it is many times faster than calling TensorFlow, and it lets a trained policy run
without importing it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from handspring.nets.architecture import hidden_layers
from handspring.nets.images import Image, pictures_in, plain_values
from handspring.nets.layers import Dense, Layer
from handspring.nets.spec import NetSpec

State = dict[str, np.ndarray]


@dataclass(frozen=True)
class NumpyNet:
    spec: NetSpec
    goal_size: int
    weights: dict[str, np.ndarray]
    """The layers' variables, and `mean` and `std` of `input_norm` and `output_norm`."""
    input_clip: float
    squashed: bool
    """The output passes through tanh."""
    images: tuple[Image, ...] = ()

    @property
    def input_size(self) -> int:
        """The number of plain values, which leaves out any images."""
        return len(self.weights["input_norm.mean"])

    @cached_property
    def layers(self) -> list[Layer]:
        return hidden_layers(self.spec, self.goal_size, self.images)

    @cached_property
    def output_layer(self) -> Dense:
        return Dense("output", len(self.weights["output.bias"]))

    @cached_property
    def state_sizes(self) -> dict[str, int]:
        return {name: size for layer in self.layers for name, size in layer.state_sizes().items()}

    def initial_state(self, count: int) -> State:
        """What the layers remember at the start of `count` episodes."""
        sizes = self.state_sizes
        return {name: np.zeros((count, size), np.float32) for name, size in sizes.items()}

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """The outputs of a network that has no state, or at the start of an episode."""
        return self.step(inputs, self.initial_state(len(inputs)))[0]

    def step(self, inputs: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        """Outputs in normalised units and the next state, from raw inputs [..., size]."""
        hidden, state = self.hidden(inputs, state)
        outputs = self.output_layer.in_numpy(hidden, {}, self.weights)
        return np.tanh(outputs) if self.squashed else outputs, state

    def hidden(self, inputs: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        """What the output layer is given, and the next state."""
        weights, carried = self.weights, dict(state)
        if self.images:
            carried |= {f"image{i}": p for i, p in enumerate(pictures_in(inputs, self.images))}
            inputs = plain_values(inputs, self.images)
        hidden = inputs - weights["input_norm.mean"]
        hidden /= weights["input_norm.std"]
        np.maximum(np.minimum(hidden, self.input_clip, out=hidden), -self.input_clip, out=hidden)
        for layer in self.layers:
            hidden = layer.in_numpy(hidden, carried, weights)
        return hidden, {name: carried[name] for name in state}

    def restore_units(self, outputs: np.ndarray) -> np.ndarray:
        return outputs * self.weights["output_norm.std"] + self.weights["output_norm.mean"]

    def in_onnx(self, graph: Any, inputs: str, carried: dict[str, str]) -> str:
        """`step`, in an exported graph. It replaces the state in `carried` by the next one."""
        hidden = ""  # a policy may see nothing but images
        if inputs:
            centred = graph("Sub", inputs, self.weights["input_norm.mean"])
            hidden = graph("Div", centred, self.weights["input_norm.std"])
            hidden = graph("Clip", hidden, -self.input_clip, self.input_clip)
        for layer in [*self.layers, self.output_layer]:
            hidden = layer.in_onnx(hidden, carried, self.weights, graph)
        return graph("Tanh", hidden) if self.squashed else hidden

    def units_in_onnx(self, graph: Any, outputs: str) -> str:
        mean, std = self.weights["output_norm.mean"], self.weights["output_norm.std"]
        return graph("Add", graph("Mul", outputs, std), mean)

    def get_state(self) -> dict[str, Any]:
        return {
            "spec": self.spec.model_dump(),
            "goal_size": self.goal_size,
            "weights": self.weights,
            "input_clip": self.input_clip,
            "squashed": self.squashed,
        } | ({"images": [list(image) for image in self.images]} if self.images else {})

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "NumpyNet":
        rest = {key: state[key] for key in ("goal_size", "weights", "input_clip", "squashed")}
        images = tuple(Image(*image) for image in state.get("images", ()))
        return cls(NetSpec.model_validate(state["spec"]), **rest, images=images)
