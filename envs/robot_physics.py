"""A robot's servos and contacts as its model and its robot file state them."""

import mujoco

from handspring.motion.character import Character
from handspring.motion.model_physics import CONTACT_KEYS, OPTIONS
from handspring.motion.robot import Robot

_DEFAULT_STEP = 0.002
_TRAINING_TOLERANCE = 1e-4


def own_substeps(character: Character, robot: Robot) -> int:
    """How many of the model's own time steps make one control step."""
    step = character.physics.get("options", {}).get("timestep", _DEFAULT_STEP)
    return max(round(1 / (robot.rate * step)), 1)


def fit_robot(
    spec: mujoco.MjSpec, character: Character, robot: Robot, colliding: list[str] | None
) -> None:
    """Adds the servos to a `spec` that has its floor, and leaves its time step alone.

    Args:
        colliding: For speed, only these bodies collide, and only with the floor. None keeps all.
    """
    physics = character.physics
    for key, value in physics.get("options", {}).items():
        if key in OPTIONS and key != "timestep":
            setattr(spec.option, key, value)
    plain = mujoco.MjSpec().worldbody.add_geom()
    floor = {key: getattr(plain, key) for key in CONTACT_KEYS} | physics.get("floor", {})
    for name, contact in (physics.get("geoms", {}) | {"floor": floor}).items():
        for key in CONTACT_KEYS:
            setattr(spec.geom(name), key, contact[key])

    if colliding is not None:
        # With steps this long, an explicit servo would be unstable on the lightest links.
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        spec.option.tolerance = max(spec.option.tolerance, _TRAINING_TOLERANCE)
        for pair in list(spec.pairs):
            spec.delete(pair)
        for geom in spec.geoms:
            if geom.name != "floor":
                geom.contype, geom.conaffinity = geom.contype & (geom.parent.name in colliding), 0
    for name in physics.get("paired", []):
        if spec.geom(name).contype:
            spec.add_pair(geomname1="floor", geomname2=name, **character.floor_contacts[name])

    for name in character.joints:
        joint = robot.joints[name]
        if colliding is None and not spec.joint(name).armature:
            # This much makes the damping implicit. With no rotor at all, a light link rings.
            spec.joint(name).armature = joint["damping"] * spec.option.timestep
        servo = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        servo.set_to_position(kp=joint["stiffness"], kv=joint["damping"])
        servo.forcerange = [-joint["torque_limit"], joint["torque_limit"]]
        servo.forcelimited = mujoco.mjtLimited.mjLIMITED_TRUE
