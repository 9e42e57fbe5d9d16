"""Where the axes of a clip's file, and of a take's .glb, lie in the world of the take."""

from typing import Literal, NamedTuple

import numpy as np

from handspring.motion import rotations
from handspring.motion.bodies.creature import Creature
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip
from handspring.motion.formats.gltf.nodes import Nodes
from handspring.motion.formats.gltf.skeleton import Skeleton
from handspring.motion.formats.source_motion import SourceMotion
from handspring.motion.measures.soles import TOUCHING
from handspring.motion.retarget.geometry import Y, Z, arc, to_local
from handspring.motion.retarget.humanoid import Humanoid
from handspring.motion.retarget.posed import Posed
from handspring.motion.retarget.rigs.floor import Floor
from handspring.motion.retarget.rigs.rig import analyse_rig
from handspring.motion.sets.space import Y_UP, Z_UP, Space
from handspring.takes.original import Original

Axes = Literal["clip", "gltf", "mujoco"]
_AT_ZERO = 0.06  # m: a file's floor that seems so near to height 0 is there
_ADDED_TRAVEL = 0.15  # m: more than planting the feet ever moves the root
_HIGHEST_ANKLE = 0.1  # m above the humanoid's
_SAMPLES = 300


class Spaces(NamedTuple):
    clip: Space
    gltf: Space
    mujoco: Space = Z_UP
    lead: float = 0.0
    """The seconds of a capture that come before its motion, as a T-pose does."""


def of_clip_file(is_y_up: bool) -> Spaces:
    """For a clip that was made for the character, and so is not moved."""
    return Spaces(Y_UP if is_y_up else Z_UP, Y_UP)


def of_capture(original: Original, filed: Clip, clip: Clip) -> Spaces:
    """`filed` is the part of `original` that was imported as `clip`."""
    character, motion = original.character, original.motion
    times = np.linspace(0, min(filed.duration, clip.duration), _SAMPLES)
    own, imported = (each.poses_within(character, times) for each in (filed, clip))
    if character.is_from_rig:
        creature = Creature.of(motion, original.options, character)
        turn, metres, floor = creature.turn, creature.scale, creature.floor
        scales = np.full(3, creature.scale)
    else:
        rig = analyse_rig(motion, Humanoid(character, motion.source).leg_length, original.options)
        turn, metres, scales = rig.turn, rig.metres, rig.scale * np.r_[rig.stride, rig.stride, 1]
        lowest = forward_kinematics(character, imported).clearance.min(axis=1)
        # The part's frames are found among the file's by their poses.
        places = original.clip.qpos[:, :3]
        down = own[lowest < lowest.min() + TOUCHING, :3]
        frames = [rotations.length(places - place).argmin() - len(places) for place in down[::5]]
        floor = Floor(rig).under(motion.poses.at(np.array(frames)))
        floor *= abs(floor) > _AT_ZERO

    turns = rotations.multiply(imported[:, 3:7], rotations.inverse(own[:, 3:7]))
    heading = rotations.about(2, np.angle(np.exp(1j * rotations.heading(turns)).sum()))
    apart = imported[:, :2] - rotations.rotate(heading, own[:, :3])[:, :2]
    shift = apart[0] if np.ptp(apart, axis=0).max() > _ADDED_TRAVEL else np.median(apart, axis=0)
    matrix = rotations.to_matrix(heading) * scales @ rotations.to_matrix(turn)
    space = Space(matrix, np.r_[shift, -floor])
    lead = original.clip.times[1] * (len(motion.poses.pos) - len(original.clip.times))
    return Spaces(space, space.after(_from_glb(motion, turn, metres)), lead=float(lead))


def of_posed(posed: Posed, clip: Clip, character: Character) -> Space:
    """That of the .glb in which `clip` is on some other rig."""
    motion, bodies = posed.motion, [character.bodies.index(name) for name in posed.bones]
    matrix = posed.scale * rotations.to_matrix(posed.turn)
    bones = motion.poses.pos[posed.lead :, list(posed.bones.values())] @ matrix.T
    poses = clip.poses_within(character, motion.frame_time * np.arange(len(bones)))
    joints = forward_kinematics(character, poses).joint_pos[:, bodies]
    # The first is the root, which is not at the same place in the two bodies.
    bones, joints = (own[:, min(len(bodies) - 1, 1) :].reshape(-1, 3) for own in (bones, joints))
    there, here = ((own - own.mean(axis=0)) @ [1, 1j, 0] for own in (bones, joints))
    heading = rotations.to_matrix(rotations.about(2, np.angle(there.conj() @ here)))
    shift = np.mean(joints - bones @ heading.T, axis=0)
    shift[2] *= abs(shift[2]) > _HIGHEST_ANKLE  # the rig stands on its floor, whatever its feet
    space = Space(heading @ matrix, shift)
    return space.after(_from_glb(motion, posed.turn, posed.metres))


def _from_glb(motion: SourceMotion, turn: np.ndarray, metres: float) -> np.ndarray:
    """The matrix that takes the points of a motion's .glb to those of its own file."""
    if not motion.model:
        return rotations.to_matrix(arc(Y, to_local(turn, Z))) / metres
    skeleton = motion.model.skeleton  # an FBX scene was converted after its bones were read
    converted = Skeleton(Nodes(skeleton.document), skeleton.nodes[0])
    return skeleton.base.axes @ np.linalg.inv(converted.base.axes)
