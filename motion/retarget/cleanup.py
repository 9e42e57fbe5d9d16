"""Taking a capture's noise and glitches out of a clip."""

import itertools
from dataclasses import replace

import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.clips.clip import Clip
from handspring.motion.retarget.geometry import blur

_SMOOTHING_SECONDS = 0.015
_GLITCH_ANGLE, _GLITCH_SPEED = 0.7, 40.0  # rad in one frame, and rad/s
_GLITCH_SECONDS = 0.15


def mend_glitches(clip: Clip, character: Character) -> tuple[Clip, int]:
    """Bridges frames in which a joint flips away and back, as when markers are swapped.

    Returns the clip and the number of frames that were replaced.
    """
    quats = clip.qpos[:, character.quat_columns]
    steps = rotations.length(rotations.difference(quats[:-1], quats[1:]))
    flips = steps > np.maximum(_GLITCH_ANGLE, _GLITCH_SPEED * np.diff(clip.times))[:, None]
    good = np.ones(len(quats), dtype=bool)
    for joint in range(quats.shape[1]):
        for away, back in itertools.pairwise(np.flatnonzero(flips[:, joint])):
            if clip.times[back] - clip.times[away] < _GLITCH_SECONDS:
                good[away + 1 : back + 1] = False
    kept = replace(clip, times=clip.times[good], qpos=clip.qpos[good])
    return replace(clip, qpos=kept.poses_within(character, clip.times)), int(np.sum(~good))


def smooth(clip: Clip, character: Character) -> Clip:
    """Smooths evenly spaced frames, to hide marker noise and the jerks of a low frame rate."""
    qpos, columns = clip.qpos.copy(), character.quat_columns
    qpos[:, columns] = rotations.keep_sign(qpos[:, columns])
    qpos = blur(qpos, _SMOOTHING_SECONDS / clip.times[1])
    qpos[:, columns] = rotations.normalize(qpos[:, columns])
    return replace(clip, qpos=qpos)
