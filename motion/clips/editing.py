"""Trimming, resampling, mirroring and looping clips, for any character."""

from dataclasses import replace

import mujoco
import numpy as np
import scipy

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip
from handspring.motion.rotations import inverse, multiply

_SHORTEST_SECONDS = 1e-4
_LOOP_SECONDS = 0.3, 10.0
_SEARCH_FPS = 60
_VELOCITY_SECONDS = 0.1
"""A difference in velocity counts as the distance that it opens up in this time."""
_WORST_SEAM = 0.12  # of the character's size
_TURNING = np.radians(15)
_ASYMMETRY = 0.02  # m
_FLIP_VECTOR, _FLIP_QUAT = np.array([1, -1, 1]), np.array([1, -1, 1, -1])


def wrap_angle(angle: float | np.ndarray) -> float:
    return float((angle + np.pi) % (2 * np.pi) - np.pi)


def trim(clip: Clip, character: Character, start: float = 0, end: float | None = None) -> Clip:
    """The part from `start` to `end`, in seconds. An `end` past the last frame stops there."""
    stop = clip.duration if end is None else min(end, clip.duration)
    if not 0 <= start <= stop - _SHORTEST_SECONDS:
        raise InputError(
            f"{clip.name}: nothing lies from {start:g} to {stop if end is None else end:g} s. "
            f"Choose --start before --end, within 0 to {clip.duration:.2f} seconds."
        )
    margin = _SHORTEST_SECONDS / 2
    inner = clip.times[(clip.times > start + margin) & (clip.times < stop - margin)]
    times = np.r_[start, inner, stop]
    loop = clip.loop and start == 0 and stop == clip.duration
    return replace(clip, times=times - start, qpos=clip.poses_within(character, times), loop=loop)


def resample(clip: Clip, character: Character, fps: float) -> Clip:
    """Evenly spaced frames, as near to `fps` as keeps the duration exact."""
    # Half a frame is common, and rounds down whichever way the file has rounded its frame time.
    times = np.linspace(0, clip.duration, max(round(clip.duration * fps - 0.1), 1) + 1)
    return replace(clip, times=times, qpos=clip.poses_within(character, times))


def slowed(clip: Clip, character: Character, factor: float, fps: float | None = None) -> Clip:
    """It lasts `factor` times as long. Its new frames lie on a spline, at `fps` or its own rate."""
    qpos, columns = clip.qpos.copy(), character.quat_columns
    qpos[:, columns] = rotations.keep_sign(qpos[:, columns])
    frames = clip.duration * fps if fps else len(qpos) - 1
    times = np.linspace(0, clip.duration, max(round(frames * factor), 1) + 1)
    qpos = scipy.interpolate.PchipInterpolator(clip.times, qpos)(times)
    qpos[:, columns] = rotations.normalize(qpos[:, columns])
    return replace(clip, times=factor * times, qpos=qpos)


def mirror(clip: Clip, character: Character) -> Clip:
    """Swaps left and right across the XZ plane. Bodies are paired by position, not by name."""
    model, rest = character.model, mujoco.MjData(character.model)
    rest.qpos[:7] = np.r_[np.zeros(3), rotations.IDENTITY]
    mujoco.mj_kinematics(model, rest)
    qpos = np.empty_like(clip.qpos)
    qpos[:, :7] = clip.qpos[:, :7] * np.r_[_FLIP_VECTOR, _FLIP_QUAT]
    twins = _twin_bodies(model, rest, clip.name)
    for joint in range(1, model.njnt):
        body = model.jnt_bodyid[joint]
        twin = model.body_jntadr[twins[body]] + joint - model.body_jntadr[body]
        source, target = model.jnt_qposadr[[joint, twin]]
        if model.jnt_type[joint] != model.jnt_type[twin]:
            raise _lopsided(clip.name, model.joint(joint).name)
        if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_BALL:
            frame = multiply(inverse(rest.xquat[twins[body]]), rest.xquat[body] * _FLIP_QUAT)
            turn = clip.qpos[:, source : source + 4] * _FLIP_QUAT
            qpos[:, target : target + 4] = multiply(multiply(frame, turn), inverse(frame))
        else:
            sign = -(rest.xaxis[joint] * _FLIP_VECTOR) @ rest.xaxis[twin]
            if abs(sign) < 0.99:
                raise _lopsided(clip.name, model.joint(joint).name)
            angle = clip.qpos[:, source] - model.qpos0[source]
            qpos[:, target] = model.qpos0[target] + np.sign(sign) * angle
    return replace(clip, qpos=qpos)


