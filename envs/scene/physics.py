"""Builds the MuJoCo model of a scene: the character, its servos, the floor and any ball."""

from dataclasses import dataclass

import mujoco

from handspring.base.errors import InputError
from handspring.envs.scene.robot_physics import fit_robot
from handspring.envs.terrain.ground import Terrain
from handspring.motion.characters.character import Character
from handspring.motion.characters.controller import Controller
from handspring.motion.characters.models.physics import CONTACT_KEYS
from handspring.motion.characters.robot import Robot

FLOOR_FRICTION = 0.9
_HIDDEN_GROUP = 3
_MAX_SERVO_LAG = 0.04  # seconds: the greatest ratio of damping to stiffness
_STABILITY_MARGIN = 1.25  # nearer the bound, a light limb rings
_LARGEST_ROTOR_RADIUS = 1.0  # metres, for a rotor with the whole character's mass


@dataclass(frozen=True)
class Ball:
    radius: float
    mass: float = 0.43
    friction: float = 0.4
    decay: float = 0.51
    """The rate at which a free ball slows, per second: it loses 40% of its speed in each."""


def build_model(
    character: Character,
    controller: Controller,
    substeps: int,
    ball: Ball | None = None,
    drawn: bool = False,
    robot: Robot | None = None,
    colliding: list[str] | None = None,
    terrain: Terrain | None = None,
) -> mujoco.MjModel:
    """The scene's model, which takes `substeps` physics steps for each action.

    Its `ctrl` is the pose that the servos aim for, laid out as `qpos[7:]`. Its sensor number i is
    above 0 while the character's body number i touches the ground. If it is to be `drawn`, it
    also has the character's looks. For a `robot`, see `fit_robot`.
    """
    spec = mujoco.MjSpec.from_string(character.mjcf)
    spec.option.timestep = 1 / (controller.rate * substeps)
    # The implicit integrators add to a servo's torque after clamping it: up to 85% on a landing.
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_EULER
    _add_floor(spec)
    if robot:
        fit_robot(spec, character, robot, colliding)
    else:
        _add_contact_rules(spec, character)
        _add_servos(spec, character, controller)
    for geom in terrain.add_to(spec) if terrain else []:
        for key in CONTACT_KEYS:
            setattr(geom, key, getattr(spec.geom("floor"), key))
    # One character is one island, and the search for others takes 4% of a step.
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND
    for body in character.bodies:
        spec.add_sensor(
            type=mujoco.mjtSensor.mjSENS_CONTACT,
            objtype=mujoco.mjtObj.mjOBJ_BODY,
            objname=body,
            reftype=mujoco.mjtObj.mjOBJ_BODY,
            refname="world",
            intprm=[1 << mujoco.mjtConDataField.mjCONDATA_FOUND.value, 0, 1],
        )
    if ball:
        _add_ball(spec, ball)
    if drawn:
        _add_looks(spec, character)
    model = spec.compile()
    # MuJoCo softens contacts and limits to two steps anyway. Stated, it holds when a step is split.
    for solref in (model.geom_solref, model.jnt_solref, model.pair_solref):
        seconds = solref[:, 0]
        seconds[(seconds > 0) & (seconds < 2 * model.opt.timestep)] = 2 * model.opt.timestep
    return model


def _add_contact_rules(spec: mujoco.MjSpec, character: Character) -> None:
    # A pair overrides the floor's priority, and leaves the geom's other contacts as they were.
    for geom, contact in character.floor_contacts.items():
        condim, friction = contact["condim"], contact["friction"]
        spec.add_pair(geomname1="floor", geomname2=geom, condim=condim, friction=friction)
    for first, second in _overlapping_at_rest(character):
        spec.add_exclude(bodyname1=first, bodyname2=second)


def stable_servo(kp: float, kd: float, step: float) -> tuple[float, float]:
    """The damping and the armature with which a servo is stable, whatever the pose.

    An explicit servo needs an inertia above kd * step / 2 + kp * step^2 / 4. Limbs can have almost
    none about their own axes, so armature supplies it all. Capping the damping keeps that small.
    """
    damping = min(kd, _MAX_SERVO_LAG * kp)
    return damping, _STABILITY_MARGIN * (damping * step / 2 + kp * step**2 / 4)


