"""Finding the limbs of a rig by its bones' names."""

import itertools
import re

import numpy as np

from handspring.motion.formats.source_motion import Poses, SourceMotion

SIDES = ("left", "right")
LEG, ARM = ("hip", "knee", "ankle"), ("shoulder", "elbow", "wrist")
LIMBS = [[f"{side}_{joint}" for joint in limb] for limb in (LEG, ARM) for side in SIDES]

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


def both(poses: Poses, bones: dict[str, int], joint: str) -> np.ndarray:
    """[2, F, 3] where the left and the right `joint` are."""
    return poses.pos[:, [bones[f"{side}_{joint}"] for side in SIDES]].swapaxes(0, 1)


def bones_by_name(motion: SourceMotion) -> dict[str, int]:
    """The limbs whose three joints are all recognised, joined up or not, and the head."""

    def links(chain: tuple[int, ...]) -> int:
        return sum(upper in motion.lineage(lower) for upper, lower in itertools.pairwise(chain))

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
        chains = (chain for chain in itertools.product(*candidates) if len(set(chain)) == 3)
        best = max(chains, key=links, default=())
        found |= {f"{side}_{joint}": bone for joint, bone in zip(limb, best, strict=False)}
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
