"""What the optimiser is asked to follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import mujoco
import numpy as np

from handspring.optimiser.physics.conditions import Conditions
from handspring.optimiser.physics.layout import Layout
from handspring.optimiser.physics.ranges import Ranges
from handspring.optimiser.physics.rollout import Simulator
from handspring.optimiser.settings import Settings
from handspring.optimiser.supports import Supports

_FASTEST = 40.0  # m/s or rad/s: anything faster in a reference is a cut
_SMOOTHING_PASSES = 6
_DEFAULTS = Settings()


@dataclass(frozen=True)
class Problem:
    model: mujoco.MjModel
    """Free bodies with ball and hinge joints, and position servos on those. See `take_physics`."""
    poses: np.ndarray
    """[steps + 1, nq] the reference at each physics step. The steps make whole knots."""
    velocities: np.ndarray
    substeps: int
    """The physics steps from one knot to the next. A control is held for that long."""
    ends: Sequence[int]
    """The ids of the hands and feet, which should not slide."""
    settings: Settings
    conditions: Conditions | None = None
    start: np.ndarray | None = None
    """The state that it must begin in. Without one, the first state is optimised too."""

    @classmethod
    def of(
        cls,
        model: mujoco.MjModel,
        poses: np.ndarray,
        substeps: int,
        ends: Sequence[int] = (),
        settings: Settings = _DEFAULTS,
    ) -> Self:
        layout = Layout(model)
        for character in range(len(layout.character_roots)):
            poses = Supports(Simulator(layout, poses, substeps), character).stand(poses)
        return cls(model, poses, rates_of(layout, poses), substeps, ends, settings)

    @property
    def knots(self) -> int:
        return (len(self.poses) - 1) // self.substeps

    def between(self, first: int, last: int) -> Self:
        steps = slice(first * self.substeps, last * self.substeps + 1)
        return replace(
            self,
            poses=self.poses[steps],
            velocities=self.velocities[steps],
            conditions=self.conditions and self.conditions.between(steps),
            start=None if first else self.start,
        )

    def plain_conditions(self) -> Conditions:
        """Those that change nothing."""
        ranges = Ranges(Layout(self.model), self.ends, self.poses)
        return Conditions.plain(len(self.poses), self.model.nv, ranges)

    def unaided(self) -> np.ndarray:
        """[knots] whether the assist is forbidden."""
        if not self.conditions:
            return np.zeros(self.knots, bool)
        return self.conditions.unaided[:-1].reshape(self.knots, -1).max(axis=1)

    def simulator(self) -> Simulator:
        """Its servos aim ahead of the reference, by as much as they trail a moving target."""
        layout = Layout(self.model)
        targets = layout.displace(self.poses, layout.lag * self.velocities)
        return Simulator(layout, targets, self.substeps, self.conditions)


def rates_of(layout: Layout, poses: np.ndarray) -> np.ndarray:
    """The smoothed velocities of poses that are one physics step apart."""
    rates = layout.difference(poses[:-1], poses[1:]) / layout.model.opt.timestep
    # MuJoCo's velocity is that of the step before, hence the one extra row in front.
    padding = _SMOOTHING_PASSES // 2 + 1, _SMOOTHING_PASSES // 2
    rates = np.pad(np.clip(rates, -_FASTEST, _FASTEST), (padding, (0, 0)), "edge")
    for _ in range(_SMOOTHING_PASSES):
        rates = (rates[1:] + rates[:-1]) / 2
    return rates
