"""What a trajectory costs: how far it is from the reference, and how much help it takes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from handspring.motion import rotations
from handspring.optimiser.markers import Markers
from handspring.optimiser.meeting import hand_pairs, nearness
from handspring.optimiser.physics.rollout import LEAST_ASSIST, Simulator, Trace
from handspring.optimiser.settings import Weights

Price = float | np.ndarray
"""Of one body weight of assist: the same at every knot, or [knots, 1]."""

_HUMAN_ANGLES = 31
_MOMENT = 6.0  # knots
_REMEMBERED = 6  # traces
_TOPPLING_SECONDS = 0.3  # the time constant of a person as an inverted pendulum


class Goal(NamedTuple):
    """The state in which a window should end."""

    qpos: np.ndarray
    qvel: np.ndarray
    form: np.ndarray
    """[2 nv, 2 nv] the quadratic form of the errors in those two."""
    opening: tuple[np.ndarray, np.ndarray] | None = None
    """The pose and the velocity in which it should begin, if that matters just as much."""


class Quadratic(NamedTuple):
    """Gauss-Newton models of the cost. Each matrix has the gradient as one more column."""

    states: np.ndarray
    """[knots + 1, 2 nv, 2 nv + 1] by a knot's pose and velocity."""
    steps: np.ndarray
    """[knots, 3 nv, 3 nv + 1] by those and its control, of what happens up to the next knot."""


class _Errors(NamedTuple):
    """One row for each knot of a trace, or for each step between two."""

    places: np.ndarray
    apart: np.ndarray
    pose: np.ndarray
    velocity: np.ndarray
    change: np.ndarray
    heights: np.ndarray
    slips: np.ndarray
    nearness: np.ndarray
    nearness_slope: np.ndarray


