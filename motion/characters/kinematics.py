"""Where a character's bodies are, for many poses at once."""

from functools import lru_cache
from typing import Any, NamedTuple

import mujoco
import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.character import Character

_CHUNK = 1024
_GEOM = mujoco.mjtGeom


class Placement(NamedTuple):
    joint_pos: np.ndarray
    """[N, bodies, 3] each body's origin, which is its joint."""
    body_quat: np.ndarray
    """[N, bodies, 4]"""
    com: np.ndarray
    """[N, 3]"""
    clearance: np.ndarray
    """[N, bodies] the height of each body's lowest point; infinite if it cannot collide."""


def forward_kinematics(character: Character, qpos: np.ndarray) -> Placement:
    chunks = [_place(character, qpos[i : i + _CHUNK]) for i in range(0, len(qpos), _CHUNK)]
    return Placement(*map(np.concatenate, zip(*chunks, strict=True)))


def body_rotation(model: mujoco.MjModel, name: str, qpos: np.ndarray) -> np.ndarray:
    """[N, 4] of one body, in a model with only hinges. It is far quicker than all the others'."""
    turn = qpos[:, 3:7]
    for column, zero, fixed, turned in _chain(model, name):
        half = 0 if column is None else (qpos[:, column, None] - zero) / 2
        turn = (turn @ fixed) * np.cos(half) + (turn @ turned) * np.sin(half)
    return turn


@lru_cache(16)
def _chain(model: mujoco.MjModel, name: str) -> list[tuple[Any, ...]]:
    """For each hinge from the root on: its column, its zero, and two products as matrices."""
    body, links = model.body(name).id, list[tuple[Any, ...]]()
    while model.body_parentid[body]:
        hinges = np.flatnonzero(model.jnt_bodyid == body).tolist()
        for joint in reversed(hinges):
            column, axis = model.jnt_qposadr[joint], np.r_[0, model.jnt_axis[joint]]
            fixed = model.body_quat[body] if joint == hinges[0] else rotations.IDENTITY
            links.append((column, model.qpos0[column], fixed, rotations.multiply(fixed, axis)))
        if not hinges:
            links.append((None, 0, model.body_quat[body], np.zeros(4)))
        body = model.body_parentid[body]
    return [
        (column, zero, *(rotations.multiply(np.eye(4), quat) for quat in quats))
        for column, zero, *quats in reversed(links)
    ]


def _place(character: Character, qpos: np.ndarray) -> Placement:
    model, ids = character.model, character.body_ids
    data = mujoco.MjData(model)
    fields = [data.xpos, data.xquat, data.xipos, data.geom_xpos[:, 2], data.geom_xmat[:, 6:]]
    records = [np.empty((len(qpos), *field.shape)) for field in fields]
    for index, pose in enumerate(qpos):
        data.qpos[:] = pose
        mujoco.mj_kinematics(model, data)
        for record, field in zip(records, fields, strict=True):
            record[index] = field
    xpos, xquat, centres, geom_height, geom_up = records

    clearance = np.full((len(qpos), model.nbody), np.inf)
    for geom in np.flatnonzero(model.geom_contype | model.geom_conaffinity).tolist():
        body = model.geom_bodyid[geom]
        lowest = geom_height[:, geom] - _reach_down(model, geom, geom_up[:, geom])
        clearance[:, body] = np.minimum(clearance[:, body], lowest)
    com = np.average(centres, axis=1, weights=model.body_mass)
    return Placement(xpos[:, ids], xquat[:, ids], com, clearance[:, ids])


def _reach_down(model: mujoco.MjModel, geom: int, up: np.ndarray) -> np.ndarray:
    """How far a geom reaches below its centre, given the world's up [N, 3] in its own frame."""
    size, kind = model.geom_size[geom], _GEOM(model.geom_type[geom])
    if kind == _GEOM.mjGEOM_SPHERE:
        return np.full(len(up), size[0])
    if kind == _GEOM.mjGEOM_CAPSULE:
        return size[0] + size[1] * np.abs(up[:, 2])
    if kind == _GEOM.mjGEOM_CYLINDER:
        return size[0] * rotations.length(up[:, :2]) + size[1] * np.abs(up[:, 2])
    if kind == _GEOM.mjGEOM_ELLIPSOID:
        return rotations.length(up * size)
    if kind == _GEOM.mjGEOM_MESH:
        mesh = model.geom_dataid[geom]
        corners = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        return -(up @ corners.T).min(axis=1)
    return np.abs(up) @ size
