"""DeepMimic's clip files: Y up, with joints in the character file's order."""

import json
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from handspring.base.errors import InputError
from handspring.base.files import read_json
from handspring.base.validation import DataFile, validate
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.clips.clip import Clip
from handspring.motion.formats.own_body import body_entry

MAX_FRAMES = 500_000
MAX_SECONDS = 3600.0
MAX_MAGNITUDE = 1e5
STILL_SECONDS = 1.0
"""How long a clip of one frame lasts."""


class _ClipFile(DataFile):
    loop: Literal["wrap", "none"]
    frames: Any = Field()
    cycle_sync_root_pos: bool = True
    cycle_sync_root_rot: bool = False
    cycle_sync_root_height: bool = False
    vel_filter_cutoff: float = -1


def read(path: Path, character: Character, fps: float | None = None) -> Clip:
    return parse_clip(read_json(path), character, str(path))


def parse_clip(document: dict[str, Any], character: Character, name: str) -> Clip:
    header = validate(_ClipFile, document, name)
    frames = frame_array(header.frames, 1 + character.model.nq, name)
    if len(frames) == 1:
        frames = np.repeat(frames, 2, axis=0)
        frames[0, 0] = STILL_SECONDS
    # The last frame ends the clip, so its own duration means nothing.
    durations = frames[:-1, 0]
    _refuse(durations < 1e-6, name, "its duration, the first number, must be above 0")
    if durations.sum() > MAX_SECONDS:
        raise InputError(f"{name}: longer than the limit of {MAX_SECONDS:.0f} s. Split it.")

    qpos = np.empty_like(frames[:, 1:])
    qpos[:, _file_columns(character)] = frames[:, 1:]
    quats = qpos[:, character.quat_columns]
    _refuse((rotations.length(quats) < 1e-3).any(axis=1), name, "a quaternion is all zeros")
    qpos[:, :3] = rotations.from_y_up(qpos[:, :3])
    qpos[:, character.quat_columns] = rotations.from_y_up(rotations.normalize(quats))
    return Clip(
        name,
        np.r_[0, np.cumsum(durations)],
        qpos,
        loop=header.loop == "wrap",
        carry_position=header.cycle_sync_root_pos,
        carry_heading=header.cycle_sync_root_rot,
        carry_height=header.cycle_sync_root_height,
        velocity_cutoff=header.vel_filter_cutoff,
    )


def clip_document(clip: Clip, character: Character) -> dict[str, Any]:
    qpos = clip.qpos.copy()
    qpos[:, :3] = rotations.to_y_up(qpos[:, :3])
    qpos[:, character.quat_columns] = rotations.to_y_up(qpos[:, character.quat_columns])
    frames = np.c_[np.r_[np.diff(clip.times), 0], qpos[:, _file_columns(character)]]
    return {
        "Loop": "wrap" if clip.loop else "none",
        "CycleSyncRootPos": clip.carry_position,
        "CycleSyncRootRot": clip.carry_heading,
        "CycleSyncRootHeight": clip.carry_height,
        "VelFilterCutoff": clip.velocity_cutoff,
        "Frames": frames.round(10).tolist(),
    }


def write_clip(clip: Clip, character: Character, path: Path) -> None:
    document = clip_document(clip, character) | body_entry(character)
    rows = ",\n".join(map(json.dumps, document.pop("Frames")))
    header = "".join(f'"{key}": {json.dumps(value)},\n' for key, value in document.items())
    path.write_text(f'{{\n{header}"Frames": [\n{rows}\n]\n}}\n')


def _file_columns(character: Character) -> np.ndarray:
    """For each pose value of a frame, its column in `qpos`."""
    model = character.model
    widths = np.diff(np.r_[model.jnt_qposadr, model.nq])
    column_body = np.repeat(model.jnt_bodyid, widths)
    return np.concatenate([np.flatnonzero(column_body == body) for body in character.body_ids])


def frame_array(frames: Any, width: int, name: str) -> np.ndarray:
    if not isinstance(frames, list) or not frames:
        raise InputError(f"{name}: Frames must be a list of frames, each of {width} numbers.")
    if len(frames) > MAX_FRAMES:
        raise InputError(f"{name}: more frames than the limit of {MAX_FRAMES:,}. Split it.")
    for index, row in enumerate(frames):
        if not isinstance(row, list) or len(row) != width:
            raise InputError(
                f"{name}, frame {index}: has {len(row) if isinstance(row, list) else 1} values, "
                f"but this character needs {width}. Mend the frame, or name the clip's own "
                "character with --character_files."
            )
        if not all(type(value) in (int, float) and abs(value) < MAX_MAGNITUDE for value in row):
            raise InputError(
                f"{name}, frame {index}: expected {width} finite numbers under "
                f"{MAX_MAGNITUDE:,.0f}. Replace any NaN, null or text."
            )
    return np.array(frames, dtype=float)


def _refuse(bad_frames: np.ndarray | np.bool, name: str, problem: str) -> None:
    if bad_frames.any():
        raise InputError(f"{name}, frame {bad_frames.argmax()}: {problem}.")
