"""Plans the steps that catch a body which has been knocked off its clip.

The optimiser moves a foot that is in the air, but never thinks of lifting one. So every short run
of quick steps that leads back into the clip's own is tried here, on an inverted pendulum. For each,
least squares finds the footholds that bring the capture point (Pratt et al. 2006) back under
control. The clip then carries on from wherever that is.

Lengths are a person's metres, and the unit of time is one knot of a person on the Earth.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from handspring.motion import rotations
from handspring.motion.measures.check import runs
from handspring.motion.retarget.geometry import blur

KNOT = 1 / 30
"""In seconds."""
_GRAVITY = 9.81 * KNOT**2
_FIRST_SWINGS, _SWINGS, _MOST_STEPS = (3, 5, 7, 9, 11), (6, 8, 10), 4
_PUTTING_DOWN, _SHORTEST_SWING, _SHORTEST_STANCE, _OPENING = 3, 5, 4, 12
_RUNNING, _OVERLAP = 1.6 * KNOT, 4  # above this speed, a foot may lift before the other lands
_STEP_COST, _FLIGHT_COST = 2.0, 1.0

# Each of these errors costs 1, at a knot or in a step.
_PRESSURE = 0.06  # of the centre of pressure, from the middle of the foot
_REACH = 0.3  # of a foot, from its usual place under the body
_SWING = 0.008  # of a step's length, for the square of its duration
_SPEED = 1.5 * KNOT
_HEIGHT, _LOAD = 0.04, 0.5 * _GRAVITY
_LATE, _FIRM, _EXACT = 0.04, 0.01, 1e-4

_LONGEST_REACH, _OVERREACH = 0.5, 0.05
_FASTEST_SWING, _OVERSWING = 2.0, 0.2  # in units of `_SWING`
_NARROWEST = 0.13  # between the feet, so that the legs do not cross
_LEG, _CROUCH = 0.85, 0.03


class Gait(NamedTuple):
    """What the clip does from now on. Each array has a row for each knot."""

    centre: np.ndarray
    """[knots, 3] the centre of mass, with its height above the feet's ground."""
    feet: np.ndarray
    """[knots, feet, 2]"""
    down: np.ndarray
    """[knots, feet] whether each is planted."""
    heading: np.ndarray
    home: np.ndarray
    """[feet, 2] where each stands at rest: ahead of the centre of mass, and to its left."""


class Upset(NamedTuple):
    """Where the body really is, and how it moves."""

    centre: np.ndarray
    velocity: np.ndarray
    feet: np.ndarray
    foot_velocities: np.ndarray
    down: np.ndarray
    pushes: np.ndarray
    """[knots, 2] the accelerations that are still to come."""


class Footsteps(NamedTuple):
    cost: float
    down: np.ndarray
    """[knots, feet]"""
    rejoins: int
    """The knot from which the steps are the clip's own."""
    centre: np.ndarray
    feet: np.ndarray
    """[knots, feet, 2] of which only the planted ones count."""
    shift: np.ndarray
    """[2] how far from its own place the clip carries on."""


def plan_footsteps(gait: Gait, upset: Upset, anchored: bool) -> Iterator[Footsteps]:
    """The best first. If `anchored`, they lead back to the clip's own place."""
    level = np.zeros(len(gait.centre))
    plans = [_place(gait, upset, anchored, *each, level) for each in _schedules(gait, upset)]
    # It is the first steps that go wrong, so no two plans begin alike.
    unlike: dict[bytes, Footsteps] = {}
    for plan in sorted(plans, key=lambda plan: plan.cost):
        unlike.setdefault(plan.down[:_OPENING].tobytes(), plan)
    for plan in unlike.values():
        # A long step lowers the hips.
        sag = _sag(plan.centre, plan.feet, plan.down) - _sag(gait.centre, gait.feet, gait.down)
        lower = _place(gait, upset, anchored, plan.down, plan.rejoins, np.maximum(sag, 0))
        yield lower._replace(cost=plan.cost)


def _sag(centre: np.ndarray, feet: np.ndarray, down: np.ndarray) -> np.ndarray:
    reach = (rotations.length(feet - centre[:, None, :2]) * down).max(axis=1)
    return _LEG - np.sqrt(_LEG**2 - np.minimum(reach, _LONGEST_REACH + _OVERREACH) ** 2)


