"""Copying poses between two rigs that have the same bones, whatever their rest poses and sizes."""

import itertools

import numpy as np

from handspring.motion.formats.source_motion import Poses
from handspring.motion.retarget.geometry import arc, axes_to_quat
from handspring.motion.retarget.rigs.names import LIMBS, both
from handspring.motion.retarget.rigs.rig import Rig
from handspring.motion.retarget.rigs.turning import inherited
from handspring.motion.rotations import inverse, multiply, rotate


def match_bones(rig: Rig, source: Rig) -> dict[int, tuple[int, np.ndarray]]:
    """For each bone of `rig` that `source` has too: that bone, and a rotation.

    The bone is posed as its twin is when its rotation is the twin's times that one. The result is
    empty unless the two rigs have the same names for their limbs.
    """
    own, other = _by_name(rig), _by_name(source)
    twins = {bone: other[name] for name, bone in own.items() if name in other}
    if any(twins.get(rig.bones[role]) != source.bones[role] for role in itertools.chain(*LIMBS)):
        return {}
    rest, source_rest = (each.standing or each.motion.rest for each in (rig, source))
    upright = multiply(_trunk(source, source_rest), inverse(_trunk(rig, rest)))
    turns = {0: upright}
    for limb in LIMBS:  # one rig may rest in a T, and the other with its arms down
        turn = upright
        for upper, lower in itertools.pairwise(limb):
            mine, theirs = (
                pose.pos[0, each.bones[lower]] - pose.pos[0, each.bones[upper]]
                for each, pose in ((rig, rest), (source, source_rest))
            )
            turn = turns[rig.bones[upper]] = multiply(arc(rotate(turn, mine), theirs), turn)
    turns = inherited(rig.body, turns)
    return {
        bone: (twin, multiply(inverse(source_rest.quat[0, twin]), posed))
        for bone, twin in twins.items()
        for posed in [multiply(turns[bone], rest.quat[0, bone])]
    }


def _by_name(rig: Rig) -> dict[str, int]:
    """The body's bones, without the namespaces that exporters add. A repeated name is left out."""
    names = {b: rig.body.names[b].rpartition(":")[2].lower() for b in rig.body.below(rig.top)}
    listed = list(names.values())
    return {name: bone for bone, name in names.items() if listed.count(name) == 1}


def _trunk(rig: Rig, pose: Poses) -> np.ndarray:
    if rig.standing is not None:
        return np.array([1.0, 0, 0, 0])
    hips, shoulders = (both(pose, rig.bones, joint)[:, 0] for joint in ("hip", "shoulder"))
    return axes_to_quat(hips[0] - hips[1], (shoulders - hips).mean(axis=0))
