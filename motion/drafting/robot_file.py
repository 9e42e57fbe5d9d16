"""The text of a drafted robot file, with comments that say what to check."""

import glob
import json
import textwrap

import numpy as np

from handspring.base.errors import InputError
from handspring.motion.characters.character import Character
from handspring.motion.drafting.motors import draft_motors, states_armature
from handspring.motion.drafting.stand import find_stand
from handspring.motion.retarget.robots.limbs import QUADRUPED_FEET, Limb

_USUAL = {"Default": 0, "Exploration": 1, "Feedback": 0, "SpeedFeedback": 0}
_LEAST_ANGLE = 0.01  # rad


def draft_robot_file(character: Character, limbs: dict[str, Limb], source: str) -> str:
    """`source` names the model in messages."""
    if len(character.hinges) < len(character.joints):
        raise InputError(
            f"{source}: has ball joints, and a robot's motors each turn one hinge. Name a robot's "
            "model, as MJCF or URDF."
        )
    if not limbs:
        raise InputError(
            f"{source}: no two or four legs were found on it. It must stand upright and face +X "
            "at rest. Name its feet and hands in a file, and give that to handspring draft as "
            "--limb_map."
        )
    stand = find_stand(character, limbs)
    keys = draft_motors(character, limbs, stand)
    keys["Default"] = np.where(np.abs(stand[7:]) < _LEAST_ANGLE, 0, stand[7:].round(3))
    entries = []
    for index, name in enumerate(character.joints):
        # Rounded, as a resumed run compares them, and their last bits differ between machines.
        own = {
            key: float(f"{each[index]:.{3 + (key == 'Default')}g}") for key, each in keys.items()
        }
        own = {key: value for key, value in own.items() if value != _USUAL.get(key)}
        if name in character.speed_limits:
            own["SpeedLimit"] = character.speed_limits[name]
        entries.append(f"    {json.dumps(glob.escape(name))}: {json.dumps(own)}")

    hand = limbs.get("left_hand")
    torso = character.model.body(hand.base).name if hand else character.bodies[0]
    # Unitree's program knows the torso by this name, whatever it carries.
    anchor = "torso_link" if "torso_link" in character.bodies else torso
    clock = "gait_phase" if set(limbs) == set(QUADRUPED_FEET) else "motion"
    lines = [
        "{",
        _comment(
            "Drafted from the model alone. Check it against the maker's figures before a real "
            "robot runs a policy that was trained with it."
        ),
        '  "ControlRate": 50,',
        _comment("Check that the robot's program gives the policy this body's rotation."),
        f'  "Anchor": {json.dumps(anchor)},',
        _comment('Use "motion" if that program can play a clip, and otherwise "gait_phase".'),
        f'  "Clock": "{clock}",',
        *map(_comment, _notes(character, keys)),
        '  "Joints": {',
        ",\n".join(entries),
        "  }",
        "}\n",
    ]
    return "\n".join(lines).replace("{\n\n", "{\n", 1)


def _notes(character: Character, keys: dict[str, np.ndarray]) -> list[str]:
    limits = character.torque_limits.values()
    rotors = (
        "the model's armature"
        if states_armature(character)
        else "a rotor that is guessed from the torque limit, as the model gives no armature for "
        "each kind of motor"
    )
    unlimited = len(character.joints) - len(character.speed_limits)
    notes = [
        f"Stiffness and Damping come from {rotors}, and are raised for a heavy limb or load. If "
        "the maker gives gains for walking, use those, and remove ActionScale.",
        f"The model weighs {character.model.body_subtreemass[1]:.3g} kg, and its torque limits "
        f"are from {min(limits):g} to {max(limits):g} N m. Check both.",
        "Default is a stand with the weight over the middle of the feet. A policy starts and ends "
        "there, so it must be the pose in which the robot's program hands over.",
        f"The model gives no top speed for {unlimited} joints, so training lets those turn at any "
        'speed. Add each motor\'s speed with no load, in rad/s, as "SpeedLimit".'
        if unlimited
        else "SpeedLimit is the model's. Check that it is each motor's speed with no load.",
    ]
    if "Feedback" in keys:
        notes.append(
            "Feedback and SpeedFeedback make the targets pull against errors. Lower them if the "
            "robot's delay is over 25 ms."
        )
    return notes


def _comment(text: str) -> str:
    return "\n" + textwrap.fill(text, 100, initial_indent="  // ", subsequent_indent="  // ")
