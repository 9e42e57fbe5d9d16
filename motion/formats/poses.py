"""From the numbers in a file to a character's poses: their limits, order and conventions."""

import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

import numpy as np

from handspring.base.errors import InputError, log
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip
from handspring.motion.formats.deepmimic import (
    MAX_FRAMES,
    MAX_MAGNITUDE,
    MAX_SECONDS,
    STILL_SECONDS,
)
from handspring.motion.formats.table import plain_name

MAX_FPS = 10_000
ORDERS = {"wxyz": [0, 1, 2, 3], "xyzw": [3, 0, 1, 2]}
"""The columns that hold w, x, y and z, for each way to write a quaternion."""
OTHER_ROBOT = (
    "Name the robot's model with --character_files. To move a clip to another robot, give its own "
    "to handspring motion import as --source_character."
)
_FILLER = {"joint", "dof", "pos", "position", "angle", "q", "qpos"}
_SAMPLES = 48
_ON_FLOOR = 0.05  # m
_UPRIGHT, _LEANING = np.radians(45), np.radians(20)
_SLIDING = 0.01  # m/s


def checked_clip(poses: np.ndarray, fps: float, character: Character, path: Path) -> Clip:
    qpos = _checked_poses(poses, character, str(path))
    if not 0 < fps <= MAX_FPS:
        raise InputError(f"{path}: fps must be above 0 and at most {MAX_FPS:,}, not {fps:g}.")
    if len(qpos) - 1 > MAX_SECONDS * fps:
        raise InputError(
            f"{path}: at {fps:g} frames a second it is longer than the limit of "
            f"{MAX_SECONDS:.0f} s. Check fps, or split it."
        )
    times = np.arange(len(qpos)) / fps
    if len(qpos) == 1:
        qpos, times = np.repeat(qpos, 2, axis=0), np.array([0, STILL_SECONDS])
    return Clip(str(path), times, qpos, loop=False)


def checked_copy(clip: Clip, character: Character) -> Clip:
    """Of a clip that a program has made from arrays of its own."""
    try:
        times, poses = np.array(clip.times, float), np.array(clip.qpos, float)
    except (TypeError, ValueError):
        raise InputError(f"{clip.name}: its times and qpos must be arrays of numbers.") from None
    qpos = _checked_poses(poses, character, clip.name)
    rising = times.shape == (len(qpos),) and len(times) > 1 and all(np.diff(times) > 0)
    if not (rising and times[0] == 0 and times[-1] <= MAX_SECONDS):
        raise InputError(
            f"{clip.name}: needs two or more poses and a time for each, rising from 0 to at most "
            f"{MAX_SECONDS:.0f} s."
        )
    return replace(clip, times=times, qpos=poses if np.allclose(qpos, clip.qpos, 0, 1e-9) else qpos)


def _checked_poses(array: np.ndarray, character: Character, source: str) -> np.ndarray:
    qpos, width = np.array(array, order="C", ndmin=2), character.model.nq
    if qpos.ndim != 2 or not 0 < len(qpos) <= MAX_FRAMES:
        raise InputError(
            f"{source}: qpos has shape {array.shape}. It must be (frames, {width}), with 1 to "
            f"{MAX_FRAMES:,} frames."
        )
    if qpos.shape[1] != width:
        fix = "Name the clip's own character with --character_files"
        if qpos.shape[1] == width - 7:
            fix = "Put the root's position and its quaternion (w, x, y, z) before the joints"
        elif len(qpos) == width:
            fix = "Transpose qpos, so that each row is a frame"
        raise InputError(
            f"{source}, frame 0: has {qpos.shape[1]} values, but this character needs {width}. "
            f"{fix}."
        )
    if len(bad := np.argwhere(~(np.abs(qpos) < MAX_MAGNITUDE))):
        frame, column = bad[0]
        joint = character.model.joint(np.sum(character.model.jnt_qposadr <= column) - 1).name
        raise InputError(
            f"{source}, frame {frame}: column {column} (joint {joint}) is {qpos[frame, column]:g}. "
            f"Replace it with a finite number under {MAX_MAGNITUDE:,.0f}."
        )
    quats = qpos[:, character.quat_columns]
    if (empty := (rotations.length(quats) < 1e-3).any(axis=1)).any():
        raise InputError(
            f"{source}, frame {empty.argmax()}: a quaternion is all zeros. No rotation is "
            "1, 0, 0, 0."
        )
    qpos[:, character.quat_columns] = rotations.normalize(quats)
    return qpos


def joint_key(name: str) -> str:
    """What is left of a joint's name when the words that programs add to it are dropped."""
    return "".join(word for word in plain_name(name).split("_") if word not in _FILLER)


def find_joints(names: Sequence[str], character: Character, path: Path) -> list[int] | None:
    """Where each of the character's joints is among `names`. None if those only count columns."""
    spell = joint_key
    if len(set(map(joint_key, character.joints))) < len(character.joints):
        spell = plain_name
    keys, found = list(map(spell, names)), []
    for joint in character.joints:
        if keys.count(spell(joint)) > 1:
            raise InputError(f"{path}: names the joint {joint} twice. Keep one.")
        found += [keys.index(spell(joint))] if spell(joint) in keys else []
    if len(found) == len(character.joints):
        return found
    last = [re.fullmatch(r"(\D*)(\d{1,9})", name) for name in names[-len(character.joints) :]]
    # Names such as dof_0, dof_1 and dof_2 share a stem, and each is numbered by its place.
    if all(last) and len({(m[1], int(m[2]) - n) for n, m in enumerate(last) if m}) == 1:
        return None
    lost = next(joint for joint in character.joints if spell(joint) not in keys)
    others = [name for index, name in enumerate(names) if index not in found]
    near = "".join(f", though it has {name}" for name in get_close_matches(lost, others, 1))
    raise InputError(
        f"{path}: does not name the joint {lost}{near}. Give each joint the model's name for it, "
        "or name the clip's own model with --character_files."
    )


