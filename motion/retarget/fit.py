"""The built-in humanoid, reshaped to the proportions of a capture file's performer.

Its legs keep their length and its parts their masses, so the same motors and policies still suit
it. Its two sides stay alike.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from handspring.base.errors import InputError
from handspring.motion.characters.character import Character
from handspring.motion.characters.deepmimic import BUILTIN_CHARACTERS, parse_character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.formats import read_motion
from handspring.motion.formats.animations import choose_skeleton
from handspring.motion.retarget.geometry import to_local
from handspring.motion.retarget.humanoid import Humanoid
from handspring.motion.retarget.options import ImportOptions
from handspring.motion.retarget.posing import retarget
from handspring.motion.retarget.rigs.names import SIDES, both
from handspring.motion.retarget.rigs.rig import analyse_rig

_RATIOS = 0.6, 1.5  # of the humanoid's own lengths
_NARROWEST_HIP = 0.065  # m from the middle; any nearer and the thighs would rub
_SHOULDER_DEPTH = 0.08  # m ahead of the spine, or behind it
_LENGTHS = "AttachX", "AttachY", "AttachZ", "Param0", "Param1", "Param2"
_POWERS = dict.fromkeys(_LENGTHS, 1) | {"Mass": 3, "TorqueLim": 4}  # of a body's size
_SEGMENTS = ("hip", "knee"), ("knee", "ankle"), ("shoulder", "elbow"), ("elbow", "wrist")


def fit_humanoid(
    name: str, capture: Path, options: ImportOptions, size: float = 1.0
) -> tuple[Character, dict[str, Any]]:
    """The character called `name` as it is fitted, and the JSON of its character file.

    `size` then enlarges all of it, with the masses and the strength that go with that.
    """
    if name.lower() not in BUILTIN_CHARACTERS:
        raise InputError("--fit reshapes only builtin:humanoid. Leave out --character_files.")
    motion = choose_skeleton(read_motion(capture, options.take), options.skeleton)
    document = json.loads(BUILTIN_CHARACTERS[name.lower()].read_bytes())
    joints = {joint["Name"]: joint for joint in document["Skeleton"]["Joints"]}
    shapes = {shape["Name"]: shape for shape in document["BodyDefs"]}
    humanoid = Humanoid(parse_character(document, motion.source), motion.source)
    rig = analyse_rig(motion, humanoid.leg_length, options)
    rig = replace(rig, poses=rig.poses.sample(), stride=1.0)

    def across(joint: str) -> float:
        return rig.poses.distance(*(rig.bones[f"{side}_{joint}"] for side in SIDES)) / 2

    def stretch(ratio: float, *parts: dict[str, Any]) -> None:
        for part in parts:
            if part.get("Shape") == "capsule":  # its round ends keep their size
                part["Param1"] = (part["Param0"] + part["Param1"]) * ratio - part["Param0"]
            part["AttachY"] *= ratio

    for upper, lower in _SEGMENTS:
        ends = [(f"{side}_{upper}", f"{side}_{lower}") for side in SIDES]
        length = np.mean([rig.poses.distance(rig.bones[a], rig.bones[b]) for a, b in ends])
        for start, end in ends:
            stretch(np.clip(length / -joints[end]["AttachY"], *_RATIOS), shapes[start], joints[end])

    placement = forward_kinematics(humanoid.character, retarget(rig, humanoid))
    chest = humanoid.character.bodies.index("chest")
    shoulders = both(rig.poses, rig.bones, "shoulder").mean(axis=0)
    ahead, _, above = np.median(
        to_local(placement.body_quat[:, chest], shoulders - placement.joint_pos[:, chest]), axis=0
    )
    waist, upper = joints["chest"]["AttachY"], joints["left_shoulder"]["AttachY"]
    trunk = [joints[name] for name in ("chest", "neck", "left_shoulder", "right_shoulder")]
    stretch(np.clip((waist + above) / (waist + upper), *_RATIOS), shapes["chest"], *trunk)
    for side in SIDES:
        hip, shoulder = joints[f"{side}_hip"], joints[f"{side}_shoulder"]
        shoulder["AttachX"] = np.clip(ahead, -_SHOULDER_DEPTH, _SHOULDER_DEPTH)
        shoulder["AttachZ"] *= np.clip(across("shoulder") / abs(shoulder["AttachZ"]), *_RATIOS)
        hip["AttachZ"] *= min(max(across("hip"), _NARROWEST_HIP) / abs(hip["AttachZ"]), _RATIOS[1])
    for part in (*joints.values(), *shapes.values()):
        part |= {key: part[key] * size**power for key, power in _POWERS.items() if key in part}
    # Rounded, as a resumed run compares the character, and last bits differ between machines.
    document = json.loads(json.dumps(document), parse_float=lambda text: round(float(text), 4))
    return parse_character(document, motion.source), document
