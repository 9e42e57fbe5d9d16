"""Which bone is which: by name, by shape, or from the user's mapping file."""

import itertools
import json
import unicodedata
from pathlib import Path

import numpy as np

from handspring.base.errors import InputError, suggest
from handspring.base.files import MAX_CONFIG_BYTES, read_json
from handspring.motion import rotations
from handspring.motion.formats.source_motion import Poses, SourceMotion
from handspring.motion.retarget.geometry import dot, unit
from handspring.motion.retarget.rigs.anatomy import as_carried, wander
from handspring.motion.retarget.rigs.names import LIMBS, bones_by_name, both
from handspring.motion.retarget.rigs.shape import bones_by_shape, find_head, orient

REQUIRED = list(itertools.chain(*LIMBS))
_SHORTEST_TRUNK = 0.4  # of a thigh
_LOOSEST = 0.1  # of a segment's length: how far its end may stray, if keys alone hold it there


def find_bones(
    motion: SourceMotion, poses: Poses, bone_map: Path | None
) -> tuple[SourceMotion, dict[str, int], str]:
    """The motion `as_carried`, the bones of `REQUIRED` and any head, and how they were found."""
    named = bones_by_name(motion) | motion.roles
    bones, method = named, "as the file lists them" if motion.roles else "by name"
    if _fault(motion, poses, named):
        shaped = bones_by_shape(motion, poses)
        if not _fault(motion, poses, shaped):
            # Feet that hang from the root are now on the legs, and may make better ankles.
            body = as_carried(motion, poses, shaped)
            again = shaped if body is motion else bones_by_shape(body, poses)
            shaped = shaped if _fault(body, poses, again) else again
            bones, method = orient(body, poses, shaped), "by shape"
    elif (oriented := orient(motion, poses, named)) != named:
        bones, method = oriented, "by name, with sides swapped because the rig is a mirror image"
    if bone_map is not None:
        bones, method = bones | _read_map(bone_map, motion), f"with {bone_map}"
    if fault := _fault(motion, poses, bones):
        example = json.dumps(dict.fromkeys(LIMBS[0], "BONE"))[:-1] + ", ...}"
        raise InputError(
            f"{motion.source}: {fault}. Name the bones that start at those joints in a JSON file, "
            f"{example}, and give that as --bone_map. The file's bones "
            f"are: {', '.join(motion.names[:80])}{', ...' * (len(motion.names) > 80)}."
        )
    body = as_carried(motion, poses, bones)
    if "head" not in bones and (head := find_head(body, poses, bones)) is not None:
        bones["head"] = head
    return body, bones, method


def _fault(motion: SourceMotion, poses: Poses, bones: dict[str, int]) -> str:
    """Why `bones` cannot be a human skeleton, or an empty string if they can."""
    if missing := [role for role in REQUIRED if role not in bones]:
        return f"found no bone for {', '.join(missing)}"

    def named(role: str) -> str:
        return f"{role} ({motion.names[bones[role]]})"

    for first, second in itertools.combinations(REQUIRED, 2):
        if bones[first] == bones[second]:
            return f"{named(first)} and {named(second)} are the same bone"
    for top, middle, end in LIMBS:
        for upper, lower in ((top, middle), (middle, end)):
            if not _is_carried(motion, poses, bones[lower], bones[upper]):
                return f"{named(lower)} does not hang from {named(upper)}, nor move with it"
        lengths = [poses.distance(bones[middle], bones[other]) for other in (top, end)]
        if min(lengths) <= max(lengths) / 3:
            return f"{named(middle)} is not near the middle of {named(top)} and {named(end)}"
    size = poses.distance(bones["left_hip"], bones["left_knee"])
    trunk = ["left_hip", "right_hip", "left_shoulder", "right_shoulder"]
    for first, second in itertools.combinations(trunk, 2):
        if poses.distance(bones[first], bones[second]) < 0.01 * size:
            return f"{named(first)} and {named(second)} are at the same place"
    # Four fingers have the shape of four limbs, but they start side by side.
    hips, shoulders = both(poses, bones, "hip"), both(poses, bones, "shoulder")
    spine, across = (shoulders - hips).mean(axis=0), unit(hips[0] - hips[1])
    rise = rotations.length(np.cross(spine, across)) - np.abs(dot(spine, across))[:, 0] / 2
    if np.median(rise) < _SHORTEST_TRUNK * size:
        return f"no trunk lies between {named('left_hip')} and {named('left_shoulder')}"
    return ""


def _is_carried(motion: SourceMotion, poses: Poses, bone: int, carrier: int) -> bool:
    if carrier in motion.lineage(bone) or bone in motion.lineage(carrier):
        return carrier in motion.lineage(bone)
    return bool(
        wander(poses, poses.pos[:, bone], carrier) < _LOOSEST * poses.distance(bone, carrier)
    )


def _read_map(path: Path, motion: SourceMotion) -> dict[str, int]:
    roles, bones = [*REQUIRED, "head"], {}
    for key, name in read_json(path, MAX_CONFIG_BYTES).items():
        role = key.strip().lower()
        if role not in roles:
            raise InputError(f"{path}: unknown key {key[:60]}. {suggest(key, roles)}")
        matches = [bone for bone, known in enumerate(motion.names) if _same(known, str(name))]
        if len(matches) != 1:
            hint = suggest(str(name), motion.names)
            fix = hint if hint.endswith("?") else "Use a name that follows JOINT in that file."
            raise InputError(
                f"{path}: {key}: {motion.source} has {len(matches) or 'no'} bones called "
                f"{str(name)[:60]}. {'Rename all but one.' if matches else fix}"
            )
        bones[role] = matches[0]
    return bones


def _same(first: str, second: str) -> bool:
    """An accent may be stored as part of its letter, or as a character of its own."""
    return len({unicodedata.normalize("NFC", name.strip()) for name in (first, second)}) == 1
