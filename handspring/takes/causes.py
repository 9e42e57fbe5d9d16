"""Finds the stretches of a clip that no character could follow on its floor and its set."""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import Placement, forward_kinematics
from handspring.motion.measures.check import runs
from handspring.motion.sets.ground import place_on_set

_GRAVITY = 9.81
_WINDOW_SECONDS = 0.07  # speeds and accelerations are taken over this, as capture is noisy
_OFF_FLOOR, _TOUCHING, _OVERHANG = 0.05, 0.08, 0.2  # m
_STILL_SPEED, _PLANTED_SPEED = 0.25, 0.15  # m/s
_RESTING_SECONDS, _FLIGHT_SECONDS = 0.4, 0.2
_SEATED = 0.85  # of the root's height in a stand
_HIGHEST_JUMP = 0.7  # m by which the centre of mass rises or falls in flight
_CUT_DISTANCE, _CUT_RATIO = 0.15, 4.0
_GRIP, _LEEWAY = 1.0, 0.3  # the floor's friction, and body weights beyond what that allows
_FLOATING, _SLOWEST = 0.5, 0.01  # of gravity
_HURRIED, _UNHURRIED = 0.3, 0.1  # the share of a clip's frames that are too abrupt
_HURRIED_MOVES = 5
_WALKING, _RUNNING = (1.3, 3.5), (4.0, 11.0)  # m/s: a usual speed, and one that nobody reaches
_SLOWDOWNS = 1.25, 1.5, 2, 2.5, 3, 4, 5, 8

_OR_SKIP = "or simulate another part with --start and --end."


class Cause(NamedTuple):
    kind: str
    """One word for programs, such as "seat"."""
    label: str
    """A few words for a timeline or a table."""
    text: str
    """What follows "At 1.2 s,"."""
    remedy: str


CUT = Cause(
    "cut",
    "a cut",
    "the pose jumps from one frame to the next, as at a cut or a fault in the capture",
    "Split the clip there or mend those frames, " + _OR_SKIP,
)
SEAT = Cause(
    "seat",
    "a missing seat",
    "the performer sits on something that is not simulated, such as a chair or a stool",
    "Give the seat with --props FILE, let the helping force stand in for it, " + _OR_SKIP,
)
STEP = Cause(
    "step",
    "a missing step",
    "the performer stands on or hangs from something that is not simulated, such as stairs, a box "
    "or uneven ground",
    "Give it with --props FILE, let the helping force stand in for it, " + _OR_SKIP,
)
LEAN = Cause(
    "lean",
    "nothing to lean on",
    "the performer's weight is not over the parts that touch the floor, so they lean on something "
    "that is not simulated, such as a wall or a table",
    "Give it with --props FILE, keep the help, or move the hips over the feet.",
)
FLOAT = Cause(
    "float",
    "floating",
    "the performer is off the floor but does not fall, so they float, or climb something that is "
    "not simulated",
    "Let the helping force carry them, shorten the time in the air, or move the clip down.",
)
ABRUPT = Cause(
    "abrupt",
    "too abrupt",
    "the body starts, stops or drops faster than gravity and the floor's grip allow",
    "Give that move more frames, or make it travel less far.",
)
UNKNOWN = Cause(
    "balance",
    "balance or strength",
    "nothing in the clip looks impossible, but the character's balance or its own strength falls "
    "short",
    "Soften that move, or try another --seed.",
)
LOADED = Cause(
    "direction",
    "gravity, mass or strength",
    "the clip asks more than the character can do with this gravity, mass and strength",
    "Bring those nearer to the usual, or soften that move.",
)


def _jump(height: float, highest: float) -> Cause:
    text = f"the body flies through {height:.2g} m of height, which is more than legs can manage"
    remedy = f"Lower the jump to under {highest:.2g} m, or keep the help if it is meant that way."
    return Cause("jump", "a jump too high", text, remedy)


def _wrong_rate(factor: float, source_fps: float) -> Cause:
    """`factor` takes the clip's frame rate to one at which it is possible."""
    how = "falls in slow motion" if factor > 1 else "moves faster than gravity allows"
    remedy = f"Try the clip at {factor:.2g} times its speed."
    if source_fps:
        remedy = (
            f"The file is read at {source_fps:.3g} frames per second, so try --source_fps "
            f"{source_fps * factor:.0f}."
        )
    text = f"the performer {how}, as when a file states the wrong frame rate"
    return Cause("frame_rate", "a wrong frame rate", text, remedy)


class Obstacle(NamedTuple):
    start: float
    end: float
    cause: Cause


def find_obstacles(
    character: Character,
    poses: np.ndarray,
    dt: float,
    source_fps: float = 0.0,
    scene: mujoco.MjModel | None = None,
) -> list[Obstacle]:
    """Where two overlap, the earlier in the list is the better explanation.

    `source_fps` is the frame rate of the capture that the poses come from, if they come from one.
    `scene` is a model with the set that they are performed on.
    """
    # A mouse or a dragon is judged at a person's size, and at the pace that goes with that.
    joints, quats, com, clearance = place_on_set(character, poses, scene)
    scale, seconds = character.scale, dt
    placement = Placement(joints / scale, quats, com / scale, clearance / scale)
    dt /= np.sqrt(scale)
    found = [
        *((first, last, CUT) for first, last in runs(_cuts(placement, dt))),
        *_hurried(placement, dt, source_fps),
        *_props(character, placement, dt),
        *_flights(placement, dt, source_fps, scale),
        *((first, last, ABRUPT) for first, last in runs(_too_abrupt(placement, dt))),
    ]
    return [
        Obstacle(float(first * seconds), float((last - 1) * seconds), why)
        for first, last, why in found
    ]


_Stretches = Iterator[tuple[int, int, Cause]]


