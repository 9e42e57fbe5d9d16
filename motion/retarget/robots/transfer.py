"""From a clip that is made for one character to another that has as many legs."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from handspring.base.errors import InputError
from handspring.motion.characters.character import Character
from handspring.motion.clips.clip import Clip
from handspring.motion.clips.editing import resample
from handspring.motion.retarget.humanoid import Humanoid, misfit
from handspring.motion.retarget.importer import over_cycles
from handspring.motion.retarget.robots.biped import imitate, onto_biped
from handspring.motion.retarget.robots.ik import Marker
from handspring.motion.retarget.robots.limbs import QUADRUPED_FEET, Limb, Skeleton, find_limbs
from handspring.motion.retarget.robots.performer import Performer, follow_markers
from handspring.motion.retarget.robots.quadruped import Animal, onto_quadruped
from handspring.motion.retarget.robots.speeds import within_speed_limits

_WORKING_FPS = 60.0


def transfer(
    clip: Clip, source: Character, robot: Character, fps: float, limb_map: Path | None = None
) -> Clip:
    """`clip` is made for `source`. `limb_map` is the robot's."""
    own, limbs = find_limbs(source), find_limbs(robot, limb_map)
    legs = [sum(role.endswith("foot") for role in each) for each in (own, limbs)]
    if legs[0] != legs[1] or not legs[0]:
        raise InputError(
            f"{clip.name}: {legs[0]} legs were found on --source_character and {legs[1]} on "
            "--character_files. Both need two, or both four. If the second has them, name its "
            "feet and hands in a file, and give that as --limb_map."
        )

    def convert(even: Clip) -> Clip:
        frame_time = float(even.times[1])
        if legs[0] == len(QUADRUPED_FEET):
            animal, scale = _as_animal(even.qpos, source, own), _length(limbs) / _length(own)
            qpos = onto_quadruped(animal, robot, limbs, frame_time, scale)
        elif not misfit(source):
            qpos = onto_biped(even.qpos, Humanoid(source, clip.name), robot, limbs, frame_time)
        else:
            shared = _loose_joints(source, own) & _loose_joints(robot, limbs)
            angles = {name: even.qpos[:, source.model.joint(name).qposadr[0]] for name in shared}
            performer = Performer.of(source, own, even.qpos)
            qpos = imitate(performer, robot, limbs, frame_time, angles=angles)
        return replace(even, qpos=qpos)

    clip = resample(clip, source, _WORKING_FPS)
    clip = over_cycles(clip, source, robot, convert) if clip.loop else convert(clip)
    return within_speed_limits(resample(clip, robot, fps), robot)


def _length(legs: dict[str, Limb]) -> float:
    return float(np.mean([leg.lengths.sum() for leg in legs.values()]))


def _as_animal(qpos: np.ndarray, source: Character, legs: dict[str, Limb]) -> Animal:
    own = [legs[role] for role in QUADRUPED_FEET]
    markers = [Marker(leg.base, leg.top) for leg in own] + [Marker(leg.end, leg.tip) for leg in own]
    places = follow_markers(source, markers, [], qpos)[0]
    return Animal(places[:, :4], places[:, 4:])


def _loose_joints(character: Character, limbs: dict[str, Limb]) -> set[str]:
    """The hinges of the wrists and the head, which the limbs' directions say nothing about."""
    skeleton, model = Skeleton(character), character.model
    ends = [limb.end if role.endswith("foot") else limb.lower_body for role, limb in limbs.items()]
    posed = {body for end in ends for body in skeleton.lineage(end)}
    return {model.joint(j).name for j in character.hinges if model.jnt_bodyid[j] not in posed}
