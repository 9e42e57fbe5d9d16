"""Telling a person's rig from a creature's."""

from contextlib import nullcontext, suppress
from dataclasses import replace

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.formats.source_motion import SourceMotion
from handspring.motion.retarget.options import ImportOptions
from handspring.motion.retarget.rigs.names import LIMBS
from handspring.motion.retarget.rigs.rig import Rig, analyse_rig

_LEG = 0.83  # m
_EXTRA_LIMB, _BONES_OF_A_LIMB = 0.6 * _LEG, 3


def find_person(motion: SourceMotion, options: ImportOptions) -> Rig | None:
    """The rig with legs of a usual length, if it has two legs and two arms.

    Unless it also stands upright at rest, it must have no tail or other limb.
    """
    # These two flags say that it is a person, so a fault in them is the user's to mend.
    with nullcontext() if options.bone_map or options.rest_pose else suppress(InputError):
        rig = analyse_rig(motion, _LEG, replace(options, units=None))
        if rig.standing is not None or options.bone_map or not _has_more_limbs(rig):
            return rig
    return None


def _has_more_limbs(rig: Rig) -> bool:
    body, joints = rig.body, rig.poses.pos[-1]
    limbs = {bone for limb in LIMBS for bone in body.below(rig.bones[limb[0]])}
    trunk = {bone for role in rig.bones.values() for bone in body.lineage(role)}
    head = body.below(rig.bones["head"]) if "head" in rig.bones else []
    for bone in set(body.below(rig.top)) - limbs - trunk - set(head):
        line = [each for each in body.lineage(bone) if each not in trunk]
        length = rotations.length(joints[line[1:]] - joints[line[:-1]]).sum()
        if len(line) >= _BONES_OF_A_LIMB and length > _EXTRA_LIMB:
            return True
    return False
