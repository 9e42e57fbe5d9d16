"""Brings a body that has been hit back to its clip, with no assist, or finds that it must fall."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from handspring.optimiser.ilqr import Solver
from handspring.optimiser.physics.rollout import Trace
from handspring.optimiser.problem import Problem
from handspring.optimiser.settings import Settings
from handspring.optimiser.stretches import Advance
from handspring.optimiser.trajectory import Trajectory
from handspring.optimiser.weaning import Weaner
from handspring.takes.direction.stagger import Stagger, Staggerer

_TRIES, _PLANS = 3, 4  # the staggers that are tried from one state, and the states
_HOPELESS_PLAN, _HOPELESS_WINDOW = 700.0, 4.0
_STEADYING = 10  # knots in the clip's own steps, after which the body has recovered


class Recovery(NamedTuple):
    stands: bool
    knots: int
    """How many were solved. After them the body is steady, or falls."""
    poses: np.ndarray
    """The new reference."""
    velocities: np.ndarray
    drift: np.ndarray
    """[steps + 1, 2] how far that is from the old one's place."""


class _Window(NamedTuple):
    excess: float
    """Below 1 if the body keeps to the stagger, and is not toppling at the end."""
    trace: Trace


def recover(
    problem: Problem, into: Trajectory, anchored: bool, until: int, advance: Advance
) -> Recovery:
    """From the problem's `start`, and no further than the knot `until`.

    If `anchored`, the body makes its way back to the clip's own place.
    """
    drift, known, keep = np.zeros((len(problem.poses), 2)), 0, problem.settings.keep
    problem = replace(problem, settings=_relaxed(problem.settings))
    poses, velocities = problem.poses.copy(), problem.velocities.copy()
    for _ in range(_PLANS):
        first, start = known, into.states[known * problem.substeps].copy()
        rest = replace(problem.between(first, problem.knots), start=start)
        stagger, windows = _choose(Staggerer(rest, anchored), advance)
        steps, is_lost = slice(first * problem.substeps, None), True
        poses[steps], velocities[steps] = stagger.problem.poses, stagger.problem.velocities
        drift[steps] = stagger.drift
        for excess, trace in windows:
            # A stagger that goes wrong is planned again, from as far as it went right.
            if (is_lost := excess > _HOPELESS_WINDOW) or (excess > 1 and trace.first):
                is_lost &= not trace.first
                break
            is_over = trace.last == rest.knots or trace.last >= _steady_at(stagger) + keep
            last = rest.knots if trace.last == rest.knots else trace.last - keep
            last = last if is_over and excess < 1 else min(trace.first + keep, trace.last)
            into.put(known, trace.between(trace.first, last))
            known = first + last
            if known >= min(until, problem.knots) or (is_over and excess < 1):
                return Recovery(True, known, poses, velocities, drift)
            if excess > 1:
                break
        if is_lost:
            break
    return Recovery(False, known, poses, velocities, drift)


def _steady_at(stagger: Stagger) -> int:
    return max(stagger.rejoins + _STEADYING, stagger.settles // 2)


def _choose(staggerer: Staggerer, advance: Advance) -> tuple[Stagger, Iterator[_Window]]:
    """The first stagger whose first window goes well, or else the least bad, and its windows."""
    tried: list[tuple[_Window, Stagger, Iterator[_Window]]] = []
    for stagger in islice(staggerer.staggers(), _TRIES):
        if stagger.cost > _HOPELESS_PLAN:
            if not tried:
                return stagger, iter(())
            break
        windows = _windows(stagger, advance)
        tried.append((opening := next(windows), stagger, windows))
        if opening.excess < 1:
            break
    opening, stagger, windows = min(tried, key=lambda each: each[0].excess)
    return stagger, (window for part in ([opening], windows) for window in part)


def _windows(stagger: Stagger, advance: Advance) -> Iterator[_Window]:
    problem, settings = stagger.problem, stagger.problem.settings
    knots = min(problem.knots, _steady_at(stagger) + 2 * settings.window)
    weaner = Weaner(solver := Solver(problem.between(0, knots)))
    assert problem.start is not None
    trace, solved = solver.guesser.guess(problem.start, 0, min(settings.window, knots)), 0
    while True:
        advance(0)
        trace = weaner.do_without(trace, goal := solver.costs.balance(trace.last), solved)
        yield _Window(weaner.excess(trace, goal), trace)
        more = min(settings.keep, knots - trace.last)
        tail = solver.guesser.guess(trace.states[-1], trace.last, more)
        trace = trace.between(trace.first + settings.keep, trace.last).then(tail)
        solved = len(trace.controls) - more


def _relaxed(settings: Settings) -> Settings:
    """A stagger is only a sketch, so the body may depart from it to keep its balance."""
    weights = replace(
        settings.weights, local=40.0, world=15.0, sole=25.0, speed=2.0, calm=1.0, slide=25.0
    )
    prices = replace(settings.prices, local_error=0.12, world_error=0.35, drift=0.3)
    return replace(settings, weights=weights, prices=prices)
