"""How high a body is above whatever is under it, be that the floor or a prop."""

import mujoco
import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import Placement, forward_kinematics
from handspring.motion.measures.soles import TOUCHING, Sole

_SUNK = 0.06  # m: a point that is no further under a surface belongs on it
_DOWN = np.array([0, 0, -1.0])


def set_geoms(model: mujoco.MjModel) -> np.ndarray:
    """[geoms] which are the solid shapes of fixed and loose props. Held ones are the holder's."""
    joints = np.bincount(model.body_rootid[model.jnt_bodyid], minlength=model.nbody)
    named = np.array([model.geom(geom).name.startswith("set/") for geom in range(model.ngeom)])
    solid = (model.geom_contype | model.geom_conaffinity) > 0
    return named & solid & (joints[model.body_rootid[model.geom_bodyid]] <= 1)


def ground_under(model: mujoco.MjModel, points: np.ndarray) -> np.ndarray:
    """[...] the height of the surface under each of `points` [..., 3]. Props are as they start."""
    starts, ground = points.reshape(-1, 3) - _SUNK * _DOWN, np.zeros(points[..., 0].size)
    if geoms := np.flatnonzero(set_geoms(model)).tolist():
        mujoco.mj_kinematics(model, data := mujoco.MjData(model))
    for geom in geoms:
        centre, axes = data.geom_xpos[geom], data.geom_xmat[geom].reshape(3, 3)
        near = np.flatnonzero(rotations.length((starts - centre)[:, :2]) < model.geom_rbound[geom])
        local, down = (starts[near] - centre) @ axes, _DOWN @ axes
        drops = _entries(planes_of(model, geom), local, down)
        ground[near] = np.maximum(ground[near], starts[near, 2] - drops + model.geom_margin[geom])
    return ground.reshape(points.shape[:-1])


def place_on_set(character: Character, qpos: np.ndarray, model: mujoco.MjModel | None) -> Placement:
    """`forward_kinematics`, with each clearance taken above the set in `model`."""
    placement = forward_kinematics(character, qpos)
    if model and set_geoms(model).any():
        for index in np.flatnonzero(np.isfinite(placement.clearance[0])):
            sole = Sole(character.model, character.body_ids[index])
            points = rotations.rotate(placement.body_quat[:, index, None], sole.centres)
            points += placement.joint_pos[:, index, None] + sole.radii[:, None] * _DOWN
            above = (points[..., 2] - ground_under(model, points)).min(axis=1)
            is_on = above > -2 * TOUCHING  # what swings through a prop does not stand on it
            placement.clearance[:, index] += is_on * (above - points[..., 2].min(axis=1))
    return placement


def planes_of(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """[faces, 4] the outward normals and the offsets of a mesh's faces, in the geom's frame.

    Any other shape is taken for its bounding box.
    """
    if model.geom_type[geom] != mujoco.mjtGeom.mjGEOM_MESH:
        return np.c_[np.r_[np.eye(3), -np.eye(3)], -np.tile(model.geom_aabb[geom, 3:], 2)]
    mesh = model.geom_dataid[geom]
    corners = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    normals = model.mesh_polynormal[model.mesh_polyadr[mesh] :][: model.mesh_polynum[mesh]]
    return np.c_[normals, -(normals @ corners.T).max(axis=1)]


def _entries(planes: np.ndarray, starts: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """[rays] how far each goes before it enters a convex shape. Infinite if it does not."""
    heights, rates = starts @ planes[:, :3].T + planes[:, 3], planes[:, :3] @ direction
    reaches = -heights / np.where(np.abs(rates) < 1e-9, 1e-9, rates)
    entering = rates <= -1e-9
    enters = reaches[:, entering].max(axis=1)
    return np.where((enters >= 0) & (enters <= reaches[:, ~entering].min(axis=1)), enters, np.inf)
