"""The graph from an observation to an action: `Policy.act`, in ONNX."""

from typing import Any

import numpy as np

from handspring.export.graph import Graph
from handspring.nets.numpy_net import NumpyNet
from handspring.nets.spec import LAYER_NORM_EPSILON, Activation


def add_actor(graph: Graph, actor: NumpyNet, actions: dict[str, Any]) -> str:
    """Adds the inputs `observation` and `goal`, and the output `action`, which it returns."""
    inputs = graph.input("observation", actor.input_size - actor.goal_size)
    if actor.goal_size:
        inputs = graph("Concat", inputs, graph.input("goal", actor.goal_size), axis=1)
    outputs = _network(graph, actor, inputs)
    if actions["discrete"]:
        action = graph("ArgMax", outputs, axis=1, keepdims=0)
        graph.output("action", action, whole=True)
        return action
    mean, std = actor.weights["output_norm.mean"], actor.weights["output_norm.std"]
    action = graph("Add", graph("Mul", outputs, std), mean)
    action = graph("Min", graph("Max", action, actions["low"]), actions["high"])
    graph.output("action", action, len(mean))
    return action


def _network(graph: Graph, net: NumpyNet, inputs: str) -> str:
    weights, spec = net.weights, net.spec

    def dense(name: str, x: str) -> str:
        return graph("Gemm", x, weights[f"{name}.kernel"], weights[f"{name}.bias"])

    centred = graph("Sub", inputs, weights["input_norm.mean"])
    hidden = graph("Div", centred, weights["input_norm.std"])
    hidden = graph("Clip", hidden, -net.input_clip, net.input_clip)
    gated = spec.goal_gating and net.goal_size and spec.layers
    if gated:
        goal = graph("Slice", hidden, [net.input_size - net.goal_size], [net.input_size], [1])
        shared = graph("Relu", dense("gate", goal))
    for index in range(len(spec.layers)):
        hidden = dense(f"hidden{index}", hidden)
        if spec.layer_norm:
            gamma, beta = weights[f"norm{index}.gamma"], weights[f"norm{index}.beta"]
            hidden = graph("LayerNormalization", hidden, gamma, beta, epsilon=LAYER_NORM_EPSILON)
        if gated:
            gate = graph("Relu", dense(f"gate{index}", shared))
            scale = graph("Mul", graph("Sigmoid", dense(f"scale{index}", gate)), 2.0)
            hidden = graph("Add", graph("Mul", scale, hidden), dense(f"shift{index}", gate))
        hidden = _activate(graph, spec.activation, hidden)
    outputs = dense("output", hidden)
    return graph("Tanh", outputs) if net.squashed else outputs


def _activate(graph: Graph, activation: Activation, x: str) -> str:
    if activation == "silu":
        return graph("Mul", x, graph("Sigmoid", x))
    if activation == "gelu":
        cubic = graph("Add", x, graph("Mul", graph("Pow", x, 3.0), 0.044715))
        gate = graph("Add", graph("Tanh", graph("Mul", cubic, np.sqrt(2 / np.pi))), 1.0)
        return graph("Mul", graph("Mul", x, 0.5), gate)
    operators = {"relu": "Relu", "tanh": "Tanh", "elu": "Elu", "linear": "Identity"}
    return graph(operators[activation], x)
