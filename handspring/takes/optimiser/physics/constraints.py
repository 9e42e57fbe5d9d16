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
        )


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
    force: np.ndarray
    depth: np.ndarray
    points: np.ndarray
    geoms: np.ndarray
    """[rows, 2] those in contact. A row that is no contact's has geom 0 twice."""

    def by_step(self, values: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """[steps, slots, ...] the `values` of these `rows`, and zeros elsewhere."""
        table = np.zeros((self.steps, self.slot.max() + 1, values.shape[1]), np.float32)
        table[self.step[rows], self.slot[rows]] = values
        return table


def active_rows(steps: Sequence[Constraints | None], nv: int) -> Rows | None:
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

    points, geoms = np.zeros((len(active), 3)), np.zeros((len(active), 2), int)
    touching = rows.kind[active] >= _FIRST_CONTACT
    contacts = (np.repeat(np.cumsum(touches) - touches, heights) + rows.contact)[active[touching]]
    points[touching], geoms[touching] = rows.points[contacts], rows.geoms[contacts]
    slot, normal = (
        np.arange(len(step)) - np.searchsorted(step, step),
        (jacobian + jacobians[opposite]) / 2,
    )
    numbers = weight, stiffness, damping, force, rows.depth[active]
    weight, stiffness, damping, force, depth = np.array(numbers, np.float32)
    return Rows(
        len(steps),
        step,
        slot,
        jacobian,
        normal,
        weight,
        stiffness,
        damping,
        force,
        depth,
        points,
        geoms,
    )
