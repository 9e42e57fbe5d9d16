"""Where a foot, a hand or the pelvis rests above the floor, on something that must be there.

Keeping still is not enough, as a dancer can hold a foot in the air. A rest counts if the body's
weight cannot be carried without it: if no forces within the friction cones of its other contacts
add up to the force that moves its centre of mass.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import scipy

from handspring.motion import rotations
from handspring.motion.measures.check import runs
from handspring.motion.retarget.geometry import blur
from handspring.motion.sets.figure import Figure

Kind = Literal["step", "seat", "rail"]
"""What a foot, the pelvis and a hand rest on."""


class _Rule(NamedTuple):
    speed: float
    """The greatest, in m/s."""
    wander: float
    """How far its height may change, in metres."""
    seconds: float
    """The least."""
    relief: float
    """The share of the body's weight that only this rest can carry, for half that long."""


_RULES: dict[Kind, _Rule] = {
    "step": _Rule(0.25, 0.02, 0.15, 0.35),
    "seat": _Rule(0.15, 0.04, 0.3, 0.08),
    "rail": _Rule(0.12, 0.02, 0.3, 0.15),
}
LOWEST = 0.06
"""Nothing lower than this many metres is a prop. A clip's floor is no more level than that."""
_TOUCHING, _SOLE = 0.02, 0.035  # m
_SMOOTHING_SECONDS, _JOLT_SECONDS, _SAMPLE_SECONDS = 0.03, 0.08, 0.05
_SWINGING = 0.5  # m/s
_ARRIVING_SECONDS = 0.3
_MOST_SAMPLES = 40
_GRAVITY, _LEVER = 9.81, 0.5  # a torque counts as the force that makes it at that many metres
_CONE = np.array([[0.8, 0, 1], [-0.8, 0, 1], [0, 0.8, 1], [0, -0.8, 1]])
_AROUND = np.exp(2j * np.pi * np.arange(8) / 8).view(float).reshape(-1, 2)
_LEEWAY = {"step": 0.05, "seat": 0.0, "rail": 0.05}  # m by which other contacts may be wider
_SEATED, _PERCHED = 0.84, 0.7  # m from the root down to the lower foot
_UPRIGHT, _PERCHING_SECONDS = 0.95, 0.8  # the cosine of the pelvis's tilt
_HOVERING = 0.13  # m: what is lower may be meant to be on the floor
_UNDER, _AHEAD, _ON_LEG = 0.35, 0.08, 0.1  # m


class Rest(NamedTuple):
    kind: Kind
    spheres: np.ndarray
    frames: slice
    level: float
    is_spare: bool = False
    """Whether the body could do without it."""


def find_rests(figure: Figure) -> list[Rest]:
    parts: list[tuple[Kind, np.ndarray]] = [("step", foot) for foot in figure.feet]
    parts += [("seat", figure.pelvis)] if figure.feet else []
    parts += [("rail", hand) for hand in figure.hands if figure.feet]
    stills = [rest for kind, own in parts if len(own) for rest in _stills(figure, kind, own)]
    balance, found = _Balance(figure), []
    # Feet are the likeliest to carry the body. Of each kind, the lowest go first.
    for kind, rule in _RULES.items():
        for rest in sorted((own for own in stills if own.kind == kind), key=lambda own: own.level):
            if _is_likely(figure, rest) and (balance.needs(rest, rule) or _perches(figure, rest)):
                balance.add(rest)
                found.append(rest)
    during = {kind: np.zeros(len(figure.points), bool) for kind in _RULES}
    for rest in found:
        during[rest.kind][rest.frames] = True
    rests = [own for own in found if own.kind != "step"]
    # A foot that carries little is still on something, if the body is on a prop at the time.
    for own in (own for own in stills if own.kind == "step"):
        is_seated, is_up = (during[kind][own.frames].mean() > 0.7 for kind in ("seat", "step"))
        lasts = (own.frames.stop - own.frames.start) * figure.dt > _PERCHING_SECONDS
        if not is_seated and any(own is one for one in found):
            rests.append(own)
        elif (lasts if is_seated else is_up) and not _is_on_leg(figure, own):
            rests.append(own._replace(is_spare=True))
    return rests


