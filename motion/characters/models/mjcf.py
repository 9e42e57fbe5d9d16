"""Writes the character within a compiled model as plain MJCF that needs no other file.

Starting from the compiled values settles defaults, frames, units and inertias once and for all.
"""

from xml.etree.ElementTree import Element, SubElement, tostring

import mujoco
import numpy as np
import scipy
from numpy.typing import ArrayLike

from handspring.motion.characters.models.joints import actuators_of

MAX_HULL_VERTICES = 128
_GEOM = mujoco.mjtGeom
_GREY = [0.5, 0.5, 0.5, 1]


def plain_mjcf(model: mujoco.MjModel, bodies: np.ndarray) -> str:
    """The MJCF of `bodies`, which are the ids of a free body and of all the bodies below it.

    Those bodies and their joints must have names.
    """
    root = Element("mujoco")
    SubElement(root, "compiler", angle="radian")
    assets, world = SubElement(root, "asset"), SubElement(root, "worldbody")
    elements: dict[int, Element] = {}
    solid = solid_geoms(model)
    for body in map(model.body, bodies):
        parent = elements.get(body.parentid[0], world)
        element = elements[body.id] = _add(parent, "body", body.name, pos=body.pos, quat=body.quat)
        inertia = {"mass": body.mass, "diaginertia": body.inertia}
        _add(element, "inertial", None, pos=body.ipos, quat=body.iquat, **inertia)
        for joint in np.flatnonzero(model.jnt_bodyid == body.id).tolist():
            _add_joint(element, model, joint)
        own = model.geom_bodyid == body.id
        # Shapes that are only seen are in the character's `looks`, unless the body has no others.
        for geom in np.flatnonzero(own & solid if (own & solid).any() else own).tolist():
            _add_geom(element, assets, model, geom, solid[geom])
    _add_contact_rules(SubElement(root, "contact"), model, set(elements))
    return tostring(root, encoding="unicode")


def geom_name(index: int) -> str:
    """What the character calls the model's geom number `index`."""
    return f"geom{index}"


def solid_geoms(model: mujoco.MjModel) -> np.ndarray:
    """For each geom, whether it collides with anything, by its masks or in a `<pair>`."""
    solid = (model.geom_contype | model.geom_conaffinity) != 0
    solid[model.pair_geom1] = solid[model.pair_geom2] = True
    return solid


def colour_of(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """As in MuJoCo, a geom's own colour wins over its material's."""
    own, material = model.geom_rgba[geom], model.geom_matid[geom]
    return model.mat_rgba[material] if material >= 0 and np.array_equal(own, _GREY) else own


def _add_joint(body: Element, model: mujoco.MjModel, index: int) -> None:
    joint, dof = model.joint(index), model.jnt_dofadr[index]
    if joint.type == mujoco.mjtJoint.mjJNT_FREE:
        _add(body, "freejoint", joint.name)
        return
    # The model's actuators go, but the rotors and the drag that they bring stay.
    actuators = actuators_of(model, index)
    gearing = np.sum(model.actuator_gear[model.actuator_outadr[actuators]] ** 2, axis=1)
    values = {
        "pos": joint.pos,
        "armature": model.dof_armature[dof] + gearing @ model.actuator_armature[actuators],
        "damping": model.dof_damping[dof] + gearing @ model.actuator_damping[actuators],
        "frictionloss": model.dof_frictionloss[dof],
        "stiffness": joint.stiffness,
    }
    if joint.limited:
        values["range"] = joint.range
    if joint.type == mujoco.mjtJoint.mjJNT_BALL:
        _add(body, "joint", joint.name, **values).set("type", "ball")
    else:
        values |= {"axis": joint.axis, "ref": joint.qpos0, "springref": joint.qpos_spring}
        _add(body, "joint", joint.name, **values)


def _add_geom(
    body: Element, assets: Element, model: mujoco.MjModel, index: int, solid: bool
) -> None:
    geom = model.geom(index)
    kind = _GEOM(geom.type[0]).name.removeprefix("mjGEOM_").lower()
    shape = {"type": kind, "size": _numbers(geom.size)}
    if kind == "mesh":
        shape = {"type": kind, "mesh": f"mesh{geom.dataid[0]}"}
        if assets.find(f"*[@name='{shape['mesh']}']") is None:
            try:
                _add(assets, "mesh", shape["mesh"], vertex=_hull(model, geom.dataid[0]))
            except scipy.spatial.QhullError:
                return  # flat, so a decal: MuJoCo has refused any that collides
    values = {"pos": geom.pos, "quat": geom.quat, "rgba": [*colour_of(model, index)[:3], 1]}
    # Bit 0 is the floor's. Moving the model's own masks up keeps its rules on self-collision.
    contype, conaffinity = (int(m[0]) << 1 & 2**31 - 1 for m in (geom.contype, geom.conaffinity))
    values |= {"contype": contype | int(solid), "conaffinity": conaffinity}
    values |= {"condim": geom.condim, "friction": geom.friction}
    _add(body, "geom", geom_name(index), **values).attrib.update(shape)


def _hull(model: mujoco.MjModel, mesh: int) -> np.ndarray:
    """MuJoCo collides a mesh as its convex hull, so the hull's corners are all that is needed."""
    points = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    # Qhull starts from four corners, and adds the farthest point each time.
    hull = scipy.spatial.ConvexHull(points, qhull_options=f"Qt TA{MAX_HULL_VERTICES - 4}")
    return points[hull.vertices]


def _add_contact_rules(contact: Element, model: mujoco.MjModel, bodies: set[int]) -> None:
    for pair in (divmod(int(signature), 2**16) for signature in model.exclude_signature):
        if bodies.issuperset(pair):
            first, second = (model.body(body).name for body in pair)
            SubElement(contact, "exclude", body1=first, body2=second)
    for pair in map(model.pair, range(model.npair)):
        first, second = pair.geom1[0], pair.geom2[0]
        if bodies.issuperset(model.geom_bodyid[[first, second]]):
            element = _add(contact, "pair", None, condim=pair.dim, friction=pair.friction)
            element.attrib.update(geom1=geom_name(first), geom2=geom_name(second))


def _add(parent: Element, tag: str, name: str | None, **values: ArrayLike) -> Element:
    attributes = {key: _numbers(value) for key, value in values.items()}
    return SubElement(parent, tag, ({"name": name} if name else {}) | attributes)


def _numbers(values: ArrayLike) -> str:
    # Rounded, as a resumed run compares this text, and last bits differ between machines.
    rounded = np.round(np.ravel(values).astype(float), 13) + 0.0
    return " ".join(f"{value:.10g}" for value in rounded)
