"""How a character looks: its visible shapes, its size, and the links that join its parts.

A model made for physics may leave gaps at its joints, as the humanoid does at its neck and waist.
Links fill those gaps in the picture alone. They are never part of the simulated model.
"""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from handspring.motion.characters.character import Character
from handspring.motion.characters.models.mjcf import colour_of

_GEOM = mujoco.mjtGeom
KINDS = {
    getattr(_GEOM, f"mjGEOM_{kind.upper()}").value: kind
    for kind in ("sphere", "capsule", "cylinder", "ellipsoid", "box", "mesh")
}
_LINK_THICKNESS = 0.55  # as a share of the thinner of the two shapes that it joins


class Link(NamedTuple):
    """A capsule that moves with a body. Its ends are in that body's frame."""

    body: int
    start: np.ndarray
    end: np.ndarray
    radius: float
    color: np.ndarray


class _Anchor(NamedTuple):
    """Where a link would enter a shape, in the frame of the shape's body."""

    gap: float
    """From the joint to the shape's surface. It is not above 0 if the joint is inside."""
    point: np.ndarray
    radius: float
    color: np.ndarray


def extent(character: Character) -> float:
    """The character's greatest span at rest along any axis, to frame it by."""
    model, data = character.model, mujoco.MjData(character.model)
    mujoco.mj_kinematics(model, data)
    axes = data.geom_xmat.reshape(-1, 3, 3)
    centres = data.geom_xpos + np.einsum("gij,gj->gi", axes, model.geom_aabb[:, :3])
    reach = np.einsum("gij,gj->gi", np.abs(axes), model.geom_aabb[:, 3:])
    spans = np.ptp(np.vstack([centres - reach, centres + reach]), axis=0)
    return float(max(*spans, (centres + reach)[:, 2].max()))  # the rest pose may hover


def visible_geoms(model: mujoco.MjModel) -> list[int]:
    """The shapes of bodies that MuJoCo draws by default."""
    return [g for g in _drawn(model) if model.geom_bodyid[g] and model.geom_type[g] in KINDS]


def scenery(model: mujoco.MjModel) -> list[int]:
    """The same for the world itself, such as terrain, but without the floor."""
    kinds = {*KINDS, _GEOM.mjGEOM_HFIELD.value}
    return [g for g in _drawn(model) if not model.geom_bodyid[g] and model.geom_type[g] in kinds]


def _drawn(model: mujoco.MjModel) -> list[int]:
    shown = mujoco.MjvOption().geomgroup
    return [
        geom
        for geom in range(model.ngeom)
        if shown[np.clip(model.geom_group[geom], 0, len(shown) - 1)]
        and colour_of(model, geom)[3] > 0
    ]


def links(model: mujoco.MjModel) -> list[Link]:
    """The capsules that join each visible body, through its joint, to the one that it hangs on."""
    shapes: dict[int, list[int]] = {}
    for geom in visible_geoms(model):
        shapes.setdefault(int(model.geom_bodyid[geom]), []).append(geom)
    found = (link for body in shapes for link in _links_to_parent(model, shapes, body))
    return [link for link in found if np.linalg.norm(link.end - link.start) > 1e-6]


def _links_to_parent(
    model: mujoco.MjModel, shapes: dict[int, list[int]], body: int
) -> Iterator[Link]:
    origin = np.zeros(3)
    own = _nearest_anchor(model, shapes[body], origin)
    # A robot may have bodies with no shape between two that have one. Links cross those whole.
    crossed, child = [], body
    while (parent := int(model.body_parentid[child])) and parent not in shapes:
        crossed.append((parent, model.body_pos[child].copy()))
        child = parent
    if not parent and not crossed:
        return
    joint = model.body_pos[child].copy()
    other = _nearest_anchor(model, shapes[parent], joint) if parent else own
    radius = _LINK_THICKNESS * min(own.radius, other.radius)
    if own.gap > 0:
        yield Link(body, origin, own.point, radius, own.color)
    yield from (Link(between, origin, end, radius, other.color) for between, end in crossed)
    if parent and other.gap > 0:
        yield Link(parent, joint, other.point, radius, other.color)


def _nearest_anchor(model: mujoco.MjModel, geoms: list[int], joint: np.ndarray) -> _Anchor:
    return min((_anchor(model, geom, joint) for geom in geoms), key=lambda anchor: anchor.gap)


def _anchor(model: mujoco.MjModel, geom: int, joint: np.ndarray) -> _Anchor:
    """Spheres and capsules are measured exactly, and other shapes by their bounding boxes."""
    axes = np.empty((3, 3))
    mujoco.mju_quat2Mat(axes.ravel(), model.geom_quat[geom])
    centre, halves = (
        model.geom_pos[geom] + axes @ model.geom_aabb[geom, :3],
        model.geom_aabb[geom, 3:],
    )
    local, radius = (joint - centre) @ axes, float(halves.min())
    core = np.clip(local, radius - halves, halves - radius)
    if KINDS[model.geom_type[geom]] in ("sphere", "capsule"):
        gap = np.linalg.norm(local - core) - radius
    else:
        gap = (np.abs(local) - halves).max()
    return _Anchor(float(gap), centre + axes @ core, radius, colour_of(model, geom))
