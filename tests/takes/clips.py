"""Short motions, possible and not."""

from pathlib import Path

import numpy as np

from handspring.motion.clips.clip import Clip, place
from handspring.motion.formats.deepmimic import write_clip

_LEG = "hip", "knee", "ankle"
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


def jumping(humanoid, rise=0.25, crouch=0.2):
    """Crouches, pushes off evenly, flies, and lands the same way."""
    speed, times = np.sqrt(2 * 9.81 * rise), np.arange(193) / 120
    push, flight = 2 * crouch / speed, 2 * speed / 9.81
    since = np.abs(times - times.mean()) - flight / 2  # before the take-off, or after the landing
    heights = np.select(
        [since < 0, since < push],
        [-since * (speed + 9.81 * since / 2), crouch * ((1 - since / push) ** 2 - 1)],
        -crouch * np.cos(np.pi / 2 * np.minimum((since - push) / 0.38, 1)) ** 2,
    )
    poses, bends = np.repeat(standing(humanoid)[:1], len(times), axis=0), np.zeros((193, 34))
    angles = np.arccos(0.98 + np.minimum(heights, 0) / 0.83)
    bends[:, 4] = lean = 0.7 * angles
    for side in ("left", "right"):
        hip, knee, ankle = (humanoid.model.joint(f"{side}_{j}").dofadr[0] for j in _LEG)
        bends[:, hip + 1], bends[:, knee], bends[:, ankle + 1] = (
            -angles - lean,
            -2 * angles,
            -angles,
        )
    poses[:, 2] += heights - 0.02 * 0.83
    return Clip("jump", times, humanoid.displace(poses, bends), loop=False)


def facing_each_other(humanoid):
    """Two who stand with their forearms out, and their hands almost touching."""
    poses = standing(humanoid)
    for side in ("left", "right"):
        poses[:, humanoid.model.joint(f"{side}_elbow").qposadr[0]] = np.pi / 2
    return poses, place(poses, np.array([0.57, 0, 0]), np.full(len(poses), np.pi))
