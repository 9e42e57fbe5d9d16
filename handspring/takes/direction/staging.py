"""Solves a directed take, one surprise at a time.

Up to each surprise the take is solved as if there would be none. The body then goes on as it meant
to for a reaction time, and only after that is anything planned anew.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from handspring.optimiser.falling import coast, fall
from handspring.optimiser.problem import Problem
from handspring.optimiser.trajectory import Trajectory, adding_up, follow
from handspring.takes.direction.cues import Cues
from handspring.takes.direction.recovery import recover

REACTION_SECONDS = 0.12
_GIVING_UP_SECONDS = 0.5


class Downfall(NamedTuple):
    step: int
    cause: Literal["hit", "limp", "lost"]


class Staged(NamedTuple):
    states: np.ndarray
    drift: np.ndarray
    """[steps + 1, 2] how far hits have carried the clip from its own place."""
    downfall: Downfall | None


class Staging:
    """A take that is solved as far as the knot `known`.

    If it is `anchored`, a body that is hit makes its way back to the clip's own place.
    """

    def __init__(
        self,
        problem: Problem,
        anchored: bool = False,
        cores: int = 1,
        tell: Callable[[float], object] = lambda _: None,
    ) -> None:
        self.problem, self.trajectory, self.known = problem, Trajectory.empty(problem), 0
        self._anchored, self._cores, self._advance = anchored, cores, adding_up(tell)
        self._last = problem.knots
        self._drift, self._is_upset = np.zeros((len(problem.poses), 2)), False

    def play(self, cues: Cues) -> Staged:
        timestep, states = self.problem.model.opt.timestep, self.trajectory.states
        collapse, hits = cues.collapse(), {push.steps.start for push in cues.pushes}
        end = collapse.start if collapse is not None else len(states) - 1
        surprises = sorted(
            s for s in {*hits, *(fade.steps.start for fade in cues.fades)} if s < end
        )
        self.problem = replace(self.problem, conditions=cues.known_at(-1))
        for step in surprises:
            reacts = self._knot(step + round(REACTION_SECONDS / timestep))
            if (downfall := self.solve(cues, reacts)) and downfall.step < step:
                break
            self.problem = replace(self.problem, conditions=cues.known_at(step))
            if cues.limpness(step)[end, cues.legs].any():  # so it sees its collapse coming
                self._last = min(self._knot(end) + self.problem.settings.keep, self._last)
            self.known, self._is_upset = reacts, self._is_upset or step in hits
            rows = states[: reacts * self.problem.substeps + 1]
            coast(self.problem, rows, step, self.trajectory.controls[:reacts])
        else:
            downfall = self.solve(cues, max(self._knot(end), 1))

        seconds = _GIVING_UP_SECONDS
        if collapse is not None and not (downfall and downfall.step < end):
            downfall, seconds = Downfall(end, "limp"), len(collapse) * timestep
        if downfall:
            everything = replace(cues.known_at(len(states)), limpness=cues.limpness())
            fall(replace(self.problem, conditions=everything), states, downfall.step, seconds)
            self._drift[downfall.step :] = self._drift[downfall.step]
        return Staged(states, self._drift, downfall)

    def solve(self, cues: Cues, until: int) -> Downfall | None:
        """Goes on as far as that knot, or until the body must fall."""
        substeps = self.problem.substeps
        if self._is_upset and self.known < until:
            first, goal = self.known * substeps, until - self.known
            found = recover(*self._rest(), self._anchored, goal, self._advance)
            poses, velocities = self.problem.poses.copy(), self.problem.velocities.copy()
            steps = slice(first, first + len(found.poses))
            poses[steps], velocities[steps] = found.poses, found.velocities
            self.problem = replace(self.problem, poses=poses, velocities=velocities)
            self._drift[steps] += found.drift
            self.known, self._is_upset = self.known + found.knots, found.knots >= goal
            if not found.stands:
                return Downfall(self.known * substeps, "hit")
        if self.known >= until:
            return None
        self.known += follow(*self._rest(), self._cores, self._advance, until - self.known)
        if self.known >= until:
            return None
        step = self.known * substeps
        if cues.limpness()[step, cues.legs].any():
            return Downfall(step, "limp")
        is_shaken = any(0 <= step - push.steps.start < 2 * cues.shaken for push in cues.pushes)
        return Downfall(step, "hit" if is_shaken else "lost")

    def _rest(self) -> tuple[Problem, Trajectory]:
        (states, controls), first = self.trajectory, self.known * self.problem.substeps
        rest = self.problem.between(self.known, self._last)
        start = states[first].copy() if first else None
        return replace(rest, start=start), Trajectory(states[first:], controls[self.known :])

    def _knot(self, step: int) -> int:
        """The first at or after that step."""
        return min(-(-step // self.problem.substeps), self.problem.knots)
