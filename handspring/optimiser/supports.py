"""Stands a reference on its supports, so that the solver aims at something that it can hold.

A retargeted push-up may have its toes 10 cm above the floor. The solver's derivatives know only of
contacts that exist, so it would try to balance on the hands. And where a keyframed pose leans too
far, the nearest possible motion teeters on the edges of its feet. The take is still judged against
the reference as it was. Heights are taken from whatever is below, so a low step is stood on.
"""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from handspring.motion import rotations
from handspring.optimiser.fitting import Fitter
from handspring.optimiser.markers import Markers
from handspring.optimiser.physics.rollout import Simulator

# Lengths are in metres, on a person.
_TOUCHING, _HIGHEST = 0.02, 0.13
_OVERHANG = 0.1  # by which the centre of mass may miss its supports, as leaning mends that much
_MARGIN = 0.02  # by which the centre of pressure keeps inside them
_LEAST_LEAN, _MOST_LEAN = 0.005, 0.15
_SLOW = 0.4  # m/s
_MOMENT = 9  # knots
_FIRMNESS, _STIFFNESS = 100.0, 0.2  # of a support, and of a joint in radians, beside a marker's
_LOWERINGS, _FITTINGS, _BALANCINGS, _CHUNK = 3, 3, 60, 512
_LIMB, _INSISTENCE = 0.08, 3.0  # keeping out of a prop matters more than staying on the floor
_DOWN = np.array([0, 0, -1.0])
_DIRECTIONS = np.exp(2j * np.pi * np.arange(16) / 16).view(float).reshape(-1, 2).T


