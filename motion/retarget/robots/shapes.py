"""A robot's solid shapes: their lowest points, and the pairs that must be kept apart."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.character import Character

NEAR = 0.04
"""Two shapes are watched once they are this close, in metres."""
_GAP = 0.008  # m that limbs keep between them, if they have twice that at rest
_NEIGHBOURS = 0.01  # m at rest, under which two shapes are parts of one joint's housing
_GEOM = mujoco.mjtGeom


class Outline(NamedTuple):
    """Balls that are fixed to bodies, among which is the lowest point of their shapes."""

    bodies: np.ndarray
    """[P] MuJoCo's ids."""
    centres: np.ndarray
    """[P, 3] each in its body's frame."""
    radii: np.ndarray

    def places(self, data: mujoco.MjData) -> np.ndarray:
        """[P, 3] the centres in the world."""
        axes = data.xmat[self.bodies].reshape(-1, 3, 3)
        return data.xpos[self.bodies] + np.einsum("pab,pb->pa", axes, self.centres)

    def undersides(self, data: mujoco.MjData) -> np.ndarray:
        return self.places(data) - np.outer(self.radii, [0, 0, 1])

    def height(self, data: mujoco.MjData) -> float:
        """Of the lowest point. It is infinite if there are no shapes."""
        rises = np.einsum("pb,pb->p", data.xmat[self.bodies, 6:], self.centres)
        return float((data.xpos[self.bodies, 2] + rises - self.radii).min(initial=np.inf))

    def only(self, kept: np.ndarray) -> "Outline":
        return Outline(*(values[kept] for values in self))


def outline_of(model: mujoco.MjModel, bodies: Sequence[int]) -> Outline:
    parts = [Outline(np.empty(0, int), np.empty((0, 3)), np.empty(0))]
    for geom in np.flatnonzero(np.isin(model.geom_bodyid, bodies) & (model.geom_contype != 0)):
        kind, size, radius = _GEOM(model.geom_type[geom]), model.geom_size[geom], 0.0
        if kind == _GEOM.mjGEOM_MESH:
            mesh = model.geom_dataid[geom]
            points = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        elif kind in (_GEOM.mjGEOM_SPHERE, _GEOM.mjGEOM_CAPSULE):
            half = size[1] * (kind == _GEOM.mjGEOM_CAPSULE)
            points, radius = np.array([[0, 0, half], [0, 0, -half]]), size[0]
        else:
            points = np.array([*itertools.product((-1, 1), repeat=3)]) * model.geom_aabb[geom, 3:]
        centres = model.geom_pos[geom] + points @ rotations.to_matrix(model.geom_quat[geom]).T
        owners = np.full(len(points), model.geom_bodyid[geom])
        parts.append(Outline(owners, centres, np.full(len(points), radius)))
    return Outline(*map(np.concatenate, zip(*parts, strict=True)))


def watched_model(character: Character, ends: list[int]) -> tuple[mujoco.MjModel, np.ndarray]:
    """The character on a floor, with a contact wherever two shapes that must not meet are `NEAR`.

    Also returns [geoms, geoms] the gap that each two are to keep. `ends` end the limbs.
    """
    spec = mujoco.MjSpec.from_string(character.mjcf)
    solid = [geom for geom in spec.geoms if geom.contype | geom.conaffinity]
    for number, (body, corners) in enumerate(_bare_meshes(character, ends)):
        spec.add_mesh(name=f"bare{number}", uservert=corners.ravel(), maxhullvert=64)
        hull = spec.body(body).add_geom(type=_GEOM.mjGEOM_MESH, meshname=f"bare{number}", mass=0)
        solid.append(hull)
    floor = spec.worldbody.add_geom(type=_GEOM.mjGEOM_PLANE, size=[0, 0, 1])
    for pair in list(spec.pairs):
        spec.delete(pair)
    for number, geom in enumerate(spec.geoms):
        geom.name, geom.contype, geom.conaffinity = f"shape{number}", 0, 0
    for geom in solid:  # a mesh gets its hull only if it has a pair
        spec.add_pair(geomname1=floor.name, geomname2=geom.name, margin=NEAR)
    model = spec.compile()
    rest, gaps = mujoco.MjData(model), np.zeros((model.ngeom, model.ngeom))
    mujoco.mj_kinematics(model, rest)
    for one, other in itertools.combinations(solid, 2):
        low, high = sorted(model.geom_bodyid[[one.id, other.id]])
        above = model.body_weldid[model.body_parentid[model.body_weldid[high]]]
        if model.body_weldid[low] in (model.body_weldid[high], above):
            continue
        apart = mujoco.mj_geomDistance(model, rest, one.id, other.id, NEAR, None)
        least = _NEIGHBOURS if _is_below(model, high, low) and model.body_parentid[low] else 0
        if apart > least and low * 2**16 + high not in model.exclude_signature:
            gaps[one.id, other.id] = gaps[other.id, one.id] = min(_GAP, apart / 2)
            spec.add_pair(geomname1=one.name, geomname2=other.name, margin=NEAR)
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_MULTICCD.value
    return spec.compile(), gaps


def _bare_meshes(character: Character, ends: list[int]) -> Iterator[tuple[str, np.ndarray]]:
    """Some makers' models draw a hand but give it no shape that collides. The real one does."""
    for look in character.looks.values():
        if "vertices" in look and (body := character.model.body(look["body"]).id) in ends:
            corners = look["pos"] + look["vertices"] @ rotations.to_matrix(np.array(look["quat"])).T
            solid = outline_of(character.model, [body])
            reach = (rotations.length(solid.centres) + solid.radii).max(initial=0)
            if rotations.length(corners).max() > reach + NEAR:
                yield look["body"], corners


def _is_below(model: mujoco.MjModel, body: int, other: int) -> bool:
    return body == other or (body > other and _is_below(model, model.body_parentid[body], other))