def _stills(figure: Figure, kind: Kind, spheres: np.ndarray) -> Iterator[Rest]:
    """The stretches in which the underside of a part keeps still, above the floor."""
    rule, heights, dt = _RULES[kind], figure.heights(spheres), figure.dt
    lowest = heights.min(axis=1)
    speeds = np.where(heights < lowest[:, None] + _TOUCHING, _speeds(figure, spheres), np.inf)
    still = (speeds.min(axis=1) < rule.speed) & (lowest > LOWEST)
    waiting = runs(still).tolist()
    while waiting:
        start, stop = waiting.pop()
        if (stop - start) * dt < rule.seconds:
            continue
        level = float(np.quantile(lowest[start:stop], 0.5, method="lower"))
        is_level = np.abs(lowest[start:stop] - level) < rule.wander
        if is_level.all():
            yield Rest(kind, spheres, slice(start, stop), level)
        else:
            waiting += (start + np.r_[runs(is_level), runs(~is_level)]).tolist()


def _speeds(figure: Figure, spheres: np.ndarray | slice) -> np.ndarray:
    smooth = blur(figure.points[:, spheres], _SMOOTHING_SECONDS / figure.dt)
    return rotations.length(np.gradient(smooth, figure.dt, axis=0))


def _is_likely(figure: Figure, rest: Rest) -> bool:
    """Whether the pose is one in which such a prop is used. Keyframed poses often defy balance."""
    frames, place = rest.frames, figure.points[rest.frames, rest.spheres].mean(axis=1)
    if rest.kind == "step":
        above = figure.centre[frames] - place
        stands = (rotations.length(above[:, :2]) < _UNDER) & (above[:, 2] > _UNDER)
        return rest.level > _HOVERING or bool(stands.any())
    if rest.kind == "rail":
        # A body that is frozen in the air does not hang from its hands.
        spans = [rotations.length(np.ptp(own, axis=0)) for own in (place, figure.root[frames])]
        floats = figure.heights(frames=frames).min() > _HOVERING and spans[1] < 2 * spans[0]
        return rest.level > _HOVERING and not (floats or _is_on_leg(figure, rest))
    drop, lowest = _sitting(figure, rest)
    forward = rotations.rotate(figure.turns[frames, 0], np.array([1.0, 0, 0]))[:, :2]
    ahead = [
        np.sum((figure.points[frames, foot].mean(axis=1) - place)[:, :2] * forward, axis=1)
        for foot in figure.feet
    ]
    # A foot that is under or behind the hips belongs to a lunge or a kneel, unless it is on a rung.
    is_behind = np.median(np.min(ahead, axis=0)) < -_AHEAD and lowest < LOWEST
    return rest.level > _HOVERING and drop < _SEATED and not is_behind


def _is_on_leg(figure: Figure, rest: Rest) -> bool:
    """Whether a hand lies in the lap, or a foot on the other knee."""
    place = figure.points[rest.frames, rest.spheres].mean(axis=1, keepdims=True)
    legs = np.setdiff1d(figure.legs, np.concatenate(figure.feet))
    offsets = figure.points[rest.frames, legs] - place
    gaps = np.where(offsets[..., 2] < 0, rotations.length(offsets) - figure.radii[legs], np.inf)
    return bool(np.median(gaps.min(axis=1, initial=np.inf)) < _ON_LEG)


def _perches(figure: Figure, rest: Rest) -> bool:
    """Whether it sits upright with its feet on a stool's rungs, which could carry it in a squat."""
    if (
        rest.kind != "seat"
        or (rest.frames.stop - rest.frames.start) * figure.dt < _PERCHING_SECONDS
    ):
        return False
    drop, lowest = _sitting(figure, rest)
    upright = np.median(rotations.to_matrix(figure.turns[rest.frames, 0])[:, 2, 2])
    return drop < _PERCHED and lowest > LOWEST and upright > _UPRIGHT


