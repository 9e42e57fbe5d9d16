"""From a rig's poses to the humanoid's.

Segments are aimed from joint positions, so a rig's own axes and rest pose matter only for what
positions leave open: the twist of a straight limb, the feet, the head and the trunk's pitch.
"""

import numpy as np
import scipy

from handspring.motion import rotations
from handspring.motion.formats.source_motion import Poses, SourceMotion
from handspring.motion.retarget.geometry import (
    X,
    Y,
    Z,
    arc,
    axes_to_quat,
    dot,
    square_to,
    to_local,
    unit,
)
from handspring.motion.retarget.humanoid import Humanoid
from handspring.motion.retarget.rigs.names import ARM, LEG, SIDES, both
from handspring.motion.retarget.rigs.rig import Rig
from handspring.motion.retarget.rigs.shape import find_toe
from handspring.motion.rotations import about, inverse, multiply, rotate

# The sine of the bend above which a limb's plane says more about its twist than its bone does.
_CLEAR_BEND = 0.35
_STILL_FOOT = 0.3  # m/s
# How far the line from the ankle to the toe may point down in a rest pose that stands flat.
_FOOT_SLOPES = np.radians([-3, 58])
# A planted foot that is pitched further than this from the first guess is not flat.
_TIPTOE, _TIPTOE_IF_UNSURE = np.radians([20, 45])
_UNRELATED = np.radians(50)


def retarget(rig: Rig, humanoid: Humanoid) -> np.ndarray:
    """[F, nq] poses, with no regard yet for the floor."""
    qpos = np.tile(humanoid.model.qpos0, (len(rig.poses.pos), 1))
    pelvis, chest = _trunk(rig, rig.poses)
    if rig.standing is not None:
        # Spines are curved, and sit behind the hips: upright is whatever the rig stands like.
        pelvis_rest, chest_rest = _trunk(rig, rig.standing)
        pelvis, chest = multiply(pelvis, inverse(pelvis_rest)), multiply(chest, inverse(chest_rest))
    hip_offset = np.mean([humanoid.model.body(f"{side}_hip").pos for side in SIDES], axis=0)
    qpos[:, :3] = both(rig.poses, rig.bones, "hip").mean(axis=0) - rotate(pelvis, hip_offset)
    qpos[:, 3:7] = pelvis

    joints = {"chest": multiply(inverse(pelvis), chest), "neck": _neck(rig, chest)}
    for side in SIDES:
        upper_arm, bend = _limb(rig, side, ARM, chest, sign=-1)
        joints[f"{side}_shoulder"] = multiply(inverse(chest), upper_arm)
        joints[f"{side}_elbow"] = humanoid.within_range(f"{side}_elbow", bend)[:, None]

        thigh, bend = _limb(rig, side, LEG, pelvis, sign=1)
        bend = -humanoid.within_range(f"{side}_knee", -bend)
        # Hips differ in width and legs in proportion; aiming at the ankle keeps the footprints.
        span = rig.poses.pos[:, rig.bones[f"{side}_ankle"]] - humanoid.hip_position(side, qpos)
        span -= outward(rig, side, pelvis)
        span[:, :2] *= rig.stride
        thigh = multiply(arc(rotate(thigh, humanoid.leg_span(bend)), span), thigh)
        shin = multiply(thigh, about(1, bend))
        joints[f"{side}_hip"] = multiply(inverse(pelvis), thigh)
        joints[f"{side}_knee"] = -bend[:, None]
        joints[f"{side}_ankle"] = multiply(inverse(shin), _foot(rig, side, shin))
    for name, values in joints.items():
        qpos[:, humanoid.columns(name)] = values
    qpos[:, :2] *= rig.stride
    return qpos


def outward(rig: Rig, side: str, pelvis: np.ndarray) -> np.ndarray:
    """[F, 3] from the humanoid's ankle to the rig's, given the rotations of the pelvis."""
    return rotate(pelvis, Y) * (rig.inset if side == "left" else -rig.inset)


def _trunk(rig: Rig, poses: Poses) -> tuple[np.ndarray, np.ndarray]:
    """The rotations of the lower and the upper half of the spine, however many bones it has."""
    motion, bones = rig.body, rig.bones
    pelvis = motion.fork(bones["left_hip"], bones["right_hip"])
    chest = motion.fork(bones["left_shoulder"], bones["right_shoulder"])
    spine = motion.between(pelvis, chest)

    def line(of: Poses) -> np.ndarray:
        ends = [both(of, bones, joint).mean(axis=0)[:, None] for joint in ("hip", "shoulder")]
        ends[1] += rotate(of.quat[:, [chest]], rig.scale * _lost_length(motion, chest))
        return np.concatenate([ends[0], of.pos[:, spine], ends[1]], axis=1)

    lengths = rotations.length(np.diff(line(rig.poses.sample()), axis=1)).mean(axis=0) + 1e-9
    shares = np.clip((lengths.sum() / 2 - (np.cumsum(lengths) - lengths)) / lengths, 0, 1)
    steps = np.diff(line(poses), axis=1)
    lower, upper = shares @ steps, (1 - shares) @ steps
    hips, shoulders = (unit(np.subtract(*both(poses, bones, j))) for j in ("hip", "shoulder"))
    return axes_to_quat(hips, square_to(lower, hips)), axes_to_quat(shoulders, upper)


