"""Clips as NumPy archives: `qpos` as MuJoCo has it, `fps`, and perhaps `loop` and `turns`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from handspring.base.errors import InputError
from handspring.base.npz import read_npz
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.clips.clip import Clip
from handspring.motion.formats.deepmimic import (
    MAX_FRAMES,
    MAX_MAGNITUDE,
    MAX_SECONDS,
    STILL_SECONDS,
)

MAX_FPS = 10_000
_HOW = "Write it with numpy.savez(name, qpos=poses, fps=30)."


def read(path: Path, character: Character, fps: float | None = None) -> Clip:
    arrays = read_npz(path, ["qpos", "fps"], ["loop", "turns"], _HOW)
    clip = checked_clip(arrays["qpos"], one_number(arrays["fps"], "fps", path), character, path)
    return replace(
        clip, loop=_flag(arrays, "loop", path), carry_heading=_flag(arrays, "turns", path)
    )


def write_npz_clip(clip: Clip, character: Character, path: Path) -> None:
    """The clip's frames must be evenly spaced."""
    fps, names = (len(clip.times) - 1) / clip.duration, np.array(character.joints, dtype=str)
    flags = {"loop": clip.loop, "turns": clip.carry_heading}
    np.savez_compressed(
        path, allow_pickle=False, qpos=clip.qpos, fps=fps, joint_names=names, **flags
    )


def checked_clip(poses: np.ndarray, fps: float, character: Character, path: Path) -> Clip:
    qpos = _poses(poses, character, path)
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


def _flag(arrays: dict[str, np.ndarray], key: str, path: Path) -> bool:
    value = one_number(arrays[key], key, path) if key in arrays else 0
    if value not in (0, 1):
        raise InputError(f"{path}: {key} must be True or False, not {value:g}.")
    return bool(value)


def one_number(array: np.ndarray, key: str, path: Path) -> float:
    if array.size != 1:
        raise InputError(f"{path}: {key} must be one value, not {array.size}.")
    return array.item()


def _poses(array: np.ndarray, character: Character, path: Path) -> np.ndarray:
    qpos, width = np.ascontiguousarray(np.atleast_2d(array)), character.model.nq
    if qpos.ndim != 2 or not 0 < len(qpos) <= MAX_FRAMES:
        raise InputError(
            f"{path}: qpos has shape {array.shape}. It must be (frames, {width}), with 1 to "
            f"{MAX_FRAMES:,} frames."
        )
    if qpos.shape[1] != width:
        fix = "Name the clip's own character with --character_files"
        if qpos.shape[1] == width - 7:
            fix = "Put the root's position and its quaternion (w, x, y, z) before the joints"
        elif len(qpos) == width:
            fix = "Transpose qpos, so that each row is a frame"
        raise InputError(
            f"{path}, frame 0: has {qpos.shape[1]} values, but this character needs {width}. {fix}."
        )
    if len(bad := np.argwhere(~(np.abs(qpos) < MAX_MAGNITUDE))):
        frame, column = bad[0]
        joint = character.model.joint(np.sum(character.model.jnt_qposadr <= column) - 1).name
        raise InputError(
            f"{path}, frame {frame}: column {column} (joint {joint}) is {qpos[frame, column]:g}. "
            f"Replace it with a finite number under {MAX_MAGNITUDE:,.0f}."
        )
    quats = qpos[:, character.quat_columns]
    if (empty := (rotations.length(quats) < 1e-3).any(axis=1)).any():
        raise InputError(
            f"{path}, frame {empty.argmax()}: a quaternion is all zeros. No rotation is 1, 0, 0, 0."
        )
    qpos[:, character.quat_columns] = rotations.normalize(quats)
    return qpos
