"""Which bone is which: by name, by shape, or from the user's mapping file."""

import itertools
import json
import unicodedata
from pathlib import Path

from handspring.base.errors import InputError, suggest
from handspring.base.files import MAX_CONFIG_BYTES, read_json
from handspring.motion.formats.source_motion import Poses, SourceMotion
from handspring.motion.retarget.rigs.names import ARM, LEG, SIDES, bones_by_name
from handspring.motion.retarget.rigs.shape import bones_by_shape, find_head, orient

LIMBS = [[f"{side}_{joint}" for joint in limb] for limb in (LEG, ARM) for side in SIDES]
REQUIRED = list(itertools.chain(*LIMBS))


def find_bones(
    motion: SourceMotion, poses: Poses, bone_map: Path | None
) -> tuple[dict[str, int], str]:
    """The bone at each of `REQUIRED` and, if there is one, the head; and how they were found."""
    named = bones_by_name(motion) | motion.roles
    bones, method = named, "as the file lists them" if motion.roles else "by name"
    if _fault(motion, poses, named):
        shaped = bones_by_shape(motion, poses)
        if not _fault(motion, poses, shaped):
            bones, method = orient(motion, poses, shaped), "by shape"
    elif (oriented := orient(motion, poses, named)) != named:
        bones, method = oriented, "by name, with sides swapped because the rig is a mirror image"
    if bone_map is not None:
        bones, method = bones | _read_map(bone_map, motion), f"with {bone_map}"
    if fault := _fault(motion, poses, bones):
        example = json.dumps(dict.fromkeys(LIMBS[0], "BONE"))[:-1] + ", ...}"
        raise InputError(
            f"{motion.source}: {fault}. Name the bones that start at those joints in a JSON file, "
            f"{example}, and pass it to `handspring motion import` as --bone_map. The file's bones "
            f"are: {', '.join(motion.names[:80])}{', ...' * (len(motion.names) > 80)}."
        )
    if "head" not in bones and (head := find_head(motion, poses, bones)) is not None:
        bones["head"] = head
    return bones, method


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
            if bones[upper] not in motion.lineage(bones[lower]):
                return f"{named(lower)} does not hang from {named(upper)}"
        lengths = [poses.distance(bones[middle], bones[other]) for other in (top, end)]
        if min(lengths) <= max(lengths) / 3:
            return f"{named(middle)} is not near the middle of {named(top)} and {named(end)}"
    size = poses.distance(bones["left_hip"], bones["left_knee"])
    trunk = ["left_hip", "right_hip", "left_shoulder", "right_shoulder"]
    for first, second in itertools.combinations(trunk, 2):
        if poses.distance(bones[first], bones[second]) < 0.01 * size:
            return f"{named(first)} and {named(second)} are at the same place"
    return ""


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
