"""A skeleton and its animation as a BVH file. One that came from BVH keeps its channels."""

import itertools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from handspring.base.errors import log
from handspring.motion.formats.bvh import CHANNELS
from handspring.motion.formats.source_motion import END, Poses, SourceMotion
from handspring.motion.rotations import inverse, multiply

_POSITIONS, _ROTATIONS = [0, 1, 2], [5, 3, 4]
_LONGEST_NAME = 190
_TIP = 0.3  # of a last bone's distance from its parent, where the skeleton does not say
_NO_TURN = 1e-3  # degrees


def write_bvh(motion: SourceMotion, path: Path) -> None:
    # BVH has no rest rotations, so each bone's frame is the world's in the rest pose.
    rest, poses = motion.rest, motion.poses
    quats = np.empty_like(poses.quat)
    for bone, at_rest in enumerate(rest.quat[0]):
        quats[:, bone] = multiply(poses.quat[:, bone], inverse(at_rest))
    offsets = rest.pos[0] - np.r_[np.zeros((1, 3)), rest.pos[0, motion.parents[1:]]]
    ends = [_is_end(motion, bone) for bone in range(len(offsets))]
    channels = [
        {} if ends[bone] else _channels(motion, bone, offsets[bone], shift, quat)
        for bone, (shift, quat) in enumerate(Poses(poses.pos, quats).in_parents(motion.parents))
    ]
    names = motion.names if motion.channels else _bone_names(motion.names)
    listed = zip(motion.names, names, ends, strict=True)
    if renamed := [
        f"{old[:60]} to {new[:60]}" for old, new, end in listed if old != new and not end
    ]:
        more = f", and {len(renamed) - 3} more" * (len(renamed) > 3)
        log.warning(
            "A BVH file needs distinct names of one word, so bones are renamed: "
            f"{', '.join(renamed[:3])}{more}. A .glb file keeps the names."
        )
    columns: list[np.ndarray] = []

    def lines(bone: int) -> Iterator[str]:
        yield "End Site" if ends[bone] else f"{'JOINT' if bone else 'ROOT'} {names[bone]}"
        yield from ("{", _offset(offsets[bone]))
        if not ends[bone]:
            kinds = [CHANNELS[kind] for kind in channels[bone]]
            yield " ".join(["\tCHANNELS", str(len(kinds)), *kinds])
            columns.extend(channels[bone].values())
        for child in motion.children[bone]:
            yield from (f"\t{line}" for line in lines(child))
        if not (motion.children[bone] or ends[bone] or motion.channels):
            yield from ("\tEnd Site", "\t{", f"\t{_offset(_TIP * offsets[bone])}", "\t}")
        yield "}"

    header = ["HIERARCHY", *lines(0), "MOTION", f"Frames: {len(quats)}"]
    header.append(f"Frame Time: {_decimal(motion.frame_time)}")
    with path.open("w", encoding="utf-8") as file:
        table = np.column_stack(columns)
        np.savetxt(file, table, fmt="%.6f", header="\n".join(header), comments="")


def _is_end(motion: SourceMotion, bone: int) -> bool:
    is_named_so = bone > 0 and motion.names[bone] == motion.names[motion.parents[bone]] + END
    has_channels = motion.channels and motion.channels.kinds[bone]
    return is_named_so and not motion.children[bone] and not has_channels


def _channels(
    motion: SourceMotion, bone: int, offset: np.ndarray, shift: np.ndarray, quat: np.ndarray
) -> dict[int, np.ndarray]:
    """The values of the bone's own channels, and of any others that the motion needs."""
    kinds, origin = _POSITIONS * (bone == 0) + _ROTATIONS, np.zeros(3)
    if motion.channels:
        kinds, origin = motion.channels.kinds[bone], motion.channels.origins[bone]
    fixed = [axis for axis in _POSITIONS if axis not in kinds]
    leeway = 1e-5 * np.ptp(motion.rest.pos[0], axis=0).max()
    if (np.abs(shift - offset)[:, fixed] > leeway).any():
        kinds, origin = fixed + kinds, np.zeros(3)
    order = list(dict.fromkeys([kind for kind in kinds if kind in _ROTATIONS] + _ROTATIONS))
    angles = dict(zip(order, _euler(quat, "".join("XYZ"[k - 3] for k in order)).T, strict=True))
    turning = [kind for kind in order if np.abs(angles[kind]).max() > _NO_TURN]
    values = dict(enumerate((shift - origin).T)) | angles
    return {kind: values[kind] for kind in kinds + turning}


def _bone_names(wishes: list[str]) -> list[str]:
    """Distinct names of one word each. A bone whose name is such a word already keeps it."""
    words = [re.sub(r'[\s{}#"]+|//+', "_", wish)[:_LONGEST_NAME] or "_" for wish in wishes]
    reserved, names = set(words) & set(wishes), []
    for word, wish in zip(words, wishes, strict=True):
        options = itertools.chain([word], (f"{word}_{number}" for number in itertools.count(2)))
        free = (n for n in options if n not in names and (n == wish or n not in reserved))
        names.append(next(free))
    return names


def _offset(vector: np.ndarray) -> str:
    return "\tOFFSET " + " ".join(map(_decimal, vector))


def _decimal(value: float) -> str:
    return np.format_float_positional(round(value, 10) + 0.0, min_digits=6)


def _euler(quats: np.ndarray, order: str) -> np.ndarray:
    """Euler angles in degrees. They never jump a full turn, which other programs would play."""
    turns = Rotation.from_quat(quats, scalar_first=True)
    with warnings.catch_warnings():
        # At gimbal lock the angles are not unique, but still give the right rotation.
        warnings.filterwarnings("ignore", "Gimbal lock")
        return np.degrees(np.unwrap(turns.as_euler(order), axis=0))
