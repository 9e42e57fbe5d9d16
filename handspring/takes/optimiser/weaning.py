"""Takes the assist away from each window in turn, wherever the take stays close without it.

A window is first solved with a cheap assist, which keeps it near the reference while the contacts
settle. The price then rises until the assist is exactly zero. If the take strays too far on the
way, the clip is impossible there, and the cheap answer stands.
"""

import numpy as np

from handspring.takes.optimiser.costs import Goal
from handspring.takes.optimiser.ilqr import FORBIDDING, Solver
from handspring.takes.optimiser.rollout import Trace, stable


class Weaner:
    def __init__(self, solver: Solver) -> None:
        self._solver, self._keep = solver, solver.settings.keep
        self._prices, self._counts = solver.settings.prices, solver.settings.iterations
        self._weaned_until, self._needy = 0, False

    def solve(self, trace: Trace, goal: Goal, effort: int = 1) -> Trace:
        """`effort` multiplies the limits on iterations."""
        converge, least, counts = self._solver.converge, self._prices.least, self._counts
        if self._needy and self._help(trace, self._keep) > self._prices.needy:
            return converge(trace, goal, least, effort * counts.usual)
        weaned = np.arange(trace.first, trace.last)[:, None] < self._weaned_until
        prices = np.where(weaned, self._prices.weaned, least)
        helped = converge(trace, goal, prices, effort * counts.usual, effort * counts.cheap)
        if unaided := self._wean(helped, goal, prices, effort):
            self._weaned_until, self._needy = trace.last, False
            return unaided
        # What failed may lie far ahead, so knots that have managed without help keep to that.
        self._needy, strays = True, self._excess(helped) > 1
        if strays or self._help(helped, self._keep):
            self._weaned_until = 0
        return converge(helped, goal, least if strays else prices, counts.polish)

    def deny(self, trace: Trace, goal: Goal) -> Trace:
        """The best that can be done with no assist at all, however bad that is."""
        solver = self._solver
        trace = solver.converge(trace, goal, FORBIDDING, self._counts.usual)
        if not self._help(trace):
            return trace
        bare = solver.follow(trace.states[0], trace.first, solver.open_plan(trace), helped=False)
        return solver.converge(stable(bare), goal, FORBIDDING, self._counts.usual)

    def _wean(self, trace: Trace, goal: Goal, prices: np.ndarray, effort: int) -> Trace | None:
        if not self._help(trace):
            return trace
        converge, counts, price = self._solver.converge, self._counts, self._prices.least
        for _ in range(counts.rises * effort):
            price = min(price * self._prices.rise, self._prices.most)
            before, trace = trace, converge(trace, goal, np.maximum(prices, price), counts.each_rise)
            if trace is before and price == self._prices.most:
                break
            if (excess := self._excess(trace)) > self._prices.hopeless:
                return None
            if not self._help(trace):
                polish = counts.polish * (2 if excess > 1 else 1)
                trace = converge(trace, goal, np.maximum(prices, price), polish)
                if not self._help(trace):
                    break
        close = self._excess(trace) < 1 and self._help(trace) < self._prices.trifling
        return trace if close else None

    def _help(self, trace: Trace, knots: int | None = None) -> float:
        return float(self._solver.layout.assist_sizes(trace.controls[:knots]).mean())

    def _excess(self, trace: Trace) -> float:
        """Below 1 if the trace is close to the reference, and does not end by toppling."""
        costs, limits = self._solver.costs, self._prices
        local, world = costs.distances(trace)
        shares = local.mean() / limits.local_error, world.max() / limits.world_error
        capture, drift, speed = costs.toppling(trace)
        toppling = capture / limits.capture_error, drift / (limits.drift + speed)
        return max(max(shares) / self._solver.layout.size, *toppling)
