"""Characters from MJCF and URDF files. docs/own-character.md says what is derived, and how."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import mujoco
import numpy as np

from handspring.base.errors import InputError, log
from handspring.motion.characters.character import Character
from handspring.motion.characters.deepmimic import MAX_BODIES
from handspring.motion.characters.models.friction import (
    add_named_floor,
    floor_contacts,
    mark_mjcf_friction,
)
from handspring.motion.characters.models.joints import (
    actuators_of,
    reach,
    servo_stiffness,
    torque_limit,
)
from handspring.motion.characters.models.looks import looks_of
from handspring.motion.characters.models.meshes import load_meshes
from handspring.motion.characters.models.mjcf import plain_mjcf, solid_geoms
from handspring.motion.characters.models.parsing import ModelXml
from handspring.motion.characters.models.physics import stated_physics
from handspring.motion.characters.models.placeholders import motor_names, remove_placeholders

MAX_JOINTS = 256
_MAX_BODIES_IN_FILE = 1024
_MAX_REACH = 50.0  # m
_MAX_INERTIA = 1e9  # kg, or kg m^2
_LEAST_MASS = 1e-6  # kg
_JOINT, _FROM_GEOM = mujoco.mjtJoint, mujoco.mjtInertiaFromGeom


def read_model(path: Path, torque_limits: Mapping[str, float] | None = None) -> Character:
    """`torque_limits` are for the joints to which the model gives none."""
    xml = ModelXml(path)
    try:
        with _quietly():
            character = _derive(xml, torque_limits or {})
            _check_scale(path, character.model)
    except InputError:
        raise
    except (ValueError, mujoco.FatalError) as error:
        said = re.sub(r",? ?\bline \d+|^(XML )?Error: ", "", " ".join(str(error).split()))
        raise InputError(f"{xml.place(str(error))}: MuJoCo refuses it: {said}") from None
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read ({error.strerror}).") from None
    return replace(character, stiffness=servo_stiffness(character.model, character.torque_limits))


@contextmanager
def _quietly() -> Iterator[None]:
    """Keep MuJoCo from warning about parts that are left out, and from writing its log file."""
    before, silent = mujoco.MjLogConfig.get(), mujoco.MjLogConfig.get()
    silent.logto_console = silent.logto_file = False
    silent.set()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        before.set()


def _derive(xml: ModelXml, spare_limits: Mapping[str, float]) -> Character:
    _check_numbers(xml)
    mark_mjcf_friction(xml)
    spec = _urdf_spec(xml) if xml.is_urdf else mujoco.MjSpec.from_string(xml.text())
    _check_count(xml, len(spec.bodies) - 1, _MAX_BODIES_IN_FILE, "bodies")
    _check_count(xml, len(spec.joints), MAX_JOINTS, "joints")
    _name_everything(spec)
    motors = motor_names(spec)
    remove_placeholders(spec)
    add_named_floor(spec)
    _check_joints(xml, spec)
    load_meshes(spec)
    spec.compiler.LRopt.mode = mujoco.mjtLRMode.mjLRMODE_NONE  # a simulation, of use to muscles
    model = spec.compile()

    bodies = np.flatnonzero(model.body_rootid == model.jnt_bodyid[0])
    _check_count(xml, len(bodies), MAX_BODIES, "bodies")
    if not solid_geoms(model)[np.isin(model.geom_bodyid, bodies)].any():
        fix = "Add <collision> to its links" if xml.is_urdf else "Give its geoms contype 1"
        raise InputError(f"{xml.path}: no part of the character can touch the floor. {fix}.")
    limits = {
        j.name: _torque_limit(xml, model, j, spare_limits.get(j.name)) for j in spec.joints[1:]
    }
    for things in (left_out := _left_out(xml, model)):
        log.warning(f"{xml.path}: left out {things}; each joint moves by itself.")
    if xml.is_urdf:
        _report_masses(xml, spec, model)
    # The root of the share of the mass that a joint moves is close to DeepMimic's own weights.
    shares = model.body_subtreemass / model.body_subtreemass[bodies[0]]
    weights = np.sqrt(shares).round(3) * (model.body_jntnum > 0)
    names = [model.body(body).name for body in bodies]
    return Character(
        mjcf=plain_mjcf(model, bodies),
        bodies=names,
        end_effectors=[model.body(body).name for body in _limb_ends(model, bodies)],
        torque_limits=limits,
        pose_weights={model.body(body).name: float(weights[body]) for body in bodies},
        speed_limits=_speed_limits(xml, spec) if xml.is_urdf else {},
        floor_contacts=floor_contacts(xml, model, bodies),
        looks=_urdf_looks(xml.path, names) if xml.is_urdf else looks_of(model, names),
        physics=stated_physics(xml, model, bodies, motors, left_out),
    )


def _urdf_looks(path: Path, bodies: list[str]) -> dict[str, dict[str, Any]]:
    """A robot can be simulated without its <visual> shapes, so a fault in them is only noted."""
    try:
        xml = ModelXml(path, visual=True)
        if xml.root.find("mujoco/compiler") is None:
            xml.root.insert(0, fromstring("<mujoco><compiler/></mujoco>"))
        for compiler in xml.root.iter("compiler"):
            compiler.set("discardvisual", "false")
        spec = _urdf_spec(xml)
        spec.compiler.fusestatic = False
        for mesh in spec.meshes:
            mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # it need not be closed
        load_meshes(spec)
        return looks_of(spec.compile(), bodies)
    except (InputError, ValueError, mujoco.FatalError) as error:
        log.info(f"Replays will draw the shapes that collide. {' '.join(str(error).split())}")
        return {}


def _check_scale(path: Path, model: mujoco.MjModel) -> None:
    if not reach(model) <= _MAX_REACH:
        raise InputError(
            f"{path}: the character reaches {reach(model):.3g} m from its root, and the limit is "
            f"{_MAX_REACH:.0f}. Write lengths in metres, and scale any mesh that is not."
        )
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    if data.warning.number.any() or not model.dof_M0.max() < _MAX_INERTIA:
        raise InputError(
            f"{path}: cannot be simulated. Check that masses are in kg and none are too far apart, "
            "and that no body has two hinges on one axis."
        )


def _urdf_spec(xml: ModelXml) -> mujoco.MjSpec:
    _release_floating_base(xml.root)
    spec = mujoco.MjSpec.from_string(xml.text())
    # Massless links between joints, and inertias that no solid has, are common in URDF.
    spec.compiler.balanceinertia = True
    spec.compiler.boundmass = max(spec.compiler.boundmass, _LEAST_MASS)
    spec.compiler.boundinertia = max(spec.compiler.boundinertia, 1e-10)
    # In URDF a link with no <inertial> weighs nothing. MuJoCo would fill its shapes with water.
    if spec.compiler.inertiafromgeom == _FROM_GEOM.mjINERTIAFROMGEOM_AUTO:
        spec.compiler.inertiafromgeom = (
            _FROM_GEOM.mjINERTIAFROMGEOM_FALSE
            if any(body.mass > 0 for body in spec.bodies)
            else _FROM_GEOM.mjINERTIAFROMGEOM_TRUE
        )
    # A fixed link that collides, such as a foot, stays a body; a sensor's frame does not.
    spec.compiler.fusestatic = True
    for body in spec.bodies[1:]:
        body.fuse = not body.geoms
    if not any(joint.type == _JOINT.mjJNT_FREE for joint in spec.joints):
        for base in spec.worldbody.bodies:
            if not base.joints and base.find_all("joint"):
                base.add_freejoint()
    return spec


def _release_floating_base(robot: Element) -> None:
    """Rename a floating joint's parent, often `odom`, to `world`, which MuJoCo requires."""
    children = {child.get("link") for child in robot.findall("joint/child")}
    for parent in robot.findall("joint[@type='floating']/parent"):
        if (name := parent.get("link")) not in children:
            for key, path in (("name", "link"), ("link", "joint/parent")):
                for element in robot.findall(path):
                    if element.get(key) == name:
                        element.set(key, "world")


