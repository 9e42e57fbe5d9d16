"""Short motions, possible and not."""

from pathlib import Path

import numpy as np

from handspring.motion.clips.clip import Clip
from handspring.motion.formats.deepmimic import write_clip

DT = 1 / 30
TIMES = DT * np.arange(61)


def standing(humanoid):
    return np.tile(np.r_[0, 0, 0.882, humanoid.model.qpos0[3:]], (len(TIMES), 1))


def rising(humanoid):
    """Takes off after half a second, and never comes down."""
    poses = standing(humanoid)
    poses[:, 2] += np.maximum(TIMES - 0.5, 0)
    return poses


def saved(poses, humanoid, path):
    (path := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    write_clip(Clip(path.stem, TIMES[: len(poses)], poses, loop=False), humanoid, path)
    return path
