"""What a take's direction changes from one physics step to the next.

The model never changes. A weak or a limp joint has its servo aimed so that it gives just the torque
that is wanted, and pushes and any change of gravity are applied forces. All of that is in MuJoCo's
state, so a directed take replays as any other does.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import mujoco
import numpy as np

from handspring.optimiser.physics.layout import Layout
from handspring.optimiser.physics.ranges import Ranges

# These are shares of a servo's own gains, and keep inside the margin that makes it stable.
_LIMP_DAMPING, _LIGAMENT_STIFFNESS, _LIGAMENT_DAMPING = 0.07, 4.0, 0.6
_REBOUND = 5.0  # rad/s: a ligament pushes a joint back no faster


class Push(NamedTuple):
    steps: range
    body: int
    force: np.ndarray


@dataclass(frozen=True)
class Conditions:
    """Each array has a row for each physics step."""

    strength: np.ndarray
    """The share of the model's torque limits that may be used."""
    limpness: np.ndarray
    """[steps, nv] from 0 to 1."""
    gravity: np.ndarray
    """How much there is beyond the model's, in m/s²."""
    unaided: np.ndarray
    """Whether the assist is forbidden."""
    ranges: Ranges
    pushes: tuple[Push, ...] = ()

    @classmethod
    def plain(cls, steps: int, nv: int, ranges: Ranges) -> Self:
        zeros = np.zeros(steps)
        return cls(zeros + 1, np.zeros((steps, nv)), zeros, zeros > 0, ranges)

    def between(self, steps: slice) -> Self:
        arrays = self.strength, self.limpness, self.gravity, self.unaided
        pushes = tuple(
            push._replace(
                steps=range(push.steps.start - steps.start, push.steps.stop - steps.start)
            )
            for push in self.pushes
            if push.steps.stop > steps.start
        )
        strength, limpness, gravity, unaided = (rows[steps] for rows in arrays)
        return replace(
            self,
            strength=strength,
            limpness=limpness,
            gravity=gravity,
            unaided=unaided,
            pushes=pushes,
        )

    def slack(self, layout: Layout) -> np.ndarray:
        """[nv] the joints of the limbs that are left to hang, and so need not follow the clip."""
        return self.limpness[-1] > self.limpness[-1, layout.driven].min()

    def impose(self, layout: Layout, data: mujoco.MjData, target: np.ndarray, step: int) -> None:
        """Sets the applied forces of `data`, and changes the servos' `target` pose in place."""
        model, forces = layout.model, data.xfrc_applied
        forces.fill(0)
        if self.gravity[step]:
            forces[1:, 2] = -self.gravity[step] * model.body_mass[1:]
        for push in self.pushes:
            if step in push.steps:
                forces[push.body, :3] += push.force
        strength, limpness = self.strength[step], self.limpness[step]
        if not (is_limp := limpness.any()) and strength == 1:
            return
        error, drag = np.empty(layout.nv), layout.damping * data.qvel
        layout.subtract(target, data.qpos, out=error)
        torque, limits = layout.stiffness * error - drag, strength * layout.torque_limits
        torque *= limits / np.maximum(np.sqrt(torque**2 @ layout.same_joint), limits)
        if is_limp:
            tone = _tone(limpness)
            torque = tone * torque + (1 - tone) * self._passive(layout, data)
        target[:] = data.qpos
        np.divide(torque + drag, layout.stiffness, out=error, where=layout.driven)
        mujoco.mj_integratePos(model, target, error, 1.0)

    def soften(self, layout: Layout, forces: np.ndarray, steps: slice) -> None:
        """Changes the derivatives of the servos' `forces` [steps, nv, 3 nv] for any limpness."""
        tone, dofs = _tone(self.limpness[steps]), np.arange(layout.nv)
        forces *= tone[..., None]
        forces[:, dofs, layout.nv + dofs] -= (1 - tone) * _LIMP_DAMPING * layout.damping

    def _passive(self, layout: Layout, data: mujoco.MjData) -> np.ndarray:
        """[nv] the torques of a body whose muscles do nothing."""
        strain = self.ranges.strain(data.qpos)
        depth = np.sqrt(strain**2 @ layout.same_joint)
        inward = strain / np.maximum(depth, 1e-9)
        speed = inward * data.qvel @ layout.same_joint
        pull = np.minimum(_LIGAMENT_STIFFNESS * layout.stiffness * depth, layout.torque_limits)
        pull *= np.clip(1 - speed / _REBOUND, 0, 1)
        pull -= _LIGAMENT_DAMPING * layout.damping * np.minimum(speed, 0)
        return pull * inward - _LIMP_DAMPING * layout.damping * data.qvel


def _tone(limpness: np.ndarray) -> np.ndarray:
    """A body needs little of its strength to stand, so an even fade would show only at its end."""
    return (1 - limpness) ** 3
