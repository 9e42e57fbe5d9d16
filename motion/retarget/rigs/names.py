"""Finding the limbs of a rig by its bones' names."""

import itertools
import re

from handspring.motion.formats.source_motion import SourceMotion

SIDES = ("left", "right")
LEG, ARM = ("hip", "knee", "ankle"), ("shoulder", "elbow", "wrist")

# Best first. Rigs disagree on "leg", "hip", "shoulder" and "foot", so those come late.
_WORDS = {
    "hip": ["upleg", "upperleg", "thigh", "femur", "hip", "leg"],
    "knee": ["knee", "shin", "calf", "lowerleg", "lowleg", "tibia", "leg"],
    "ankle": ["ankle", "foot"],
    "shoulder": ["upperarm", "uparm", "humerus", "shldr", "arm", "shoulder"],
    "elbow": ["elbow", "forearm", "lowerarm", "lowarm", "radius"],
    "wrist": ["wrist", "hand"],
}
_KNOWN = {"head", *itertools.chain(*_WORDS.values())}
_SIDE_WORDS = {"l": "left", "left": "left", "r": "right", "right": "right"}
_FILLERS = {"bend", "joint", "jnt", "bone", "def"}
_TOKEN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def bones_by_name(motion: SourceMotion) -> dict[str, int]:
    """The limbs whose three joints are all recognised, and the head."""
    named: dict[tuple[str, str], list[int]] = {}
    for bone, name in enumerate(motion.names):
        named.setdefault(_meaning(name), []).append(bone)
    found = {"head": named["", "head"][0]} if ("", "head") in named else {}
    for side, limb in itertools.product(SIDES, (LEG, ARM)):
        # Few rigs repeat a name, and the search is cubic in repeats.
        candidates = [
            [bone for word in _WORDS[joint] for bone in named.get((side, word), [])[:3]]
            for joint in limb
        ]
        for top, middle, end in itertools.product(*candidates):
            if top in motion.lineage(middle)[:-1] and middle in motion.lineage(end)[:-1]:
                roles = (f"{side}_{joint}" for joint in limb)
                found |= dict(zip(roles, (top, middle, end), strict=True))
                break
    return found


def _meaning(name: str) -> tuple[str, str]:
    """The side and the body part: ("left", "upleg") for "mixamorig:LeftUpLeg"."""
    tokens = [token.lower() for token in _TOKEN.findall(name.rpartition(":")[2])]
    side = next((_SIDE_WORDS[token] for token in tokens if token in _SIDE_WORDS), "")
    tokens = [token for token in tokens if token not in _SIDE_WORDS and token not in _FILLERS]
    for start in range(len(tokens)):
        word = "".join(tokens[start:])
        if word in _KNOWN:
            return side, word
        for prefix, prefix_side in _SIDE_WORDS.items():  # as in "lfemur"
            if word.startswith(prefix) and word.removeprefix(prefix) in _KNOWN:
                return prefix_side, word.removeprefix(prefix)
    return side, ""
