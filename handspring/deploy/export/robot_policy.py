"""A robot's policy as the network that Unitree's deployment program runs."""

from importlib.metadata import version

import numpy as np
import onnx

from handspring.base.errors import InputError
from handspring.deploy.export.actor import add_action
from handspring.deploy.export.graph import Graph
from handspring.deploy.export.robot_inputs import (
    REFERENCE,
    Affine,
    action_order,
    needed_inputs,
    observation_parts,
    reading,
)
from handspring.deploy.export.targets import add_targets
from handspring.envs.scene.scene import CharacterScene
from handspring.envs.scene.scene_file import ACTOR
from handspring.nets.numpy_net import NumpyNet
from handspring.storage.checkpoint import Tree

PHASE = "gait_phase"
_ORDER = [REFERENCE, "motion_anchor_ori_b", "base_ang_vel", "projected_gravity"]
_ORDER += ["joint_pos_rel", "joint_vel_rel", "last_action"]
_PHASE_ROWS = 256
# That program advances its phase whenever it reads it, which it does once more at a reset.
_PHASE_LEAD_STEPS = 2

Inputs = list[tuple[str, int, int]]


def robot_policy(tree: Tree, scene: CharacterScene, clip: int) -> tuple[onnx.ModelProto, Inputs]:
    """The network for following the scene's clip number `clip`, and the observations it takes."""
    agent, (chain,) = tree["agent"], scene.acting.chains
    parts = observation_parts(scene, tree["environment"]["terms"][ACTOR])
    asked: list[Affine] = []

    def note(name: str) -> str:
        asked.append(reading(scene, name))
        return name

    add_targets(trial := Graph(), chain, "", note)  # as the input's width depends on what is read
    if trial.model().graph.input:
        raise InputError("--deploy: an action has inputs of its own. Use only its readings.")
    inputs = given = needed_inputs([*parts, *asked], _ORDER.index)
    is_gait = scene.actuators.clock == PHASE and scene.library.loops[clip]
    if on_phase := is_gait and inputs[0][0] == REFERENCE:
        given = [(PHASE, 2, inputs[0][2]), *inputs[1:]]
    graph, width = Graph(batch=1), sum(size * steps for _, size, steps in given)
    readings = graph.input("obs", width)
    if on_phase:
        split = 2 * given[0][2]
        phases, rest = (
            graph("Slice", readings, [a], [b], [1]) for a, b in ((0, split), (split, width))
        )
        readings = graph("Concat", _reference_at(graph, phases, scene, clip), rest, axis=1)

    matrix = np.hstack([part.matrix(inputs) for part in parts])
    seen = graph("Gemm", readings, matrix, np.concatenate([part.constant for part in parts]))
    action = add_action(
        graph, NumpyNet.from_state(agent["networks"]["actor"]), seen, agent["actions"]
    )

    def read(name: str) -> str:
        value = reading(scene, name)
        return graph("Gemm", readings, value.matrix(inputs), value.constant)

    targets = add_targets(graph, chain, action, read)
    default, scale = map(scene.actuators.values, ("default", "action_scale"))
    actions = graph("Div", graph("Sub", targets, default), scale)
    if on_phase:
        # The program can give zeros for the phase, to ask for a stand. The clip has no such place.
        size = graph("ReduceL2", graph("Slice", phases, [split - 2], [split], [1]), axes=[1])
        actions = graph("Where", graph("Less", size, 0.5), 0.0, actions)
    graph.output("actions", graph("Gather", actions, action_order(scene), axis=1), len(scale))
    model = graph.model()
    model.producer_name, model.producer_version = "handspring", version("handspring")
    return model, given


def _reference_at(graph: Graph, phases: str, scene: CharacterScene, clip: int) -> str:
    """The clip's angles and speeds for each sine and cosine, from the nearest row of a table."""
    shares = np.arange(_PHASE_ROWS) / _PHASE_ROWS
    times = shares * scene.library.durations[clip] - _PHASE_LEAD_STEPS * scene.dt
    states = scene.library.states(np.full(_PHASE_ROWS, clip), times)
    clock = np.array([np.sin(2 * np.pi * shares), np.cos(2 * np.pi * shares)])
    rows = graph(
        "ArgMax", graph("MatMul", graph("Reshape", phases, [-1, 2]), clock), axis=1, keepdims=0
    )
    order = action_order(scene)
    table = np.hstack([states.qpos[:, 7 + order], states.qvel[:, 6 + order]])
    return graph("Reshape", graph("Gather", table, rows), [1, -1])
