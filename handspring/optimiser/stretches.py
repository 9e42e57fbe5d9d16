"""Solves a whole take: stretches side by side, and then one unbroken trajectory through them.

Each stretch is drafted on its own, by a window that slides along it. A draft starts from the
reference's state and not from where the one before it ends. So the take is then simulated from its
first frame, by following each draft's feedback, and is optimised again wherever it strays: at the
joins, as a rule. The stretches do not depend on the number of cores, so neither does the take.
"""

import math
import signal
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import wait
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import threadpoolctl

from handspring.optimiser.ilqr import Plan, Solver
from handspring.optimiser.physics.rollout import Trace
from handspring.optimiser.problem import Problem
from handspring.optimiser.weaning import Weaner

Advance = Callable[[float], object]
"""Is told how much more of the work is done, as a share. It may raise an exception to stop it."""

_DRAFTING_SHARE = 0.9
_WAKING_SECONDS = 0.25
_LEEWAY = 0.15  # of a stretch's length, by which its start may move


class Draft(NamedTuple):
    plan: Plan
    costs: np.ndarray
    """[knots] each one's tracking cost."""

    def between(self, first: int, last: int) -> Self:
        return type(self)(Plan(*(rows[first:last] for rows in self.plan)), self.costs[first:last])


def solve(
    problem: Problem, cores: int, advance: Advance, until: int
) -> Generator[tuple[Trace, np.ndarray], None, None]:
    """The take in consecutive parts, each with its distances from the reference.

    It may be read only as far as the knot `until`, which saves work and changes nothing.
    """
    parts, settings, ahead = divide(problem), problem.settings, None
    keep, tasks = settings.keep, []
    for part in parts:
        if until > 0:
            tasks.append((part, part is not parts[0], part is parts[-1], until + settings.window))
        until -= part.knots - (settings.window - keep)
    drafts = _drafts(tasks, cores, lambda share: advance(share * _DRAFTING_SHARE / len(parts)))
    with closing(drafts):
        for part, draft in zip(parts, drafts, strict=False):
            solver = Solver(part, free_start=part is parts[0])
            for trace in _retrace(solver, draft, ahead and replace(ahead, first=0)):
                final = part is parts[-1] and trace.last == part.knots
                done = trace if final else trace.between(trace.first, trace.first + keep)
                ahead = trace.between(done.last, trace.last)
                advance((1 - _DRAFTING_SHARE) * len(done.controls) / problem.knots)
                yield done, solver.costs.distances(done)[1]


def divide(problem: Problem) -> list[Problem]:
    """An even number of stretches. The last window of each reaches into the next."""
    settings, knots, keep = problem.settings, problem.knots, problem.settings.keep
    if knots <= settings.undivided:
        return [problem]
    count, overlap = 2 * math.ceil(knots / 2 / settings.stretch), settings.window - keep
    speeds = np.linalg.norm(problem.velocities[:: problem.substeps], axis=1)
    edges, leeway = [0], keep * int(_LEEWAY * knots / count / keep)
    for index in range(1, count):
        # A join is easiest to make where the motion is calm.
        even = round((knots - overlap) * index / count / keep) * keep
        near = sorted(range(even - leeway, even + leeway + 1, keep), key=lambda at: abs(at - even))
        edges.append(min(near, key=lambda at: speeds[at + keep :][: settings.window].mean()))
    return [problem.between(first, last + overlap) for first, last in pairwise([*edges, knots])]


