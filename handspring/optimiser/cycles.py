"""Makes a cycle end in the state that it began in.

The cycle is optimised again, with a rising weight on its two ends meeting. Once they are near, it
is run lap after lap under its own feedback, each lap from where the one before ended. Laps are
cheap, and often settle on a motion that repeats exactly.
"""

from typing import NamedTuple

import numpy as np

from handspring.motion import rotations
from handspring.optimiser.costs import Goal
from handspring.optimiser.ilqr import FORBIDDING, Solver
from handspring.optimiser.markers import Markers
from handspring.optimiser.physics.rollout import Trace, stable
from handspring.optimiser.problem import Problem

_ITERATIONS, _LAPS = 5, 5
_MEETINGS = 3  # stages in which the start may move too
_MOMENT = 0.02  # s
_NEAR = 0.02  # m: laps begin from a gap no wider
_WORST_LAP = 1.5  # of the cost before
_LAP_WEIGHTS, _LAP_DAMPING = (100.0, 10.0), 1000.0  # gentle feedback is the more forgiving


class Cycle(NamedTuple):
    """The physics steps at which the reference has the same pose. `end` falls on a knot."""

    start: int
    end: int
    poses: np.ndarray
    """[2, nq] the reference at those two, whose roots show how far a cycle goes and turns."""


def close_cycle(problem: Problem, states: np.ndarray, controls: np.ndarray, cycle: Cycle) -> None:
    """Changes `states` in place. A cycle that needed no help gets none for the sake of its seam."""
    substeps, settings = problem.substeps, problem.settings
    first, last, opening = cycle.start // substeps, cycle.end // substeps, None
    if last - first > settings.stretch:
        first, opening = last - settings.window, states[cycle.start]
    closer, before = _Closer(problem, cycle, first, opening), controls[first:last]
    run = closer.solver.simulator.run
    trace = stable(run(states[first * substeps], 0, len(before), lambda knot, _: before[knot]))
    needy = closer.solver.layout.assist_sizes(before).any()
    trace = closer.close(trace, settings.prices.least if needy else FORBIDDING)
    states[first * substeps : cycle.end + 1] = trace.states


class _Closer:
    """Works from the knot `first` on. `opening` is the cycle's first state, if that is earlier."""

    def __init__(
        self, problem: Problem, cycle: Cycle, first: int, opening: np.ndarray | None
    ) -> None:
        self.solver = Solver(problem.between(first, cycle.end // problem.substeps), opening is None)
        self._simulator, self._opening = self.solver.simulator, opening
        self._markers, self._ends = (
            Markers(self._simulator, problem.ends),
            cycle.poses,
        )
        self._seam = cycle.start - first * problem.substeps

    def close(self, trace: Trace, price: float) -> Trace:
        best, settings = trace, self.solver.settings
        for stage, weights in enumerate(settings.closing):
            if self.gap(best) < settings.closed:
                break
            if self._opening is None and stage < _MEETINGS:
                trace = self.solver.converge(
                    trace, self._meeting(trace, weights), price, _ITERATIONS
                )
            else:
                trace = self._arrived(best, weights, price)
            best = min(best, trace, key=self.gap)
            if self._opening is None and settings.closed < self.gap(trace) < _NEAR:
                best = min(best, self._lapped(trace, price < FORBIDDING), key=self.gap)
        return best

    def gap(self, trace: Trace) -> float:
        """How far the furthest marker ends from where it began, then and a moment later."""
        qpos, qvel = self._simulator.split(np.array([self._ending(trace), trace.states[-1]]))
        poses = np.vstack([qpos, self.solver.layout.displace(qpos, _MOMENT * qvel)])
        places = self._markers.locate(self._simulator.place(poses))
        return float(rotations.length(places[::2] - places[1::2]).max())

    def _meeting(self, trace: Trace, weights: tuple[float, float]) -> Goal:
        """For the two ends to meet halfway."""
        ending, split = self._ending(trace), self._simulator.split
        halfway = self._shifted(ending, ending, trace.states[-1], 0.5)
        # The trace may begin a few steps before the seam, and is moved there just as far.
        seam = trace.states[self._seam], self._moved(halfway, self._ends[::-1])
        goal = self.solver.costs.arrival(trace.last, *split(halfway), weights)
        return goal._replace(opening=split(self._shifted(trace.states[0], *seam, 1.0)))

    def _arrived(self, trace: Trace, weights: tuple[float, float], price: float) -> Trace:
        """With only its end changed."""
        if (split := max(trace.last - self.solver.settings.window, 1)) == trace.last:
            return trace
        ending = self._simulator.split(self._ending(trace))
        goal, end = (
            self.solver.costs.arrival(trace.last, *ending, weights),
            trace.between(split, trace.last),
        )
        return trace.between(0, split).then(self.solver.converge(end, goal, price, _ITERATIONS))

    def _lapped(self, trace: Trace, helped: bool) -> Trace:
        solver, best, lap = self.solver, trace, trace
        goal = solver.costs.arrival(
            trace.last, *self._simulator.split(self._ending(trace)), _LAP_WEIGHTS
        )
        plan = solver.plan(trace, goal, _LAP_DAMPING)
        bound = _WORST_LAP * solver.costs.tracking(trace).sum() + solver.settings.stray_slack
        for _ in range(_LAPS):
            start = self._moved(lap.states[-1 - self._seam], self._ends[::-1])
            if not (following := solver.follow(start, 0, plan, helped=helped)):
                break
            if (cost := solver.costs.tracking(lap := following).sum()) < bound:
                best = min(best, lap, key=self.gap)
            if cost > 2 * bound or self.gap(best) < solver.settings.closed:
                break
        return best

    def _ending(self, trace: Trace) -> np.ndarray:
        opening = trace.states[self._seam] if self._opening is None else self._opening
        return self._moved(opening, self._ends)

    def _shifted(
        self, state: np.ndarray, start: np.ndarray, end: np.ndarray, share: float
    ) -> np.ndarray:
        """`state`, changed by a `share` of the change from `start` to `end`."""
        layout, states = self.solver.layout, np.array([state, start, end])
        qpos, qvel = self._simulator.split(states)
        qpos[:1] = layout.displace(qpos[:1], share * layout.difference(qpos[1:2], qpos[2:]))
        qvel[0] += share * (qvel[2] - qvel[1])
        return states[0]

    def _moved(self, state: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """The state, moved as each root is from the first of two `poses` to the second."""
        layout, (qpos, qvel) = self.solver.layout, self._simulator.split(state := state.copy())
        for column, dof in zip(layout.root_columns, layout.roots, strict=True):
            (before, after), root = poses[:, column : column + 7], qpos[column : column + 7]
            turn = rotations.multiply(after[3:], rotations.inverse(before[3:]))
            root[:3] = after[:3] + rotations.rotate(turn, root[:3] - before[:3])
            root[3:] = rotations.multiply(turn, root[3:])
            qvel[dof : dof + 3] = rotations.rotate(turn, qvel[dof : dof + 3])
        return state
