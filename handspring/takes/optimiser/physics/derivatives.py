"""How the state at each knot depends on the state and the control at the knot before.

With its active constraints fixed, one step of MuJoCo solves

    inverse_dynamics(q, v, a) = servos(q, v, u) + J' D (aref(q, v) - J a)

for the acceleration a. Differentiating that equation costs a small part of what finite differences
do. Spatial vectors are MuJoCo's: angular part first, in world axes, about each tree's centre of
mass. Single precision is enough for a search direction, and twice as fast.
"""

from typing import NamedTuple

import mujoco
import numpy as np
from scipy.linalg import lapack

from handspring.takes.optimiser.physics.constraints import Rows, active_rows
from handspring.takes.optimiser.physics.rollout import Simulator, Trace
from handspring.takes.optimiser.physics.spatial import (
    coriolis,
    cross,
    cross_force,
    cross_motion,
    crossings,
    momentum,
)

_ROUND = mujoco.mjtGeom.mjGEOM_SPHERE.value, mujoco.mjtGeom.mjGEOM_CAPSULE.value


class _Motion(NamedTuple):
    """Spatial vectors [6, nv, steps] for each degree of freedom."""

    axes: np.ndarray
    velocity: np.ndarray
    """Each axis times its speed."""
    acceleration: np.ndarray
    """Each axis times its acceleration."""
    carrier: np.ndarray
    """The velocity of the body that the joint is mounted on."""
    swept: np.ndarray
    """How fast that turns the axis."""


