"""Capsules that stand in for a body's flesh. They are the shapes that the optimiser knows best."""

from typing import NamedTuple

import numpy as np

from handspring.motion import rotations
from handspring.motion.bodies.flesh import DIRECTIONS
from handspring.motion.retarget.geometry import square_to, unit

_FLAT = 1.35  # flesh that is this much wider than thick gets two capsules
_FLOOR_WEIGHT, _STEADYING, _PASSES = 3.0, 0.05, 8


class Capsules(NamedTuple):
    ends: np.ndarray
    """[capsules, 2, 3]"""
    radius: float


def fit_capsules(
    points: np.ndarray, downs: np.ndarray, depths: np.ndarray, is_foot: bool, thinnest: float
) -> Capsules:
    """One capsule, or two side by side, that reach as far as `points` [N, 3] do in each direction.

    Args:
        downs: [M, 3] the directions in which the body meets the floor. These count for most.
        depths: [M] how far the flesh reaches in those.
        is_foot: Whether it stands on a sole, which must keep its width.
    """
    axes = np.linalg.eigh(np.cov(points.T, bias=True))[1].T[::-1]
    directions = DIRECTIONS
    if is_foot:
        down = unit(np.median(downs, axis=0))
        flat = points - np.outer(points @ down, down)
        ahead = square_to(np.linalg.eigh(np.cov(flat.T, bias=True))[1][:, -1], down)
        axes = np.array([ahead, np.cross(down, ahead), down])
        directions = DIRECTIONS[DIRECTIONS @ down > -0.1]
    along = points @ axes.T
    centre, halves = (along.max(axis=0) + along.min(axis=0)) / 2 @ axes, np.ptp(along, axis=0) / 2
    is_flat = is_foot or halves[1] > _FLAT * halves[2]
    radius = max(halves.min() / 2 if is_foot else halves[2 - (not is_flat) :].mean(), thinnest)
    offsets = np.maximum(halves - radius, 0.1 * radius)[:, None] * axes
    sides = [-1, 1] if is_flat else [0]
    start = np.array([side * offsets[1] + end * offsets[0] for side in sides for end in (-1, 1)])
    start += centre + is_foot * offsets[2]

    # Each direction belongs to the end that reaches furthest along it, as points do in k-means.
    reaches = np.r_[(directions @ points.T).max(axis=1), depths] - radius
    weights = np.repeat(
        [1, _FLOOR_WEIGHT * len(directions) / max(len(downs), 1)], [len(directions), len(downs)]
    )
    is_down = np.arange(len(reaches)) >= len(directions)
    directions, ends = np.r_[directions, downs], start.copy()
    sunk = np.zeros((len(ends), len(reaches)), bool)
    for done in range(_PASSES):
        along = ends @ directions.T
        # An end that has once gone through the floor stays tied to it.
        sunk |= is_down & (along > reaches + 0.1 * radius) & (done > 0)
        for index in range(len(ends)):
            rows = directions.T * weights * ((along.argmax(axis=0) == index) | sunk[index])
            form = rows @ directions + _STEADYING * np.eye(3)
            ends[index] = np.linalg.solve(form, rows @ reaches + _STEADYING * start[index])
    ends = ends.reshape(-1, 2, 3)
    too_short = rotations.length(ends[:, 1] - ends[:, 0]) < 0.1 * radius
    ends[too_short, 1] = ends[too_short, 0] + 0.1 * radius * axes[0]
    return Capsules(ends, float(radius))
