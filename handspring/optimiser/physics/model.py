"""The physics that a take is optimised in."""

import math
from dataclasses import replace
from typing import NamedTuple

import mujoco

from handspring.envs.entities.physics import Entities, build_spec, prefix_of
from handspring.motion.characters.actuators import set_hinge_servo

_KNOT_RATE, _LEAST_PHYSICS_RATE = 30.0, 100.0
_TOLERANCE = 1e-6


class Physics(NamedTuple):
    model: mujoco.MjModel
    mjcf: str
    """The text that `model` is compiled from."""
    frame_steps: int
    """The physics steps from one frame to the next."""
    substeps: int
    """The physics steps for which a control is held."""


class Loading(NamedTuple):
    """How a directed take's model differs from the usual one."""

    gravity: float
    mass: float
    """Multiplies the characters' masses, and their servos' gains unless they are a robot's."""
    strength: float
    """Multiplies their torque limits."""


def take_physics(
    entities: Entities, fps: float, loading: Loading | None = None, frame_steps: int | None = None
) -> Physics:
    """A model whose time step divides the time between frames, into `frame_steps` if given."""
    main = entities.main
    # A small body falls and swings sooner, by the square root of its size.
    scale = 1 if main.actuators.is_robot else min(main.character.scale, 1)
    # A robot's servos are stable only at its model's own rate.
    least = (
        main.substeps(_LEAST_PHYSICS_RATE) * main.actuators.rate
        if main.actuators.is_robot
        else _LEAST_PHYSICS_RATE / math.sqrt(scale)
    )
    frame_steps = frame_steps or math.ceil(least / fps - 0.05)
    substeps = max(round(fps * frame_steps / _KNOT_RATE * math.sqrt(scale)), 1)
    actuators = replace(main.actuators, rate=fps * frame_steps / substeps)
    spec = build_spec(entities.with_main(replace(main, actuators=actuators)), substeps)
    for (name, keys), top in zip(actuators.joints.items(), actuators.speed_limits, strict=True):
        if math.isfinite(top):  # a robot's motor, whose torque falls with its speed
            servo = spec.actuator(name)
            set_hinge_servo(servo, keys["stiffness"], keys["damping"], keys["torque_limit"], top)
    # The derivatives are those of these choices.
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_EULER
    spec.option.cone = mujoco.mjtCone.mjCONE_PYRAMIDAL
    spec.option.jacobian = mujoco.mjtJacobian.mjJAC_DENSE
    spec.option.solver, spec.option.tolerance = mujoco.mjtSolver.mjSOL_NEWTON, _TOLERANCE
    spec.option.noslip_iterations = 0
    for geom in spec.geoms if scale < 1 else ():  # or it would sink into its contacts
        geom.solref[0] = max(geom.solref[0] * math.sqrt(scale), 2 * spec.option.timestep)
        geom.solimp[2] *= scale
    _make_slippery(spec, entities)
    if loading:
        _load(spec, entities, loading)
    # The text has rounded numbers, so it is the text that is simulated.
    mjcf = spec.to_xml()
    return Physics(mujoco.MjModel.from_xml_string(mjcf), mjcf, frame_steps, substeps)


def _load(spec: mujoco.MjSpec, entities: Entities, loading: Loading) -> None:
    spec.option.gravity = [0, 0, -loading.gravity]
    gain = 1.0 if entities.main.actuators.is_robot else loading.mass
    for servo in spec.actuators:
        servo.forcerange = servo.forcerange * loading.strength
        servo.gainprm, servo.biasprm = servo.gainprm * gain, servo.biasprm * gain
    if loading.mass == 1:
        return
    model = spec.compile()
    for name, each in entities.characters.items():
        for body in (spec.body(prefix_of(name) + own) for own in each.character.bodies):
            own = model.body(body.name)
            body.explicitinertial, body.ipos, body.iquat = True, own.ipos, own.iquat
            body.mass, body.inertia = loading.mass * own.mass[0], loading.mass * own.inertia
            body.fullinertia = [math.nan, 0, 0, 0, 0, 0]  # which is to leave it unstated
            for joint in body.joints:
                joint.armature *= gain


def _make_slippery(spec: mujoco.MjSpec, entities: Entities) -> None:
    """Limbs slide past one another, as in MuJoCo's own humanoid. Otherwise they catch.

    A contact takes the greater `condim` of its two shapes, so the floor keeps its friction.
    """
    for name, each in entities.characters.items():
        for body in each.character.bodies:
            for geom in spec.body(prefix_of(name) + body).geoms:
                geom.condim = 1
