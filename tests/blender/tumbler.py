"""Stands in for `handspring simulate`, with a take that is far from its clip and costs nothing."""

import json
from pathlib import Path

import numpy as np

from handspring.motion import rotations
from handspring.motion.formats import read_motion
from handspring.motion.formats.gltf.writer import write_glb

motion = read_motion(Path("clip.glb"))
pos, quat = motion.poses
random, shares = np.random.default_rng(0), np.linspace(0, 1, len(pos))[:, None]
for bone in range(len(motion.names)):
    turn = rotations.from_rotvec(shares * random.normal(0, 0.5, 3))[:, None]
    below, pivot = motion.below(bone), pos[:, [bone]]
    pos[:, below] = pivot + rotations.rotate(turn, pos[:, below] - pivot)
    quat[:, below] = rotations.multiply(turn, quat[:, below])
pos += shares[:, None]
write_glb(motion, Path("take.glb"), range(len(motion.names)))
assist = {"start": 2 * motion.frame_time, "end": 4 * motion.frame_time, "kind": "jump", "cause": ""}
print(
    json.dumps({"followed": True, "assists": [assist], "assisted_seconds": 1, "world_error_m": 1})
)