class Differentiator:
    def __init__(self, simulator: Simulator) -> None:
        self._simulator, self._layout = simulator, simulator.layout
        model, nv = simulator.model, simulator.model.nv
        rows, columns = np.repeat(np.arange(nv), model.M_rownnz), model.M_colind
        self._mass_entries = rows * nv + columns, columns * nv + rows
        self._radii = np.where(np.isin(model.geom_type, _ROUND), model.geom_size[:, 0], 0).astype(
            np.float32
        )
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
        loads = self._constraints(trace, motion, inertia, forces)
        self._bodies(motion, masses, loads, forces, simulator.gravity(trace))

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

    def _motion(self, axes: np.ndarray, qvel: np.ndarray, qacc: np.ndarray) -> _Motion:
        carrier = self._before @ (velocity := axes * qvel)
        return _Motion(axes, velocity, axes * qacc, carrier, cross_motion(carrier, axes))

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
        self, trace: Trace, motion: _Motion, inertia: np.ndarray, forces: np.ndarray
    ) -> np.ndarray:
        """Adds the constraints' parts to `inertia` and `forces`, and returns `_contacts`."""
        nv = self._layout.nv
        if not (rows := active_rows(trace.constraints, nv)):
            return np.zeros((15, nv, len(inertia)), np.float32)
        by_pose = rows.by_step(rows.stiffness[:, None] * rows.normal)
        loads = self._contacts(trace, motion, rows, by_pose)
        jacobian = rows.by_step(rows.jacobian)
        weighted = rows.by_step(rows.weight[:, None] * rows.jacobian).transpose(0, 2, 1)
        inertia += weighted @ jacobian
        forces[..., :nv] -= weighted @ by_pose
        forces[..., nv : 2 * nv] -= weighted @ (rows.by_step(rows.damping[:, None]) * jacobian)
        return loads

    def _contacts(
        self, trace: Trace, motion: _Motion, rows: Rows, by_pose: np.ndarray
    ) -> np.ndarray:
        """Adds to `by_pose` how the Jacobians of contacts change with the pose.

        The other side of a contact is taken to be flat and still, and a body's contacts with
        itself are left out.

        Returns:
            [15, nv, steps] sums over the contacts that each degree of freedom carries: the forces,
            their moments about the shapes' centres, and their outer products with those centres.
        """
        layout, model = self._layout, self._layout.model
        loads = np.zeros((len(by_pose), 15, layout.nv), np.float32)
        centres = self._simulator.field(trace.records, "subtree_com")
        quickened = cross_motion(self._before @ motion.acceleration, motion.axes)
        turning = _by_step(quickened, motion.swept, motion.axes[:3])
        velocity, acceleration = layout.moves @ motion.velocity, layout.moves @ motion.acceleration
        for root, root_body in zip(layout.roots, layout.root_bodies, strict=True):
            own = model.body_rootid[model.geom_bodyid[rows.geoms]] == root_body
            at = np.flatnonzero(own[:, 0] != own[:, 1])
            geom, step, rate = rows.geoms[at][own[at]], rows.step[at], rows.damping[at]
            body = model.geom_bodyid[geom]
            # A row's entries for a tree's root are the direction of its force on that tree.
            direction = rows.jacobian[at, root : root + 3].T
            point = (rows.points[at] - centres[step, root_body]).T.astype(np.float32)
            # A round shape rolls, so it is its centre that the body carries along.
            # The point itself is halfway between the two surfaces.
            normal = rows.normal[at, root : root + 3].T
            inwards = (self._radii[geom] + rows.depth[at] / 2) * normal
            centre, rolling = point + inwards, cross(direction, inwards)
            moving = acceleration[:, body, step] + rate * velocity[:, body, step]
            lever = cross(moving[3:] + cross(moving[:3], centre), direction)
            lever += cross(moving[:3], rolling)
            wrench = np.vstack([cross(point, direction), direction])
            moves = rows.by_step(layout.moves[body], at)
            terms = rows.by_step(np.vstack([wrench, rate * wrench, lever]).T, at)
            by_pose += moves * (terms @ turning)
            sinking = (moving[:3] * cross(direction, normal)).sum(axis=0) / 2
            by_pose[step, rows.slot[at]] += sinking[:, None] * rows.normal[at]
            load = rows.force[at] * np.vstack([direction, rolling, *(centre[:, None] * direction)])
            loads += rows.by_step(load.T, at).transpose(0, 2, 1) @ moves
        return loads.transpose(1, 2, 0).copy()

    def _bodies(
        self,
        motion: _Motion,
        masses: np.ndarray,
        loads: np.ndarray,
        forces: np.ndarray,
        gravity: np.ndarray,
    ) -> None:
        """Takes from `forces` the derivatives of inverse dynamics, less the contact forces.

        These are the formulas of Singh, Russell and Wensing (2022), as sums over subtrees.
        """
        moves, nv, (axes, _, _, carrier, swept) = self._layout.moves, self._layout.nv, motion
        change = motion.acceleration + cross_motion(carrier, motion.velocity)
        swept_twice = cross_motion(self._before @ change - gravity, axes)
        swept_twice += cross_motion(carrier, swept)
        rate = swept + cross_motion(self._carried @ motion.velocity, axes)

        velocity, spin = moves @ motion.velocity, axes[:3]
        force = momentum(masses, moves @ change - gravity)
        force += cross_force(velocity, momentum(masses, velocity))
        drag = (moves.T @ coriolis(masses, velocity)).reshape(6, 3, nv, -1)
        force, masses = moves.T @ force, moves.T @ masses

        push, moment, spread = loads[:3], loads[3:6], loads[6:].reshape(3, 3, nv, -1)
        bent = cross(axes[3:], push) + _times(spread, spin) - np.trace(spread) * spin
        by_pose = _times(drag, swept[:3]) + momentum(masses, swept_twice) + cross_force(axes, force)
        by_pose[:3] -= bent
        by_speed = _times(drag, spin) + momentum(masses, rate)
        bent += cross(spin, moment)
        felt = _by_step(_times(drag.swapaxes(0, 1), axes), momentum(masses, axes), -bent)
        felt, along = felt.transpose(0, 2, 1), _by_step(axes).transpose(0, 2, 1)
        for first, inputs, passed_up in (
            (0, _by_step(swept[:3], swept_twice, spin), by_pose),
            (nv, _by_step(spin, rate), by_speed),
        ):
            part = felt[..., : inputs.shape[1]] @ inputs * self._carried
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
