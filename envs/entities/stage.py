"""A clip's set, as shapes of a MuJoCo model."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from handspring.motion.characters.models.physics import CONTACT_KEYS
from handspring.motion.sets.props import SKIN, Prop, as_ball, as_box

_GEOM = mujoco.mjtGeom
_HELD_BIT = 1 << 30
_HIDDEN_GROUP = 3


def add_set(world: mujoco.MjSpec, props: Sequence[Prop], drawn: bool) -> None:
    """Once the floor and the characters are in `world`. A prop is touched just as the floor is.

    A held prop meets the floor and the other props, but no character, as the grip is not modelled.
    """
    floor = world.geom("floor")
    floor.conaffinity |= _HELD_BIT * any(prop.holder for prop in props)
    contact = {key: getattr(floor, key) for key in CONTACT_KEYS} | {"margin": SKIN}
    for prop in props:
        body = world.body(prop.holder) if prop.holder else world.worldbody
        if prop.is_loose:
            body = body.add_body(name=prop.body, pos=prop.origin)
            body.add_freejoint()
        if prop.mass:
            _add_mass(world, body, prop)
        bits = (_HELD_BIT, 0) if prop.holder else (1, floor.conaffinity | 1)
        keys = contact | {"contype": bits[0], "conaffinity": bits[1], "rgba": [*prop.color, 1]}
        is_shown = drawn and prop.look is not None
        _add_pieces(world, body, prop, keys | {"density": 0, "group": _HIDDEN_GROUP * is_shown})
        if is_shown:
            points, name = prop.triangles().reshape(-1, 3) - prop.origin, f"set/{prop.name}/"
            mesh = world.add_mesh(name=name, inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL)
            mesh.uservert, mesh.userface = points.ravel(), np.arange(len(points))
            keys |= {"contype": 0, "conaffinity": 0, "density": 0}
            body.add_geom(name=name, type=_GEOM.mjGEOM_MESH, meshname=name, **keys)


def _add_pieces(
    world: mujoco.MjSpec, body: mujoco.MjsBody, prop: Prop, keys: dict[str, Any]
) -> None:
    """Boxes and balls collide sooner than meshes do, and a ball rolls."""
    for number, piece in enumerate(own - prop.origin for own in prop.pieces):
        geom = body.add_geom(name=f"set/{prop.name}/{number}", **keys)
        if box := as_box(piece):
            geom.type, geom.pos, geom.size = _GEOM.mjGEOM_BOX, box.centre, box.halves
            mujoco.mju_mat2Quat(geom.quat, box.axes.ravel())
        elif ball := as_ball(piece):
            geom.type, geom.pos, geom.size = _GEOM.mjGEOM_SPHERE, ball[0], [ball[1], 0, 0]
        else:
            geom.type, geom.pos, geom.meshname = _GEOM.mjGEOM_MESH, piece.mean(axis=0), geom.name
            world.add_mesh(name=geom.name, uservert=(piece - geom.pos).ravel())


def _add_mass(world: mujoco.MjSpec, body: mujoco.MjsBody, prop: Prop) -> None:
    """Adds the prop's inertia, at an even density, to whatever the body has already."""
    alone = mujoco.MjSpec()
    _add_pieces(alone, alone.worldbody.add_body(), prop, {})
    solid = alone.compile().body(1)
    parts = [(solid, prop.mass / solid.mass[0])]
    parts += [(world.copy().compile().body(body.name), 1.0)] if prop.holder else []
    masses = np.array([part.mass[0] * share for part, share in parts])
    centre, inertia = masses @ [part.ipos for part, _ in parts] / masses.sum(), np.zeros((3, 3))
    for (part, share), mass in zip(parts, masses, strict=True):
        mujoco.mju_quat2Mat((axes := np.empty((3, 3))).ravel(), part.iquat)
        arm = part.ipos - centre
        inertia += share * axes * part.inertia @ axes.T
        inertia += mass * (arm @ arm * np.eye(3) - np.outer(arm, arm))
    moments, axes = np.linalg.eigh(inertia)
    body.explicitinertial, body.mass, body.ipos, body.inertia = True, masses.sum(), centre, moments
    body.fullinertia[0] = np.nan  # which is how MuJoCo marks it as not given
    mujoco.mju_mat2Quat(body.iquat, (axes * np.linalg.det(axes)).ravel())