class Costs:
    """`poses` and `velocities` are the reference at each knot. `ends` are the hands and feet."""

    def __init__(
        self,
        simulator: Simulator,
        poses: np.ndarray,
        velocities: np.ndarray,
        ends: Sequence[int],
        weights: Weights,
    ) -> None:
        self._simulator, self._layout, self._weights = simulator, simulator.layout, weights
        self.poses, self.velocities = poses, velocities
        self._errors = lru_cache(_REMEMBERED)(self._find_errors)
        self._markers = markers = Markers(simulator, ends)
        layout, records = simulator.layout, simulator.place(poses)
        seconds, joints = simulator.substeps * simulator.model.opt.timestep, markers.joints
        self._places = markers.locate(records)

        # Near the floor a sole should roll and pivot as the reference's does, but never slide.
        soles = self._places[:, markers.soles]
        self._travel = np.diff(soles[..., :2], axis=0) - markers.slides(records)
        self._slide_weights = weights.slide * markers.shares / layout.size / seconds
        # A foot just above the floor feels nothing of it, so it must be told to stand there.
        speeds = rotations.length(np.gradient(soles, seconds, axis=0)) / layout.size
        self._ground = markers.ground(self._places)
        heights = markers.heights(self._places) - self._ground
        resting = _falling(heights / (weights.resting_height * layout.size))
        resting *= _falling(speeds / weights.resting_speed)
        self._rest_weights = weights.rest * resting * markers.shares / layout.size

        # Nothing is asked of a limb that hangs limp.
        slack = simulator.conditions.slack(layout) if simulator.conditions else np.zeros(layout.nv)
        self._followed = followed = ~markers.moved_by(slack)
        self._rest_weights *= followed[markers.soles]
        self._slide_weights *= followed[markers.soles]
        # Each character counts as much as it would alone.
        count = len(layout.character_roots)
        unit = np.diag(followed.astype(float))
        local = weights.local * (unit[joints] - unit[markers.roots]) / np.sqrt(joints.stop / count)
        local *= followed[joints, None]
        world = weights.world * unit[joints] / np.sqrt(joints.stop / count)
        sole = markers.shares[:, None] * unit[markers.soles] / np.sqrt(max(len(ends) / count, 1))
        by_axis = weights.sole, weights.sole, weights.sole_height
        forms = [local.T @ local + world.T @ world + each**2 * sole.T @ sole for each in by_axis]
        self._place_form = (np.array(forms) / layout.size**2).astype(np.float32)
        """[3, markers, markers] the quadratic form of the markers' errors along each axis."""
        self._hands = np.searchsorted(markers.bodies[joints], hand_pairs(layout, ends)).T
        gaps = rotations.length(self._between_hands(self._places)) / layout.size
        self._grips = (weights.grip * nearness(gaps) / layout.size).astype(np.float32)
        """[knots, pairs of hands]"""

        angles = np.isin(layout.dof_roots, layout.character_roots).astype(np.float32)
        angles[layout.assists[:, :3]] = 0
        angles *= count * _HUMAN_ANGLES / angles.sum()
        self._effort_form = weights.effort**2 * angles * layout.driven
        angles[slack > 0] = 0
        self._pose_form = weights.turn**2 * angles
        moved = markers.jacobians(records, self._places)[:, :, joints] / np.float32(layout.size)
        self._centre_jacobians = (markers.mass_shares @ moved).reshape(len(poses), -1, layout.nv)
        moved = (moved * followed[joints, None]).reshape(len(poses), -1, layout.nv)
        self._speed_form = moved.transpose(0, 2, 1) @ moved / (joints.stop / count)
        self._speed_form += np.diag(weights.spin**2 * angles)
        """[knots, nv, nv] gives the mean square speed of the joints, from a velocity."""

        # A tremor that is lost in a sprint is plain to see in a still pose.
        changes = np.sqrt(_squares(self._speed_form[1:], np.diff(velocities, axis=0)))
        usual = blurring(len(changes), _MOMENT) @ changes / seconds
        allowed = seconds * (usual + weights.tremor) / weights.calm
        self._calm = (allowed**-2).astype(np.float32)

    def balance(self, knot: int) -> Goal:
        """To end a window in a state from which the reference can be followed further.

        What must be right is the capture point (Pratt et al. 2006): errors in it grow with time.
        """
        centre = self._centre_jacobians[knot] * self._weights.balance
        rows = np.hstack([centre, _TOPPLING_SECONDS * self._layout.slowness * centre])
        return Goal(self.poses[knot], self.velocities[knot], rows.T @ rows)

    def arrival(
        self, knot: int, qpos: np.ndarray, qvel: np.ndarray, weights: tuple[float, float]
    ) -> Goal:
        """To end a window in just this state, with `weights` per metre and per m/s."""
        scales = np.diag(np.square(weights))
        return Goal(qpos, qvel, np.kron(scales, self._speed_form[knot]))

    def total(self, trace: Trace, goal: Goal, price: Price) -> float:
        missed = self._missed(trace, goal)
        ending = missed @ goal.form @ missed / 2
        if goal.opening:
            missed = self._missed(trace, Goal(*goal.opening, goal.form), 0)
            ending += missed @ goal.form @ missed / 2
        return float(self.tracking(trace).sum() + ending + self._help(trace, price))

    def tracking(self, trace: Trace) -> np.ndarray:
        """[knots] the cost of each step and of where it ends, without the assist's."""
        errors, weights = self._errors(trace), self._weights
        form, apart = self._speed_form[trace.first : trace.last + 1], errors.apart
        states = np.einsum("anp,npa->n", apart.transpose(2, 0, 1) @ self._place_form, apart)
        grips = self._grips[trace.first : trace.last + 1, :, None] * self._between_hands(apart)
        states += (grips**2).sum(axis=(1, 2))
        states += errors.pose**2 @ self._pose_form
        states += weights.speed**2 * _squares(form, errors.velocity)
        rests = self._rest_weights[trace.first : trace.last + 1] * errors.heights
        states += _robust(rests).sum(axis=1)
        steps = self._calm[trace.first : trace.last] * _squares(form[1:], errors.change)
        steps += trace.controls**2 @ self._effort_form
        steps += _robust(errors.nearness * rotations.length(errors.slips)).sum(axis=1)
        steps[0] += weights.opening * states[0] * (not trace.first)
        return (states[1:] + steps) / 2

    def distances(self, trace: Trace) -> tuple[np.ndarray, np.ndarray]:
        """[knots + 1] the joints' mean errors in metres: from their roots, and in the world."""
        apart = self._errors(trace).apart[:, self._markers.joints]
        both = rotations.length(np.array([apart - apart[:, self._markers.roots], apart]))
        local, world = both[..., self._followed[self._markers.joints]].mean(axis=2)
        return local, world

    def toppling(self, trace: Trace, goal: Goal) -> tuple[float, float, float]:
        """The errors at the end in the capture point and in the centre of mass's velocity, and the
        joints' usual speed in the reference."""
        missed, knots = self._missed(trace, goal), slice(trace.first, trace.last)
        place, velocity = missed.reshape(2, -1) @ self._centre_jacobians[trace.last].T
        capture = place + _TOPPLING_SECONDS * self._layout.slowness * velocity
        speed = np.sqrt(_squares(self._speed_form[knots], self.velocities[knots])).mean()
        return float(np.linalg.norm(capture)), float(np.linalg.norm(velocity)), float(speed)

    def quadratic(
        self, trace: Trace, goal: Goal, price: Price, transitions: np.ndarray
    ) -> Quadratic:
        errors, weights, layout = self._errors(trace), self._weights, self._layout
        nv, knots, dofs = layout.nv, len(trace.controls), np.arange(layout.nv)
        form = self._speed_form[trace.first : trace.last + 1]
        jacobians = self._markers.jacobians(trace.records[:: trace.substeps], errors.places)
        soles = jacobians[:, :, self._markers.soles]

        rows = np.empty((*jacobians.shape[:3], nv + 1), np.float32)
        rows[..., :-1], rows[..., -1] = jacobians, errors.apart.transpose(0, 2, 1)
        weighted = (self._place_form @ rows).reshape(knots + 1, -1, nv + 1)
        by_pose = jacobians.reshape(knots + 1, -1, nv).transpose(0, 2, 1) @ weighted
        if (grips := self._grips[trace.first : trace.last + 1, :, None, None]).any():
            held = (grips * self._between_hands(rows.swapaxes(1, 2))).reshape(knots + 1, -1, nv + 1)
            by_pose += held[..., :-1].transpose(0, 2, 1) @ held
        rests = np.dstack([soles[:, 2], errors.heights])
        rests *= self._rest_weights[trace.first : trace.last + 1, :, None]
        rests *= (1 + rests[..., -1:] ** 2) ** -0.25
        by_pose += rests[..., :-1].transpose(0, 2, 1) @ rests
        states = np.zeros((knots + 1, 2 * nv, 2 * nv + 1), np.float32)
        states[:, :nv, :nv] = by_pose[..., :-1]
        states[:, :nv, -1] = by_pose[..., -1] + self._pose_form * errors.pose
        states[:, dofs, dofs] += self._pose_form
        states[:, nv:, nv:-1] = weights.speed**2 * form
        states[:, nv:, -1] = weights.speed**2 * np.einsum("nij,nj->ni", form, errors.velocity)
        states[0] *= weights.opening
        if goal.opening:
            missed = self._missed(trace, Goal(*goal.opening, goal.form), 0)
            states[0] += np.c_[goal.form, goal.form @ missed]
        states[-1] += np.c_[goal.form, goal.form @ self._missed(trace, goal)]

        change = np.empty((knots, nv, 3 * nv + 1), np.float32)
        change[..., :-1], change[..., -1] = transitions[:, nv:], errors.change
        change[:, dofs, nv + dofs] -= 1
        slides = self._slides(errors, soles, transitions[:, :nv])
        weighted = np.hstack(
            [self._calm[trace.first : trace.last, None, None] * form[1:] @ change, slides]
        )
        steps = np.hstack([change, slides])[..., :-1].transpose(0, 2, 1) @ weighted

        # The assist costs its length, not its square, which is what takes a small one to zero.
        curvature = np.tile(self._effort_form, (knots, 1))
        sizes = np.maximum(layout.assist_sizes(trace.controls), LEAST_ASSIST)
        curvature[:, layout.assists] = (price / sizes + weights.spread)[..., None]
        steps[:, 2 * nv + dofs, 2 * nv + dofs] += curvature
        steps[:, 2 * nv :, -1] += curvature * trace.controls
        return Quadratic(states, steps)

    def _between_hands(self, values: np.ndarray) -> np.ndarray:
        """[N, pairs, ...] the differences of `values` [N, markers, ...] between two characters."""
        return values[:, self._hands[0]] - values[:, self._hands[1]]

    def _help(self, trace: Trace, price: Price) -> float:
        sizes = self._layout.assist_sizes(trace.controls)
        return float((price * sizes + self._weights.spread * sizes**2 / 2).sum())

    def _missed(self, trace: Trace, goal: Goal, step: int = -1) -> np.ndarray:
        qpos, qvel = self._simulator.split(trace.states[step])
        missed = np.r_[qvel, qvel - goal.qvel]
        self._layout.subtract(qpos, goal.qpos, out=missed[: len(qvel)])
        return missed

    def _slides(self, errors: _Errors, jacobians: np.ndarray, next_pose: np.ndarray) -> np.ndarray:
        """[knots, rows, 3 nv + 1] each sole point's slip by the step's variables, and its value."""
        near, nv = np.flatnonzero(errors.nearness.any(axis=0)), self._layout.nv
        nearness, slope = errors.nearness[:, None, near], errors.nearness_slope[:, None, near]
        slips, jacobians = errors.slips[:, near].transpose(0, 2, 1), jacobians[:, :, near]
        values = nearness * slips
        robust = (1 + (values**2).sum(axis=1, keepdims=True)) ** -0.25
        along = (robust * nearness * self._slide_weights[near]).astype(np.float32)[..., None]
        upwards = (robust * slope * slips / 2).astype(np.float32)[..., None]
        shape = len(slips), 2 * len(near), nv
        after = (along * jacobians[1:, :2] + upwards * jacobians[1:, 2:]).reshape(shape)
        before = (upwards * jacobians[:-1, 2:] - along * jacobians[:-1, :2]).reshape(shape)
        rows = np.empty((*shape[:2], 3 * nv + 1), np.float32)
        rows[..., :-1], rows[..., -1] = after @ next_pose, (robust * values).reshape(shape[:2])
        rows[..., :nv] += before
        return rows

    def _find_errors(self, trace: Trace) -> _Errors:
        knots, markers = slice(trace.first, trace.last + 1), self._markers
        qpos, qvel = self._simulator.split(trace.states[:: trace.substeps])
        places = markers.locate(trace.records[:: trace.substeps])
        heights = markers.heights(places) - self._ground[knots]
        near = self._weights.near * self._layout.size
        moves = np.diff(places[:, markers.soles, :2], axis=0)
        raised = np.clip((heights[1:] + heights[:-1]) / 2 / near, 0, 1)
        return _Errors(
            places,
            places - self._places[knots],
            self._layout.difference(self.poses[knots], qpos),
            qvel - self.velocities[knots],
            np.diff(qvel - self._weights.liveliness * self.velocities[knots], axis=0),
            (heights + self._weights.press).astype(np.float32),
            (moves - self._travel[trace.first : trace.last]) * self._slide_weights[:, None],
            _falling(raised),
            6 * raised * (raised - 1) / near,
        )


def blurring(count: int, width: float) -> np.ndarray:
    """The matrix that takes the mean of each number's neighbours, with Gaussian weights."""
    weights = np.exp(-(((np.arange(count)[:, None] - np.arange(count)) / width) ** 2) / 2)
    return weights / weights.sum(axis=1, keepdims=True)


def _robust(errors: np.ndarray) -> np.ndarray:
    """The square of a small error, which grows only linearly beyond 1."""
    return 2 * (np.hypot(errors, 1) - 1)


def _falling(values: np.ndarray) -> np.ndarray:
    """Goes smoothly from 1 at 0 to 0 at 1."""
    values = np.clip(values, 0, 1)
    return 1 - values**2 * (3 - 2 * values)


def _squares(forms: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ni,ni->n", (forms @ vectors.astype(np.float32)[..., None])[..., 0], vectors)