def by_name(
    values: np.ndarray, names: Sequence[str], character: Character, path: Path
) -> np.ndarray:
    """The joints' `values` [frames, columns] in the model's order, from the order of `names`."""
    if not names or (found := find_joints(names, character, path)) is None:
        return values
    widths = np.ones(len(names), int)
    widths[found] = np.diff(np.r_[character.model.jnt_qposadr[1:], character.model.nq])
    if widths.sum() == values.shape[1] + 1 and 0 not in found:  # the root is named too
        widths[0] = 0
    if widths.sum() != values.shape[1]:
        raise InputError(
            f"{path}: its {len(names)} joint names do not fit the {values.shape[1]} joint values "
            "of a frame. Give each joint one name."
        )
    parts = np.split(values, np.cumsum(widths)[:-1], axis=1)
    for index, part in enumerate(parts):
        if index not in found and part.size and np.ptp(part) > 1e-3:
            raise foreign_joint(names[index], path)
    return np.hstack([parts[index] for index in found])


def foreign_joint(name: str, path: Path) -> InputError:
    return InputError(
        f"{path}: moves {name[:60] or 'a column with no heading'}, and the model has no such "
        "joint. Name the clip's own model with --character_files, or remove those values."
    )


def in_radians(clip: Clip, character: Character) -> Clip:
    """The clip, with its hinges' angles converted if they make sense only as degrees."""
    model, limited = character.model, len(character.limited_hinges) > 0
    hinges = character.limited_hinges if limited else character.hinges
    low, high = model.jnt_range[hinges].T if limited else (-np.pi, np.pi)
    angles = clip.qpos[:, model.jnt_qposadr[hinges]]
    past, as_degrees = (np.maximum(low - a, a - high) for a in (angles, np.radians(angles)))
    # One wild frame, or one wild joint, is a fault for `motion check` to report.
    wild = np.mean(past > 1.5, axis=0) > 0.1
    if wild.sum() < 2 or np.mean(as_degrees > 0.1) > 0.05:
        return clip
    log.info(f"{clip.name}: its angles are read as degrees, as they pass the joints' ranges.")
    qpos = clip.qpos.copy()
    qpos[:, character.hinge_columns] *= np.pi / 180
    return replace(clip, qpos=qpos)


def with_root_order(clip: Clip, order: str) -> Clip:
    """From a clip whose root's quaternion is still as a file in that `order` has it."""
    qpos = clip.qpos.copy()
    qpos[:, 3:7] = qpos[:, 3:7][:, ORDERS[order]]
    return replace(clip, qpos=qpos)


class _Footing(NamedTuple):
    """How a character meets the floor over a clip."""

    grounded: bool
    tilt: float
    sliding: float

    @property
    def sense(self) -> int:
        """3 for standing on the floor, 2 for lying on it, 1 for standing above or below it."""
        return 2 * self.grounded + bool(self.tilt < _UPRIGHT)


def _tilt(clip: Clip, character: Character) -> float:
    """How far the root leans from the way that it stands at rest, on average."""
    at_rest = rotations.rotate(rotations.inverse(character.model.qpos0[3:7]), np.eye(3)[2])
    return float(np.arccos(rotations.rotate(clip.qpos[:, 3:7], at_rest)[:, 2].clip(-1, 1)).mean())


def _footing(clip: Clip, character: Character) -> _Footing:
    frames = np.arange(0, len(clip.times) - 1, len(clip.times) // _SAMPLES + 1)
    now, then = (forward_kinematics(character, clip.qpos[f]) for f in (frames, frames + 1))
    lowest = np.arange(len(frames)), now.clearance.argmin(axis=1)
    steps = rotations.length((then.joint_pos - now.joint_pos)[lowest][:, :2])
    return _Footing(
        bool(np.quantile(np.abs(now.clearance[lowest]), 0.7) < _ON_FLOOR),
        _tilt(clip, character),
        float(np.median(steps / np.diff(clip.times)[frames])),
    )


def stood_up(clip: Clip, character: Character, usual: str, remedy: str = "") -> Clip:
    """Settles the order of the root's quaternion, which `clip` still has as its file does.

    Args:
        usual: The order that such files have. The other is taken only if it makes more sense.
        remedy: How a file can state its order. If it can, one that leaves doubt is refused.
    """
    (other,) = ORDERS.keys() - {usual}
    clips = with_root_order(clip, usual), with_root_order(clip, other)
    if not remedy and _tilt(clips[0], character) < _UPRIGHT:
        return clips[0]
    own, rival = (_footing(each, character) for each in clips)
    if max(own.tilt, rival.tilt) < _UPRIGHT:
        # Near one heading, both orders stand it up. In the wrong one it slides, or leans.
        slides = own.sliding > max(_SLIDING, 1.5 * rival.sliding)
        leans = own.tilt > max(_LEANING, 3 * rival.tilt) and own.sliding >= rival.sliding
        switch = slides or leans
    else:
        switch = rival.sense > own.sense and (rival.sense == 3 or (bool(remedy) and not own.sense))
    if switch:
        log.info(f"{clip.name}: its quaternions are read as {', '.join(other)}, to stand it up.")
    elif remedy and (own.sense == 0 or (own.sense, rival.sense) == (1, 2)):
        raise InputError(
            f"{clip.name}: does not say whether its quaternions are x, y, z, w or w, x, y, z, and "
            f"neither order stands the robot on the floor, with Z up. {remedy}"
        )
    return clips[bool(switch)]
