"""The graph from an action to servo targets: `ActionMap.targets` and its base pose, in ONNX."""

import numpy as np
import onnx

from handspring.deploy.export.graph import Graph
from handspring.envs.scene.scene import CharacterScene
from handspring.envs.terms.actions import ActionMode
from handspring.envs.terms.clips.tracking import TARGET_LEAD_STEPS
from handspring.motion import rotations
from handspring.motion.clips.library import MotionLibrary

# Poses and actions here leave the root out, as it has no servo.
_ROOT_NQ, _ROOT_NV = 7, 6


def add_targets(
    graph: Graph, scene: CharacterScene, action: str, mode: ActionMode, tracks_clip: bool
) -> None:
    """Adds the output `target`, and any inputs that say where in a clip the actions start from."""
    character = scene.character
    if mode == "residual" and tracks_clip:
        base = _reference(graph, scene.library, TARGET_LEAD_STEPS * scene.dt)
    else:
        pose = scene.library.mean_pose() if mode == "residual" else character.model.qpos0
        base = graph("Identity", pose[None, _ROOT_NQ:])

    balls, hinges = character.quat_columns[1:] - _ROOT_NQ, character.hinge_columns - _ROOT_NQ
    parts = []
    if balls.size:
        rotvecs = graph("Gather", action, character.spin_columns[1:] - _ROOT_NV, axis=1)
        parts.append(_turned(graph, graph("Gather", base, balls, axis=1), rotvecs))
    if hinges.size:
        angles = graph("Gather", action, character.hinge_dofs - _ROOT_NV, axis=1)
        parts.append(graph("Add", graph("Gather", base, hinges, axis=1), angles))
    order = np.argsort(np.r_[balls.ravel(), hinges])
    target = graph("Gather", graph("Concat", *parts, axis=1), order, axis=1)
    graph.output("target", target, len(order))


def _turned(graph: Graph, quats: str, rotvecs: str) -> str:
    """[batch, 4 balls] `quats` [batch, balls, 4], made unit, then turned by `rotvecs`."""
    quats = graph("Div", quats, graph("ReduceL2", quats, axes=[2]))
    angle = graph("Max", graph("ReduceL2", rotvecs, axes=[2]), 1e-12)
    half = graph("Mul", angle, 0.5)
    vector = graph("Mul", rotvecs, graph("Div", graph("Sin", half), angle))
    turns = graph("Concat", graph("Cos", half), vector, axis=2)
    outer = graph("Mul", graph("Unsqueeze", quats, [3]), graph("Unsqueeze", turns, [2]))
    products = rotations.multiply(np.eye(4)[:, None], np.eye(4)[None]).reshape(16, 4)
    return graph("Flatten", graph("MatMul", graph("Reshape", outer, [0, 0, 16]), products))


def _reference(graph: Graph, library: MotionLibrary, lead: float) -> str:
    """[batch, nq - 7] the joints of `library.states`, at `lead` after the input `time`."""
    # The library's own rows, since a table sampled from it would lose the end of each loop.
    table, first_rows, step_counts = library.table, library.first_rows, library.steps
    time = graph("Add", graph.input("time"), lead)
    clip = graph.input("clip", dtype="int64") if len(library.clips) > 1 else np.zeros(1, dtype=int)

    def of_clip(values: np.ndarray) -> str:
        return graph("Gather", values, clip)

    phase, steps = graph("Div", time, of_clip(library.durations)), of_clip(step_counts * 1.0)
    wrapped, held = graph("Sub", phase, graph("Floor", phase)), graph("Clip", phase, 0.0, 1.0)
    position = graph("Mul", graph("Where", of_clip(library.loops), wrapped, held), steps)
    step = graph("Min", graph("Floor", position), graph("Sub", steps, 1.0))
    row = graph("Add", graph("Cast", step, to=onnx.TensorProto.INT64), of_clip(first_rows))
    joints = graph("Identity", table[:, _ROOT_NQ : library.character.model.nq])
    before, after = graph("Gather", joints, row), graph("Gather", joints, graph("Add", row, 1))
    share = graph("Unsqueeze", graph("Sub", position, step), [1])
    return graph("Add", before, graph("Mul", graph("Sub", after, before), share))
