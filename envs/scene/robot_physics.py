"""A robot's servos and contacts as its model and its robot file state them."""

import mujoco

from handspring.motion.characters.character import Character
from handspring.motion.characters.models.physics import CONTACT_KEYS, OPTIONS
from handspring.motion.characters.robot import Robot

_DEFAULT_STEP = 0.002
_TRAINING_TOLERANCE = 1e-4
_FLOOR_BIT, _LIMB_BITS = 1, 30


def own_substeps(character: Character, robot: Robot) -> int:
    """How many of the model's own time steps make one control step."""
    step = character.physics.get("options", {}).get("timestep", _DEFAULT_STEP)
    return max(round(1 / (robot.rate * step)), 1)


def _thin_collisions(spec: mujoco.MjSpec, character: Character, colliding: list[str]) -> None:
    """Legs must still meet, or a policy learns to step through its other leg."""
    model, limb_of = character.model, {}
    for name in colliding:
        chain = [model.body(name).id]
        while model.body_parentid[chain[-1]]:
            chain.append(model.body_parentid[chain[-1]])
        for body in chain[:-1]:
            limb_of[model.body(body).name] = chain[-2]
    limbs = sorted(set(limb_of.values()))
    for geom in spec.geoms:
        if geom.name == "floor":
            continue
        name, meets_itself = geom.parent.name, geom.contype & geom.conaffinity
        geom.contype, geom.conaffinity = geom.contype & (name in colliding), 0
        if meets_itself and name in limb_of:
            bit = 2 << limbs.index(limb_of[name]) % _LIMB_BITS
            geom.contype |= bit
            geom.conaffinity = (2 ** (_LIMB_BITS + 1) - 2) & ~bit


def fit_robot(
    spec: mujoco.MjSpec, character: Character, robot: Robot, colliding: list[str] | None
) -> None:
    """Adds the servos to a `spec` that has its floor, and leaves its time step alone.

    Args:
        colliding: For speed, only these bodies touch the floor, and only the limbs that end in
            them touch one another. None keeps every collision.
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
        _thin_collisions(spec, character, colliding)
    for name in physics.get("paired", []):
        if spec.geom(name).contype & _FLOOR_BIT:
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
