"""The whole trajectory of a take, as MuJoCo's states."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple, Self

import mujoco
import numpy as np
import threadpoolctl

from handspring.optimiser.cycles import Cycle, close_cycle
from handspring.optimiser.falling import fall
from handspring.optimiser.physics.rollout import STATE, Trace
from handspring.optimiser.problem import Problem
from handspring.optimiser.stretches import Advance, solve


class Trajectory(NamedTuple):
    states: np.ndarray
    """[steps + 1, state] rows of mjSTATE_INTEGRATION, with one `mj_step` from each to the next."""
    controls: np.ndarray
    """[knots, nv]"""

    @classmethod
    def empty(cls, problem: Problem) -> Self:
        size = mujoco.mj_stateSize(problem.model, STATE)
        return cls(
            np.empty((len(problem.poses), size)), np.zeros((problem.knots, problem.model.nv))
        )

    def put(self, knot: int, trace: Trace) -> None:
        self.states[knot * trace.substeps :][: len(trace.states)] = trace.states
        self.controls[knot:][: len(trace.controls)] = trace.controls


def optimise(
    problem: Problem,
    helped: bool = True,
    cycle: Cycle | None = None,
    cores: int = 1,
    tell: Callable[[float], object] = lambda _: None,
) -> np.ndarray:
    """The states of the take.

    Args:
        helped: Whether the assist may be used. Without it, a take that is lost goes limp.
        cycle: If given, only these steps are returned, and they end as they began.
        tell: Is told the share of the work that is done. It may raise an exception to stop it.
    """
    if not helped:
        conditions = problem.conditions or problem.plain_conditions()
        problem = replace(
            problem, conditions=replace(conditions, unaided=conditions.unaided | True)
        )
    states, controls = trajectory = Trajectory.empty(problem)
    with threadpoolctl.threadpool_limits(1):
        if (known := follow(problem, trajectory, cores, adding_up(tell))) < problem.knots:
            fall(problem, states, known * problem.substeps, 0.0)
        elif cycle:
            close_cycle(problem, states, controls, cycle)
    return states[cycle.start : cycle.end + 1] if cycle else states


def follow(
    problem: Problem, into: Trajectory, cores: int, advance: Advance, until: int | None = None
) -> int:
    """Solves at least the knots before `until`. Returns that, or the knot at which it is lost."""
    known, unaided = 0, problem.unaided()
    until = problem.knots if until is None else min(until, problem.knots)
    with closing(solve(problem, cores, advance, until)) as parts:
        for trace, distances in parts:
            into.put(known, trace)
            lost = (distances[:-1] > problem.settings.lost) & unaided[known:][: len(trace.controls)]
            if lost.any():
                return min(known + int(lost.argmax()), until)
            if (known := known + len(trace.controls)) >= until:
                break
    return until


def adding_up(tell: Callable[[float], object]) -> Advance:
    done = 0.0

    def advance(share: float) -> None:
        nonlocal done
        done = min(done + share, 1.0)
        tell(done)

    return advance