def _check_numbers(xml: ModelXml) -> None:
    """Refuse NaN and infinity, which MuJoCo lets through. Only a bound may be infinite."""
    for element in xml.root.iter():
        for key, value in element.items():
            is_bound = element.tag == "limit" or key.endswith("range")
            words = {word.lstrip("+-") for word in value.lower().split()}
            if key != "name" and words & ({"nan"} if is_bound else {"nan", "inf", "infinity"}):
                raise InputError(f"{xml.where(element)}: {key} is {value[:60]}. Make it finite.")


def _check_count(xml: ModelXml, count: int, limit: int, things: str) -> None:
    if count > limit:
        raise InputError(f"{xml.path}: has {count} {things}; the limit is {limit}. Merge some.")


def _name_everything(spec: mujoco.MjSpec) -> None:
    """A body without a name takes its first joint's, and a joint without one its body's."""
    body_names, joint_names = (
        {part.name for part in parts} for parts in (spec.bodies, spec.joints)
    )
    for number, body in enumerate(spec.bodies[1:]):
        if not body.name:
            wish = next((joint.name for joint in body.joints if joint.name), f"body{number}")
            body.name = _claim(wish, body_names)
        for joint in body.joints:
            if not joint.name:
                joint.name = _claim(body.name, joint_names)