def _schedules(gait: Gait, upset: Upset) -> Iterator[tuple[np.ndarray, int]]:
    """When each foot is down, and the knot from which that is as in the clip."""
    yield gait.down, 0
    # Four legs step in diagonal pairs.
    ahead = gait.home[:, 0] >= gait.home[:, 0].mean() - _NARROWEST
    pair = (gait.home[:, 1] > 0) == ahead
    is_fast = np.linalg.norm(upset.velocity[:2]) > _RUNNING
    times = np.arange(len(gait.down))[:, None]
    overlaps = (0, _OVERLAP)[: 1 + is_fast]
    for leading, first, swing, overlap in product((pair, ~pair), _FIRST_SWINGS, _SWINGS, overlaps):
        if first < _SHORTEST_SWING and upset.down[leading].any():
            continue
        down, landed = ~leading & (upset.down | (times >= _PUTTING_DOWN)), leading
        for lands in range(first, first + _MOST_STEPS * (swing + 1), swing + 1):
            down[lands:, landed] = True
            lifted = down & ~(~landed & (times > lands - overlap))
            joined = np.where(gait.down[lands + 1], down, lifted)
            joined[lands + 1 :] = gait.down[lands + 1 :]
            if (lands > first or swing == _SWINGS[0]) and _leads_in(joined, lands + 1, landed):
                yield joined, lands + 1
            down, landed = lifted, ~landed


def _leads_in(down: np.ndarray, knot: int, landed: np.ndarray) -> bool:
    """Whether the clip's own steps can follow at that knot, just after the feet have `landed`."""
    cut_short = ~down[knot] & down[knot:][:_SHORTEST_SWING].any(axis=0)
    return not cut_short.any() and bool(down[knot:][: _SHORTEST_STANCE - 1, landed].all())


def _heights(
    gait: Gait, upset: Upset, down: np.ndarray, rejoins: int, sag: np.ndarray
) -> np.ndarray:
    """[knots + 1] of the centre of mass, from the knot before the first."""
    wanted, unit = gait.centre[:, 2].copy(), np.eye(len(down) + 1)
    rising = _accelerations(wanted)
    flying = down[:-1].sum(axis=1) == 0
    wanted[:rejoins] = blur(wanted, _SWINGS[0])[:rejoins] - _CROUCH
    rising[:rejoins] = -_GRAVITY * flying[:rejoins]
    firm = np.where(flying, 10, 1) / _LOAD
    rows = [unit[:2] / _EXACT, unit[1:] / _HEIGHT, firm[:, None] * np.diff(unit, 2, axis=0)]
    start = upset.centre[2] - upset.velocity[2] * np.array([1, 0])
    matrix, aims = np.vstack(rows), np.r_[start / _EXACT, (wanted - sag) / _HEIGHT, firm * rising]
    return np.linalg.solve(matrix.T @ matrix, matrix.T @ aims)


def _accelerations(places: np.ndarray) -> np.ndarray:
    """At every knot but the last."""
    changes = np.diff(places, 2, axis=0)
    return np.concatenate([changes[:1], changes])


class _Fit:
    """A least-squares problem in points on the floor."""

    def __init__(self) -> None:
        self._rows: list[np.ndarray] = []
        self._aims: list[np.ndarray] = []

    def add(self, rows: np.ndarray, aims: np.ndarray, error: float | np.ndarray) -> None:
        rows, scale = np.atleast_2d(rows), np.reshape(error, (-1, 1))
        self._rows.append(rows / scale)
        self._aims.append(np.broadcast_to(aims, (len(rows), 2)) / scale)

    def solve(self, bounds: list[tuple[np.ndarray, np.ndarray, float]]) -> tuple[np.ndarray, float]:
        """The points and their cost. Each bound says that row @ points @ direction >= least."""
        matrix, aims = np.vstack(self._rows), np.vstack(self._aims)
        rows, ways, least = (np.array(each) for each in zip(*bounds, strict=True))
        solved = np.linalg.solve(matrix.T @ matrix, np.c_[matrix.T @ aims, rows.T])
        points, give = solved[:, :2], solved[:, 2:]
        coupling = (rows @ give) * (ways @ ways.T) + _FIRM**2 * np.eye(len(rows))
        short, forces = least - (rows @ points * ways).sum(axis=1), np.zeros(len(rows))
        for index in [*range(len(rows))] * 4 * bool((short > 0).any()):
            change = (short[index] - coupling[index] @ forces) / coupling[index, index]
            forces[index] = max(forces[index] + change, 0)
        points = points + give @ (forces[:, None] * ways)
        return points, float(((matrix @ points - aims) ** 2).sum() + _FIRM**2 * forces @ forces)


