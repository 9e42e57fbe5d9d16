"""What a compiled model says about how strong and how stiff its joints can be."""

import mujoco
import numpy as np

from handspring.motion.characters.actuators import SATURATION_ANGLE
from handspring.motion.characters.models.placeholders import ON_JOINTS

_TRN = mujoco.mjtTrn
_UNLIMITED = np.array([-np.inf, np.inf])
_GRAVITY = 9.81
# A servo has no use for more stiffness than holds the whole weight at full reach with this sag,
# in radians, and swings its own limb at this frequency, in radians per second.
_LEAST_SAG = 0.5
_FASTEST_SWING = 30.0


def actuators_of(model: mujoco.MjModel, joint: int) -> np.ndarray:
    target, second_site = model.actuator_trnid.T
    on_joints = np.isin(model.actuator_trntype, [*map(int, ON_JOINTS)]) & (second_site < 0)
    return np.flatnonzero(on_joints & (target == joint))


def torque_limit(model: mujoco.MjModel, joint: int) -> float:
    """The torque available in every direction, in N m: 0 or infinite if the model gives none."""
    axes = 3 if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_BALL else 1
    actuators, limits = actuators_of(model, joint), []
    for axis in range(axes):
        ranges = [_torque_range(model, actuator, axis) for actuator in actuators]
        span = np.sum(ranges, axis=0) if ranges else _UNLIMITED
        if model.jnt_actfrclimited[joint]:
            span = np.clip(span, *model.jnt_actfrcrange[joint])
        limits += [-span[0], span[1]]
    return max(float(min(limits)), 0.0)


def servo_stiffness(model: mujoco.MjModel, torque_limits: dict[str, float]) -> dict[str, float]:
    """Each joint's default stiffness, in N m per radian.

    Many files give a huge torque limit to mean none. Stiffness in proportion to it would need so
    much armature to stay stable that the limbs would no longer move like the model's.
    """
    bearing = model.body_subtreemass[1] * _GRAVITY * reach(model) / _LEAST_SAG
    stiffness = {}
    for name, limit in torque_limits.items():
        inertia = model.dof_M0[model.dof_jntid == model.joint(name).id].max()
        useful = max(bearing, inertia * _FASTEST_SWING**2)
        # Rounded, as a resumed run compares gains, and their last bits differ between machines.
        stiffness[name] = float(f"{min(limit / SATURATION_ANGLE, useful):.4g}")
    return stiffness


def reach(model: mujoco.MjModel) -> float:
    """The radius about the root that holds the whole character at rest, in metres."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    return float((np.linalg.norm(data.geom_xpos - data.xpos[1], axis=1) + model.geom_rbound).max())


def _torque_range(model: mujoco.MjModel, actuator: int, axis: int) -> np.ndarray:
    """The least and the greatest torque that one actuator can put on an axis of its joint."""
    force, control = _UNLIMITED, model.actuator_ctrladr[actuator]
    is_motor = (
        model.actuator_gaintype[actuator] == mujoco.mjtGain.mjGAIN_FIXED
        and model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_NONE
        and model.actuator_dyntype[actuator] != mujoco.mjtDyn.mjDYN_INTEGRATOR
    )
    if is_motor and model.actuator_ctrllimited[control]:
        force = np.sort(model.actuator_gainprm[actuator, 0] * model.actuator_ctrlrange[control])
    if model.actuator_forcelimited[actuator]:
        force = np.clip(force, *model.actuator_forcerange[actuator])
    if model.actuator_trntype[actuator] == _TRN.mjTRN_SO3:  # its range is of the torque's norm
        return np.array([-force[1], force[1]])
    gear = model.actuator_gear[model.actuator_outadr[actuator], axis]
    return np.sort(gear * force) if gear else np.zeros(2)