def _claim(wish: str, taken: set[str]) -> str:
    name, number = wish, 1
    while name in taken:
        number += 1
        name = f"{wish}_{number}"
    taken.add(name)
    return name


def _check_joints(xml: ModelXml, spec: mujoco.MjSpec) -> None:
    free = [joint for joint in spec.joints if joint.type == _JOINT.mjJNT_FREE]
    if len(free) > 1:
        raise InputError(
            f"{_about(xml, free[1])} is a second free joint, after {free[0].name}. A character has "
            "one, at its root: remove the other, with any loose object that it carries."
        )
    if not free and spec.joints:
        root = next(body for body in spec.worldbody.bodies if body.find_all("joint"))
        if not root.joints:
            raise InputError(
                f"{xml.place(root.info)}: body {root.name} is fixed to the world. Add <freejoint/>."
            )
        fix = "Make it floating" if xml.is_urdf else "Replace that body's joints with <freejoint/>"
        raise InputError(f"{_about(xml, root.joints[0])} ties {root.name} to the world. {fix}.")
    inside = {joint.name for joint in free[0].parent.find_all("joint")} if free else set()
    for joint in spec.joints:
        if joint.name not in inside:
            raise InputError(
                f"{_about(xml, joint)} is outside {free[0].parent.name}, the body with the free "
                "joint. Remove its body's shapes, and it is skipped. Keep any motor that it has, "
                "so that the other motors keep their numbers."
            )
        if joint.type == _JOINT.mjJNT_SLIDE:
            fix = "Make it revolute or fixed" if xml.is_urdf else "Make it a hinge, or remove it"
            raise InputError(f"{_about(xml, joint)} slides, and joints may only turn. {fix}.")
    if len(spec.joints) < 2:
        raise InputError(f"{xml.path}: no joint can move. Add a hinge or a ball joint.")


def _torque_limit(
    xml: ModelXml, model: mujoco.MjModel, joint: mujoco.MjsJoint, spare: float | None
) -> float:
    index = model.joint(joint.name).id
    limit = torque_limit(model, index)
    if xml.is_urdf and joint.type == _JOINT.mjJNT_BALL:  # MuJoCo reads no effort for these
        efforts = [e.get("effort", "") for e in _urdf_joint(xml, joint.name).findall("limit")]
        limit = float(efforts[0]) if efforts and re.fullmatch(r"\d+\.?\d*", efforts[0]) else 0
    if 0 < limit < np.inf:
        return limit
    if limit == np.inf and spare:
        return spare
    if xml.is_urdf:
        fix = 'Give it <limit effort="N"/> in N m, or make it fixed'
    elif joint.type == _JOINT.mjJNT_BALL:
        fix = f'Add <orientation joint="{joint.name}" forcerange="0 N"/> to <actuator>, in N m'
    elif limit == 0 and len(actuators_of(model, index)):
        fix = "Give its actuator a gear, and ranges that reach both below and above 0"
    else:
        fix = 'Give it actuatorfrcrange="-N N" in N m, or a motor with a ctrlrange'
    raise InputError(f"{_about(xml, joint)} has no torque limit. {fix}.")


