"""The friction that a model states for its own shapes, which then holds against the floor."""

from typing import Any

import mujoco
import numpy as np

from handspring.base.errors import InputError
from handspring.motion.characters.models.mjcf import geom_name, solid_geoms
from handspring.motion.characters.models.parsing import ModelXml

_SLIDING_CONDIM = 3
_FLOOR_NAMES = ("floor", "ground", "plane", "terrain")


def mark_mjcf_friction(xml: ModelXml) -> None:
    """Mark the geoms that state a friction, which a compiled model cannot tell from the default.

    `castshadow` is inherited from default classes just as friction is, and is left out of
    the character, so it can carry the mark.
    """
    for geom in xml.root.iter("geom"):
        geom.attrib.pop("castshadow", None)
        if "friction" in geom.attrib:
            geom.set("castshadow", "false")


def add_named_floor(spec: mujoco.MjSpec) -> None:
    """A model that is to be included in a scene may pair its geoms with that scene's floor."""
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    for name in sorted(paired - {geom.name for geom in spec.geoms}):
        if name.lower() in _FLOOR_NAMES:
            spec.worldbody.add_geom(name=name, type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])


def floor_contacts(
    xml: ModelXml, model: mujoco.MjModel, bodies: np.ndarray
) -> dict[str, dict[str, Any]]:
    """How each geom of `bodies` that states a friction meets the floor; see `Character`."""
    by_link = _urdf_frictions(xml) if xml.is_urdf else {}
    contacts = {}
    for index in np.flatnonzero(solid_geoms(model) & np.isin(model.geom_bodyid, bodies)).tolist():
        geom, link = model.geom(index), model.body(model.geom_bodyid[index]).name
        slide, spin, roll = geom.friction
        friction = [by_link.get(link, slide)] * 2 + [spin, roll, roll]
        # A geom's lower condim is meant for self-collision, unless it also claims priority.
        leads = model.geom_priority[index] > 0
        condim = geom.condim[0] if leads else max(geom.condim[0], _SLIDING_CONDIM)
        if (pair := pair_with_floor(model, index)) is not None:
            friction, condim = model.pair_friction[pair].tolist(), model.pair_dim[pair]
        elif not (link in by_link or not model.geom_castshadow[index] or leads):
            continue
        contacts[geom_name(index)] = {"condim": int(condim), "friction": [*map(float, friction)]}
    return contacts


def pair_with_floor(model: mujoco.MjModel, geom: int) -> int | None:
    grounds = mujoco.mjtGeom.mjGEOM_PLANE.value, mujoco.mjtGeom.mjGEOM_HFIELD.value
    for pair, geoms in enumerate(zip(model.pair_geom1, model.pair_geom2, strict=True)):
        if geom in geoms and any(model.geom_type[other] in grounds for other in geoms):
            return pair
    return None


def _urdf_frictions(xml: ModelXml) -> dict[str, float]:
    """Each link's sliding friction, where the file states one for Gazebo or for PyBullet."""
    stated = [
        (section.get("reference", ""), element)
        for section in xml.gazebo
        for element in (*section.findall("mu1"), *section.findall("collision//mu"))
    ]
    stated += [
        (link.get("name", ""), element)
        for link in xml.root.findall("link")
        for element in link.findall("contact/lateral_friction")
    ]
    frictions = {}
    for link, element in stated:
        text = element.get("value", element.text or "").strip()
        if not 0 <= (value := _number(text)) < np.inf:
            raise InputError(
                f"{xml.where(element)}: <{element.tag}> is {text[:60]!r}. Give "
                "a friction coefficient of 0 or more, such as 0.8."
            )
        frictions[link] = value
    return frictions


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
