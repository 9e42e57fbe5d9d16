"""One physics step, by MuJoCo's own model of soft contacts, joint limits and dry friction.

Each of those asks for an acceleration, with a weight. Once it is known which of them press, they
are just more inertia and force on a body or a hinge, so a round of Newton's method is one pass
over the tree. Limbs that touch one another would close a loop, so a spring parts them instead.
"""

from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np

from handspring.envs.entities.vector.lanes import Kernel, clip, greatest, least, where_less
from handspring.envs.entities.vector.shapes import Capsule, FloorSphere
from handspring.envs.entities.vector.tree import (
    ROOT,
    Tree,
    added,
    at_point,
    cross,
    point_inertia,
    vector,
    wrench,
)
from handspring.motion.characters.actuators import FULL_TORQUE_SPEED

NEWTON_ROUNDS = 3
_LIMB_SPRING = 0.35  # radians of its swing in a step: it would be unstable near 1

Pressing = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From a guess of a body's acceleration, to the inertia and the force that a contact adds to it."""


def record_steps(
    kernel: Kernel,
    model: mujoco.MjModel,
    spheres: list[FloorSphere],
    pairs: list[tuple[Capsule, Capsule]],
    substeps: int,
) -> None:
    load, step = kernel.load, model.opt.timestep
    with kernel.loop(substeps) as substep:
        qpos, qvel = load("qpos"), load("qvel")
        tree, inertias, forces = Tree(model, qpos, qvel), {}, {}
        parts = [load(name) for name in ("body_mass", "body_inertia", "body_ipos")]
        for body in tree.bodies:
            own = (values[body] for values in parts)
            inertias[body], forces[body] = tree.inertia_and_force(body, *own)
        for first, second in pairs:
            parting = _parting(model, tree, first, second)
            forces[first.body] = forces[first.body] + parting
            forces[second.body] = forces[second.body] - parting
        contacts = [
            (sphere.body, _floor_contact(model, tree, qpos[2], sphere, friction))
            for sphere, friction in zip(spheres, load("friction"), strict=True)
        ]
        keys = [load(name) for name in ("stiffness", "damping", "slowness")]
        keys += [load("targets", substep), load("dof_armature")[6:], load("dof_frictionloss")[6:]]
        hinges = [
            _hinge(model, index, *own)
            for index, own in enumerate(zip(qpos[7:], qvel[6:], *keys, strict=True))
        ]
        with kernel.loop(NEWTON_ROUNDS):
            guess = load("qacc")
            moving = tree.spread(guess)
            for body, pressing in contacts:
                inertia, force = pressing(moving[body])
                inertias[body], forces[body] = added(inertias[body], inertia), forces[body] + force
            driven = vector(*(hinge(own) for hinge, own in zip(hinges, guess[6:], strict=True)))
            kernel.store("qacc", qacc := tree.accelerations(inertias, forces, *driven.T))
        qvel = load("qvel") + qacc * step
        kernel.store("qpos", _moved(load("qpos"), qvel * step))
        kernel.store("qvel", qvel)


def record_readings(kernel: Kernel, model: mujoco.MjModel, spheres: list[FloorSphere]) -> None:
    """Places are from the root."""
    qpos = kernel.load("qpos")
    tree, masses = Tree(model, qpos, kernel.load("qvel")), kernel.load("body_mass")[ROOT:]
    local = kernel.load("body_ipos")
    centres = vector(*(tree.point(body, local[body]) for body in tree.bodies))
    velocities = vector(*map(at_point, (body.velocity for body in tree.bodies.values()), centres))
    kernel.store("offsets", [body.origin for body in tree.bodies.values()])
    kernel.store("centres", centres)
    kernel.store("velocities", velocities)
    kernel.store("com", masses @ centres * (1 / masses.sum()))
    kernel.store("com_vel", model.body_mass[ROOT:] / model.body_mass[ROOT:].sum() @ velocities)
    touching = dict.fromkeys(tree.bodies, 0.0)
    for sphere in spheres:
        height = qpos[2] + tree.point(sphere.body, sphere.centre)[2] - sphere.radius
        touching[sphere.body] += where_less(height, sphere.margin, 1.0, 0.0)
    kernel.store("touching", list(touching.values()))


def _softness(gap: Any, solref: np.ndarray, solimp: np.ndarray) -> tuple[Any, Any, float]:
    """A constraint's weight for a unit mass, the acceleration that `gap` asks, and its damping."""
    (low, high), (width, middle) = np.clip(solimp[:2], 1e-4, 1 - 1e-4), solimp[2:4]
    share = least(abs(gap) / max(width, 1e-9), 1.0)
    eased = where_less(
        share, middle, share * share / middle, 1 - (1 - share) * (1 - share) / (1 - middle)
    )
    impedance = low + eased * (high - low)
    if solref[0] > 0:
        stiffness, damping = 1 / (high * solref[0] * solref[1]) ** 2, 2 / (high * solref[0])
    else:
        stiffness, damping = -solref[0] / high**2, -solref[1] / high
    return impedance / (1 - impedance), -stiffness * impedance * gap, damping