def _add_servos(spec: mujoco.MjSpec, character: Character, controller: Controller) -> None:
    model = character.model
    for name in character.joints:
        joint, limit, kp = model.joint(name), character.torque_limits[name], controller.kp[name]
        kd, armature = stable_servo(kp, controller.kd[name], spec.option.timestep)
        if armature > model.body_mass.sum() * _LARGEST_ROTOR_RADIUS**2:
            raise InputError(
                f"--char_ctrl_files: {name} has a Kp of {kp:g}, and would be stable only with so "
                "much inertia that it could not move. Lower Kp, or raise --physics_rate."
            )
        spec.joint(name).armature += armature
        servo = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        if joint.type == mujoco.mjtJoint.mjJNT_BALL:
            servo.set_to_orientation(kp=kp, kv=kd, ctrlspec=mujoco.mjtCtrlChart.mjCHART_QUAT)
            servo.forcerange = [0, limit]
        else:
            servo.set_to_position(kp=kp, kv=kd)
            servo.forcerange = [-limit, limit]
        servo.forcelimited = mujoco.mjtLimited.mjLIMITED_TRUE


def _at_rest(character: Character) -> mujoco.MjData:
    data = mujoco.MjData(character.model)
    mujoco.mj_forward(character.model, data)
    return data


def _overlapping_at_rest(character: Character) -> list[tuple[str, str]]:
    """Bodies modelled inside one another, such as a thigh in a pelvis, must not collide."""
    model, data = character.model, _at_rest(character)
    pairs = {tuple(sorted(model.geom_bodyid[contact.geom])) for contact in data.contact}
    return [(model.body(first).name, model.body(second).name) for first, second in sorted(pairs)]


def _add_floor(spec: mujoco.MjSpec) -> None:
    spec.add_texture(
        name="floor",
        type=mujoco.mjtTexture.mjTEXTURE_2D,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
        rgb1=[0.82, 0.84, 0.86],
        rgb2=[0.68, 0.71, 0.75],
        width=128,
        height=128,
    )
    material = spec.add_material(name="floor", texuniform=True, texrepeat=[1, 1], specular=0)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "floor"
    spec.add_texture(
        name="sky",
        type=mujoco.mjtTexture.mjTEXTURE_SKYBOX,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_GRADIENT,
        rgb1=[0.6, 0.75, 0.92],
        rgb2=[1, 1, 1],
        width=32,
        height=192,
    )
    spec.visual.headlight.ambient = [0.4, 0.4, 0.4]
    spec.visual.headlight.diffuse = [0.25, 0.25, 0.25]
    spec.stat.extent = 3
    spec.worldbody.add_light(
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
        pos=[0, 0, 4],
        dir=[-0.25, 0.35, -1],
        diffuse=[0.5, 0.5, 0.5],
    )
    spec.worldbody.add_geom(
        name="floor",
        type=mujoco.mjtGeom.mjGEOM_PLANE,
        size=[0, 0, 1],
        material="floor",
        friction=[FLOOR_FRICTION, 0, 0],
        priority=1,
    )


def _add_looks(spec: mujoco.MjSpec, character: Character) -> None:
    for name in {look["body"] for look in character.looks.values()}:
        for geom in spec.body(name).geoms:
            geom.group = _HIDDEN_GROUP
    for key, look in character.looks.items():
        shape = {name: look[name] for name in ("type", "size", "pos", "quat", "rgba")}
        geom = spec.body(look["body"]).add_geom(contype=0, conaffinity=0, density=0, **shape)
        if "vertices" in look:
            geom.meshname = f"look{key}"
            mesh = spec.add_mesh(
                name=geom.meshname, inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
            )
            mesh.uservert, mesh.userface = look["vertices"].ravel(), look["faces"].ravel()


def _add_ball(spec: mujoco.MjSpec, ball: Ball) -> None:
    name = "" if spec.body("ball") else "ball"  # a character may have a body of that name
    body = spec.worldbody.add_body(name=name, pos=[1, 0, ball.radius])
    # A free joint has one damping for all six axes; a rolling solid ball has 1.4 times its mass.
    damping = ball.decay * 1.4 * ball.mass / (1 + ball.radius**-2)
    body.add_joint(type=mujoco.mjtJoint.mjJNT_FREE, damping=damping)
    body.add_geom(
        name="ball",
        type=mujoco.mjtGeom.mjGEOM_SPHERE,
        size=[ball.radius, 0, 0],
        mass=ball.mass,
        friction=[ball.friction, 0, 0],
        priority=2,
        rgba=[0.95, 0.95, 0.95, 1],
    )
