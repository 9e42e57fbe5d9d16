"""Clips as NumPy archives: `qpos` as MuJoCo has it, `fps`, and perhaps `loop` and `turns`.

If the file has `joint_names`, those give the order of the joints in `qpos`.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from handspring.base.errors import InputError
from handspring.base.npz import array_names, read_npz, read_texts
from handspring.motion.characters.character import Character
from handspring.motion.clips.clip import Clip
from handspring.motion.formats import NoRate
from handspring.motion.formats.own_body import body_entry
from handspring.motion.formats.poses import by_name, checked_clip, in_radians, stood_up

_HOW = "Write it with numpy.savez(name, qpos=poses, fps=30)."


def read(path: Path, character: Character, fps: float | None = None) -> Clip:
    arrays = read_npz(path, ["qpos"], ["fps", "loop", "turns"], _HOW)
    qpos, names = np.atleast_2d(arrays["qpos"]), read_texts(path, "joint_names")
    if names and qpos.ndim == 2 and qpos.shape[1] >= character.model.nq:
        qpos = np.c_[qpos[:, :7], by_name(qpos[:, 7:], names, character, path)]
    clip = checked_clip(qpos, frame_rate(arrays, fps, path), character, path)
    if len(character.hinges) == len(character.joints):
        clip = stood_up(in_radians(clip, character), character, "wxyz")
    return replace(
        clip, loop=_flag(arrays, "loop", path), carry_heading=_flag(arrays, "turns", path)
    )


def write_npz_clip(clip: Clip, character: Character, path: Path, **more: Any) -> None:
    """The clip's frames must be evenly spaced. `more` are further arrays for the file."""
    arrays: dict[str, Any] = {
        "qpos": clip.qpos,
        "fps": (len(clip.times) - 1) / clip.duration,
        "joint_names": np.array(character.joints, dtype=str),
        "loop": clip.loop,
        "turns": clip.carry_heading,
        **body_entry(character),
    }
    np.savez_compressed(path, allow_pickle=False, **more | arrays)


def frame_rate(arrays: dict[str, np.ndarray], given: float | None, path: Path) -> float:
    if "fps" in arrays:
        return _one_number(arrays["fps"], "fps", path)
    if given is None:
        held = ", ".join(sorted(array_names(path)) if path.suffix.lower() == ".npz" else arrays)
        raise NoRate(
            f"{path}: has no array called fps, only {held[:200]}. Give its frame rate as "
            "--motion_fps."
        )
    return given


def _flag(arrays: dict[str, np.ndarray], key: str, path: Path) -> bool:
    value = _one_number(arrays[key], key, path) if key in arrays else 0
    if value not in (0, 1):
        raise InputError(f"{path}: {key} must be True or False, not {value:g}.")
    return bool(value)


def _one_number(array: np.ndarray, key: str, path: Path) -> float:
    if array.size != 1:
        raise InputError(f"{path}: {key} must be one value, not {array.size}.")
    return array.item()
