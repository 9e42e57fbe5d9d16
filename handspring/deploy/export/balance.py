"""Where a robot's feet are from its centre of mass, and how they move, in ONNX."""

import mujoco
import numpy as np

from handspring.deploy.export.graph import Graph
from handspring.motion.characters.character import Character

_CROSS = np.cross(np.eye(3)[:, None], np.eye(3)[None]).reshape(3, 9)
"""For a row `a`, `b @ (a @ _CROSS).reshape(3, 3)` is the cross product of `a` and `b`."""


def feet_from_com(
    graph: Graph, character: Character, feet: np.ndarray, angles: str, speeds: str, spin: str
) -> tuple[str, str]:
    """Two of [N, feet, 3] in the root's axes: each foot's centre less the centre of mass, and the
    rate at which that changes in the world. `spin` is the root's angular velocity.

    Each hinge moves all that is beyond it by a matrix E, of 4 by 4, and a body moves by their
    product. Products of the blocks [[E, dE/dt], [0, E]] carry the rates along.
    """
    model = character.model
    data = mujoco.MjData(model)
    data.qpos[:7] = 0, 0, 0, 1, 0, 0, 0
    mujoco.mj_kinematics(model, data)
    # Joint 0 is the root's, which has no twist here. So it stays put, and is its own parent.
    twists = np.zeros((model.njnt, 4, 4))
    twists[1:, :3, :3] = -(data.xaxis[1:] @ _CROSS).reshape(-1, 3, 3)
    twists[1:, :3, 3] = np.cross(data.xanchor[1:], data.xaxis[1:])
    squares, same, rate = twists @ twists, np.eye(2), np.eye(2, k=1)

    def per_joint(values: str, rest: np.ndarray) -> str:
        padded = graph("Gemm", values, np.eye(model.njnt)[1:], -np.r_[0.0, rest])
        return graph("Unsqueeze", padded, [2, 3])

    turns, rates = per_joint(angles, model.qpos0[7:]), per_joint(speeds, np.zeros(model.nv - 6))
    sines, cosines = graph("Sin", turns), graph("Cos", turns)
    factors = sines, cosines, graph("Mul", rates, cosines), graph("Mul", rates, sines)
    blocks = (same, twists), (same, -squares), (rate, twists), (rate, squares)
    moves = graph(
        "MatMul",
        graph("Concat", *factors, axis=3),
        np.stack([np.kron(*pair).reshape(-1, 64) for pair in blocks], axis=1),
    )
    moves = graph("Add", graph("Reshape", moves, [0, 0, 8, 8]), np.kron(same, np.eye(4) + squares))

    # Each round doubles the length of the chain that a joint's matrix holds.
    last_joints = model.dof_jntid[model.body_dofadr + model.body_dofnum - 1][model.body_weldid]
    parents = np.r_[0, model.dof_jntid[model.dof_parentid[6:]]].astype(int)
    while parents.any():
        moves = graph("MatMul", graph("Gather", moves, parents, axis=1), moves)
        parents = parents[parents]

    shares = np.eye(model.nbody)[character.body_ids[feet]] - model.body_mass / model.body_mass.sum()
    points = np.zeros((model.njnt, len(feet), 4))
    centres = np.c_[data.xipos, np.ones(model.nbody)]
    np.add.at(points, last_joints[1:], (shares.T[:, :, None] * centres[:, None])[1:])
    top = graph("Transpose", graph("Slice", moves, [0], [3], [2]), perm=[0, 2, 1, 3])
    weights = np.kron(same, points.swapaxes(1, 2)).reshape(-1, 2 * len(feet))
    both = graph("MatMul", graph("Reshape", top, [0, 3, -1]), weights)
    both = graph("Transpose", both, perm=[0, 2, 1])
    offsets, changes = (graph("Slice", both, [a], [a + len(feet)], [1]) for a in (0, len(feet)))
    return offsets, graph("Add", changes, graph("MatMul", offsets, _crossing(graph, spin)))


def without_heading(graph: Graph, vectors: str, up: str) -> str:
    """[N, 3 K] from `vectors` [N, K, 3] in the root's axes, in which `up` [N, 3] is measured."""

    def unit(rows: str) -> str:
        return graph("Div", rows, graph("Max", graph("ReduceL2", rows, axes=[-1]), 1e-6))

    crossing = _crossing(graph, up := unit(up))
    left = unit(graph("Slice", crossing, [0], [1], [1]))  # up, crossed with the root's X axis
    ahead = graph("Neg", graph("MatMul", left, crossing))
    axes = graph("Concat", ahead, left, graph("Unsqueeze", up, [1]), axis=1)
    return graph("Flatten", graph("MatMul", vectors, graph("Transpose", axes, perm=[0, 2, 1])))


def _crossing(graph: Graph, vectors: str) -> str:
    return graph("Reshape", graph("MatMul", vectors, _CROSS), [0, 3, 3])