def _speed_limits(xml: ModelXml, spec: mujoco.MjSpec) -> dict[str, float]:
    """MuJoCo does not read them. A URDF must state one, so exporters write 0 to mean none."""
    limits = {}
    for name in (joint.name for joint in spec.joints if joint.type == _JOINT.mjJNT_HINGE):
        for limit in _urdf_joint(xml, name).findall("limit[@velocity]"):
            try:
                limits[name] = float(limit.attrib["velocity"].strip() or 0)
            except ValueError:
                raise InputError(
                    f"{xml.where(limit)}: velocity is {limit.attrib['velocity'][:60]!r}. Give a "
                    "number of radians per second, or 0 for no limit."
                ) from None
    return {name: speed for name, speed in limits.items() if 0 < speed < np.inf}


def _about(xml: ModelXml, joint: mujoco.MjsJoint) -> str:
    place = xml.where(_urdf_joint(xml, joint.name)) if xml.is_urdf else xml.place(joint.info)
    return f"{place}: joint {joint.name}"


def _urdf_joint(xml: ModelXml, name: str) -> Element:
    # MuJoCo splits a planar joint into three, and adds an ending to each one's name.
    joints = [
        joint for joint in xml.root.findall("joint") if name.startswith(joint.get("name", ""))
    ]
    return max(joints, key=lambda joint: len(joint.get("name", "")), default=xml.root)


def _left_out(xml: ModelXml, model: mujoco.MjModel) -> list[str]:
    """What the model has that ties joints together, which a character cannot have."""
    pulls = model.tendon_stiffness + model.tendon_damping + model.tendon_frictionloss > 0
    counts = {
        "tendons with limits or forces": np.sum(pulls | (model.tendon_limited != 0)),
        "equality constraints": model.eq_active0.sum(),
        "mimic joints' couplings": len(xml.root.findall("joint/mimic")) if not model.neq else 0,
    }
    return [f"{things} ({count})" for things, count in counts.items() if count]


def _report_masses(xml: ModelXml, spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    if spec.compiler.inertiafromgeom == _FROM_GEOM.mjINERTIAFROMGEOM_TRUE:
        log.warning(
            f"{xml.path}: masses are estimated from the shapes, as if they were water: "
            f"{model.body_mass.sum():.3g} kg in all. To set them, give the links an <inertial>."
        )
        return
    rigid_masses = np.bincount(model.body_weldid, model.body_mass)[model.body_weldid]
    empty = (model.body_geomnum > 0) & (model.body_weldid > 0) & (rigid_masses < 100 * _LEAST_MASS)
    if names := [model.body(body).name for body in np.flatnonzero(empty)]:
        log.warning(
            f"{xml.path}: these links have a shape but no mass, so they weigh nothing: "
            f"{', '.join(names)}. Give each an <inertial>."
        )


def _limb_ends(model: mujoco.MjModel, bodies: np.ndarray) -> list[int]:
    """For each last joint of a limb, the body fixed to it that lies farthest out."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    moving = bodies[model.body_jntnum[bodies] > 0]
    ends = []
    for last in np.setdiff1d(moving, model.body_weldid[model.body_parentid[moving]]):
        fixed = np.flatnonzero(model.body_weldid == last)
        ends.append(fixed[np.linalg.norm(data.xpos[fixed] - data.xpos[last], axis=1).argmax()])
    return ends
