"""motion_imitation's clips of a four-legged robot, in JSON (Peng et al. 2020)."""

import json
from dataclasses import replace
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
from handspring.motion.formats.deepmimic import frame_array
from handspring.motion.formats.poses import checked_clip, with_root_order
from handspring.motion.formats.source_motion import SourceMotion

_WIDTH = 19
_SOURCE_ROBOT = Path(__file__).parents[1] / "data" / "laikago.json"


class _File(DataFile):
    loop_mode: Literal["wrap", "clamp"] = "clamp"
    frame_duration: float = Field(ge=1e-4, le=1)
    frames: Any = Field()
    enable_cycle_offset_position: bool = False
    enable_cycle_offset_rotation: bool = False


def read(path: Path, character: Character, fps: float | None = None) -> Clip:
    """A clip whose body has Y up is the original robot's, and is retargeted.

    Any other is taken to be made for this robot, with its angles in the order of the motors.
    """
    header = validate(_File, read_json(path), str(path))
    if character.model.nq != _WIDTH:
        raise InputError(
            f"{path}: is a clip for a robot with four legs of three joints, which this character "
            "is not. Name the robot's model with --character_files."
        )
    # Later programs add foot positions and velocities after the pose.
    rows = header.frames
    if isinstance(rows, list):
        rows = [row[:_WIDTH] if isinstance(row, list) else row for row in rows]
    poses = frame_array(rows, _WIDTH, str(path))
    clip = replace(
        with_root_order(checked_clip(poses, 1 / header.frame_duration, character, path), "xyzw"),
        loop=header.loop_mode == "wrap",
        carry_position=header.enable_cycle_offset_position,
        carry_heading=header.enable_cycle_offset_rotation,
    )
    up = rotations.to_matrix(clip.qpos[:, 3:7])[:, 2].mean(axis=0)
    if up[1] < up[2]:
        motors = character.physics.get("motors", range(_WIDTH - 7))
        return replace(clip, qpos=np.c_[clip.qpos[:, :7], clip.qpos[:, 7 + np.argsort(motors)]])

    from handspring.motion.retarget.importer import retarget_motion  # only some runs need it
    from handspring.motion.retarget.options import ImportOptions

    motion = _as_skeleton(clip)
    return retarget_motion(motion, character, ImportOptions(up_axis="z"), is_cycle=clip.loop).clip


def _as_skeleton(clip: Clip) -> SourceMotion:
    """The root, a chest that carries the front legs, and each leg's hip, knee and foot."""
    root, turn = clip.qpos[:, :3], clip.qpos[:, 3:7]
    points, parents = [root, root], [-1, 0]
    for number, leg in enumerate(json.loads(_SOURCE_ROBOT.read_bytes())["Legs"]):
        first, *offsets = np.array(leg["Offsets"])
        place, quat = root + rotations.rotate(turn, first), turn
        parents += [int(number < 2), len(points), len(points) + 1]
        angles = clip.qpos[:, 7 + 3 * number :].T
        for axis, offset, angle in zip(leg["Axes"], offsets, angles, strict=False):
            quat = rotations.multiply(quat, rotations.from_rotvec(np.outer(angle, axis)))
            points.append(place := place + rotations.rotate(quat, offset))
    return SourceMotion.of_points(clip.name, parents, np.stack(points, axis=1), clip.times[1])
