"""Gains for each of a robot's motors, from its rotor, the limb that it swings and its load."""

import mujoco
import numpy as np

from handspring.motion.characters.character import Character
from handspring.motion.retarget.robots.limbs import QUADRUPED_FEET, Limb, Skeleton

# As in BeyondMimic (Liao et al. 2025), a servo moves its own rotor at 10 Hz with a damping ratio
# of 2, and an action of 1 asks for a quarter of its torque.
_ROTOR_RATE, _DAMPING_RATIO, _TORQUE_SHARE = 2 * np.pi * 10, 2.0, 0.25
# A line through the rotors of Unitree's motors: kg m^2, and that for each N m of the torque limit.
_LEAST_ROTOR, _ROTOR_PER_TORQUE = 0.0015, 1.25e-4
_LIMB_RATE = 2 * np.pi  # rad/s, at which the servo must at least swing the whole limb
_SAG = 0.3  # rad, under the load
_LEAST_LEVER = 0.04  # of the leg, as the weight never passes exactly through a joint
_LARGEST_ACTION = 0.6  # rad
_ARM_NOISE, _WRIST_NOISE = 0.13, 0.07  # rad
# Feedback arrives a control step or two late. What it adds to the damping stays stable only if it
# takes much longer than that to stop the limb.
_STOPPING_SECONDS, _SPEED_FEEDBACK = 0.25, (0.3, 0.8)
_GRAVITY = 9.81


def states_armature(character: Character) -> bool:
    """One armature for motors of all sizes is a guess, and says nothing about any of them."""
    armatures = character.model.dof_armature[6:]
    is_one_motor = len(set(character.torque_limits.values())) == 1
    return bool(armatures.all() and (is_one_motor or np.ptp(armatures) > 0))


def draft_motors(
    character: Character, limbs: dict[str, Limb], stand: np.ndarray
) -> dict[str, np.ndarray]:
    """[joints] for each of a robot file's keys that is drafted from the model's dynamics."""
    model, skeleton = character.model, Skeleton(character)
    data = skeleton.data
    data.qpos[:] = stand
    mujoco.mj_forward(model, data)
    inertias = _inertias(model, data)
    limits, stiffest = (
        np.array([by_name[name] for name in character.joints])
        for by_name in (character.torque_limits, character.stiffness)
    )
    rotors = _LEAST_ROTOR + _ROTOR_PER_TORQUE * limits
    if states_armature(character):
        rotors = model.dof_armature[6:]
    wanted = [rotors * _ROTOR_RATE**2, inertias * _LIMB_RATE**2, _loads(skeleton, limbs) / _SAG]
    stiffness = np.minimum(np.max(wanted, axis=0), stiffest)
    damping = 2 * _DAMPING_RATIO * stiffness / _ROTOR_RATE
    scale = np.minimum(_TORQUE_SHARE * limits / stiffness, _LARGEST_ACTION)

    def on_way_to(bodies: list[int]) -> np.ndarray:
        return np.isin(model.jnt_bodyid[1:], [b for end in bodies for b in skeleton.lineage(end)])

    legs, arms = ([v for k, v in limbs.items() if k.endswith(end)] for end in ("foot", "hand"))
    bearing = on_way_to([leg.end for leg in legs] + [arm.base for arm in arms])
    noise = np.where(on_way_to([arm.lower_body for arm in arms]), _ARM_NOISE, _WRIST_NOISE)
    keys = {
        "Stiffness": stiffness,
        "Damping": damping,
        "ActionScale": scale,
        "Exploration": np.where(bearing, 1, np.minimum(noise / scale, 1)),
    }
    if set(limbs) == set(QUADRUPED_FEET):  # which stands on its servos alone
        return keys
    by_speed = np.minimum(inertias / damping / _STOPPING_SECONDS, _SPEED_FEEDBACK[1])
    ankles = on_way_to([leg.end for leg in legs]) & ~on_way_to([leg.lower_body for leg in legs])
    pitches = np.abs(data.xaxis[1:, 1]) > 0.7
    feedback = np.select(
        [bearing & (by_speed == _SPEED_FEEDBACK[1]), ankles & pitches], [2, 1.5], 1
    )
    return keys | {
        "Feedback": feedback,
        "SpeedFeedback": np.where(by_speed < _SPEED_FEEDBACK[0], 0, by_speed.round(1)),
    }


def _inertias(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    """[joints] of all that each joint turns, with the other joints held still."""
    units, forces = np.eye(model.nv), np.empty((model.nv, model.nv))
    for unit, force in zip(units, forces, strict=True):
        mujoco.mj_mulM(model, data, force, unit)
    return forces.diagonal()[6:]


def _loads(skeleton: Skeleton, limbs: dict[str, Limb]) -> np.ndarray:
    """[joints] the torque that holds the robot up while half of its feet are off the floor."""
    model, data, rest = skeleton.model, skeleton.data, Skeleton(skeleton.character).data
    legs = [limb for role, limb in limbs.items() if role.endswith("foot")]
    weight, loads = model.body_subtreemass[1] * _GRAVITY * 2 / len(legs), np.zeros(model.nv)
    for leg in legs:
        turn = data.xmat[leg.end].reshape(3, 3) @ rest.xmat[leg.end].reshape(3, 3).T
        place = data.xpos[leg.end] + turn @ (leg.tip - rest.xpos[leg.end])
        if len(legs) == 2:  # a lone foot bears the weight from under the body, and not its own hip
            place[1] = data.subtree_com[1, 1]
        slopes = np.empty((3, model.nv))
        mujoco.mj_jac(model, data, slopes, None, place, leg.end)
        own = np.isin(model.dof_bodyid, skeleton.lineage(leg.end))
        levers = np.where(np.isin(model.dof_bodyid, skeleton.lineage(leg.lower_body)), slopes[2], 0)
        levers = own * np.maximum(np.abs(levers), _LEAST_LEVER * leg.lengths.sum())
        loads = np.maximum(loads, weight * levers)
    return loads[6:]
