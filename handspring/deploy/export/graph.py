"""Writing an ONNX graph as one would write NumPy."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

# Old enough for most runtimes, and the first with LayerNormalization.
_OPSET, _IR_VERSION = 17, 8


class Graph:
    """Values are names. An array or number given in place of one becomes a constant."""

    def __init__(self, batch: int | str = "batch") -> None:
        self._batch = batch
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"{operator.lower()}{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def input(self, name: str, *shape: int, dtype: str = "float32") -> str:
        self._inputs.append(_described(name, [self._batch, *shape], dtype))
        return name

    def split_input(self, name: str, widths: dict[str, int]) -> None:
        """Adds an input whose columns give values that nodes have already used, by their names."""
        whole, sizes = self.input(name, sum(widths.values())), self._constant([*widths.values()])
        self._nodes.insert(0, helper.make_node("Split", [whole, sizes], list(widths), axis=1))

    def output(self, name: str, value: str, *shape: int, dtype: str = "float32") -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(_described(name, [self._batch, *shape], dtype))

    def model(self) -> onnx.ModelProto:
        graph = helper.make_graph(
            self._nodes, "policy", self._inputs, self._outputs, self._constants
        )
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"constant{len(self._constants)}"
        dtype = {"f": np.float32, "i": np.int64, "b": np.bool_}[array.dtype.kind]
        self._constants.append(numpy_helper.from_array(array.astype(dtype), name))
        return name


def _described(name: str, shape: list[int | str], dtype: str) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, shape)
