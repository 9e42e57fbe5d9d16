"""Joints that are in a model only so that its motors are numbered as the robot's are.

Unitree's H1 has no motor 9, and its G1 with 23 joints is numbered as the one with 29. Their models
fill the gaps with motors that turn a shapeless body, away from the robot.
"""

import mujoco

_TRN = mujoco.mjtTrn
ON_JOINTS = (_TRN.mjTRN_JOINT, _TRN.mjTRN_JOINTINPARENT, _TRN.mjTRN_SO3)


def motor_names(spec: mujoco.MjSpec) -> list[str]:
    """The joint of each motor, placeholders included. Empty if some joint has no actuator.

    Makers list a model's actuators as the robot numbers its motors, which need not be the order of
    the joints.
    """
    driven = dict.fromkeys(motor.target for motor in spec.actuators if motor.trntype in ON_JOINTS)
    bodies = [body for body in spec.worldbody.bodies if _is_loose(body)]
    own = [joint for body in bodies for joint in body.find_all("joint")]
    needed = {joint.name for joint in own if joint.type != mujoco.mjtJoint.mjJNT_FREE}
    return list(driven) if needed <= set(driven) else []


def remove_placeholders(spec: mujoco.MjSpec) -> None:
    """Their actuators and sensors go with them."""
    if not any(map(_is_loose, spec.worldbody.bodies)):
        return
    for body in spec.worldbody.bodies:
        solid = any(geom.contype | geom.conaffinity for geom in body.find_all("geom"))
        if body.find_all("joint") and not (solid or _is_loose(body)):
            spec.delete(body)


def _is_loose(body: mujoco.MjsBody) -> bool:
    return any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in body.find_all("joint"))