def _twin_bodies(model: mujoco.MjModel, rest: mujoco.MjData, name: str) -> dict[int, int]:
    twins = {1: 1}
    places = np.stack([rest.xpos, rest.xipos], axis=1)
    for body in range(2, model.nbody):
        gaps = rotations.length(places - places[body] * _FLIP_VECTOR).max(axis=1)
        gaps[model.body_parentid != twins[model.body_parentid[body]]] = np.inf
        gaps[model.body_jntnum != model.body_jntnum[body]] = np.inf
        gaps[list(twins.values())] = np.inf
        twins[body] = int(gaps.argmin())
        if gaps.min() > _ASYMMETRY:
            raise _lopsided(name, model.body(body).name)
    return twins


def _lopsided(name: str, part: str) -> InputError:
    return InputError(
        f"{name}: cannot be mirrored, as the character's {part} has no mirror image. Use a "
        "character that is the same on its left and right."
    )


def find_loop(clip: Clip, character: Character) -> tuple[float, float]:
    """The start and end, in seconds, of the stretch that best returns to how it began."""
    even = resample(clip, character, _SEARCH_FPS)
    step = even.times[1]
    joints = forward_kinematics(character, even.qpos).joint_pos
    size = rotations.length(joints[0] - joints[0, 0]).max()
    facing = -rotations.heading(even.qpos[:, 3:7])
    places = rotations.turn(joints - joints[:, :1] * [1, 1, 0], facing)
    velocities = rotations.turn(np.gradient(joints, step, axis=0), facing)
    features = np.hstack([places, _VELOCITY_SECONDS * velocities]).reshape(len(joints), -1)
    features /= max(size, 1e-6) * np.sqrt(joints.shape[1])

    best, best_cost = None, np.inf
    furthest = np.zeros(len(features))
    for lag in range(1, min(len(features), round(_LOOP_SECONDS[1] / step) + 1)):
        seams = rotations.length(features[lag:] - features[:-lag])
        furthest = np.maximum(furthest[:-1], seams)
        # Judged against how far the pose gets in between, or standing still would always win;
        # and one cycle is preferred to two.
        costs = (seams + 0.01) / (furthest + 0.01) * (1 + 0.5 * lag * step)
        costs[(seams > _WORST_SEAM) | (seams > 0.5 * furthest + 0.01)] = np.inf
        if lag * step >= _LOOP_SECONDS[0] and costs.min() < best_cost:
            best_cost, best = costs.min(), even.times[costs.argmin() + np.array([0, lag])]
    if best is None:
        raise InputError(
            f"{clip.name}: found no loop, as no pose comes back within {_LOOP_SECONDS[0]:g} to "
            f"{_LOOP_SECONDS[1]:g} s. Widen --start and --end to a whole cycle, or omit --loop."
        )
    return float(best[0]), float(best[1])


def close_loop(clip: Clip, character: Character) -> Clip:
    """A loop whose last frame repeats its first, with the difference spread over the cycle.

    Travel is carried from cycle to cycle, and so is a clear turn; a slight one is taken out.
    """
    first, last = clip.qpos[:1], clip.qpos[-1:]
    turn = wrap_angle(rotations.heading(last[0, 3:7]) - rotations.heading(first[0, 3:7]))
    turning = clip.carry_heading or bool(abs(turn) > _TURNING)
    share = clip.times / clip.duration - 0.5
    qpos = clip.qpos.copy()
    if not turning:
        # The path is straightened with the body, so that the feet still match it.
        steps = rotations.turn(np.diff(qpos[:, :3], axis=0), -turn * (share[1:] + share[:-1]) / 2)
        qpos[1:, :3] = qpos[0, :3] + np.cumsum(steps, axis=0)
        qpos[:, 3:7] = multiply(rotations.about(2, -turn * share), qpos[:, 3:7])

    ending = qpos[:1].copy()
    ending[:, :2] = qpos[-1, :2]
    ending[:, 3:7] = multiply(rotations.about(2, turn * turning), ending[:, 3:7])
    gap = character.difference(qpos[-1:], ending)
    qpos = character.displace(qpos, (share[:, None] + 0.5) * gap)
    limited = character.limited_hinges
    columns = character.model.jnt_qposadr[limited]
    qpos[:, columns] = np.clip(qpos[:, columns], *character.model.jnt_range[limited].T)
    return replace(
        clip, qpos=qpos, loop=True, carry_position=True, carry_heading=turning, carry_height=False
    )
