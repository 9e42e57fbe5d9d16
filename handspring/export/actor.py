"""The graph from an observation to an action: `Policy.step`, in ONNX."""

from typing import Any

from handspring.export.graph import Graph
from handspring.nets.numpy_net import NumpyNet


def add_actor(graph: Graph, actor: NumpyNet, actions: dict[str, Any]) -> str:
    """Adds the inputs `observation` and `goal`, and the output `action`, which it returns.

    For each array of the network's state, it adds an input `state_NAME` and an output
    `next_state_NAME`.
    """
    inputs = graph.input("observation", actor.input_size - actor.goal_size)
    if actor.goal_size:
        inputs = graph("Concat", inputs, graph.input("goal", actor.goal_size), axis=1)
    sizes = actor.state_sizes
    carried = {name: graph.input(f"state_{name}", size) for name, size in sizes.items()}
    action = _action(graph, actor, _network(graph, actor, inputs, carried), actions)
    for name, size in sizes.items():
        graph.output(f"next_state_{name}", carried[name], size)
    return action


def _action(graph: Graph, actor: NumpyNet, outputs: str, actions: dict[str, Any]) -> str:
    if actions["discrete"]:
        action = graph("ArgMax", outputs, axis=1, keepdims=0)
        graph.output("action", action, whole=True)
        return action
    mean, std = actor.weights["output_norm.mean"], actor.weights["output_norm.std"]
    action = graph("Add", graph("Mul", outputs, std), mean)
    action = graph("Min", graph("Max", action, actions["low"]), actions["high"])
    graph.output("action", action, len(mean))
    return action


def _network(graph: Graph, net: NumpyNet, inputs: str, carried: dict[str, str]) -> str:
    centred = graph("Sub", inputs, net.weights["input_norm.mean"])
    hidden = graph("Div", centred, net.weights["input_norm.std"])
    hidden = graph("Clip", hidden, -net.input_clip, net.input_clip)
    for layer in [*net.layers, net.output_layer]:
        hidden = layer.in_onnx(hidden, carried, net.weights, graph)
    return graph("Tanh", hidden) if net.squashed else hidden
