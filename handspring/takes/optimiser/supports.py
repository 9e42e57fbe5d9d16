"""Lowers a reference onto the supports that it needs, where they hover.

A retargeted push-up may have its toes 10 cm above the floor. The solver's derivatives know only
of contacts that exist, so it would try to balance on the hands. It is given a target that touches.
"""

import numpy as np

from handspring.motion import rotations
from handspring.takes.optimiser.markers import Markers
from handspring.takes.optimiser.rollout import Simulator

_TOUCHING, _HIGHEST = 0.02, 0.13  # m
_OVERHANG = 0.1  # m by which the centre of mass may miss its supports, as leaning mends that much
_SLOW = 0.4  # m/s
_MOMENT = 9  # knots
_FIRMNESS, _STIFFNESS = 1000.0, 0.002  # of a support's height, and of a joint, beside the markers'
_CHUNK = 512  # knots
_DIRECTIONS = np.exp(2j * np.pi * np.arange(16) / 16).view(float).reshape(-1, 2).T


def onto_supports(simulator: Simulator, poses: np.ndarray) -> np.ndarray:
    """`poses` [steps + 1, nq] moved by the least that puts them on their supports."""
    model, layout, at_knots = simulator.model, simulator.layout, poses[:: simulator.substeps]
    solid = np.unique(model.geom_bodyid[(model.geom_contype | model.geom_conaffinity) > 0])
    markers = Markers(simulator, solid[model.body_rootid[solid] == layout.character_roots[0]].tolist())
    parts = np.array_split(at_knots, len(at_knots) // _CHUNK + 1)
    moves = np.vstack([_moves(simulator, markers, part) for part in parts])
    # A median forgets what lasts only a moment, and a mean then smooths the rest.
    for average in (np.median, np.mean):
        padded = np.pad(moves, ((_MOMENT // 2,) * 2, (0, 0)), "edge")
        moves = average(np.lib.stride_tricks.sliding_window_view(padded, _MOMENT, 0), axis=2)
    knots = np.arange(len(poses)) / simulator.substeps
    by_step = [np.interp(knots, np.arange(len(moves)), column) for column in moves.T]
    return layout.displace(poses, np.transpose(by_step))


def _moves(simulator: Simulator, markers: Markers, poses: np.ndarray) -> np.ndarray:
    """[N, nv] by one step of inverse kinematics."""
    layout, records = simulator.layout, simulator.place(poses)
    places, seconds = markers.locate(records), simulator.substeps * simulator.model.opt.timestep
    points, heights = places[:, markers.soles] / layout.size, markers.heights(places) / layout.size
    centre = simulator.field(records, "subtree_com")[:, layout.character_roots[:1]] / layout.size
    slow = rotations.length(np.gradient(points, seconds, axis=0)) < _SLOW

    # A body at rest needs a support on every side of its centre of mass: the lowest one there.
    beside = slow[..., None] & ((points - centre)[..., :2] @ _DIRECTIONS > -_OVERHANG)
    offered = np.where(beside, heights[..., None], np.inf)
    lowest, needed = offered.min(axis=1), offered.min(axis=1).max(axis=1)
    supports = (offered < lowest[:, None] + _TOUCHING / 2).any(axis=2)
    resting = rotations.length(np.gradient(centre[:, 0], seconds, axis=0)) < 2 * _SLOW
    moves = np.zeros((len(poses), layout.nv))
    if len(knots := np.flatnonzero(resting & (needed > _TOUCHING) & (needed < _HIGHEST))):
        jacobians = markers.jacobians(records[knots], places[knots]) / layout.size
        firm = _FIRMNESS * (supports | (heights < _TOUCHING))[knots, :, None]
        rising, joints = jacobians[:, 2, markers.soles], jacobians[:, :, markers.joints]
        joints = joints.reshape(len(knots), -1, layout.nv)
        form = joints.transpose(0, 2, 1) @ joints + _STIFFNESS * joints.shape[1] * np.eye(layout.nv)
        weighted = (firm * rising).transpose(0, 2, 1)
        drops = (heights * supports)[knots, :, None]
        moves[knots] = -np.linalg.solve(form + weighted @ rising, weighted @ drops)[..., 0]
    return moves