def _lost_length(motion: SourceMotion, chest: int) -> np.ndarray:
    """The chest bone's span in its own frame, if the file has shrunk it to a point. Else zero.

    The usual BVH conversion of CMU's capture does that. There the bone below is just as long.
    """
    at_rest, children = motion.rest.pos[0], motion.children[chest]
    if chest == 0 or len(children) < 3 or (at_rest[children] != at_rest[chest]).any():
        return np.zeros(3)
    return to_local(motion.rest.quat[0, chest], at_rest[chest] - at_rest[motion.parents[chest]])


def _neck(rig: Rig, chest: np.ndarray) -> np.ndarray:
    if "head" not in rig.bones:
        return rotations.IDENTITY
    turn = multiply(inverse(chest), rig.poses.quat[:, rig.bones["head"]])
    neutral = _mean(turn) if rig.standing is None else rig.standing.quat[0, rig.bones["head"]]
    return multiply(turn, inverse(neutral))


def _limb(
    rig: Rig, side: str, limb: tuple[str, ...], parent: np.ndarray, sign: int
) -> tuple[np.ndarray, np.ndarray]:
    """The upper segment's rotation, and the bend: backward for `sign` 1, forward for -1."""
    bones = [rig.bones[f"{side}_{joint}"] for joint in limb]
    upper, lower = unit(np.diff(rig.poses.pos[:, bones], axis=1)).swapaxes(0, 1)
    normal = sign * np.cross(upper, lower)
    sure_normal = normal * dot(normal, normal) / _CLEAR_BEND**3
    # The hinge is fixed in the upper bone. Bent frames show where; else assume no twist.
    untwisted = rotate(multiply(arc(rotate(parent, -Z), upper), parent), Y)
    bone = rig.poses.quat[:, bones[0]]
    hinge = rotate(bone, to_local(bone, sure_normal + 0.05 * untwisted).mean(axis=0))
    left = square_to(square_to(hinge, upper) + sure_normal, upper)
    bend = np.arctan2(dot(normal, left), dot(upper, lower))[:, 0]
    # A limb that is folded flat must not read as bent the other way.
    return axes_to_quat(left, -upper), np.where(bend < -np.pi / 2, -bend, bend)


def _foot(rig: Rig, side: str, shin: np.ndarray) -> np.ndarray:
    ankle = rig.bones[f"{side}_ankle"]
    toe = find_toe(rig.body, rig.poses.sample(), ankle)
    bone = rig.poses.quat[:, ankle]
    toward_toe = to_local(bone, rig.poses.pos[:, toe] - rig.poses.pos[:, ankle]).mean(axis=0)

    def toe_slope(normal: np.ndarray) -> float:
        return float(-np.arcsin(np.clip(normal @ unit(toward_toe), -1, 1)))

    # A first guess at the sole's normal, which the floor corrects unless the rig is on tiptoe.
    neutral = _mean(multiply(inverse(bone), shin))
    up, tiptoe = rotate(neutral, Z), _TIPTOE_IF_UNSURE
    if rig.standing is not None:
        # Some rest poses spread the legs, and the soles tilt with them.
        knee = rig.bones[f"{side}_knee"]
        along_shin = unit((rig.standing.pos[0, knee] - rig.standing.pos[0, ankle]) * (Y + Z))
        standing_up = to_local(rig.standing.quat[0, ankle], along_shin)
        slope = toe_slope(standing_up)
        if _FOOT_SLOPES[0] < slope < _FOOT_SLOPES[1] and standing_up @ up > 0.5:
            # A toe is lower than its ankle. So a foot bone that is level at rest may have to
            # turn far down before the sole lies flat.
            up, tiptoe = standing_up, max(_TIPTOE, _TIPTOE_IF_UNSURE - 1.5 * slope)
    flat = _flat_frames(rig, ankle, toe)
    if flat.any():
        measured = unit(np.median(to_local(bone[flat], Z), axis=0))
        if measured @ up > np.cos(_UNRELATED) and abs(toe_slope(measured) - toe_slope(up)) < tiptoe:
            up = measured
    has_toe = rotations.length(np.cross(unit(toward_toe), up)) > 0.3
    forward = toward_toe if has_toe else rotate(neutral, X)
    return multiply(bone, axes_to_quat(np.cross(up, forward), up))


def _flat_frames(rig: Rig, ankle: int, toe: int) -> np.ndarray:
    """[F] where the heel is down and the foot is not turning."""
    pos, quat = rig.poses.pos, rig.poses.quat[:, ankle]
    if len(pos) < 2:
        return np.ones(1, dtype=bool)
    turning = rotations.length(rotations.difference(quat[:-1], quat[1:])) / rig.frame_time
    rising = np.abs(np.diff(pos[:, [ankle, toe], 2], axis=0)).max(axis=1) / rig.frame_time
    height = pos[:-1, ankle, 2]
    down = (height < np.quantile(height, 0.1) + 0.02) & (rising < _STILL_FOOT)
    if down.any():
        down &= turning <= np.median(turning[down])
    return np.r_[down, False]


def _mean(quats: np.ndarray) -> np.ndarray:
    turns = scipy.spatial.transform.Rotation.from_quat(quats, scalar_first=True)
    return turns.mean().as_quat(scalar_first=True)
