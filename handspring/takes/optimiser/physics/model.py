"""The physics that a take is optimised in."""

import math
from dataclasses import replace
from typing import NamedTuple

import mujoco

from handspring.envs.entities.physics import Entities, build_spec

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


def take_physics(entities: Entities, fps: float) -> Physics:
    """A model whose time step divides the time between frames."""
    main = entities.main
    # A robot's servos are stable only at its model's own rate.
    least = (
        main.substeps(_LEAST_PHYSICS_RATE) * main.actuators.rate
        if main.actuators.is_robot
        else _LEAST_PHYSICS_RATE
    )
    frame_steps = math.ceil(least / fps - 0.05)
    substeps = round(fps * frame_steps / _KNOT_RATE)
    actuators = replace(main.actuators, rate=fps * frame_steps / substeps)
    spec = build_spec(entities.with_main(replace(main, actuators=actuators)), substeps)
    # The derivatives are those of these choices.
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_EULER
    spec.option.cone = mujoco.mjtCone.mjCONE_PYRAMIDAL
    spec.option.jacobian = mujoco.mjtJacobian.mjJAC_DENSE
    spec.option.solver, spec.option.tolerance = mujoco.mjtSolver.mjSOL_NEWTON, _TOLERANCE
    spec.option.noslip_iterations = 0
    _make_slippery(spec, entities)
    # The text has rounded numbers, so it is the text that is simulated.
    mjcf = spec.to_xml()
    return Physics(mujoco.MjModel.from_xml_string(mjcf), mjcf, frame_steps, substeps)


def _make_slippery(spec: mujoco.MjSpec, entities: Entities) -> None:
    """Limbs slide past one another, as in MuJoCo's own humanoid. Otherwise they catch.

    A contact takes the greater `condim` of its two shapes, so the floor keeps its friction.
    """
    for body in entities.main.character.bodies:
        for geom in spec.body(body).geoms:
            geom.condim = 1
