"""Finds the stretches of a clip that no character could follow on an empty, flat floor."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import Placement, forward_kinematics
from handspring.motion.measures.check import runs

_GRAVITY = 9.81
_WINDOW_SECONDS = 0.2  # accelerations are taken over this, as capture is noisy
_OFF_FLOOR, _SHORTEST_SECONDS = 0.08, 0.4
_STILL_SPEED, _OVERHANG = 0.25, 0.22
_IMPOSSIBLE_SPEED = 20.0  # m/s, of the joints on average
_NEAR_SECONDS = 2.0


class Obstacle(NamedTuple):
    start: float
    end: float
    cause: str

    def describe(self) -> str:
        span = " to ".join(dict.fromkeys(f"{moment:.1f}" for moment in (self.start, self.end)))
        return f"At {span} s, {self.cause}."


def find_obstacles(
    character: Character, poses: np.ndarray, dt: float, fell_at: float | None
) -> list[Obstacle]:
    """In order of time. A fall that nothing in the clip explains is said to be so."""
    placement = forward_kinematics(character, poses)
    found = [
        Obstacle(float(first * dt), float(last * dt), cause)
        for flags, shortest, cause in _suspects(placement, dt)
        for first, last in runs(flags)
        if (last - first) * dt >= shortest
    ]
    if fell_at is not None and not any(o.start <= fell_at <= o.end + _NEAR_SECONDS for o in found):
        cause = (
            "nothing in the clip looks impossible, but the character could not follow it by its "
            "own strength. Simulate with neither --no_search nor --assist none to have it helped"
        )
        found.append(Obstacle(fell_at, fell_at, cause))
    return sorted(found)


def _suspects(placement: Placement, dt: float) -> Iterator[tuple[np.ndarray, float, str]]:
    """For each cause: the frames that show it, how long it must last, and its description."""
    reach = max(round(_WINDOW_SECONDS / dt), 1)
    com = np.pad(placement.com, ((reach, reach), (0, 0)), "reflect", reflect_type="odd")
    before, now, after = com[: -2 * reach], com[reach:-reach], com[2 * reach :]
    falling = (before - 2 * now + after)[:, 2] / (reach * dt) ** 2 < -0.4 * _GRAVITY
    in_air = placement.clearance.min(axis=1) > _OFF_FLOOR
    yield (
        in_air & ~falling,
        _SHORTEST_SECONDS,
        "the performer is off the floor but is not falling, so they stand on or hang from "
        "something that is not simulated, such as stairs, a box or a bar",
    )

    still = rotations.length(after - before) / (2 * reach * dt) < _STILL_SPEED
    yield (
        still & ~in_air & (_overhang(placement) > _OVERHANG),
        _SHORTEST_SECONDS,
        "the performer's weight is not over the parts that touch the floor, so they sit or lean on "
        "something that is not simulated, such as a chair",
    )

    speeds = rotations.length(np.diff(placement.joint_pos, axis=0)).mean(axis=1) / dt
    yield (
        speeds > _IMPOSSIBLE_SPEED,
        0,
        "the pose jumps from one frame to the next, as at a cut or a fault in the capture",
    )


def _overhang(placement: Placement) -> np.ndarray:
    """[N] how far the centre of mass lies outside the hull of the joints of grounded bodies."""
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    offsets = placement.joint_pos[..., :2] - placement.com[:, None, :2]
    reaches = offsets @ np.array([np.cos(angles), np.sin(angles)])
    reaches[placement.clearance > _OFF_FLOOR] = -np.inf
    return -reaches.max(axis=1).min(axis=1)
