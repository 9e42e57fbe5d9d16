"""Stands a reference on its supports, so that the solver aims at something that it can hold.

A retargeted push-up may have its toes 10 cm above the floor. The solver's derivatives know only of
contacts that exist, so it would try to balance on the hands. And where a keyframed pose leans too
far, the nearest possible motion teeters on the edges of its feet. The take is still judged against
the reference as it was.
"""

import numpy as np
import scipy.linalg

from handspring.motion import rotations
from handspring.takes.optimiser.markers import Markers
from handspring.takes.optimiser.physics.rollout import Simulator

# Lengths are in metres, on a person.
_TOUCHING, _HIGHEST = 0.02, 0.13
_OVERHANG = 0.1  # by which the centre of mass may miss its supports, as leaning mends that much
_MARGIN = 0.02  # by which the centre of pressure keeps inside them
_LEAST_LEAN, _MOST_LEAN = 0.005, 0.15
_SLOW = 0.4  # m/s
_MOMENT = 9  # knots
_FIRMNESS, _STIFFNESS = 100.0, 0.2  # of a support, and of a joint in radians, beside a marker's
_LOWERINGS, _BALANCINGS, _CHUNK = 3, 60, 512
_DIRECTIONS = np.exp(2j * np.pi * np.arange(16) / 16).view(float).reshape(-1, 2).T


class Supports:
    """For the first character of the simulator's model."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator, self._layout, model = simulator, simulator.layout, simulator.model
        self._root = self._layout.character_roots[0]
        solid = np.unique(model.geom_bodyid[(model.geom_contype | model.geom_conaffinity) > 0])
        self._markers = Markers(simulator, solid[model.body_rootid[solid] == self._root].tolist())
        self._seconds = simulator.substeps * model.opt.timestep

    def stand(self, poses: np.ndarray) -> np.ndarray:
        """`poses` [steps + 1, nq], lowered onto the supports that they need, and balanced there."""
        points, centre = self._survey(poses)
        # A mesh is taken for its bounding box, whose corners may be under the floor.
        points[..., 2] -= (sunk := np.minimum(points[..., 2], 0))
        for _ in range(_LOWERINGS):
            if not (drops := self._drops(points, centre)).any():
                break
            poses = self._moved(poses, points, drops)
            points, centre = self._survey(poses)
            points[..., 2] -= sunk
        if (leans := self._leans(points, centre)).any():
            poses = self._moved(poses, points, np.zeros(points.shape[:2]), leans)
        return poses

    def _survey(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At each knot, the underside of each shape's points, and the centre of mass."""
        at_knots, points, centres = poses[:: self._simulator.substeps], [], []
        for first in range(0, len(at_knots), _CHUNK):
            records = self._simulator.place(at_knots[first : first + _CHUNK])
            places = self._markers.locate(records)
            points.append(
                np.dstack([places[:, self._markers.soles, :2], self._markers.heights(places)])
            )
            centres.append(self._simulator.field(records, "subtree_com")[:, self._root].copy())
        return np.vstack(points) / self._layout.size, np.vstack(centres) / self._layout.size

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

    def _leans(self, points: np.ndarray, centre: np.ndarray) -> np.ndarray:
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
        reaches = [
            np.where(touching, points[..., :2] @ way, -np.inf).max(1) for way in _DIRECTIONS.T
        ]
        reach = np.transpose(reaches) - pressure @ _DIRECTIONS - _MARGIN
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
        drops: np.ndarray,
        leans: np.ndarray | None = None,
    ) -> np.ndarray:
        """By one step of inverse kinematics, in which whatever is near the floor stays put."""
        layout, markers, substeps = self._layout, self._markers, self._simulator.substeps
        moves = np.zeros((len(points), layout.nv))
        wanted = np.flatnonzero((drops if leans is None else leans).any(axis=1))
        for knots in np.array_split(wanted, len(wanted) // _CHUNK + 1):
            records = self._simulator.place(poses[knots * substeps])
            jacobians = markers.jacobians(records, markers.locate(records)) / layout.size
            joints, shapes = jacobians[:, :, markers.joints], jacobians[:, :, markers.soles]
            near = np.clip(
                1 - points[knots, :, 2] / (2 * _TOUCHING if leans is None else _HIGHEST), 0, 1
            )
            firm = np.sqrt(_FIRMNESS) * np.where(drops[knots], 1, near**2)[:, None, :, None]
            rows = [(firm * shapes).reshape(len(knots), -1, layout.nv)]
            aims = [
                np.hstack(
                    [np.zeros((len(knots), 2 * firm.shape[2])), -drops[knots] * firm[:, 0, :, 0]]
                )
            ]
            if leans is not None:
                rows.append(_FIRMNESS * markers.point_masses @ shapes[:, :2])
                aims.append(_FIRMNESS * leans[knots])
            held, joints = np.hstack(rows), joints.reshape(len(knots), -1, layout.nv)
            form = joints.transpose(0, 2, 1) @ joints + _STIFFNESS * np.eye(layout.nv)
            form += held.transpose(0, 2, 1) @ held
            moves[knots] = np.linalg.solve(
                form, held.transpose(0, 2, 1) @ np.hstack(aims)[..., None]
            )[..., 0]
        at, moves = np.arange(len(poses)) / substeps, _around(moves).mean(axis=-1)
        by_step = [np.interp(at, np.arange(len(moves)), column) for column in moves.T]
        return layout.displace(poses, np.transpose(by_step))

    def _speeds(self, places: np.ndarray) -> np.ndarray:
        return rotations.length(np.gradient(places, self._seconds, axis=0))


def _around(values: np.ndarray) -> np.ndarray:
    """[knots, ..., moment] the values at the knots around each."""
    padding = [(_MOMENT // 2,) * 2] + [(0, 0)] * (values.ndim - 1)
    return np.lib.stride_tricks.sliding_window_view(np.pad(values, padding, "edge"), _MOMENT, 0)