def _place(
    gait: Gait, upset: Upset, anchored: bool, down: np.ndarray, rejoins: int, sag: np.ndarray
) -> Footsteps:
    """The best footholds for one schedule.

    The unknown points are the centre of mass from the knot before the first, each foothold, and
    the clip's shift. From `rejoins` on, the pendulum moves as the clip does, but for its errors.
    """
    (knots, feet), fit = down.shape, _Fit()
    stances = [(foot, *span) for foot in range(feet) for span in runs(down[:, foot])]
    unit = np.eye(knots + 1 + len(stances) + 1)
    path, holds, shift = unit[: knots + 1], unit[knots + 1 : -1], unit[-1]
    centre, own, times = path[1:], gait.centre[:, :2], np.arange(knots)
    rejoined = times >= rejoins

    # A planted foot is at its foothold, plus any way that it has rolled since in the clip.
    planted, rolled = np.zeros((knots, feet, len(unit))), np.zeros((knots, feet, 2))
    for (foot, first, last), hold in zip(stances, holds, strict=True):
        planted[first:last, foot] = hold
        if (since := max(first, rejoins)) < last:
            rolled[since:last, foot] = gait.feet[since:last, foot] - gait.feet[since, foot]

    heights = _heights(gait, upset, down, rejoins, sag)
    counts = down.sum(axis=1)[:-1]
    loads = np.maximum(_GRAVITY + np.diff(heights, 2), 0) * (counts > 0)
    tipping = (loads / np.maximum(heights[1:-1], _LEG / 2))[:, None]
    shares = (down[:-1] / np.maximum(counts, 1)[:, None])[..., None]
    rows = np.diff(path, 2, axis=0) - tipping * (centre[:-1] - (shares * planted[:-1]).sum(axis=1))
    usual = _accelerations(own) - tipping * (own[:-1] - (shares * gait.feet[:-1]).sum(axis=1))
    aims = usual * rejoined[:-1, None] - tipping * (shares * rolled[:-1]).sum(axis=1)
    leeway = _PRESSURE * np.sqrt(counts) * tipping[:, 0] + _FIRM * _GRAVITY
    fit.add(rows, aims + upset.pushes[:-1], leeway)
    fit.add(path[:2], upset.centre[:2] - np.outer([1, 0], upset.velocity[:2]), _EXACT)
    fit.add(np.diff(centre, axis=0), np.diff(own, axis=0), _SPEED)
    fit.add(centre[-2:] - shift, own[-2:], _EXACT)
    fit.add(shift, np.zeros(2), _FIRM if anchored else 1.0)

    beside = rotations.turn(np.tile(gait.home, (knots, 1, 1)), gait.heading)
    beside[rejoined] = (gait.feet - own[:, None])[rejoined]
    fit.add((planted - centre[:, None])[down], (beside - rolled)[down], _REACH)
    late = down & rejoined[:, None]
    patience = _LATE * (knots / (1 + np.nonzero(late)[0])) ** 2
    fit.add((planted - shift)[late], (gait.feet - rolled)[late], patience)

    bounds, swings = [(shift, np.zeros(2), -1.0)], []
    lefts = np.c_[-np.sin(gait.heading), np.cos(gait.heading)]
    for foot, first, _ in stances:
        if not first:
            fit.add(planted[0, foot], upset.feet[foot], _EXACT)
            continue
        lifted = np.flatnonzero(np.r_[True, down[:first, foot]])[-1]
        row, start = planted[first, foot], upset.feet[foot]
        if lifted:
            row, start = row - planted[lifted - 1, foot], rolled[lifted - 1, foot]
        if first > rejoins and (lifted > rejoins or not rejoins):
            start = start + gait.feet[first, foot] - gait.feet[max(lifted - 1, 0), foot]
        elif not lifted:
            start = start + upset.foot_velocities[foot] * min(first, _SHORTEST_SWING) / 2
        swings.append((row, start, _SWING * min(first - lifted, _SWINGS[-1] + _OVERLAP) ** 2))
        fit.add(*swings[-1])

        other = rotations.length(gait.home - gait.home[foot] * [1, -1]).argmin()
        outward = lefts[first] * np.sign(gait.home[foot, 1])
        if len(before := np.flatnonzero(down[: first + 1, other])):
            at, least = before[-1], _NARROWEST
            if at >= rejoins:
                least = min(least, (gait.feet[first, foot] - gait.feet[at, other]) @ outward)
            row = planted[first, foot] - planted[at, other]
            bounds.append((row, outward, least + rolled[at, other] @ outward))

    points, cost = fit.solve(bounds)
    places, centres = planted @ points + rolled, centre @ points
    longest = np.maximum(rotations.length(beside), _LONGEST_REACH)
    overreach = np.maximum(rotations.length(places - centres[:, None]) - longest, 0)[down]
    cost += np.sum((overreach / _OVERREACH) ** 2) + _FLIGHT_COST * (counts[:rejoins] == 0).sum()
    for row, start, usual in swings:
        haste = np.linalg.norm(row @ points - start) / usual
        cost += (max(haste - _FASTEST_SWING, 0) / _OVERSWING) ** 2
    cost += _STEP_COST * sum(0 < first < rejoins for _, first, _ in stances)
    return Footsteps(cost, down, rejoins, np.c_[centres, heights[1:]], places, points[-1])
