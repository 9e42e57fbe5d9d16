"""Improves one window of a trajectory by iLQR (Li and Todorov 2004; Tassa et al. 2012)."""

from functools import lru_cache
from typing import NamedTuple

import mujoco
import numpy as np

from handspring.optimiser.costs import Costs, Goal, Price
from handspring.optimiser.guessing import Guesser
from handspring.optimiser.physics.derivatives import Differentiator
from handspring.optimiser.physics.rollout import Trace
from handspring.optimiser.problem import Problem
from handspring.optimiser.riccati import Step, backward_pass

FORBIDDING = 1e6
"""A price at which any assist is worse than any error."""

_LEAST_DAMPING, _DAMPING, _MOST_DAMPING = 3.0, 100.0, 1000.0
_START_DAMPING = 10.0, 1.0  # of the first pose and velocity, beside the controls'
_TRIES, _MOST_TRIES, _WORST_STEP = 3, 6, 1.5


class Plan(NamedTuple):
    """A trajectory, and the feedback that returns to it. One row for each knot."""

    qpos: np.ndarray
    qvel: np.ndarray
    controls: np.ndarray
    gains: np.ndarray


class Solver:
    """With `free_start`, the state at knot 0 is optimised too."""

    def __init__(self, problem: Problem, free_start: bool = True) -> None:
        self.settings, self.knots, self.model = problem.settings, problem.knots, problem.model
        self.simulator, self.unaided = problem.simulator(), problem.unaided()
        self.layout, self.start = self.simulator.layout, problem.start
        poses, rates, substeps = problem.poses, problem.velocities, problem.substeps
        at_knots = poses[::substeps], rates[::substeps]
        self.costs = Costs(self.simulator, *at_knots, problem.ends, self.settings.weights)
        self._transitions = lru_cache(2)(Differentiator(self.simulator).transitions)
        self._free_start, self._damping, self._size = (
            free_start and self.start is None,
            _DAMPING,
            1.0,
        )
        self.guesser = Guesser(self.simulator, self.costs, self.settings.seed)

    def follow(
        self,
        start: np.ndarray,
        first: int,
        plan: Plan,
        size: float = 0.0,
        helped: bool | np.ndarray = True,
    ) -> Trace | None:
        """Simulates `plan`, with `size` times the change of controls that its gains hold.

        `helped` allows the assist, at every knot or [knots, 1] at each.
        """
        layout, change = self.layout, np.full(2 * self.layout.nv + 1, size, dtype=float)
        moved, sped = change[: layout.nv], change[layout.nv : -1]
        allowed = np.broadcast_to(layout.driven | helped, plan.controls.shape)

        def feedback(knot: int, data: mujoco.MjData) -> np.ndarray:
            layout.subtract(data.qpos, plan.qpos[knot], out=moved)
            np.subtract(data.qvel, plan.qvel[knot], out=sped)
            return (plan.controls[knot] + plan.gains[knot] @ change) * allowed[knot]

        return self.simulator.run(start, first, len(plan.controls), feedback)

    def plan(self, trace: Trace, goal: Goal, damping: float = _DAMPING) -> Plan:
        """With feedback that adds no assist where the trace has none."""
        self._damping = damping
        return self._plan(trace, self._step(trace, goal, self.settings.prices.most))

    def open_plan(self, trace: Trace) -> Plan:
        """With no feedback, which serves only from the very same state."""
        return self._plan(trace, self._no_step(len(trace.controls)))

    def converge(
        self, trace: Trace, goal: Goal, price: Price, iterations: int, if_helped: int | None = None
    ) -> Trace:
        """The best trace that is found. While that has an assist, `if_helped` iterations do."""
        counts, cost = self.settings.iterations, self.costs.total(trace, goal, price)
        self._damping, self._size = min(self._damping, _DAMPING), 1.0
        best, least, stale = trace, cost, 0
        for count in range(1, iterations + 1):
            step = self._step(trace, goal, price)
            worthwhile = counts.tolerance * self.costs.tracking(best).sum() + counts.slack
            if step.saving < worthwhile:
                break
            trace, cost = self._improve(trace, cost, step, goal, price)
            stale = 0 if cost < least - worthwhile else stale + 1
            if cost < least:
                best, least = trace, cost
            enough = count >= (if_helped or iterations)
            if stale >= counts.patience or (
                enough and self.layout.assist_sizes(best.controls).any()
            ):
                break
        return best

    def _step(self, trace: Trace, goal: Goal, price: Price) -> Step:
        transitions = self._transitions(trace)
        quadratic = self.costs.quadratic(trace, goal, price, transitions)
        while not (step := backward_pass(transitions, quadratic, self._damping)):
            self._damping *= 10
            if self._damping > FORBIDDING:
                return self._no_step(len(transitions))
        return step

    def _no_step(self, knots: int) -> Step:
        nv = self.layout.nv
        return Step(np.zeros((knots, nv, 2 * nv + 1), np.float32), np.eye(2 * nv, 2 * nv + 1), 0.0)

    def _plan(self, trace: Trace, step: Step) -> Plan:
        qpos, qvel = self.simulator.split(trace.states[: -1 : trace.substeps])
        return Plan(qpos, qvel, trace.controls, step.gains)

    def _improve(
        self, trace: Trace, cost: float, step: Step, goal: Goal, price: Price
    ) -> tuple[Trace, float]:
        """Searches along `step`. If no size of it is better, one that is a little worse is taken.

        A contact that begins one physics step sooner makes the cost jump, and a search that only
        ever descends comes to rest at the edge of such a cliff.
        """
        plan, best, least, taken = self._plan(trace, step), trace, cost * _WORST_STEP, 0.0
        helped = np.less(price, FORBIDDING)
        helped |= (self.layout.assist_sizes(trace.controls) * ~helped).any()
        for count in range(1, _MOST_TRIES + 1):
            tried = self.follow(self._start(trace, step), trace.first, plan, self._size, helped)
            if tried and (new := self.costs.total(tried, goal, price)) < least:
                best, least, taken = tried, new, self._size
            if (taken and least < cost) or (taken and count >= _TRIES):
                break
            self._size /= 2 if count < _TRIES else 3
        if taken == 1 and cost - least > 0.4 * step.saving:
            self._damping = max(self._damping / 3, _LEAST_DAMPING)
        elif taken < 0.3:
            self._damping = min(self._damping * 3, _MOST_DAMPING)
        self._size = min(max(2 * taken, 0.5), 1.0)
        return best, least if taken else cost

    def _start(self, trace: Trace, step: Step) -> np.ndarray:
        start, nv = trace.states[0].copy(), self.layout.nv
        if self._free_start and not trace.first:
            held = self._damping * np.diag(np.repeat(_START_DAMPING, nv))
            shift = -self._size * np.linalg.solve(step.value[:, :-1] + held, step.value[:, -1])
            qpos, qvel = self.simulator.split(start)
            mujoco.mj_integratePos(self.model, qpos, shift[:nv], 1.0)
            qvel += shift[nv:]
        return start
