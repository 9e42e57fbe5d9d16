"""How far each body of a reference must move to rest on its set, and to keep out of it.

The character's build is not the performer's, so a foot may be in a riser, and the hips may hover
over a chair. The solver's derivatives would learn of either only by running into it.
"""

from typing import NamedTuple

import mujoco
import numpy as np
from scipy.ndimage import gaussian_filter1d

from handspring.motion import rotations
from handspring.motion.retarget.geometry import smoothstep
from handspring.motion.sets.figure import spheres_of
from handspring.motion.sets.ground import planes_of, set_geoms
from handspring.optimiser.physics.rollout import Simulator

# Lengths are in metres, on a person.
_SPACING, _CLOSE = 0.03, 0.003
_CLEARANCE, _FAST = 0.012, 0.8  # which a body keeps once it moves at that many m/s
_SHALLOW, _ESCAPES = 0.02, (0.015, 0.025, 0.04, 0.06, 0.085, 0.12)  # deeper is meant to collide
_BUTTOCKS, _ANKLE = 0.13, 0.2
_RESTING = 0.2  # m/s
_UPWARD, _TOUCHING = 0.7, 0.015
_UP = np.array([0, 0, 1.0])
_WAYS = np.vstack(
    [1.5 * _UP, rotations.turn(np.tile([1.0, 0, 0], (8, 1)), np.arange(8) * np.pi / 4)]
)
"""A body would rather go over a prop than round it."""


class _Bearer(NamedTuple):
    reach: float
    """From how high it comes down to rest."""
    press: float
    """How far into the prop it aims. Otherwise the legs would carry a sitter."""
    seconds: float


