"""Turning a rig's bones, so that all that they carry goes with them."""

import numpy as np

from handspring.motion.formats.source_motion import Poses, SourceMotion
from handspring.motion.rotations import multiply, rotate

Turns = dict[int, np.ndarray]
"""For some bones, the rotations [F, 4] in world axes to turn them by."""


def inherited(body: SourceMotion, turns: Turns) -> Turns:
    """With the bones below those that are listed, each of which turns as its parent does."""
    turns = dict(turns)
    for bone in body.below(0):
        if bone not in turns and body.parents[bone] in turns:
            turns[bone] = turns[body.parents[bone]]
    return turns


def turn_bones(body: SourceMotion, poses: Poses, turns: Turns) -> None:
    """Turns bones about their joints, in place. One that is not listed turns as its parent does."""
    turns, before = inherited(body, turns), poses.pos.copy()
    for bone in (bone for bone in body.below(0) if bone in turns):
        poses.quat[:, bone] = multiply(turns[bone], poses.quat[:, bone])
        for child in body.children[bone]:
            span = before[:, child] - before[:, bone]
            poses.pos[:, child] = poses.pos[:, bone] + rotate(turns[bone], span)
