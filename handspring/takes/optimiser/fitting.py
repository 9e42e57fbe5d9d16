"""How far each body of a reference must move to rest on its set, and to keep out of it.

The character's build is not the performer's, so a foot may be in a riser, and the hips may hover
over a chair. The solver's derivatives would learn of either only by running into it.
"""

from typing import NamedTuple

import mujoco
import numpy as np

from handspring.motion import rotations
from handspring.motion.sets.figure import spheres_of
from handspring.motion.sets.ground import planes_of, set_geoms
from handspring.takes.optimiser.physics.rollout import Simulator

# Lengths are in metres, on a person.
_SPACING, _CLOSE = 0.03, 0.003
_CLEARANCE, _FAST = 0.012, 0.8  # which a body keeps once it moves at that many m/s
_CLIMBED, _DEEPEST = 0.07, 0.15  # so near the top it goes over, and so deep it is meant to collide
_FOOT_REACH, _SEAT_REACH, _BUTTOCKS, _ANKLE = 0.08, 0.13, 0.13, 0.2
_RESTING = 0.2  # m/s
_UPWARD, _TOUCHING = 0.7, 0.015
_UP = np.array([0, 0, 1.0])


class Misfit(NamedTuple):
    """Arrays over [knots, bodies]."""

    shifts: np.ndarray
    """[..., 3] zero for a body that is well placed."""
    points: np.ndarray
    """[..., 3] the part of the body that each is for."""


class Fitter:
    """For the character whose root is the body `root`. Only fixed props count."""

    def __init__(self, simulator: Simulator, root: int) -> None:
        model, self._field, self._size = simulator.model, simulator.field, simulator.layout.size
        self._seconds, self._count = simulator.substeps * model.opt.timestep, model.nbody
        mujoco.mj_kinematics(model, data := mujoco.MjData(model))
        self._pieces = []
        for geom in np.flatnonzero(set_geoms(model) & (model.geom_bodyid == 0)):
            planes, axes = planes_of(model, geom), data.geom_xmat[geom].reshape(3, 3)
            normals, centre = planes[:, :3] @ axes.T, data.geom_xpos[geom]
            bounds = centre + np.outer([-1, 1], np.abs(axes) @ model.geom_aabb[geom, 3:])
            bounds += axes @ model.geom_aabb[geom, :3]
            self._pieces.append(
                (normals, planes[:, 3] - normals @ centre - model.geom_margin[geom], bounds)
            )

        own = (model.body_rootid[model.geom_bodyid] == root) & (model.geom_contype & 1 > 0)
        shapes = [spheres_of(model, geom, _SPACING * self._size) for geom in np.flatnonzero(own)]
        counts = [len(centres) for centres, _ in shapes]
        self._bodies = np.repeat(model.geom_bodyid[own], counts)
        self._centres = np.vstack([centres for centres, _ in shapes])
        self._radii = np.repeat([radius for _, radius in shapes], counts)
        at_rest = self._locate(simulator.place(model.qpos0[None]))[0]
        heights = (at_rest[:, 2] - self._radii) / self._size
        ends = np.setdiff1d(self._bodies[heights < heights.min() + _ANKLE], model.body_parentid)
        seat = rotations.length(at_rest - data.xpos[root]) < _BUTTOCKS * self._size
        self._bearers = [(self._bodies == end, _FOOT_REACH) for end in ends]
        self._bearers.append((seat, _SEAT_REACH))
        """The spheres of each foot and of the pelvis, and from how high each comes down to rest."""

    def __bool__(self) -> bool:
        return bool(self._pieces)

    def misfit(self, records: np.ndarray) -> Misfit:
        points = self._locate(records)
        gaps, normals, rises = self._nearest(points)
        speeds = rotations.length(np.gradient(points, self._seconds, axis=0)) / self._size
        depths = _CLEARANCE * np.clip(2 * speeds / _FAST - 1, 0, 1) - gaps
        depths[(depths < _CLOSE) | (depths > _DEEPEST)] = 0
        goes_over = (gaps < 0) & (depths > 0) & (rises < _CLIMBED) & (normals[..., 2] < 0.5)
        depths = np.where(goes_over, depths + gaps + rises, depths)
        pushes = depths[..., None] * np.where(goes_over[..., None], _UP, normals)

        shifts, parts = np.zeros((2, len(points), self._count, 3))
        knots = np.arange(len(points))
        for body in np.unique(self._bodies):
            own = np.flatnonzero(self._bodies == body)
            worst = own[depths[:, own].argmax(axis=1)]
            shifts[:, body], parts[:, body] = pushes[knots, worst], points[knots, worst]
        for own, reach in self._bearers:
            above = np.where(own & (normals[..., 2] > _UPWARD), gaps, np.inf)
            gap, lowest = above.min(axis=1), above.argmin(axis=1)
            hovers = (gap > _CLOSE) & (gap < reach) & (speeds[knots, lowest] < _RESTING)
            bodies = np.unique(self._bodies[own])
            at = np.flatnonzero(hovers & ~shifts[:, bodies].any(axis=(1, 2)))[:, None]
            shifts[at, bodies], parts[at, bodies] = -gap[at, None] * _UP, points[at, lowest[at]]
        return Misfit(shifts * self._size, parts)

    def borne(self, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The character's points [knots, points, 3], and which of them rest on top of a prop."""
        gaps, normals, _ = self._nearest(points := self._locate(records))
        return points, (gaps < _TOUCHING) & (normals[..., 2] > _UPWARD)

    def _locate(self, records: np.ndarray) -> np.ndarray:
        origins, turns = (self._field(records, name)[:, self._bodies] for name in ("xpos", "xmat"))
        return origins + np.einsum("npij,pj->npi", turns.reshape(*origins.shape, 3), self._centres)

    def _nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each sphere: its gap from the set, the way out, and how far up it is to the top."""
        flat, radii = points.reshape(-1, 3), np.tile(self._radii, len(points))
        gaps, rises, ways = np.full(len(flat), np.inf), np.zeros(len(flat)), np.zeros(flat.shape)
        reach, whole = _SEAT_REACH * self._size + radii.max(), (flat.min(axis=0), flat.max(axis=0))
        for normals, offsets, (low, high) in self._pieces:
            if (low - reach > whole[1]).any() or (high + reach < whole[0]).any():
                continue
            near = np.flatnonzero(((flat > low - reach) & (flat < high + reach)).all(axis=1))
            heights = flat[near] @ normals.T + offsets
            gap, way, away = heights.max(axis=1), normals[heights.argmax(axis=1)], 0 * flat[near]
            for _ in range(3):  # onto each of the faces that meet at a corner
                beyond = heights - away @ normals.T
                away += np.maximum(beyond.max(axis=1), 0)[:, None] * normals[beyond.argmax(axis=1)]
            outside = gap > 1e-6
            gap[outside] = rotations.length(away[outside])
            way[outside] = away[outside] / gap[outside, None]
            tops = normals[:, 2] > 0.1
            rise = ((radii[near, None] - heights[:, tops]) / normals[tops, 2]).min(
                axis=1, initial=9
            )
            gap -= radii[near]
            rises[near] = np.maximum(rises[near], rise * (gap < 0))
            nearer = gap < gaps[near]
            gaps[near[nearer]], ways[near[nearer]] = gap[nearer], way[nearer]
        gaps, rises = (own.reshape(points.shape[:2]) / self._size for own in (gaps, rises))
        return gaps, ways.reshape(points.shape), rises