_FOOT, _SEAT = _Bearer(0.08, 0.0, 0.05), _Bearer(0.13, 0.008, 0.2)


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
        for geom in np.flatnonzero(set_geoms(model) & (model.geom_bodyid == 0)).tolist():
            planes, axes = planes_of(model, geom), data.geom_xmat[geom].reshape(3, 3)
            normals, centre = planes[:, :3] @ axes.T, data.geom_xpos[geom]
            bounds = centre + np.outer([-1, 1], np.abs(axes) @ model.geom_aabb[geom, 3:])
            bounds += axes @ model.geom_aabb[geom, :3] + [[-1], [1]] * model.geom_margin[[geom]]
            self._pieces.append(
                (normals, planes[:, 3] - normals @ centre - model.geom_margin[geom], bounds)
            )

        own = model.body_rootid[model.geom_bodyid] == root
        own &= (model.geom_contype | model.geom_conaffinity) > 0
        shapes = [
            spheres_of(model, geom, _SPACING * self._size) for geom in np.flatnonzero(own).tolist()
        ]
        counts = [len(centres) for centres, _ in shapes]
        self._bodies = np.repeat(model.geom_bodyid[own], counts)
        self._centres = np.vstack([centres for centres, _ in shapes])
        self._radii = np.repeat([radius for _, radius in shapes], counts)
        at_rest = self._locate(simulator.place(model.qpos0[None]))[0]
        heights = (at_rest[:, 2] - self._radii) / self._size
        ends = np.setdiff1d(self._bodies[heights < heights.min() + _ANKLE], model.body_parentid)
        seat = rotations.length(at_rest - data.xpos[root]) < _BUTTOCKS * self._size
        self._bearers = [(self._bodies == end, _FOOT) for end in ends]
        self._bearers.append((seat, _SEAT))
        """The spheres of each foot and of the pelvis."""

    def __bool__(self) -> bool:
        return bool(self._pieces)

    def intrusions(self, records: np.ndarray) -> Misfit:
        """What takes each body out of the props. One that moves fast keeps a little way off."""
        points, gaps, normals, speeds = self._survey(records)
        depths = _CLEARANCE * np.clip(2 * speeds / _FAST - 1, 0, 1) - gaps
        depths[depths < _CLOSE] = 0
        shifts, parts = np.zeros((2, len(points), self._count, 3))
        for body in np.unique(self._bodies):
            own = np.flatnonzero(self._bodies == body)
            worst = np.arange(len(points)), own[depths[:, own].argmax(axis=1)]
            shifts[:, body], parts[:, body] = depths[worst][:, None] * normals[worst], points[worst]
            deep = gaps[worst] < -_SHALLOW
            shifts[deep, body] = self._escapes(points[deep][:, own], self._radii[own])
        return Misfit(shifts * self._size, parts)

    def _escapes(self, points: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """[N, 3] the shortest move that frees each of N places of a body, or zero if none does.

        The nearest face is no guide from deep inside, as another piece may lie behind it.
        """
        found, waiting = np.zeros((len(points), 3)), np.arange(len(points))
        for distance in _ESCAPES:
            if len(waiting):
                tried = points[waiting, None] + distance * self._size * _WAYS[:, None]
                room = self._nearest(tried, radii)[0].min(axis=2)
                free = room.max(axis=1) > -_CLOSE
                found[waiting[free]] = distance * _WAYS[room[free].argmax(axis=1)]
                waiting = waiting[~free]
        return found

    def hoverings(self, records: np.ndarray) -> Misfit:
        """What lets each foot and the pelvis down onto the prop that it rests over."""
        points, gaps, normals, speeds = self._survey(records)
        shifts, parts = np.zeros((2, len(points), self._count, 3))
        for own, bearer in self._bearers:
            bodies = np.unique(self._bodies[own])
            above = np.where(own & (normals[..., 2] > _UPWARD), gaps, np.inf)
            lowest = np.arange(len(points)), above.argmin(axis=1)
            rests = (above[lowest] < bearer.reach) & (speeds[lowest] < _RESTING)
            room = gaps[:, np.isin(self._bodies, bodies)].min(axis=1)
            drops = np.where(rests & (room > -_CLOSE), np.maximum(room, 0) + bearer.press, 0)
            # It comes down gradually, so the drop reaches out to before and after the rest.
            width = bearer.seconds / self._seconds
            total, share = (gaussian_filter1d(1.0 * each, width) for each in (drops, rests))
            drops = total / np.maximum(share, 1e-6) * smoothstep(2 * share)
            drops[drops < _CLOSE / 3] = 0
            shifts[:, bodies] = -drops[:, None, None] * _UP
            parts[:, bodies] = points[:, own].mean(axis=1, keepdims=True)
        return Misfit(shifts * self._size, parts)

    def _survey(self, records: np.ndarray) -> tuple[np.ndarray, ...]:
        points = self._locate(records)
        speeds = rotations.length(np.gradient(points, self._seconds, axis=0)) / self._size
        return points, *self._nearest(points, self._radii), speeds

    def borne(self, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The character's points [knots, points, 3], and which of them rest on top of a prop."""
        points, gaps, normals, _ = self._survey(records)
        return points, (gaps < _TOUCHING) & (normals[..., 2] > _UPWARD)

    def _locate(self, records: np.ndarray) -> np.ndarray:
        origins, turns = (self._field(records, name)[:, self._bodies] for name in ("xpos", "xmat"))
        return origins + np.einsum("npij,pj->npi", turns.reshape(*origins.shape, 3), self._centres)

    def _nearest(self, points: np.ndarray, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each sphere [..., spheres, 3], its gap from the set and the way out."""
        flat = points.reshape(-1, 3)
        gaps, ways = np.full(len(flat), np.inf), np.zeros(flat.shape)
        reach, whole = _SEAT.reach * self._size + radii.max(), (flat.min(axis=0), flat.max(axis=0))
        for normals, offsets, (low, high) in self._pieces:
            if (low - reach > whole[1]).any() or (high + reach < whole[0]).any():
                continue
            bound = rotations.length(flat - np.clip(flat, low, high))
            near = np.flatnonzero((bound < reach) & (bound <= np.maximum(gaps, 0)))
            heights = flat[near] @ normals.T + offsets
            gap, way, away = heights.max(axis=1), normals[heights.argmax(axis=1)], 0 * flat[near]
            for _ in range(3):  # onto each of the faces that meet at a corner
                beyond = heights - away @ normals.T
                away += np.maximum(beyond.max(axis=1), 0)[:, None] * normals[beyond.argmax(axis=1)]
            outside = gap > 1e-6
            gap[outside] = rotations.length(away[outside])
            way[outside] = away[outside] / gap[outside, None]
            gap[outside] = np.maximum(gap[outside], bound[near[outside]])
            nearer = gap < gaps[near]
            gaps[near[nearer]], ways[near[nearer]] = gap[nearer], way[nearer]
        return (gaps.reshape(points.shape[:-1]) - radii) / self._size, ways.reshape(points.shape)
