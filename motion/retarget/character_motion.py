"""A character's clip as a skeleton and its animation: metres, Y up, facing +X."""

import numpy as np

from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip
from handspring.motion.clips.editing import resample
from handspring.motion.formats.source_motion import END, Poses, SourceMotion
from handspring.motion.rotations import inverse, multiply, rotate, to_y_up


def character_motion(clip: Clip, character: Character) -> SourceMotion:
    """One bone per body, and a tip on each last one. Frames of uneven length are resampled."""
    steps = np.diff(clip.times)
    if np.ptp(steps) > 1e-3 * steps.mean():
        clip = resample(clip, character, min(1 / steps.min(), 120))
    model, ids = character.model, character.body_ids.tolist()
    parents = [ids.index(above) if above in ids else -1 for above in model.body_parentid[ids]]
    leaves = [index for index in range(len(ids)) if index not in parents]
    tips = 2 * model.body_ipos[ids][leaves]
    at_rest = forward_kinematics(character, model.qpos0[None])

    def posed(qpos: np.ndarray, origin: np.ndarray | float) -> Poses:
        placed = forward_kinematics(character, qpos)
        ends = placed.joint_pos[:, leaves] + rotate(placed.body_quat[:, leaves], tips)
        # Bones have no rest rotation, so each one's frame is the world's in the rest pose.
        quats = multiply(placed.body_quat, inverse(at_rest.body_quat))
        positions = np.hstack([placed.joint_pos, ends]) - origin
        return Poses(to_y_up(positions), to_y_up(np.hstack([quats, quats[:, leaves]])))

    return SourceMotion(
        clip.name,
        [*character.bodies, *(character.bodies[leaf] + END for leaf in leaves)],
        parents + leaves,
        posed(model.qpos0[None], at_rest.joint_pos[0, 0]),
        posed(clip.qpos, 0.0),
        clip.duration / (len(clip.times) - 1),
    )
