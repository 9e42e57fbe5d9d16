"""MuJoCo's contacts and joint limits over many physics steps, as one table."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import mujoco
import numpy as np

_PYRAMIDAL = mujoco.mjtConstraint.mjCNSTR_CONTACT_PYRAMIDAL.value
_FIRST_CONTACT = mujoco.mjtConstraint.mjCNSTR_CONTACT_FRICTIONLESS.value
_ACTIVE = mujoco.mjtConstraintState.mjCNSTRSTATE_QUADRATIC.value


class Constraints(NamedTuple):
    """The rows and the contacts of one physics step."""

    jacobian: np.ndarray
    weight: np.ndarray
    force: np.ndarray
    state: np.ndarray
    spring: np.ndarray
    depth: np.ndarray
    kind: np.ndarray
    contact: np.ndarray
    points: np.ndarray
    geoms: np.ndarray
    normals: np.ndarray

    @classmethod
    def of(cls, data: mujoco.MjData) -> Self:
        contact = data.contact
        return cls(
            data.efc_J.astype(np.float32),
            data.efc_D.copy(),
            data.efc_force.copy(),
            data.efc_state.copy(),
            data.efc_KBIP.copy(),
            data.efc_pos - data.efc_margin,
            data.efc_type.copy(),
            data.efc_id.copy(),
            contact.pos.copy(),
            contact.geom.copy(),
            contact.frame[:, :3].copy(),
        )


class Contacts(NamedTuple):
    """Those that exert a force."""

    steps: int
    step: np.ndarray
    slot: np.ndarray
    geoms: np.ndarray
    """[contacts, 2]"""
    points: np.ndarray
    """Halfway between the two surfaces."""
    normals: np.ndarray
    """From the first geom to the second."""
    depths: np.ndarray
    """The distance between them, less their margins."""
    forces: np.ndarray
    """On the second geom."""
    damping: np.ndarray
    rows: np.ndarray
    """The numbers of the rows that belong to contacts."""
    of_row: np.ndarray
    directions: np.ndarray
    """For each of those rows, its contact and the direction of its force."""

    def by_step(self, values: np.ndarray) -> np.ndarray:
        """[steps, slots * lines, columns] from `values` [contacts, lines, columns], and zeros."""
        return _by_step(values, self.steps, self.step, self.slot)


class Rows(NamedTuple):
    """The rows that exert a force, which is -weight * (J a + damping * J v + stiffness * depth)."""

    steps: int
    step: np.ndarray
    slot: np.ndarray
    """Each one's number within its step."""
    jacobian: np.ndarray
    normal: np.ndarray
    """The Jacobian of the depth."""
    weight: np.ndarray
    stiffness: np.ndarray
    damping: np.ndarray
    contacts: Contacts | None

    def by_step(self, values: np.ndarray) -> np.ndarray:
        """[steps, slots, ...] the rows' `values`, and zeros elsewhere."""
        return _by_step(values, self.steps, self.step, self.slot)


def active_rows(steps: Sequence[Constraints | None], nv: int, roots: np.ndarray) -> Rows | None:
    """`roots` [geoms] is the first degree of freedom of each one's tree, or -1 in the world."""
    found = {step: rows for step, rows in enumerate(steps) if rows}
    if not found:
        return None
    rows = Constraints(*map(np.concatenate, zip(*found.values(), strict=True)))
    if not len(active := np.flatnonzero(rows.state == _ACTIVE)):
        return None
    heights, touches = np.array([(len(each.kind), len(each.points)) for each in found.values()]).T
    step = np.repeat(list(found), heights)[active]

    # A friction pyramid's edges come in opposite pairs, whose mean is the contact's normal.
    edge, jacobians = rows.kind == _PYRAMIDAL, rows.jacobian.reshape(-1, nv)
    opposite = active + (edge * (2 * (np.cumsum(edge) % 2) - 1))[active]
    jacobian = jacobians[active]
    # The impedance rises with the depth, and takes the weight and the spring with it.
    weight, force = rows.weight[active], rows.force[active]
    stiffness, damping, impedance, slope = rows.spring[active].T
    stiffness = stiffness * (impedance + slope * rows.depth[active])
    stiffness -= force / weight * slope / (impedance * (1 - impedance))

    numbers = np.array([weight, stiffness, damping], np.float32)
    normal, contacts = (jacobian + jacobians[opposite]) / 2, None
    if len(touching := np.flatnonzero(rows.kind[active] >= _FIRST_CONTACT)):
        own = active[touching]
        ids = (np.repeat(np.cumsum(touches) - touches, heights) + rows.contact)[own]
        directions = _directions(jacobian[touching], roots[rows.geoms[ids]], rows.normals[ids])
        used, first, of_row = np.unique(ids, return_index=True, return_inverse=True)
        contacts = Contacts(
            len(steps),
            step[touching[first]],
            _slots(step[touching[first]]),
            rows.geoms[used],
            rows.points[used],
            rows.normals[used].astype(np.float32),
            rows.depth[own[first]].astype(np.float32),
            np.add.reduceat(rows.force[own, None] * directions, first).astype(np.float32),
            numbers[2, touching[first]],
            touching,
            of_row,
            directions,
        )
    weight, stiffness, damping = numbers
    return Rows(
        len(steps), step, _slots(step), jacobian, normal, weight, stiffness, damping, contacts
    )


def _directions(jacobians: np.ndarray, roots: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """A row's entries for the root of a tree are the direction of its force on that tree.

    Within one tree they cancel, but there the limbs have no friction.
    """
    columns = roots.max(axis=1, keepdims=True) + np.arange(3)
    signs = np.sign(np.diff(roots))
    found = np.where(signs, signs * np.take_along_axis(jacobians, columns, axis=1), normals)
    return found.astype(np.float32)


def _slots(step: np.ndarray) -> np.ndarray:
    return np.arange(len(step)) - np.searchsorted(step, step)


def _by_step(values: np.ndarray, steps: int, step: np.ndarray, slot: np.ndarray) -> np.ndarray:
    table = np.zeros((steps, slot.max() + 1, *values.shape[1:]), np.float32)
    table[step, slot] = values
    return table.reshape(steps, -1, values.shape[-1])