def _sitting(figure: Figure, rest: Rest) -> tuple[float, float]:
    """How far the root is above the lower foot, and how far that is above the floor."""
    lowest = figure.heights(np.concatenate(figure.feet), rest.frames).min(axis=1)
    return float(np.median(figure.root[rest.frames, 2] - lowest)), float(np.median(lowest))


class _Balance:
    """How much of the body's weight its contacts leave uncarried."""

    def __init__(self, figure: Figure) -> None:
        self._figure, dt = figure, figure.dt
        self._heights = figure.heights()
        is_slow = _speeds(figure, slice(None)) < _SWINGING
        self._touching = self._heights <= np.where(is_slow, LOWEST, _TOUCHING)
        self._hovering = is_slow & (self._heights <= _HOVERING)
        velocity = np.gradient(blur(figure.centre, _JOLT_SECONDS / dt), dt, axis=0)
        self._needed = np.gradient(velocity, dt, axis=0) / _GRAVITY * figure.size + [0, 0, 1]

    def add(self, rest: Rest) -> None:
        self._touching[rest.frames, rest.spheres] |= self._underside(rest)

    def needs(self, rest: Rest, rule: _Rule) -> bool:
        frames, dt = range(rest.frames.start, rest.frames.stop), self._figure.dt
        before = slice(max(frames.start - round(_ARRIVING_SECONDS / dt), 0), frames.start)
        # A keyframed jump may rise and then hang. One that lands comes down on its step.
        is_flying = rest.kind == "step" and before.start and not self._touching[before].any()
        if (
            is_flying
            and (self._heights[before, rest.spheres].min(axis=1) < rest.level + _TOUCHING).all()
        ):
            return False
        stride = max(round(_SAMPLE_SECONDS / dt), len(frames) // _MOST_SAMPLES, 1)
        reliefs, leeway = [], _LEEWAY[rest.kind]
        for frame, own in zip(frames[::stride], self._underside(rest)[::stride], strict=True):
            touching = self._touching[frame] | self._hovering[frame] & (rest.level > _HOVERING)
            others = self._wrenches(frame, np.flatnonzero(touching), leeway)
            if (uncarried := self._uncarried(frame, others)) > rule.relief:
                both = np.r_[others, self._wrenches(frame, rest.spheres[own], _LEEWAY["step"])]
                reliefs.append(uncarried - self._uncarried(frame, both))
        return bool(np.sum(np.greater(reliefs, rule.relief)) * stride * dt >= rule.seconds / 2)

    def _underside(self, rest: Rest) -> np.ndarray:
        return self._heights[rest.frames, rest.spheres] < rest.level + 2 * _SOLE

    def _wrenches(self, frame: int, spheres: np.ndarray, leeway: float) -> np.ndarray:
        """[edges, 6] about the centre of mass, for each edge of each contact's friction cone."""
        if not len(spheres):
            return np.zeros((0, 6))
        points = np.c_[self._figure.points[frame, spheres, :2], self._heights[frame, spheres]]
        outermost = points[(_AROUND @ points[:, :2].T).argmax(axis=1)]
        arms = outermost + np.pad(leeway * _AROUND, ((0, 0), (0, 1))) - self._figure.centre[frame]
        torques = np.cross(arms[:, None], _CONE).reshape(-1, 3) / _LEVER
        return np.c_[np.tile(_CONE, (len(arms), 1)), torques]

    def _uncarried(self, frame: int, wrenches: np.ndarray) -> float:
        needed = np.r_[self._needed[frame], 0, 0, 0]
        if not len(wrenches):
            return float(rotations.length(needed))
        return float(scipy.optimize.nnls(wrenches.T, needed, maxiter=1000)[1])
