"""Any character's motion as a BVH file: metres, Y up, facing +X."""

import itertools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from handspring.motion import rotations
from handspring.motion.character import Character
from handspring.motion.clip import Clip
from handspring.motion.editing import resample
from handspring.motion.kinematics import forward_kinematics
from handspring.motion.rotations import inverse, multiply, rotate, to_y_up

_POSITIONS, _ROTATIONS = "Xposition Yposition Zposition", "Zrotation Xrotation Yrotation"
_LONGEST_NAME = 190


def write_bvh(clip: Clip, character: Character, path: Path) -> None:
    """One bone per body. Frames of uneven length are resampled, as BVH has one frame time."""
    steps = np.diff(clip.times)
    if np.ptp(steps) > 1e-3 * steps.mean():
        clip = resample(clip, character, min(1 / steps.min(), 120))
    model = character.model
    rest = forward_kinematics(character, model.qpos0[None])
    moving = forward_kinematics(character, clip.qpos)
    # Bones have no rest rotation, so each one's frame is the world's in the rest pose.
    quats = multiply(moving.body_quat, inverse(rest.body_quat))
    index_of = {body: index for index, body in enumerate(character.body_ids)}
    parents = [index_of.get(model.body_parentid[body], -1) for body in character.body_ids]
    names = _bone_names(character.bodies)
    columns: list[np.ndarray] = []

    def bone(index: int) -> Iterator[str]:
        parent, name = parents[index], names[index]
        offset, position, quat = np.zeros(3), moving.joint_pos[:, index], quats[:, index]
        if parent >= 0:
            offset = rest.joint_pos[0, index] - rest.joint_pos[0, parent]
            position = rotate(inverse(quats[:, parent]), position - moving.joint_pos[:, parent])
            quat = multiply(inverse(quats[:, parent]), quat)
        # A body whose joint is away from its origin shifts as it turns.
        shifts = parent < 0 or np.abs(position - offset).max() > 1e-6
        columns.extend([to_y_up(position)] * int(shifts) + [_euler(quat)])
        yield from (f"{'ROOT' if parent < 0 else 'JOINT'} {name}", "{", _offset(offset))
        yield f"\tCHANNELS 6 {_POSITIONS} {_ROTATIONS}" if shifts else f"\tCHANNELS 3 {_ROTATIONS}"
        children = [child for child, owner in enumerate(parents) if owner == index]
        for child in children:
            yield from (f"\t{line}" for line in bone(child))
        if not children:
            tip = rotate(rest.body_quat[0, index], 2 * model.body_ipos[character.body_ids[index]])
            yield from ("\tEnd Site", "\t{", f"\t{_offset(tip)}", "\t}")
        yield "}"

    header = ["HIERARCHY", *bone(parents.index(-1)), "MOTION", f"Frames: {len(clip.times)}"]
    header.append(f"Frame Time: {clip.duration / (len(clip.times) - 1):.10f}")
    with path.open("w", encoding="utf-8") as file:
        np.savetxt(file, np.hstack(columns), fmt="%.6f", header="\n".join(header), comments="")


def _bone_names(bodies: list[str]) -> list[str]:
    """Distinct names of one word each. A body whose name is such a word already keeps it."""
    words = [re.sub(r'[\s{}#"]+|//+', "_", body)[:_LONGEST_NAME] or "_" for body in bodies]
    taken = {word for word, body in zip(words, bodies, strict=True) if word == body}
    names = []
    for word, body in zip(words, bodies, strict=True):
        numbered = (f"{word}_{number}" for number in itertools.count(2))
        free = (name for name in itertools.chain([word], numbered) if name not in taken)
        names.append(word if word == body else next(free))
        taken.add(names[-1])
    return names


def _offset(vector: np.ndarray) -> str:
    return "\tOFFSET " + " ".join(f"{value:.6f}" for value in to_y_up(vector) + 0.0)


def _euler(quats: np.ndarray) -> np.ndarray:
    """Euler angles in degrees. They never jump a full turn, which other programs would play."""
    turns = Rotation.from_quat(rotations.to_y_up(quats), scalar_first=True)
    with warnings.catch_warnings():
        # At gimbal lock the angles are not unique, but still give the right rotation.
        warnings.filterwarnings("ignore", "Gimbal lock")
        return np.degrees(np.unwrap(turns.as_euler("ZXY"), axis=0))
