"""Steps MuJoCo through a plan, and records what the costs and the derivatives need."""

from collections.abc import Callable
from dataclasses import dataclass

import mujoco
import numpy as np

from handspring.optimiser.physics.conditions import Conditions
from handspring.optimiser.physics.constraints import Constraints
from handspring.optimiser.physics.layout import Layout

STATE = mujoco.mjtState.mjSTATE_INTEGRATION.value
LEAST_ASSIST = 0.01
"""An assist of fewer body weights than this becomes exactly zero."""
_BLOW_UP_SPEED = 500.0
_FIELDS = ("cdof", "subtree_com", "M", "qacc", "cinert", "xpos", "xquat", "xmat")

Policy = Callable[[int, mujoco.MjData], np.ndarray]
"""Gives the control for a knot, by its number in the rollout, from the state there."""


class Unstable(ArithmeticError):
    """The simulation blew up, and no other controls were left to try."""


@dataclass(frozen=True, eq=False)
class Trace:
    """A simulated stretch. A control is held from one knot to the next, for `substeps` steps."""

    first: int
    """The number of its first knot in the whole take."""
    substeps: int
    controls: np.ndarray
    """[knots, nv]"""
    states: np.ndarray
    """[steps + 1, state] rows of mjSTATE_INTEGRATION."""
    records: np.ndarray
    """[steps + 1, numbers] MuJoCo's derived arrays at each of those states."""
    constraints: list[Constraints | None]

    @property
    def last(self) -> int:
        return self.first + len(self.controls)

    @property
    def steps(self) -> slice:
        """Its physics steps, by their numbers in the whole take."""
        return slice(self.first * self.substeps, self.last * self.substeps)

    def between(self, first: int, last: int) -> "Trace":
        start, end = first - self.first, last - self.first
        steps = slice(start * self.substeps, end * self.substeps)
        rows = slice(steps.start, steps.stop + 1)
        parts = self.controls[start:end], self.states[rows], self.records[rows]
        return Trace(first, self.substeps, *parts, self.constraints[steps])

    def then(self, later: "Trace") -> "Trace":
        return Trace(
            self.first,
            self.substeps,
            np.vstack([self.controls, later.controls]),
            np.vstack([self.states[:-1], later.states]),
            np.vstack([self.records[:-1], later.records]),
            self.constraints + later.constraints,
        )


class Simulator:
    """`targets` [steps, nq] are the poses that the servos aim for when the control is zero."""

    def __init__(
        self,
        layout: Layout,
        targets: np.ndarray,
        substeps: int,
        conditions: Conditions | None = None,
    ) -> None:
        self.layout, self.model, self.substeps = layout, layout.model, substeps
        self.targets, self.data = targets, mujoco.MjData(layout.model)
        self.conditions, self._ctrl = conditions, self.data.ctrl
        self._arrays = [getattr(self.data, name).reshape(-1) for name in _FIELDS]
        edges = np.cumsum([0, *map(len, self._arrays)])
        self._columns = dict(zip(_FIELDS, map(slice, edges, edges[1:]), strict=False))
        self._width, self._state_size = edges[-1], mujoco.mj_stateSize(self.model, STATE)

    def field(self, records: np.ndarray, name: str) -> np.ndarray:
        """[N, ...] one of MjData's arrays, from N records."""
        return records[:, self._columns[name]].reshape(-1, *getattr(self.data, name).shape)

    def split(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The poses and velocities in rows of states, each of which starts with its time."""
        middle = 1 + self.model.nq
        return states[..., 1:middle], states[..., middle : middle + self.model.nv]

    def demands(self, trace: Trace) -> tuple[np.ndarray, np.ndarray]:
        """[steps, nv] the servos' errors, and the torques that they would apply with no limit."""
        layout, (qpos, qvel) = self.layout, self.split(trace.states[:-1])
        targets = self.targets[trace.steps]
        controls = np.repeat(trace.controls, self.substeps, axis=0)
        errors = layout.difference(qpos, layout.displace(targets, controls))
        return errors, layout.stiffness * errors - layout.damping * qvel

    def gravity(self, trace: Trace) -> np.ndarray:
        """[6, 1, steps] as a spatial vector."""
        gravity = np.zeros((6, 1, len(trace.states) - 1), np.float32)
        gravity[3:] = self.model.opt.gravity[:, None, None]
        gravity[5] -= self.conditions.gravity[trace.steps] if self.conditions else 0
        return gravity

    def state_of(self, qpos: np.ndarray, qvel: np.ndarray) -> np.ndarray:
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos, self.data.qvel = qpos, qvel
        state = np.empty(self._state_size)
        mujoco.mj_getState(self.model, self.data, state, STATE)
        return state

    def place(self, poses: np.ndarray) -> np.ndarray:
        """Records of poses, in which only the bodies' places and the joints' axes count."""
        records = np.empty((len(poses), self._width))
        for pose, record in zip(poses, records, strict=True):
            self.data.qpos = pose
            self._record_place(record)
        return records

    def run(self, start: np.ndarray, first: int, knots: int, policy: Policy) -> Trace | None:
        """Simulates from the state `start` at knot `first`. None if the simulation blew up."""
        model, data, layout = self.model, self.data, self.layout
        steps, offset = knots * self.substeps, first * self.substeps
        controls = np.empty((knots, layout.nv))
        states, records = (np.empty((steps + 1, size)) for size in (len(start), self._width))
        constraints: list[Constraints | None] = []
        targets, qvel = self.targets[offset : offset + steps].copy(), data.qvel
        mujoco.mj_setState(model, data, start, STATE)
        for knot, control in enumerate(controls):
            control[:] = policy(knot, data)
            for assist in layout.assists:
                if control[assist] @ control[assist] < LEAST_ASSIST**2:
                    control[assist] = 0
            np.multiply(control, layout.assist_units, out=data.qfrc_applied)
            for step in range(knot * self.substeps, (knot + 1) * self.substeps):
                self.step(targets[step], control, offset + step, states[step])
                np.concatenate(self._arrays, out=records[step])
                constraints.append(Constraints.of(data) if data.nefc else None)
            # MuJoCo resets a diverged simulation by itself, and its clock with it.
            if not qvel @ qvel < _BLOW_UP_SPEED**2 or data.time < states[step, 0]:
                return None
        mujoco.mj_getState(model, data, states[-1], STATE)
        self._record_place(records[-1])
        return Trace(first, self.substeps, controls, states, records, constraints)

    def step(self, target: np.ndarray, control: np.ndarray, step: int, state: np.ndarray) -> None:
        """Takes the step of that number, and puts the state before it in `state`.

        The servos aim at the pose `target`, which is overwritten, moved by `control`.
        """
        mujoco.mj_integratePos(self.model, target, control, 1.0)
        if self.conditions:
            self.conditions.impose(self.layout, self.data, target, step)
        self._ctrl[:] = target[self.layout.ctrl_columns]
        mujoco.mj_getState(self.model, self.data, state, STATE)
        mujoco.mj_step(self.model, self.data)

    def _record_place(self, record: np.ndarray) -> None:
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_comPos(self.model, self.data)
        np.concatenate(self._arrays, out=record)


def stable(trace: Trace | None) -> Trace:
    if trace is None:
        raise Unstable
    return trace