def _floor_contact(
    model: mujoco.MjModel, tree: Tree, root_height: Any, sphere: FloorSphere, friction: Any
) -> Pressing:
    """It pushes along the four edges of a pyramid of friction."""
    point = tree.point(sphere.body, sphere.centre)
    height = root_height + point[2] - sphere.radius
    point[2] = height * 0.5 - root_height
    weight, lift, damping = _softness(height - sphere.margin, sphere.solref, sphere.solimp)
    lightness, square = model.body_invweight0[sphere.body, 0], friction * friction
    if model.opt.cone == mujoco.mjtCone.mjCONE_PYRAMIDAL:
        lightness /= model.opt.impratio
    weight = where_less(height, sphere.margin, weight / (2 * lightness * square * (1 + square)), 0)
    wanted = vector(0.0, 0.0, lift) - at_point(tree.bodies[sphere.body].velocity, point) * damping

    def pressing(acceleration: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        excess, mass = at_point(acceleration, point) - wanted, np.zeros((3, 3), object)
        for axis in range(2):
            sideways = friction * excess[axis]
            edges = [where_less(excess[2], side, weight, 0.0) for side in (-sideways, sideways)]
            both = edges[0] + edges[1]
            mass[axis, axis], mass[2, 2] = square * both, mass[2, 2] + both
            mass[axis, 2] = mass[2, axis] = friction * (edges[0] - edges[1])
        return point_inertia(mass, point), wrench(mass @ wanted, point)

    return pressing


def _hinge(model: mujoco.MjModel, hinge: int, *values: Any) -> Callable[[Any], tuple[Any, Any]]:
    """From a guess of its acceleration, to the inertia and the torque of all that acts at it."""
    angle, speed, stiffness, damping, slowness, target, armature, dry_friction = values
    joint, dof, step = 1 + hinge, 6 + hinge, model.opt.timestep
    heaviness, strongest = 1 / model.dof_invweight0[dof], model.actuator_forcerange[hinge, 1]
    demand = stiffness * (target - angle) - damping * speed
    weakest, strongest = (  # as `torque_range` has them
        strongest * clip((side - speed * slowness) / (1 - FULL_TORQUE_SPEED), -1, 1)
        for side in (-1, 1)
    )
    spring = model.jnt_stiffness[joint] * (model.qpos_spring[7 + hinge] - angle)
    torque = spring - model.dof_damping[dof] * speed
    # Damping acts on the speed at the end of the step, which keeps a light link stable.
    inertia = armature + step * (damping + model.dof_damping[dof])
    if model.jnt_limited[joint]:
        low, high = model.jnt_range[joint]
        inward = where_less(angle, (low + high) / 2, 1.0, -1.0)
        gap = least(angle - low, high - angle) - model.jnt_margin[joint]
        stop, away, slowing = _softness(gap, model.jnt_solref[joint], model.jnt_solimp[joint])
        stop, rebound = where_less(gap, 0, stop * heaviness, 0), inward * away - slowing * speed
    sticking, _, braking = _softness(0.0, model.dof_solref[dof], model.dof_solimp[dof])

    def acting(guess: Any) -> tuple[Any, Any]:
        implicit = step * damping * guess
        own, turning = inertia, torque + clip(demand - implicit, weakest, strongest) + implicit
        if model.jnt_limited[joint]:
            weight = where_less(inward * (guess - rebound), 0, stop, 0)
            own, turning = own + weight, turning + weight * rebound
        if model.dof_frictionloss[dof]:
            slip = abs(guess + braking * speed) + 1e-6
            weight = least(dry_friction / slip, sticking * heaviness)
            own, turning = own + weight, turning - weight * (braking * speed)
        return own, turning

    return acting


def _parting(model: mujoco.MjModel, tree: Tree, first: Capsule, second: Capsule) -> np.ndarray:
    """The wrench with which `second` pushes `first` out of itself."""
    (a, along_a), (b, along_b) = (
        (tree.point(c.body, c.ends[0]), tree.bodies[c.body].axes @ (c.ends[1] - c.ends[0]))
        for c in (first, second)
    )
    square_a, square_b = (float(np.sum(np.diff(c.ends, axis=0) ** 2)) for c in (first, second))
    shared, to_a, to_b = along_a @ along_b, along_a @ (a - b), along_b @ (a - b)
    spread = square_a * square_b * (1 + 1e-4) - shared * shared
    on_a = clip((shared * to_b - square_b * to_a) / spread, 0.0, 1.0)
    on_b = clip((shared * on_a + to_b) / square_b, 0.0, 1.0)
    point = a + along_a * clip((shared * on_b - to_a) / square_a, 0.0, 1.0)
    apart = point - b - along_b * on_b
    distance = (apart @ apart + 1e-10).call("sqrt")
    normal, depth = apart * (1 / distance), first.radius + second.radius - distance
    relative = tree.bodies[first.body].velocity - tree.bodies[second.body].velocity
    rate = _LIMB_SPRING / model.opt.timestep
    mass = 1 / model.body_invweight0[[first.body, second.body], 0].sum()
    push = greatest((depth * rate - at_point(relative, point) @ normal) * (mass * rate), 0.0)
    return wrench(normal * where_less(0, depth, push, 0.0), point)


def _moved(qpos: np.ndarray, change: np.ndarray) -> np.ndarray:
    real, imaginary, half = qpos[3], qpos[4:7], change[3:6] * 0.5
    half = half * (1 + half @ half / 3)  # its tangent, nearly
    quat = vector(real - imaginary @ half, *(imaginary + half * real + cross(imaginary, half)))
    quat = quat * (1 / (quat @ quat).call("sqrt"))
    return np.r_[qpos[:3] + change[:3], quat, qpos[7:] + change[6:]]