class Supports:
    """For one of the characters of the simulator's model, by its number."""

    def __init__(self, simulator: Simulator, character: int = 0) -> None:
        self._simulator, self._layout, model = simulator, simulator.layout, simulator.model
        self._root = self._layout.character_roots[character]
        solid = np.unique(model.geom_bodyid[(model.geom_contype | model.geom_conaffinity) > 0])
        self._markers = Markers(simulator, solid[model.body_rootid[solid] == self._root].tolist())
        self._seconds = simulator.substeps * model.opt.timestep
        self._fitter = Fitter(simulator, self._root)

    def stand(self, poses: np.ndarray) -> np.ndarray:
        """`poses` [steps + 1, nq], lowered onto the supports that they need, and balanced there."""
        poses = self._fitted(poses)
        points, centre = self._survey(poses)
        # A mesh is taken for its bounding box, whose corners may be under the floor.
        points[..., 2] -= (sunk := np.minimum(points[..., 2], 0))
        for _ in range(_LOWERINGS):
            if not (drops := self._drops(points, centre)).any():
                break
            poses = self._moved(poses, points, drops[..., None] * _DOWN, drops != 0)
            points, centre = self._survey(poses)
            points[..., 2] -= sunk
        if (leans := self._leans(points, centre, self._on_props(poses))).any():
            poses = self._moved(poses, points, 0 * points, 0 * points[..., 0], leans)
        return self._fitted(poses)

    def _fitted(self, poses: np.ndarray) -> np.ndarray:
        """Out of the set's props, and down onto those that it hovers over."""
        markers, size, aims = self._markers, self._layout.size, None
        bodies = markers.bodies[markers.soles]
        is_long = np.bincount(bodies)[bodies] == 2
        finders = [self._fitter.intrusions] * _FITTINGS + [self._fitter.hoverings]
        for find in finders if self._fitter else []:
            misfits = map(find, records := list(self._records(poses)))
            shifts, parts = (np.vstack(own)[:, bodies] for own in zip(*misfits, strict=True))
            if not (is_moved := rotations.length(shifts) > 0).any():
                continue
            places = np.vstack([markers.locate(own)[:, markers.soles] for own in records])
            aims = np.where(is_moved[..., None], places + shifts, places if aims is None else aims)
            # Of a limb's two ends, the one that is nearer to the prop is moved.
            distances = rotations.length(places - parts) / size
            nearest = np.where(bodies[:, None] == bodies, distances[:, None], np.inf).min(axis=2)
            holds = _INSISTENCE * is_moved * np.exp(is_long * (nearest - distances) / _LIMB)
            points, shifts = self._survey(poses)[0], (aims - places) / size
            poses = self._moved(poses, points, shifts, holds, moment=_MOMENT // 2 + 1)
        return poses

    def _records(self, poses: np.ndarray) -> Iterator[np.ndarray]:
        at_knots = poses[:: self._simulator.substeps]
        return map(self._simulator.place, np.array_split(at_knots, len(at_knots) // _CHUNK + 1))

    def _survey(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At each knot, the underside of each shape's points, and the centre of mass."""
        points, centres = [], []
        for records in self._records(poses):
            places = self._markers.locate(records)
            ground = self._markers.ground(places)
            heights = self._markers.heights(places) - ground
            points.append(np.dstack([places[:, self._markers.soles, :2], heights]))
            centres.append(self._simulator.field(records, "subtree_com")[:, self._root].copy())
            centres[-1][:, 2] -= np.where(heights < _TOUCHING, ground, 0).max(axis=1)
        return np.vstack(points) / self._layout.size, np.vstack(centres) / self._layout.size

    def _on_props(self, poses: np.ndarray) -> np.ndarray | float:
        """The `_reaches` of all that rests on props, as a foot's corners may overhang a step."""
        if not self._fitter:
            return -np.inf
        reaches = [_reaches(*self._fitter.borne(own)) for own in self._records(poses)]
        return np.vstack(reaches) / self._layout.size

    def _drops(self, points: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """[knots, points] how far each must come down.

        A body at rest needs a support on every side of its centre of mass: the lowest one there.
        """
        heights, slow = points[..., 2], self._speeds(points) < _SLOW
        needed, supports = np.zeros(len(points)), np.zeros(heights.shape, bool)
        for direction in _DIRECTIONS.T:
            beside = slow & ((points - centre[:, None])[..., :2] @ direction > -_OVERHANG)
            offered = np.where(beside, heights, np.inf)
            needed = np.maximum(needed, lowest := offered.min(axis=1))
            supports |= offered < lowest[:, None] + _TOUCHING / 2
        hovering = (needed > _TOUCHING) & (needed < _HIGHEST) & (self._speeds(centre) < 2 * _SLOW)
        hovering &= _around(hovering).mean(axis=-1) > 0.5
        return heights * (supports & hovering[:, None] | (heights < -_TOUCHING / 2))

    def _leans(
        self, points: np.ndarray, centre: np.ndarray, on_props: np.ndarray | float
    ) -> np.ndarray:
        """[knots, 2] the least shift of the centre of mass that its supports can bear.

        The body is taken for an inverted pendulum, whose centre of pressure is x - lag * x''.
        """
        gravity = max(-self._layout.model.opt.gravity[2] / self._layout.size, 1e-3)
        lag = np.maximum(centre[:, 2], 0.1) / gravity / self._seconds**2
        padded = np.pad(centre, ((2, 2), (0, 0)), "reflect", reflect_type="odd")
        curvature = (padded[4:] - 2 * centre + padded[:-4]) / 4
        load = 1 + curvature[:, 2] / self._seconds**2 / gravity
        pressure = centre[:, :2] - (lag / np.maximum(load, 0.3))[:, None] * curvature[:, :2]
        touching = points[..., 2] < _TOUCHING * np.where(self._speeds(points) < _SLOW, 3, 1)
        reach = np.maximum(_reaches(points, touching), on_props) - pressure @ _DIRECTIONS - _MARGIN
        # Nothing is asked of a body in the air, or of one that a seat or a wall must be holding.
        free = (_around(reach.min(axis=1)) < -_MOST_LEAN - _MARGIN).any(axis=-1) | (load < 0.3)
        reach[free] = 0
        if (reach >= 0).all():
            return np.zeros((len(centre), 2))

        # The shift of the centre of mass is that of the pressure, blurred by the pendulum.
        pendulum = np.array([np.full(len(lag), -lag.mean()), np.full(len(lag), 1 + 2 * lag.mean())])
        pendulum[1, [0, -1]] -= lag.mean()
        factor = scipy.linalg.cholesky_banded(pendulum), False
        shift = before = np.zeros((len(centre), 2))
        for count in range(_BALANCINGS):
            ahead = shift + count / (count + 3) * (shift - before)
            lean = scipy.linalg.cho_solve_banded(factor, ahead)
            before, shift = shift, ahead - scipy.linalg.cho_solve_banded(factor, lean)
            for _ in range(3):
                beyond = np.maximum(shift @ _DIRECTIONS - reach, 0)
                shift -= beyond @ _DIRECTIONS.T / np.maximum((beyond > 0).sum(1, keepdims=True), 1)
        lean = scipy.linalg.cho_solve_banded(factor, shift)
        sizes = rotations.length(lean)[:, None]
        return lean * np.clip(sizes - _LEAST_LEAN, 0, _MOST_LEAN) / (sizes + 1e-9)

    def _moved(
        self,
        poses: np.ndarray,
        points: np.ndarray,
        shifts: np.ndarray,
        holds: np.ndarray,
        leans: np.ndarray | None = None,
        moment: int = _MOMENT,
    ) -> np.ndarray:
        """By one step of inverse kinematics, in which whatever else is near the ground stays put.

        `holds` [knots, points] says how firmly each point is moved, where a support has 1.
        """
        layout, markers, substeps = self._layout, self._markers, self._simulator.substeps
        moves = np.zeros((len(points), layout.nv))
        wanted = np.flatnonzero((holds if leans is None else leans).any(axis=1))
        for knots in np.array_split(wanted, len(wanted) // _CHUNK + 1):
            records = self._simulator.place(poses[knots * substeps])
            jacobians = markers.jacobians(records, markers.locate(records)) / layout.size
            joints, shapes = jacobians[:, :, markers.joints], jacobians[:, :, markers.soles]
            near = np.clip(
                1 - points[knots, :, 2] / (2 * _TOUCHING if leans is None else _HIGHEST), 0, 1
            )
            firm = np.sqrt(_FIRMNESS) * np.where(holds[knots], holds[knots], near**2)[:, None]
            rows = [(firm[..., None] * shapes).reshape(len(knots), -1, layout.nv)]
            aims = [(firm * shifts[knots].transpose(0, 2, 1)).reshape(len(knots), -1)]
            if leans is not None:
                rows.append(_FIRMNESS * markers.point_masses @ shapes[:, :2])
                aims.append(_FIRMNESS * leans[knots])
            held, joints = np.hstack(rows), joints.reshape(len(knots), -1, layout.nv)
            form = joints.transpose(0, 2, 1) @ joints + _STIFFNESS * np.eye(layout.nv)
            form += held.transpose(0, 2, 1) @ held
            moves[knots] = np.linalg.solve(
                form, held.transpose(0, 2, 1) @ np.hstack(aims)[..., None]
            )[..., 0]
        at, moves = np.arange(len(poses)) / substeps, _around(moves, moment).mean(axis=-1)
        by_step = [np.interp(at, np.arange(len(moves)), column) for column in moves.T]
        return layout.displace(poses, np.transpose(by_step))

    def _speeds(self, places: np.ndarray) -> np.ndarray:
        return rotations.length(np.gradient(places, self._seconds, axis=0))


def _reaches(points: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """[knots, directions] how far those of `points` that are `counted` reach across the floor."""
    along = (np.where(counted, points[..., :2] @ way, -np.inf) for way in _DIRECTIONS.T)
    return np.transpose([own.max(axis=1) for own in along])


def _around(values: np.ndarray, moment: int = _MOMENT) -> np.ndarray:
    """[knots, ..., moment] the values at the knots around each."""
    padding = [(moment // 2,) * 2] + [(0, 0)] * (values.ndim - 1)
    return np.lib.stride_tricks.sliding_window_view(np.pad(values, padding, "edge"), moment, 0)
