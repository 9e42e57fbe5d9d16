"""A robot's poses as a table: the root's position and quaternion, and the joints' angles.

Headings say which column is which. Without them the columns come in that order, with the joints
as the model has them.
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.clips.clip import Clip
from handspring.motion.formats import NoRate, NotMotion, poses
from handspring.motion.formats.table import Table, read_table

_TIME = re.compile(r"t|time|seconds|time_?stamp")
_QUATERNION = re.compile(r"(?:.*_)?(?:q|quat|quaternion|rot|rotation|ori|orientation)_?([wxyz])")
_POSITION = re.compile(r"(?:.*_)?(?:p|t|pos|position|trans|translation)?([xyz])")
_UNUSED = re.compile(
    r"(frame|index|step|unnamed)(_.*)?|(.*_)?(d?q?vel|velocity|speed|dq|acc|torque|tau|contacts?)"
    r"(_.*)?|(.*_)?v[xyz]"
)
_HEAD_IT = "Add headings that say so, such as x, y, z, qw, qx, qy, qz and the joints' names."
_TOO_HIGH = 10  # times the robot's size


def read(path: Path, character: Character, fps: float | None) -> Clip:
    joints = set(map(poses.joint_key, character.joints))

    def is_known(name: str) -> bool:
        patterns = _TIME, _QUATERNION, _POSITION
        return poses.joint_key(name) in joints or any(p.fullmatch(name) for p in patterns)

    table = read_table(path, is_known)
    if np.isfinite(table.values).any(axis=0).sum() < 8:
        raise NotMotion(f"{path}: has too few columns of numbers to hold a robot's poses.")
    root, angles, order, clock = _columns(table, character, path)
    units = ["m"] * 3 + [""] * 4 + ["rad"] * len(angles)
    rows = np.column_stack(list(map(table.column, root + angles, units)))
    if (odd := np.abs(rotations.length(rows[:, 3:7]) - 1) > 0.1).mean() > 0.5:
        raise table.error(int(odd.argmax()), f"has no quaternion after its position. {_HEAD_IT}")
    if np.abs(rows[:, 2]).min() > _TOO_HIGH * character.model.stat.extent:
        raise InputError(
            f"{path}: its root is {rows[0, 2]:g} m high. Give its position in metres, or under "
            "headings with a unit, such as z (cm)."
        )
    times = None if clock is None or len(rows) == 1 else _times(table, clock)
    if times is not None:
        fps = (len(times) - 1) / times[-1]
    if fps is None:
        raise NoRate(
            f"{path}: does not say its frame rate. Give it as --motion_fps; 30 and 60 are common."
        )
    clip = poses.checked_clip(rows, fps, character, path)
    # Times that are only rounded would make the speeds jitter.
    if times is not None and np.abs(times - clip.times).max() > 0.25 / fps:
        clip = replace(clip, times=times)
    if not (table.names and any(table.units[index] for index in angles)):
        clip = poses.in_radians(clip, character)
    if order:
        return poses.with_root_order(clip, order)
    return poses.stood_up(clip, character, "xyzw", _HEAD_IT)


def write(clip: Clip, character: Character, path: Path) -> None:
    """With no headings, as Unitree's and BeyondMimic's scripts read it: x, y, z, w, and radians."""
    quats = rotations.keep_sign(clip.qpos[:, 3:7])[:, [1, 2, 3, 0]]
    np.savetxt(path, np.c_[clip.qpos[:, :3], quats, clip.qpos[:, 7:]], "%.7f", ",")


def _columns(
    table: Table, character: Character, path: Path
) -> tuple[list[int], list[int], str | None, int | None]:
    """Those of the root and of the joints, the quaternion's order if stated, and the time's."""
    names, width = table.names, character.model.nq
    columns, angles = list(range(table.values.shape[1])), None
    if names and len(character.hinges) == len(character.joints):
        angles = poses.find_joints(names, character, path)
    rest = [index for index in columns if index not in (angles or [])]
    clock = next((i for i in rest if names and _TIME.fullmatch(names[i])), None)
    if names:
        rest = [i for i in rest if i != clock and not _UNUSED.fullmatch(names[i])]
        # Mistakes in the root's own columns must be reported, and not passed over as remarks.
        rest = [i for i in rest if _letter(names[i]) or not table.is_remark(i)]
    if angles is None:
        if len(rest) != width:
            raise InputError(
                f"{path}: has {len(rest)} numbers in a row, but this character needs {width}: the "
                f"root's position and quaternion, and its joints. {poses.OTHER_ROBOT}"
            )
        rest, angles = rest[:7], rest[7:]
    if not names:
        return rest, angles, None, None

    root = [i for i in rest if _letter(names[i])]
    root = root if len(root) == 7 else rest[:7]
    for index in rest:
        if index not in root and np.ptp(table.values[:, index]) > 1e-3:
            raise poses.foreign_joint(names[index], path)
    if len(root) < 7:
        raise InputError(
            f"{path}: has no columns for the root's position and quaternion. {_HEAD_IT}"
        )
    root.sort(key=lambda index: bool(_QUATERNION.fullmatch(names[index])))
    position, quaternion = ({_letter(names[i]): i for i in part} for part in (root[:3], root[3:]))
    if position.keys() == set("xyz"):
        root[:3] = [position[letter] for letter in "xyz"]
    if quaternion.keys() != set("wxyz"):
        return root, angles, None, clock
    return root[:3] + [quaternion[letter] for letter in "wxyz"], angles, "wxyz", clock


def _letter(name: str) -> str:
    """Which part of a position or a quaternion a heading stands for, if any."""
    found = _QUATERNION.fullmatch(name) or _POSITION.fullmatch(name)
    return found[1] if found else "w" * (name.rpartition("_")[2] == "w")


def _times(table: Table, clock: int) -> np.ndarray:
    times = table.column(clock, "s")
    if (late := np.diff(times) <= 0).any():
        raise table.error(int(late.argmax()) + 1, "must come later than the row before")
    if np.diff(times).min() >= 1:
        raise InputError(
            f"{table.source}: its rows are a second or more apart. Give the times in seconds, or "
            "under a heading with a unit, such as time (ms)."
        )
    return times - times[0]
