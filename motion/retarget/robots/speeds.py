"""Keeping a clip within the speeds that a robot's motors can reach."""

from dataclasses import replace

import numpy as np

from handspring.motion.characters.character import Character
from handspring.motion.clips.clip import Clip


def within_speed_limits(clip: Clip, character: Character) -> Clip:
    """A move that is too fast starts earlier and ends later. The rest is left as it is.

    Inverse kinematics keeps to the limits already, but closing a loop can add to a joint's speed.
    """
    qpos, frames = clip.qpos.copy(), len(clip.times)
    laps = np.arange(-1, 2) if clip.loop else np.zeros(1)
    times = (clip.times + clip.duration * laps[:, None]).ravel()
    for name, limit in character.speed_limits.items():
        column = character.model.joint(name).qposadr[0]
        angles, travel = np.tile(qpos[:, column], len(laps)), limit * times
        if (np.abs(np.diff(qpos[:, column])) > limit * np.diff(clip.times)).any():
            between = (_under(angles, travel) - _under(-angles, travel)) / 2
            qpos[:, column] = between[len(laps) // 2 * frames :][:frames]
    return replace(clip, qpos=qpos)


def _under(angles: np.ndarray, travel: np.ndarray) -> np.ndarray:
    """The highest curve that is nowhere above `angles`, and nowhere steeper than `travel`."""
    from_before = np.minimum.accumulate(angles - travel) + travel
    from_after = np.minimum.accumulate((angles + travel)[::-1])[::-1] - travel
    return np.minimum(from_before, from_after)