def _rates(values: np.ndarray, dt: float) -> tuple[np.ndarray, np.ndarray]:
    """The velocities and the accelerations of positions [N, ...]."""
    reach = max(round(_WINDOW_SECONDS / dt), 1)
    widths = [(reach, reach)] + [(0, 0)] * (values.ndim - 1)
    padded = np.pad(values, widths, "reflect", reflect_type="odd")
    before, after, span = padded[: -2 * reach], padded[2 * reach :], reach * dt
    return (after - before) / (2 * span), (before - 2 * values + after) / span**2


def _cuts(placement: Placement, dt: float) -> np.ndarray:
    """[N] where the joints move much further in a moment than just before and just after it."""
    reach = max(round(_WINDOW_SECONDS / dt / 2), 1)
    joints = np.pad(placement.joint_pos, ((3 * reach,) * 2, (0, 0), (0, 0)), "edge")
    moves = rotations.length(joints[2 * reach :] - joints[: -2 * reach]).mean(axis=1)
    before, now, after = moves[: -4 * reach], moves[2 * reach : -2 * reach], moves[4 * reach :]
    return now > np.maximum(_CUT_DISTANCE, _CUT_RATIO * np.maximum(before, after))


def _too_abrupt(placement: Placement, dt: float) -> np.ndarray:
    """[N] where the floor would have to pull on the body, or to grip it better than it can."""
    push = _rates(placement.com, dt)[1] / _GRAVITY + [0, 0, 1]
    slips = rotations.length(push[:, :2]) > _GRIP * np.maximum(push[:, 2], 0) + _LEEWAY
    return slips | (push[:, 2] < -_LEEWAY)


def _hurried(placement: Placement, dt: float, source_fps: float) -> _Stretches:
    abrupt = _too_abrupt(placement, dt)
    speed = float(np.median(rotations.length(_rates(placement.com, dt)[0][:, :2])))
    walks = np.mean(placement.clearance.min(axis=1) > _OFF_FLOOR) < 0.1
    usual, fastest = _WALKING if walks else _RUNNING
    if speed > fastest:
        yield 0, len(abrupt), _wrong_rate(usual / speed, source_fps)
    elif abrupt.mean() > _HURRIED and len(runs(abrupt)) >= _HURRIED_MOVES:
        calm = (k for k in _SLOWDOWNS if _too_abrupt(placement, k * dt).mean() < _UNHURRIED)
        yield 0, len(abrupt), _wrong_rate(1 / next(calm, _SLOWDOWNS[-1]), source_fps)


def _props(character: Character, placement: Placement, dt: float) -> _Stretches:
    lowest = placement.clearance.min(axis=1)
    raised = np.zeros(len(lowest), bool)
    for first, last in runs(lowest > _OFF_FLOOR):
        raised[first:last] = _is_held(placement, slice(first, last), dt)
    still = rotations.length(_rates(placement.com, dt)[0]) < _STILL_SPEED
    overhangs = (lowest <= _OFF_FLOOR) & (_overhang(placement) > _OVERHANG)
    standing = forward_kinematics(character, character.model.qpos0[None])
    height = (standing.joint_pos[0, 0, 2] - standing.clearance.min()) / character.scale
    low = placement.joint_pos[:, 0, 2] - lowest < _SEATED * height
    upright = rotations.to_matrix(placement.body_quat[:, 0])[:, 2, 2] > 0.5
    above = placement.clearance[:, 0] > lowest + _TOUCHING
    seated = still & low & upright & above & (raised | overhangs)
    for flags, cause in (seated, SEAT), (raised, STEP), (still & overhangs, LEAN):
        lasting = (run for run in runs(flags) if np.ptp(run) * dt >= _RESTING_SECONDS)
        yield from ((first, last, cause) for first, last in lasting)


def _is_held(placement: Placement, frames: slice, dt: float) -> bool:
    """Whether the body stays up, with some part of it at rest for most of the time."""
    if frames.stop - frames.start < 3:
        return False
    speeds = rotations.length(_rates(placement.joint_pos[frames], dt)[0]).min(axis=1)
    travel = rotations.length(_rates(placement.com[frames, :2], dt)[0])
    return bool(np.mean(speeds < np.maximum(_PLANTED_SPEED, 0.4 * travel)) > 0.6)


def _flights(placement: Placement, dt: float, source_fps: float, scale: float) -> _Stretches:
    for first, last in runs(placement.clearance.min(axis=1) > _OFF_FLOOR):
        if (last - first) * dt < _FLIGHT_SECONDS or _is_held(placement, slice(first, last), dt):
            continue
        heights, times = placement.com[first:last, 2], dt * np.arange(last - first)
        arc = np.polyfit(times, heights, 2)
        gravity, rise = -2 * arc[0] / _GRAVITY, float(np.ptp(heights))
        is_arc = np.std(np.polyval(arc, times) - heights) < 0.05 * rise
        if gravity < _FLOATING:
            is_slow = is_arc and gravity > _SLOWEST and 0.2 < heights.argmax() / len(heights) < 0.8
            yield first, last, _wrong_rate(gravity**-0.5, source_fps) if is_slow else FLOAT
        elif rise > _HIGHEST_JUMP:
            yield first, last, _jump(rise * scale, _HIGHEST_JUMP * scale)


def _overhang(placement: Placement) -> np.ndarray:
    """[N] how far the centre of mass lies outside the hull of the joints of grounded bodies."""
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    offsets = placement.joint_pos[..., :2] - placement.com[:, None, :2]
    reaches = offsets @ np.array([np.cos(angles), np.sin(angles)])
    reaches[placement.clearance > _TOUCHING] = -np.inf
    return -reaches.max(axis=1).min(axis=1)