def make_draft(
    problem: Problem, joined: bool, final: bool, until: int, advance: Advance = lambda _: None
) -> Draft:
    """One stretch, from the reference's own state.

    Args:
        joined: Whether it will be followed from another state, and so needs feedback.
        final: Whether the take ends with it, so that all of its last window is kept.
        until: The knots from this one on are not needed.
    """
    solver, settings, knots = Solver(problem), problem.settings, problem.knots
    weaner, plans, costs = Weaner(solver), [], []
    if problem.start is None:
        trace = solver.guesser.opening(min(settings.window, knots))
    else:
        trace = solver.guesser.guess(problem.start, 0, min(settings.window, knots))
    while True:
        goal, ends = solver.costs.balance(trace.last), trace.last == knots
        solved = settings.window - settings.keep if trace.first else 0
        trace = weaner.solve(trace, goal, solved, 2 if (ends and final) or not solved else 1)
        kept = len(trace.controls) if ends else settings.keep
        plan = solver.plan(trace, goal) if joined else solver.open_plan(trace)
        plans.append([rows[:kept].copy() for rows in plan])
        costs.append(solver.costs.tracking(trace)[:kept])
        advance(kept / knots)
        if ends or trace.first + kept >= until:
            whole = Plan(*map(np.concatenate, zip(*plans, strict=True)))
            return Draft(whole, np.concatenate(costs))
        tail = solver.guesser.guess(trace.states[-1], trace.last, min(kept, knots - trace.last))
        trace = trace.between(trace.first + kept, trace.last).then(tail)


def _drafts(
    tasks: list[tuple[Problem, bool, bool, int]], cores: int, advance: Advance
) -> Generator[Draft, None, None]:
    if (workers := min(cores, len(tasks))) == 1:
        yield from (make_draft(*task, advance) for task in tasks)
        return
    import loky  # unlike multiprocessing, it does not run the user's script again in each worker

    pool = loky.ProcessPoolExecutor(workers, initializer=_prepare_worker)
    try:
        futures = [pool.submit(make_draft, *task) for task in tasks]
        while futures:
            while not wait(futures[:1], _WAKING_SECONDS).done:
                advance(0)
            advance(1)
            yield futures.pop(0).result()
    finally:
        pool.shutdown(kill_workers=True)


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its workers
    threadpoolctl.threadpool_limits(1)


def _retrace(solver: Solver, draft: Draft, trace: Trace | None) -> Iterator[Trace]:
    """Yields each window in turn. `trace` is what the stretch before simulated of this one."""
    settings, weaner, plan = solver.settings, Weaner(solver), draft.plan
    while True:
        first, known = (trace.first, trace.last) if trace else (0, 0)
        last = min(first + settings.window, solver.knots)
        if (start := trace.states[-1] if trace else solver.start) is None:
            start = solver.simulator.state_of(plan.qpos[0], plan.qvel[0])
        tail, strayed = _extend(solver, draft.between(known, last), start, known)
        trace, goal = trace.then(tail) if trace else tail, solver.costs.balance(last)
        if strayed:
            trace = _rejoin(solver, weaner, plan, trace, known - first)
        trace = weaner.deny(trace, goal, solver.unaided[first:last])
        yield trace
        if last == solver.knots:
            return
        trace = trace.between(first + settings.keep, last)


def _rejoin(solver: Solver, weaner: Weaner, plan: Plan, trace: Trace, solved: int) -> Trace:
    """Optimises a window so that it ends in the plan's state.

    That is not worth any help, so if it would take some it is left to a later window.
    """
    if (last := trace.last) < solver.knots:
        goal = solver.costs.arrival(last, plan.qpos[last], plan.qvel[last], solver.settings.joining)
        joined = weaner.solve(trace, goal, solved)
        needed = solver.layout.assist_sizes(plan.controls[trace.first : last]).any()
        if needed or not weaner.help(joined):
            return joined
    return weaner.solve(trace, solver.costs.balance(last), solved)


def _extend(solver: Solver, draft: Draft, start: np.ndarray, first: int) -> tuple[Trace, bool]:
    """Follows `draft` from the state `start`, and says whether that went clearly worse."""
    settings, sizes = solver.settings, solver.layout.assist_sizes
    if trace := solver.follow(start, first, draft.plan):
        bound = (1 + settings.straying) * draft.costs.sum() + settings.stray_slack
        needier = sizes(trace.controls).any() and not sizes(draft.plan.controls).any()
        if solver.costs.tracking(trace).sum() < bound and not needier:
            return trace, False
    fresh = solver.guesser.guess(start, first, len(draft.costs))
    goal, price = solver.costs.balance(fresh.last), settings.prices.least
    return min(trace or fresh, fresh, key=lambda each: solver.costs.total(each, goal, price)), True
