"""What a problem takes from a clip and from its performers."""

import math

import mujoco
import numpy as np

from handspring.envs.entities.physics import Entities, prefix_of
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip, place


def reference_poses(clip: Clip, character: Character, times: np.ndarray) -> np.ndarray:
    """Each is lifted out of the floor. Past its end, a clip goes on at its last speed."""
    if clip.loop:
        laps = math.ceil(-times[0] / clip.duration)
        poses = clip.poses(character, times + laps * clip.duration + 1e-9)
        poses = place(poses, np.zeros(3), np.full(len(poses), -laps * clip.cycle()[1]))
        poses[:, :3] += clip.qpos[0, :3] - poses[np.abs(times).argmin(), :3]
    else:
        speed = character.difference(clip.qpos[-2:-1], clip.qpos[-1:]) / np.diff(clip.times[-2:])
        beyond = np.maximum(times - clip.duration, 0)[:, None] * speed
        poses = character.displace(clip.poses_within(character, times), beyond)
    poses[:, 2] -= np.minimum(forward_kinematics(character, poses).clearance.min(axis=1), 0)
    return poses


def solid_ends(entities: Entities, model: mujoco.MjModel) -> list[int]:
    """The hands and the feet that have a shape."""
    return [
        model.body(prefix_of(name) + end).id
        for name, each in entities.characters.items()
        for end in each.character.end_effectors
        if each.character.model.body(end).geomnum[0]
    ]
