"""Mends the reference of two characters where they touch.

An import moves each performer by a few centimetres, and the simulated bodies are not the shape of
the real ones. So hands that meet are put back where the capture has them, and arms are moved out of
the other body. The legs are left alone, as they hold the body up.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import mujoco
import numpy as np

from handspring.motion import rotations
from handspring.motion.retarget.geometry import blur, smoothstep
from handspring.optimiser.physics.layout import Layout
from handspring.optimiser.physics.ranges import feet_of
from handspring.optimiser.problem import Problem, rates_of
from handspring.optimiser.settings import Settings

# Lengths are in metres, on a person.
MEETING, _APART = 0.2, 0.35  # between the joints of two hands
_PASSES, _BLUR, _LONGEST_TURN = 4, 1.0, 0.25
_HAND, _OVERLAP = 1.0, 2.0  # weights, per metre
_ARM, _TRUNK = 0.06, 0.5  # and per radian


def hand_pairs(layout: Layout, ends: Sequence[int]) -> np.ndarray:
    """[pairs, 2] the bodies of each two hands that belong to different characters."""
    feet, roots = feet_of(layout, ends), layout.model.body_rootid
    hands = [end for end in ends if end not in feet]
    pairs = [(one, other) for one, other in product(hands, hands) if roots[one] < roots[other]]
    return np.array(pairs, int).reshape(-1, 2)


def nearness(distances: np.ndarray) -> np.ndarray:
    """From 1 for hands that meet to 0 for those that are well apart."""
    return smoothstep((_APART - distances) / (_APART - MEETING))


def meet(problem: Problem, captured: np.ndarray) -> Problem:
    """`captured` [steps + 1, nq] are the poses before they were cleaned."""
    model, substeps, layout = problem.model, problem.substeps, Layout(problem.model)
    data, pairs, places = mujoco.MjData(model), hand_pairs(layout, problem.ends), []
    for data.qpos in captured[::substeps]:
        mujoco.mj_kinematics(model, data)
        places.append(data.xpos.copy())
    wanted, pulls = np.array(places), np.zeros((len(places), model.nbody))
    for pair in pairs:
        near = nearness(
            rotations.length(np.subtract(*wanted[:, pair].swapaxes(0, 1))) / layout.size
        )
        pulls[:, pair] = np.maximum(pulls[:, pair], _HAND * near[:, None])

    hands = np.unique(pairs)
    carried = layout.moves[hands].sum(axis=0) * layout.driven
    free = np.flatnonzero(carried)
    stay = np.where(carried[free] > 1, _TRUNK, _ARM) ** 2 * layout.size**2
    own, moves = problem.poses[::substeps], np.zeros((len(places), layout.nv))
    hinges = np.flatnonzero(model.jnt_limited & (model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE))
    dofs, angles = model.jnt_dofadr[hinges], own[:, model.jnt_qposadr[hinges]]
    least, most = (bound - angles for bound in model.jnt_range[hinges].T)
    for _ in range(_PASSES):
        for knot, data.qpos in enumerate(layout.displace(own, moves)):
            rows, errors = _faults(layout, data, wanted[knot], pulls[knot])
            rows, back = rows[:, free], stay * moves[knot, free]
            move = np.linalg.solve(rows.T @ rows + np.diag(stay), rows.T @ errors - back)
            moves[knot, free] += move / max(np.abs(move).max(initial=0) / _LONGEST_TURN, 1)
        moves = blur(moves, _BLUR)
        moves[:, dofs] = np.clip(moves[:, dofs], np.minimum(least, 0), np.maximum(most, 0))
    at = np.arange(len(problem.poses)) / substeps
    by_step = [np.interp(at, np.arange(len(moves)), column) for column in moves.T]
    poses = layout.displace(problem.poses, np.transpose(by_step))
    return replace(
        problem,
        poses=poses,
        velocities=rates_of(layout, poses),
        settings=_in_place(problem.settings),
    )


def _in_place(settings: Settings) -> Settings:
    """One performer may stray to do without the assist, but partners would miss each other."""
    return replace(
        settings,
        weights=replace(settings.weights, world=70.0),
        prices=replace(settings.prices, local_error=0.035, world_error=0.07),
    )


def between_characters(layout: Layout, data: mujoco.MjData) -> np.ndarray:
    """The numbers of the contacts that are between two different characters."""
    roots = layout.model.body_rootid[layout.model.geom_bodyid[data.contact.geom]]
    are_characters = np.isin(roots, layout.character_roots).all(axis=1)
    return np.flatnonzero(are_characters & (roots[:, 0] != roots[:, 1]))


def _faults(
    layout: Layout, data: mujoco.MjData, wanted: np.ndarray, pulls: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted Jacobians of the hands' places and of the overlaps, and how each must change."""
    model, rows, errors = layout.model, [np.zeros((0, layout.nv))], [np.zeros(0)]
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    mujoco.mj_collision(model, data)
    first, second = np.zeros((2, 3, layout.nv))
    for hand in np.flatnonzero(pulls):
        mujoco.mj_jacBody(model, data, first, None, hand)
        rows.append(pulls[hand] * first)
        errors.append(pulls[hand] * (wanted[hand] - data.xpos[hand]))
    for contact in (data.contact[int(index)] for index in between_characters(layout, data)):
        for jacobian, body in zip((first, second), model.geom_bodyid[contact.geom], strict=True):
            mujoco.mj_jac(model, data, jacobian, None, contact.pos, body)
        rows.append(_OVERLAP * contact.frame[None, :3] @ (second - first))
        errors.append(np.array([-_OVERLAP * contact.dist]))
    return np.vstack(rows), np.concatenate(errors)
