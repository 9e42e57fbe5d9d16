"""First guesses, in which the assist holds the body to the reference.

So a guess never falls, and the solver's task is to take the help away.
"""

from typing import NamedTuple

import mujoco
import numpy as np

from handspring.optimiser.costs import Costs
from handspring.optimiser.physics.rollout import Policy, Simulator, Trace, stable


class Spring(NamedTuple):
    rate: float
    """In rad/s."""
    inertia: float
    """The share of the reference's accelerations that is fed forward."""
    force: float
    torque: float
    """The greatest of each, in body weights. A torque that the joints cannot pass on to the rest
    of the body would spin the root alone."""
    bias: float = 1.0
    """The share of gravity and the centrifugal forces that is fed forward."""


_SPRINGS = Spring(10, 1, 3, 2), Spring(6, 0.5, 6, 2), Spring(6, 0, 3, 0.5), Spring(0, 0, 0, 0)
# A long body takes far more torque to turn, and a whip of light links is upset by feed-forward.
_RESCUES = Spring(10, 1, 6, 12), Spring(6, 0, 3, 2, bias=0), Spring(0, 0, 0, 0, bias=0)
_GOOD_ENOUGH, _ASTRAY, _FLUNG = 50.0, 500.0, 2000.0  # the cost of a knot
_OPENING_KNOTS = 9
_UNCARRIED = 0.7  # body weights of what the root needs, so that the body sinks onto its supports
_DAMPING = 1.5
_FURTHEST, _NOISE = 0.4, 0.01  # radians, of a servo's target


class Guesser:
    """Any `seed` but 0 adds a little noise."""

    def __init__(self, simulator: Simulator, costs: Costs, seed: int) -> None:
        self._simulator, self._costs, self._rng = simulator, costs, np.random.default_rng(seed)
        self._noise = _NOISE * bool(seed) * simulator.layout.driven

    def opening(self, knots: int) -> Trace:
        """From the reference's first state, unless a glitch there would fling the body away."""
        costs, state_of = self._costs, self._simulator.state_of
        trace = self.guess(state_of(costs.poses[0], costs.velocities[0]), 0, knots)
        if costs.tracking(trace).mean() < _FLUNG:
            return trace
        usual = np.median(costs.velocities[:_OPENING_KNOTS], axis=0)
        calm = self.guess(state_of(costs.poses[0], usual), 0, knots)
        return min(trace, calm, key=lambda each: costs.tracking(each).sum())

    def guess(self, start: np.ndarray, first: int, knots: int) -> Trace:
        best, least = None, np.inf
        for spring in (*_SPRINGS, *_RESCUES):
            if least < (_ASTRAY if spring in _RESCUES else _GOOD_ENOUGH):
                break
            trace = self._simulator.run(start, first, knots, self._policy(spring, first))
            if trace and (cost := self._costs.tracking(trace).mean()) < least:
                best, least = trace, cost
        return stable(best)

    def _policy(self, spring: Spring, first: int) -> Policy:
        model, layout = self._simulator.model, self._simulator.layout
        poses, rates = self._costs.poses[first:], self._costs.velocities[first:]
        units = layout.stiffness + layout.assist_units
        shares = 1 / np.where(units, units, np.inf)
        most = np.full(layout.nv, _FURTHEST)
        most[layout.assists] = np.repeat([spring.force, spring.torque], 3)
        quickening = spring.inertia / (self._simulator.substeps * model.opt.timestep)
        gap, needed, pull = np.zeros((3, layout.nv))

        def control(knot: int, data: mujoco.MjData) -> np.ndarray:
            mujoco.mj_fwdPosition(model, data)
            mujoco.mj_fwdVelocity(model, data)
            mujoco.mj_mulM(model, data, needed, quickening * (rates[knot + 1] - rates[knot]))
            layout.subtract(poses[knot], data.qpos, out=gap)
            lag = _DAMPING * (rates[knot] - data.qvel)
            mujoco.mj_mulM(model, data, pull, spring.rate * (spring.rate * gap + lag))
            ahead = (needed + spring.bias * data.qfrc_bias) * shares
            for assist in layout.assists:
                ahead[assist] *= max(1 - _UNCARRIED / (np.linalg.norm(ahead[assist]) + 1e-9), 0)
            return np.clip(ahead + pull * shares, -most, most) + self._rng.normal(scale=self._noise)

        return control
