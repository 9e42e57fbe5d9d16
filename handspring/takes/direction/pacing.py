"""Changes a clip to suit another gravity, mass or strength, so that there is something to follow.

On the ground, a motion stays possible in weaker gravity if it is slowed by the square root of the
change. A jump leaves the ground with the energy that it had, times the strength, and then flies as
it must: half as high with twice the mass, and six times as high and as long on the Moon.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from handspring.base.errors import InputError
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip
from handspring.motion.measures.check import runs
from handspring.motion.retarget.geometry import smoothstep
from handspring.takes.direction.script import EARTH, Script

_RATE = 120
_LEAST_GRAVITY = 1.0  # m/s²: in less, a jump would outlast any shot
_OFF_FLOOR, _LEAST_RISE, _HIGHEST = 0.015, 0.01, 20.0  # m
_SHORTEST_FLIGHT, _PUSHING_SECONDS = 0.2, 0.4
_FALLING = 0.3  # of gravity: a body that drops more slowly is standing on something
_SLOWEST, _FASTEST = 0.3, 1.5  # the pace of a take-off


class Paced(NamedTuple):
    clip: Clip
    """The clip's own poses, at their new times."""
    aim: Clip
    """The same, with each flight changed."""
    times: np.ndarray
    """The second of the original clip at each of their frames."""


class _Jump(NamedTuple):
    first: int
    last: int
    seconds: float
    pace: float
    """At take-off and landing."""
    gravity: float


def repace(
    clip: Clip, character: Character, script: Script, seconds: float | None, anchored: bool
) -> Paced | None:
    """For `seconds` of the clip, or all of it. None if it needs no change.

    A body that goes limp may outlast its clip, which then holds its last pose. If `anchored`,
    each jump lands where it did.
    """
    outlasts = any(not each.bodies for each in script.slackenings) and not clip.loop
    duration = seconds or clip.duration
    duration = duration if clip.loop or outlasts else min(duration, clip.duration)
    times = np.linspace(0, duration, max(round(duration * _RATE), 2) + 1)
    step, gravity = times[1], np.maximum(script.gravity(times), _LEAST_GRAVITY)
    vigour = script.strength(times) / script.mass(times)
    is_longer = outlasts and duration > clip.duration
    if (gravity == EARTH).all() and (vigour == 1).all() and not is_longer:
        return None
    whole = replace(clip, carry_position=True)
    placement = forward_kinematics(character, whole.poses(character, times))
    heights, paces = placement.com[:, 2], np.sqrt(np.minimum(gravity / EARTH, 1))
    jumps = list(_jumps(heights, placement.clearance.min(axis=1), step, gravity, vigour))
    if not jumps and (paces == 1).all() and not is_longer:
        return None
    if script.is_part:
        raise InputError(
            f"{clip.name}: this gravity, mass or strength changes how long the motion takes, so a "
            "part of it cannot be blended into the rest. Leave out --start and --end, or cut the "
            "clip first with handspring motion import."
        )

    pushing = round(_PUSHING_SECONDS / step)
    for jump in jumps:
        for edge, way in (jump.first, -1), (jump.last, 1):
            beside = np.clip(edge + way * np.arange(pushing), 0, len(times) - 1)
            beside = beside[: max(heights[beside].argmin(), pushing // 4)]  # as far as the crouch
            shares = smoothstep(2 - 2 * np.arange(len(beside)) / len(beside))
            paces[beside] += shares * (jump.pace - paces[beside])
    for jump in jumps:
        paces[jump.first : jump.last] = (jump.last - jump.first) * step / jump.seconds
    later = np.r_[0, np.cumsum(step / paces[:-1])]
    even = np.linspace(0, later[-1], max(round(later[-1] * _RATE), 2) + 1)
    sources = np.interp(even, later, times)
    poses = whole.poses(character, sources)

    aimed, centres = poses.copy(), forward_kinematics(character, poses).com
    for first, last, flight, pace, pull in jumps:
        flown = np.clip(even - later[first], 0, flight)
        travel = placement.com[last] - placement.com[first]
        arc = heights[first] + travel[2] * flown / flight + pull * flown * (flight - flown) / 2
        aimed[:, 2] += (arc - centres[:, 2]) * ((flown > 0) & (flown < flight))
        if not anchored:  # it keeps the speed at which it left the ground
            further = pace * flight / ((last - first) * step) - 1
            aimed[:, :2] += np.outer(flown / flight, further * travel[:2])
    paced = replace(whole, times=even, qpos=poses, loop=clip.loop and seconds is None)
    return Paced(paced, replace(paced, qpos=aimed), sources)


def _jumps(
    heights: np.ndarray, clearance: np.ndarray, step: float, gravity: np.ndarray, vigour: np.ndarray
) -> Iterator[_Jump]:
    """The flights that change. `heights` are those of the centre of mass."""
    for first, stop in runs(clearance > _OFF_FLOOR):
        # Feet may hover while they push, but the body is fastest as it leaves and as it lands.
        first = max(first - 1, 0)
        speeds = np.diff(heights[first : stop + 1])
        first, last = first + int(speeds.argmax()), first + int(speeds.argmin()) + 1
        if (last - first) * step < _SHORTEST_FLIGHT:
            continue
        flight, pull = heights[first : last + 1], gravity[first : last + 1].mean()
        if np.isclose(pull, EARTH) and vigour[first] == 1:
            continue
        if -2 * np.polyfit(step * np.arange(len(flight)), flight, 2)[0] < _FALLING * EARTH:
            continue
        rise, climb = max(flight.max() - flight[0], _LEAST_RISE), flight[-1] - flight[0]
        new = np.clip(rise * vigour[first] * EARTH / pull, max(climb, 0) + _LEAST_RISE, _HIGHEST)
        seconds = np.sqrt(2 * new / pull) + np.sqrt(2 * (new - climb) / pull)
        pace = np.clip(np.sqrt(new * pull / (rise * EARTH)), _SLOWEST, _FASTEST)
        yield _Jump(first, last, float(seconds), float(pace), float(pull))
