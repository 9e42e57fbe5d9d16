"""Chooses the steps that bring a robot to a stand, and the path of its centre of mass.

The robot is a linear inverted pendulum, whose centre of pressure must stay under the feet that are
down (Kajita et al. 2003). For given timings, that path is linear in the centres of pressure and in
the footsteps, so both come from one bounded least-squares problem (Herdt et al. 2010). The timings
are searched, for the best balance of time and effort.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from handspring.motion.stands.ending import GRAVITY, Ending, wrapped
from handspring.motion.stands.stance import on_floor

FRAME_TIME = 0.02
_MOST_STEPS = 9
# These times are for legs of `_LEG` metres, and go with the square root of the length.
_LEG = 0.65
_TEMPOS = (0.38, 0.1), (0.27, 0.04)  # on one side, and then on both
_RUNNING_TEMPO, _RUNNING_FROUDE = (0.2, 0.02), 0.3
_FIRST_SHIFTS = 0.04, 0.2, 0.42
_FIRST_SWINGS = 0.4, 0.7, 1.0  # shares of a swing, for a side that is already in the air
_LAST_SHIFT = 0.5

_SOLE_SHARE = 0.6  # of a sole, within which the centre of pressure stays
_GRIP_SHARE = 0.6
_THINNEST_SOLE = 0.01  # m
_LONGEST_STEP, _WIDEST_STEP = 0.85, 0.45  # of a leg
_NARROWING = 0.25  # of the stand's width
_GREATEST_TURN = 0.6  # rad in a step
_NEAR_ENOUGH = 0.015  # m that a foot may slide, to save a step

# Each of these costs as much as a second does.
_SPEED_ERROR = 0.04  # m/s, by which the pendulum fails to match the clip or to stop
_SLIP = 0.05  # of the weight, by which a push passes the share of the grip that may be used
_PRESSURE = 5.0  # times the sole's usable size
_SWING_EFFORT, _BODY_EFFORT = 150.0, 6.0  # the integral of a squared acceleration
_HASTE = 0.33  # s, for a swing, whose cost goes with the inverse fourth power of its time
_STRETCH = 0.5  # of a leg, from under the body to a foot that lifts or lands


class Step(NamedTuple):
    side: int
    lift: float
    land: float
    heading: float
    centre: complex = 0
    """With `heading`, the side's new footing."""


class Plan(NamedTuple):
    steps: list[Step]
    com: np.ndarray
    """[frames] on the floor, from the clip's last frame to the stand."""
    centre: complex
    heading: float
    """With `centre`, the footing of the stand."""


_Sole = tuple[complex, complex, complex]
"""The middle of what a side stands on, and half of its usable length and width."""


def plan_steps(ending: Ending, least_seconds: float) -> Plan:
    best, best_cost = None, np.inf
    for count in range(_MOST_STEPS + 1):
        problems = [_Problem(ending, *timing) for timing in _timings(ending, count, least_seconds)]
        # A problem's cost with no bounds is the least that it can have with them.
        for problem in sorted(problems, key=lambda problem: problem.least_cost):
            if problem.least_cost < best_cost and (solved := problem.solve())[0] < best_cost:
                best_cost, best = solved
        if best and count > max(len(best.steps), 1):
            speed = (best.com[1] - best.com[0]) / FRAME_TIME
            if abs(speed - on_floor(ending.com_velocity)) < 2 * _SPEED_ERROR or count > 2 + len(
                best.steps
            ):
                break
    assert best
    return best


def _timings(ending: Ending, count: int, least: float) -> Iterator[tuple[list[Step], float]]:
    """The ways to take `count` steps, and the seconds that each way needs."""
    stance, flight = ending.stance, ending.flight
    scale, in_air = np.sqrt(stance.leg_length / _LEG), ending.lifts.max() > 1
    if not count:
        misfit = stance.footing(ending.rests, ending.turns, list(range(len(stance.legs))))[2]
        if misfit < _NEAR_ENOUGH and not (in_air or flight):
            yield [], max(least, _LAST_SHIFT * scale)
        return
    firsts = [int(ending.lifts.argmax())] if in_air and not flight else [0, 1]
    tempos = (_TEMPOS[1], _RUNNING_TEMPO) if ending.froude > _RUNNING_FROUDE else _TEMPOS
    for first, (swing, shift) in itertools.product(firsts, scale * np.array(tempos)):
        _, heading, misfit = stance.footing(ending.rests, ending.turns, stance.sides[1 - first])
        if count == 1 and (flight or misfit > _NEAR_ENOUGH):
            continue
        if flight:
            heading, openings = float(ending.heading), [(0.0, flight)]
        elif in_air:
            openings = [(0.0, share * swing) for share in _FIRST_SWINGS]
        else:
            openings = [(wait * scale, wait * scale + swing) for wait in _FIRST_SHIFTS]
        headings = _headings(ending, heading, count)
        for lift, land in openings:
            lands = land + (swing + shift) * np.arange(count)
            lifts = np.r_[lift, lands[:-1] + shift]
            lifts[1:2] *= not flight  # the other side is in the air too
            sides = (first + np.arange(count)) % 2
            steps = list(map(Step, sides.tolist(), lifts, lands, headings))
            yield steps, max(least, lands[-1] + _LAST_SHIFT * scale)


