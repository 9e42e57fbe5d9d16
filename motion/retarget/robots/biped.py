"""From a clip for the built-in humanoid to any robot with two legs.

The feet keep their footprints, at the robot's scale. The other limbs keep their directions.
"""

import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.retarget.contacts import Foot, find_contacts
from handspring.motion.retarget.feet import ankle_path
from handspring.motion.retarget.geometry import Y, Z, arc, unit
from handspring.motion.retarget.humanoid import Humanoid
from handspring.motion.retarget.rigs.names import SIDES
from handspring.motion.retarget.robots.ik import Aims, Marker, Solver
from handspring.motion.retarget.robots.limbs import Limb

_CROUCH = 0.015  # of the leg's length, which keeps the knees from snapping straight
_ARM_SPREAD = 0.2  # robots are broad in the hip, so hanging arms are held this far out


def onto_biped(
    qpos: np.ndarray,
    humanoid: Humanoid,
    character: Character,
    limbs: dict[str, Limb],
    frame_time: float,
) -> np.ndarray:
    """The robot's poses, from the humanoid's evenly spaced ones."""
    placement = forward_kinematics(humanoid.character, qpos)
    joints = dict(zip(humanoid.character.bodies, placement.joint_pos.swapaxes(0, 1), strict=True))
    quats = dict(zip(humanoid.character.bodies, placement.body_quat.swapaxes(0, 1), strict=True))
    legs = [limbs[f"{side}_foot"] for side in SIDES]
    leg_length = legs[0].lengths.sum()
    scale = leg_length / humanoid.leg_length

    hips = scale * (joints["left_hip"] + joints["right_hip"]) / 2
    ankle_heights = -legs[0].sole[0, 2], -humanoid.sole("left")[:, 2].min()
    hips[:, 2] += ankle_heights[0] - scale * ankle_heights[1] - _CROUCH * leg_length
    own_feet = [
        Foot(joints[n], quats[n], rotations.rotate(quats[n][:, None], humanoid.sole(side)))
        for side, n in ((side, f"{side}_ankle") for side in SIDES)
    ]
    spread = (legs[0].top - legs[1].top)[1] / 2 - scale * humanoid.model.body("left_hip").pos[1]
    left = rotations.turn(np.tile(Y, (len(qpos), 1)), rotations.heading(qpos[:, 3:7]))
    feet = [
        _planted(foot, leg, scale, sign * spread * left, contact, frame_time)
        for foot, leg, sign, contact in zip(
            own_feet, legs, (1, -1), find_contacts(own_feet, frame_time), strict=True
        )
    ]
    heights = [foot.height() for foot in feet]
    knees = [  # a model may rest with its knees bent
        rotations.multiply(quats[f"{side}_knee"], arc(leg.middle - leg.tip, Z))
        for side, leg in zip(SIDES, legs, strict=True)
    ]
    arms = {
        side: _arm_directions(joints, quats["chest"], side)
        for side in SIDES
        if f"{side}_hand" in limbs
    }
    solver = Solver(character, list(limbs.values()), _markers(limbs))

    def aim(frame: int) -> Aims:
        aims: Aims = {"pelvis": (hips[frame], qpos[frame, 3:7])}
        for side, leg, foot, height, knee in zip(SIDES, legs, feet, heights, knees, strict=True):
            # By the foot as it is turned, since an ankle may not reach the angle that is wanted.
            above_sole = -(leg.sole @ solver.axes(f"{side}_foot")[2]).min()
            place = np.array([*foot.ankle[frame, :2], height[frame] + above_sole])
            aims[f"{side}_foot"] = place, foot.quat[frame]
            aims[f"{side}_knee"] = None, knee[frame]
        for side, directions in arms.items():
            upper, lower = directions[frame] * limbs[f"{side}_hand"].lengths[:, None]
            elbow = solver.position(f"{side}_shoulder") + upper
            aims |= {f"{side}_elbow": (elbow, None), f"{side}_hand": (elbow + lower, None)}
            aims["chest"] = None, quats["chest"][frame]
        return aims

    return solver.follow(aim, np.r_[hips[0], qpos[0, 3:7]], len(qpos), frame_time)


def _markers(limbs: dict[str, Limb]) -> dict[str, Marker]:
    left, right = (limbs[f"{side}_foot"] for side in SIDES)
    markers = {"pelvis": Marker(left.base, (left.top + right.top) / 2, 3, 1.5)}
    for side in SIDES:
        leg = limbs[f"{side}_foot"]
        markers[f"{side}_foot"] = Marker(leg.end, leg.tip, 20, 1.5)
        markers[f"{side}_knee"] = Marker(leg.lower_body, leg.middle, 0, 0.15)
        if arm := limbs.get(f"{side}_hand"):
            markers["chest"] = Marker(arm.base, arm.top, 0, 1.5)
            markers[f"{side}_shoulder"] = Marker(arm.base, arm.top)
            markers[f"{side}_elbow"] = Marker(arm.lower_body, arm.middle, 2)
            markers[f"{side}_hand"] = Marker(arm.end, arm.tip, 2)
    return markers


def _planted(
    foot: Foot, leg: Limb, scale: float, shift: np.ndarray, contact: np.ndarray, frame_time: float
) -> Foot:
    """The robot's foot, which rolls about its own edges where the humanoid's is planted."""
    corners = rotations.rotate(foot.quat[:, None], leg.sole)
    ankle = scale * foot.ankle + shift
    ankle[:, 2] = scale * foot.height() - corners[..., 2].min(axis=1)
    scaled = Foot(ankle, foot.quat, corners)
    return scaled._replace(ankle=ankle_path(scaled, contact, frame_time))


def _arm_directions(joints: dict[str, np.ndarray], chest: np.ndarray, side: str) -> np.ndarray:
    """[F, 2, 3] along the upper arm and the forearm."""
    points = np.stack([joints[f"{side}_{name}"] for name in ("shoulder", "elbow", "wrist")], axis=1)
    directions = unit(np.diff(points, axis=1))
    outward, up = (rotations.rotate(chest, axis)[:, None] for axis in (Y, Z))
    hanging = np.maximum(-np.sum(directions * up, axis=2, keepdims=True), 0)
    return unit(directions + _ARM_SPREAD * hanging * outward * (1 if side == "left" else -1))
