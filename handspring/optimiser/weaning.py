"""Takes the assist away from a window, wherever the take stays close without it.

A window is first solved with a cheap assist, which keeps it near the reference while the contacts
settle. The price then rises until the assist is exactly zero. If the take strays too far on the
way, the clip is impossible there, and the cheap answer stands.
"""

import numpy as np

from handspring.optimiser.costs import Goal, blurring
from handspring.optimiser.ilqr import FORBIDDING, Solver
from handspring.optimiser.physics.rollout import Trace, stable

_MOMENT = 3.0  # knots


class Weaner:
    def __init__(self, solver: Solver) -> None:
        self._solver, self._keep = solver, solver.settings.keep
        self._prices, self._counts = solver.settings.prices, solver.settings.iterations

    def solve(self, trace: Trace, goal: Goal, solved: int, effort: int = 1) -> Trace:
        """The best that is found.

        Args:
            solved: How many of the knots an earlier window has solved.
            effort: Multiplies the limits on iterations.
        """
        converge, least, counts = self._solver.converge, self._prices.least, self._counts
        sizes = self._solver.layout.assist_sizes(trace.controls[:solved]).sum(axis=1)
        if solved and sizes[: self._keep].mean() > self._prices.needy:
            return converge(trace, goal, self._fair_prices(trace), effort * counts.usual)
        # What needs help may lie far ahead, so knots that have managed without it keep to that.
        prices = np.full((len(trace.controls), 1), least)
        prices[:solved][sizes.cumsum() == 0] = self._prices.weaned
        helped = converge(trace, goal, prices, effort * counts.usual, effort * counts.cheap)
        if not self.help(helped):
            return helped
        if unaided := self._wean(helped, goal, prices, effort):
            return unaided
        if self.excess(helped, goal) > 1:
            return converge(helped, goal, least, counts.polish)
        for _ in range(2):
            prices = np.maximum(prices, self._fair_prices(helped))
            helped = converge(helped, goal, prices, counts.polish)
        return helped

    def do_without(self, trace: Trace, goal: Goal, solved: int) -> Trace:
        """As `solve`, where the assist may only be a means of finding a trace that has none."""
        converge, counts, price = self._solver.converge, self._counts, self._prices.least
        prices = np.where(np.arange(len(trace.controls)) < solved, self._prices.weaned, price)
        trace = converge(trace, goal, prices[:, None], counts.usual, counts.cheap)
        while self.help(trace) and (price := price * self._prices.rise) < 2 * self._prices.most:
            trace = converge(trace, goal, np.maximum(prices, price)[:, None], counts.each_rise)
        return self.deny(trace, goal)

    def deny(self, trace: Trace, goal: Goal, knots: np.ndarray | None = None) -> Trace:
        """The best that can be done with no assist, however bad that is.

        `knots` says at which of the trace's it is denied, if not at all of them.
        """
        solver, sizes = self._solver, self._solver.layout.assist_sizes
        denied = np.ones((1, 1), bool) if knots is None else knots[:, None]
        prices = np.where(denied, FORBIDDING, self._prices.least)
        for is_last in False, True:
            if not (sizes(trace.controls) * denied).any():
                break
            if is_last:
                plan = solver.open_plan(trace)
                trace = stable(solver.follow(trace.states[0], trace.first, plan, helped=~denied))
            trace = solver.converge(trace, goal, prices, self._counts.usual)
        return trace

    def help(self, trace: Trace) -> float:
        """The mean assist."""
        return float(self._solver.layout.assist_sizes(trace.controls).mean())

    def _fair_prices(self, trace: Trace) -> np.ndarray:
        """Cheap around a large assist and dear elsewhere, so that it does not smear out in time."""
        sizes = self._solver.layout.assist_sizes(trace.controls).sum(axis=1, keepdims=True)
        small = np.exp(-blurring(len(sizes), _MOMENT) @ sizes / self._prices.small)
        return self._prices.least + self._prices.weaned * small

    def _wean(self, trace: Trace, goal: Goal, prices: np.ndarray, effort: int) -> Trace | None:
        converge, counts, limits = self._solver.converge, self._counts, self._prices
        price, excess = limits.least, 0.0
        for _ in range(counts.rises * effort):
            # The last of it goes only slowly at any fair price.
            most = FORBIDDING if self.help(trace) < limits.trifling else max(limits.most, price)
            before, price = (trace, price), min(price * limits.rise, most)
            trace = converge(trace, goal, np.maximum(prices, price), counts.each_rise)
            # A rise in price may throw the trace off for an iteration or two.
            earlier, excess = excess, self.excess(trace, goal)
            if min(earlier, excess) > limits.hopeless or excess > 2 * limits.hopeless:
                return None
            if not self.help(trace) or (trace, price) == before:
                break
        if self.help(trace) > limits.trifling:
            return None
        if self.help(trace):
            trace = self.deny(trace, goal)
        else:
            trace = converge(trace, goal, FORBIDDING, counts.polish * (2 if excess > 1 else 1))
        return trace if self.excess(trace, goal) < 1 else None

    def excess(self, trace: Trace, goal: Goal) -> float:
        """Below 1 if the trace is close to the reference, and does not end by toppling."""
        costs, limits = self._solver.costs, self._prices
        local, world = costs.distances(trace)
        shares = local.mean() / limits.local_error, world.max() / limits.world_error
        capture, drift, speed = costs.toppling(trace, goal)
        toppling = capture / limits.capture_error, drift / (limits.drift + speed)
        return max(max(shares) / self._solver.layout.size, *toppling)