def _headings(ending: Ending, planted: float, count: int) -> list[float]:
    """The steps turn to where the trunk is going to face, and the last one closes the feet."""
    wanted = ending.heading + np.clip(0.15 * ending.turn_rate, -1, 1)
    turn, most = wrapped(wanted - planted), _GREATEST_TURN * np.arange(count)
    headings = (planted + np.clip(turn, -most, most)).tolist()
    return [*headings[1:], headings[-1]]


class _Problem:
    """A point here is a row of complex numbers: a constant, then its change with each unknown.

    Every unknown is scaled so that its size is 1 or less.
    """

    def __init__(self, ending: Ending, steps: list[Step], seconds: float) -> None:
        self._ending, self._stance, self._steps = ending, ending.stance, steps
        self._times = FRAME_TIME * np.arange(np.ceil(seconds / FRAME_TIME - 1e-6) + 1)
        self._units = np.eye(6 * len(steps) + 14, dtype=complex)
        self._bounds: list[tuple[float, float]] = []
        self._residuals: list[np.ndarray] = []
        self._fixed_cost = self._times[-1]
        self._place_feet()
        self._com = self._pendulum(*zip(*self._pressures(), strict=True))
        self._charge_for_steps()
        rows = np.vstack(self._residuals)[:, : 1 + len(self._bounds)]
        # This triangle has the same least-squares solutions as the many rows.
        stacked = np.roll(np.vstack([rows.real, rows.imag]), -1, axis=1)
        triangle = np.asarray(np.linalg.qr(stacked, mode="r"))
        self._matrix, self._wanted = triangle[:-1, :-1], -triangle[:-1, -1]
        self.least_cost = self._fixed_cost + triangle[-1, -1] ** 2

    def solve(self) -> tuple[float, Plan]:
        bounds = np.transpose(self._bounds)
        found = scipy.optimize.lsq_linear(self._matrix, self._wanted, bounds, "bvls")
        values = np.zeros(len(self._units))
        values[: 1 + len(found.x)] = 1, *found.x
        steps = [
            step._replace(centre=complex(centre @ values))
            for step, centre in zip(self._steps, self._centres, strict=True)
        ]
        plan = Plan(steps, self._com @ values, complex(self._centre @ values), self._heading)
        push = np.abs(np.diff(plan.com[::2], 2)).max() / (2 * FRAME_TIME) ** 2 / GRAVITY
        slip = max(push - _GRIP_SHARE * self._stance.grip, 0) / _SLIP
        return self.least_cost + 2 * found.cost + slip**2, plan

    def _unknown(self, low: float = -1.0, high: float = 1.0) -> np.ndarray:
        self._bounds.append((low, high))
        unit = self._units[len(self._bounds)]
        self._residuals.append(unit / _PRESSURE)
        return unit

    def _place_feet(self) -> None:
        ending, stance, steps, one = self._ending, self._stance, self._steps, self._units[0]
        staying = stance.sides[1 - steps[0].side] if steps else list(range(len(stance.legs)))
        place, heading, _ = stance.footing(ending.rests, ending.turns, staying)
        if ending.flight:
            heading = float(ending.heading)
            place = complex(on_floor(ending.com + ending.flight * ending.com_velocity))
        centre, self._centres = place * one, []
        widest = _WIDEST_STEP * stance.leg_length
        inward = _NARROWING * abs(stance.homes[0] - stance.homes[1]) / widest
        for step in steps[:-1]:
            outward = 1j * widest * (1 - 2 * step.side)
            stride = _LONGEST_STEP * stance.leg_length * self._unknown()
            stride = stride + outward * self._unknown(-inward if stance.has_soles else -1)
            centre, heading = centre + np.exp(1j * heading) * stride, step.heading
            self._centres.append(centre)
        self._centres += [centre] * bool(steps)
        self._centre, self._heading = centre, heading

    def _sole(self, side: int, places: np.ndarray, heading: float) -> _Sole:
        stance, feet = self._stance, self._stance.sides[side]
        if stance.has_soles:
            sole = stance.soles[feet[0]]
            along = np.exp(1j * (heading + stance.home_turns[feet[0]]))
            middle = places[feet[0]] + along * on_floor(sole.mean(axis=0))
            length, width = np.maximum(
                _SOLE_SHARE * np.ptp(sole[:, :2], axis=0) / 2, _THINNEST_SOLE
            )
            return middle, along * length, 1j * along * width
        half = (places[feet[0]] - places[feet[1]]) / 2
        across = 1j * np.exp(1j * np.angle(half)) * _THINNEST_SOLE
        return places[feet].mean(), _SOLE_SHARE * half, across

    def _pressures(self) -> Iterator[tuple[float, np.ndarray]]:
        """The centre of pressure at certain times. Between them it moves in a straight line."""
        ending, stance, steps, one = self._ending, self._stance, self._steps, self._units[0]

        def under(sole: _Sole) -> np.ndarray:
            return sole[0] * one + sole[1] * self._unknown() + sole[2] * self._unknown()

        def between(first: _Sole, second: _Sole) -> np.ndarray:
            middle, half = (first[0] + second[0]) / 2, (first[0] - second[0]) / 2
            return under((middle, first[1], first[2])) + half * self._unknown()

        def placed(side: int, heading: float) -> _Sole:
            return self._sole(side, np.exp(1j * heading) * stance.homes, heading)

        headings = [stance.footing(ending.rests, ending.turns, feet)[1] for feet in stance.sides]
        soles = [self._sole(side, ending.rests, headings[side]) for side in (0, 1)]
        centres, end = [0 * one, 0 * one], self._times[-1]
        if not steps or steps[0].lift:
            for time in (0.0, (steps[0].lift if steps else end) / 2):
                yield time, between(*soles)
        landed = 0.0 if steps else end / 2
        for step, centre in zip(steps, self._centres, strict=True):
            for time in (max(step.lift, landed), step.land):
                yield time, centres[1 - step.side] + under(soles[1 - step.side])
            soles[step.side], centres[step.side] = placed(step.side, step.heading), centre
            landed = step.land + 1e-6
        standing = [placed(side, self._heading) for side in (0, 1)]
        yield landed + 0.4 * (end - landed), self._centre + between(*standing)
        yield end, self._centre + np.exp(1j * self._heading) * on_floor(stance.com) * one

    def _pendulum(self, times: tuple[float, ...], points: tuple[np.ndarray, ...]) -> np.ndarray:
        """[frames] the centre of mass, which is held at both ends. Its speeds there are charged."""
        ending, frames, one = self._ending, self._times, self._units[0]
        knot, share = np.divmod(np.interp(frames, times, np.arange(len(times))), 1)
        knots, knot = np.array([*points, points[-1]]), knot.astype(int)
        pressure = knots[knot] + share[:, None] * (knots[knot + 1] - knots[knot])
        height = np.linspace(ending.com[2], self._stance.com[2], len(frames))
        pull = GRAVITY / height * FRAME_TIME**2 * (frames >= ending.flight)
        bands = np.array([-np.ones(len(frames)), 2 + pull, -np.ones(len(frames))])
        bands[1, [0, -1]], bands[0, 1], bands[2, -2] = 1, 0, 0
        known = pull[:, None] * pressure
        known[0], known[-1] = on_floor(ending.com) * one, pressure[-1]
        com = scipy.linalg.solve_banded((1, 1), bands, known, check_finite=False)
        speeds = np.diff(com, axis=0) / FRAME_TIME
        errors = [speeds[0] - on_floor(ending.com_velocity) * one, speeds[-1]]
        self._residuals.append(np.array(errors) / _SPEED_ERROR)
        effort = np.sqrt(2 * FRAME_TIME * _BODY_EFFORT) * self._stance.grip
        self._residuals.append(np.diff(speeds[::2], axis=0) / effort)
        return com

    def _charge_for_steps(self) -> None:
        ending, stance, one = self._ending, self._stance, self._units[0]
        places = [ending.places[feet].mean() * one for feet in stance.sides]
        for step, centre in zip(self._steps, self._centres, strict=True):
            feet, seconds = stance.sides[step.side], step.land - step.lift
            home = np.exp(1j * step.heading) * stance.homes[feet].mean() * one
            speed, height = 0.0, 0.0
            hasty = _HASTE * np.sqrt(stance.leg_length / _LEG) * (1 if step.lift else 0.5)
            self._fixed_cost += (
                (hasty / seconds) ** 4 / 2 / (1 + ending.froude / _RUNNING_FROUDE) ** 2
            )
            if not step.lift:
                speed, height = ending.speeds[feet].mean(), ending.heights[feet].max()
            # The effort of the smoothest path, which is a cubic.
            weight = np.sqrt(12 / seconds**3 / _SWING_EFFORT)
            travel = centre + home - places[step.side] - speed * seconds / 2 * one
            self._residuals.append(weight * travel)
            self._fixed_cost += (weight * height) ** 2 + abs(speed) ** 2 / seconds / _SWING_EFFORT
            for time, place in ((step.lift, places[step.side]), (step.land, centre + home)):
                away = place - home - self._com[round(time / FRAME_TIME)]
                self._residuals.append(away / (_STRETCH * stance.leg_length))
            places[step.side] = centre + home
