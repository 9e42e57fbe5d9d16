"""How the state at each knot depends on the state and the control at the knot before.

With its active constraints fixed, one step of MuJoCo solves

    inverse_dynamics(q, v, a) = servos(q, v, u) + J' D (aref(q, v) - J a)

for the acceleration a. Differentiating that equation costs a small part of what finite differences
do. Spatial vectors are MuJoCo's: angular part first, in world axes, about each tree's centre of
mass. Single precision is enough for a search direction, and twice as fast.
"""

import numpy as np
from scipy.linalg import lapack

from handspring.optimiser.physics.constraints import active_rows
from handspring.optimiser.physics.contacts import ContactTerms
from handspring.optimiser.physics.rollout import Simulator, Trace
from handspring.optimiser.physics.spatial import (
    Motion,
    coriolis,
    cross_force,
    cross_motion,
    crossings,
    momentum,
)


class Differentiator:
    def __init__(self, simulator: Simulator) -> None:
        self._simulator, self._layout = simulator, simulator.layout
        model, nv = simulator.model, simulator.model.nv
        rows, columns = np.repeat(np.arange(nv), model.M_rownnz), model.M_colind
        self._mass_entries = rows * nv + columns, columns * nv + rows
        self._roots = model.body_dofadr[model.body_rootid[model.geom_bodyid]]
        self._contacts = ContactTerms(simulator)
        self._before = self._layout.before.astype(np.float32)
        self._after = self._before.T.copy()
        self._carried = self._layout.carried.astype(np.float32)

    def transitions(self, trace: Trace) -> np.ndarray:
        """[knots, 2 nv, 3 nv] the next (pose, velocity) by this (pose, velocity, control)."""
        simulator, layout, nv = self._simulator, self._layout, self._layout.nv
        knots, substeps, step = len(trace.controls), trace.substeps, simulator.model.opt.timestep
        records = trace.records[:-1].astype(np.float32)
        qvel = simulator.split(trace.states)[1]
        axes, masses = (simulator.field(records, name).T.copy() for name in ("cdof", "cinert"))
        motion = self._motion(
            axes, qvel[:-1].T.astype(np.float32), simulator.field(records, "qacc").T
        )

        inertia = np.zeros((len(records), nv * nv), np.float32)
        for entries in self._mass_entries:
            inertia[:, entries] = simulator.field(records, "M")
        inertia = inertia.reshape(-1, nv, nv)
        forces = self._servos(trace)
        self._constraints(trace, motion, inertia, forces)
        self._bodies(motion, masses, forces, simulator.gravity(trace))

        gains = (_inverse(inertia) * np.float32(step) @ forces).reshape(knots, substeps, nv, -1)
        turns = layout.crossing(qvel[1:] * step).reshape(knots, substeps, nv, nv)
        chained = np.tile(np.eye(2 * nv, 3 * nv, dtype=np.float32), (knots, 1, 1))
        pose, speed = chained[:, :nv], chained[:, nv:]
        for index in range(substeps):
            gain = gains[:, index]
            if index:
                speed += gain[..., : 2 * nv] @ chained
                speed[..., 2 * nv :] += gain[..., 2 * nv :]
            else:
                speed += gain
            half = np.float32(step / 2) * speed
            pose += half
            # A quaternion's change is measured in its own frame, which turns during the step.
            half -= turns[:, index] @ pose
            pose += half
        return chained

    def _motion(self, axes: np.ndarray, qvel: np.ndarray, qacc: np.ndarray) -> Motion:
        carrier = self._before @ (velocity := axes * qvel)
        return Motion(qvel, qacc, axes, velocity, axes * qacc, carrier, cross_motion(carrier, axes))

    def _servos(self, trace: Trace) -> np.ndarray:
        """[steps, nv, 3 nv] the servos' and the assist's forces, by pose, velocity and control."""
        layout, nv, dofs = self._layout, self._layout.nv, np.arange(self._layout.nv)
        controls = np.repeat(trace.controls, trace.substeps, axis=0)
        error, wanted = self._simulator.demands(trace)
        forces = np.zeros((len(error), nv, 3 * nv), np.float32)
        forces[:, dofs, dofs] = -layout.stiffness
        forces[:, dofs, nv + dofs] = -layout.damping
        forces[:, dofs, 2 * nv + dofs] = layout.stiffness + layout.assist_units
        # The series of the Jacobians of a rotation's logarithm and exponential.
        balls, unit = layout.spins[layout.driven[layout.spins[:, 0]]], np.eye(3, dtype=np.float32)
        gap, offset = crossings(error[:, balls]), crossings(controls[:, balls])
        even, square = unit + gap @ gap / 12, offset @ offset
        exponential = unit - offset / 2 + square @ (unit / 6 - offset / 24 + square / 120)
        rows, columns, stiffness = balls[:, :, None], balls[:, None], layout.stiffness[balls, None]
        forces[:, rows, columns] = stiffness * (gap / 2 - even)
        forces[:, rows, 2 * nv + columns] = stiffness * ((even + gap / 2) @ exponential)

        # At its limit, a torque can still turn, but it cannot grow.
        sizes = np.sqrt(wanted**2 @ layout.same_joint)
        if conditions := self._simulator.conditions:
            most = conditions.strength[trace.steps, None] * layout.torque_limits
        else:
            most = np.broadcast_to(layout.torque_limits, sizes.shape)
        if len(steps := np.flatnonzero((sizes > most).any(axis=1))):
            kept = most[steps] / np.maximum(sizes[steps], most[steps])
            along = ((kept < 1) * wanted[steps] / (sizes[steps] + 1e-9)).astype(np.float32)
            across = (
                np.eye(nv, dtype=np.float32) - along[..., None] * along[:, None] * layout.same_joint
            )
            forces[steps] = kept.astype(np.float32)[..., None] * across @ forces[steps]
        if conditions:
            conditions.soften(layout, forces, trace.steps)
        model = layout.model
        forces[:, dofs, dofs] -= model.jnt_stiffness[model.dof_jntid]
        forces[:, dofs, nv + dofs] -= model.dof_damping
        return forces

    def _constraints(
        self, trace: Trace, motion: Motion, inertia: np.ndarray, forces: np.ndarray
    ) -> None:
        """Adds the constraints' parts to `inertia` and `forces`."""
        nv = self._layout.nv
        if not (rows := active_rows(trace.constraints, nv, self._roots)):
            return
        by_pose = rows.stiffness[:, None] * rows.normal
        if rows.contacts:
            slips, pushes = self._contacts.find(trace.records, motion, rows.contacts)
            by_pose[rows.contacts.rows] += slips
            forces[..., :nv] += pushes
        jacobian = rows.by_step(rows.jacobian)
        weighted = rows.by_step(rows.weight[:, None] * rows.jacobian).transpose(0, 2, 1)
        inertia += weighted @ jacobian
        forces[..., :nv] -= weighted @ rows.by_step(by_pose)
        forces[..., nv : 2 * nv] -= weighted @ (rows.by_step(rows.damping[:, None]) * jacobian)

    def _bodies(
        self, motion: Motion, masses: np.ndarray, forces: np.ndarray, gravity: np.ndarray
    ) -> None:
        """Takes from `forces` the derivatives of inverse dynamics.

        These are the formulas of Singh, Russell and Wensing (2022), as sums over subtrees.
        """
        moves, nv = self._layout.moves, self._layout.nv
        axes, carrier, swept = motion.axes, motion.carrier, motion.swept
        change = motion.acceleration + cross_motion(carrier, motion.velocity)
        swept_twice = cross_motion(self._before @ change - gravity, axes)
        swept_twice += cross_motion(carrier, swept)
        rate = swept + cross_motion(self._carried @ motion.velocity, axes)

        velocity, spin = moves @ motion.velocity, axes[:3]
        force = momentum(masses, moves @ change - gravity)
        force += cross_force(velocity, momentum(masses, velocity))
        drag = (moves.T @ coriolis(masses, velocity)).reshape(6, 3, nv, -1)
        force, masses = moves.T @ force, moves.T @ masses

        by_pose = _times(drag, swept[:3]) + momentum(masses, swept_twice) + cross_force(axes, force)
        by_speed = _times(drag, spin) + momentum(masses, rate)
        felt = _by_step(_times(drag.swapaxes(0, 1), axes), momentum(masses, axes))
        felt, along = felt.transpose(0, 2, 1), _by_step(axes).transpose(0, 2, 1)
        for first, inputs, passed_up in (
            (0, _by_step(swept[:3], swept_twice), by_pose),
            (nv, _by_step(spin, rate), by_speed),
        ):
            part = felt @ inputs * self._carried
            part += along @ _by_step(passed_up) * self._after
            forces[..., first : first + nv] -= part


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ijvn,jvn->ivn", matrices, vectors)


def _by_step(*parts: np.ndarray) -> np.ndarray:
    """[steps, components, nv] from arrays [components, nv, steps]."""
    return np.concatenate(parts).transpose(2, 0, 1).copy()


def _inverse(positive: np.ndarray) -> np.ndarray:
    """The inverses of symmetric positive-definite matrices, which are overwritten."""
    for matrix in positive:
        lapack.spotrf(matrix.T, overwrite_a=True)
        lapack.strtri(matrix.T, overwrite_c=True)
    return positive.transpose(0, 2, 1).copy() @ positive
