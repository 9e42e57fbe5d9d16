"""The shapes that a model is drawn with, where they are not the ones that collide.

They go into every checkpoint and page, so meshes are coarsened to a fixed number of triangles.
"""

from typing import Any

import mujoco
import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.models.mjcf import colour_of, solid_geoms

MAX_TRIANGLES = 100_000
_SHOWN_GROUPS = 3  # as in MuJoCo's viewer
_FINEST_CELL, _CELL_GROWTH = 0.001, 1.25  # m
_MESH = mujoco.mjtGeom.mjGEOM_MESH

Mesh = tuple[np.ndarray, np.ndarray]
"""Vertices [V, 3] and triangles [T, 3]."""


def looks_of(model: mujoco.MjModel, bodies: list[str]) -> dict[str, dict[str, Any]]:
    """For `Character.looks`. A shape on another body goes to the one of `bodies` above it."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    owners: dict[int, int] = {}
    for body in map(model.body, range(1, model.nbody)):
        owners[body.id] = body.id if body.name in bodies else owners.get(body.parentid[0], 0)
    shown = [
        geom
        for geom in range(model.ngeom)
        if owners.get(model.geom_bodyid[geom])
        and model.geom_group[geom] < _SHOWN_GROUPS
        and colour_of(model, geom)[3] > 0
    ]
    # A mesh that collides is simulated as its hull, so it too looks different.
    differs = ~solid_geoms(model) | (model.geom_type == _MESH)
    dressed = {model.geom_bodyid[geom] for geom in shown if differs[geom]}
    shown = [geom for geom in shown if model.geom_bodyid[geom] in dressed]
    # Many models list a mesh twice, once to be seen and once to collide.
    places = np.c_[model.geom_bodyid, model.geom_dataid, model.geom_size, model.geom_pos]
    shown = sorted({(*places[g], *model.geom_quat[g]): g for g in reversed(shown)}.values())
    meshes = _coarsened(model, [geom for geom in shown if model.geom_type[geom] == _MESH])

    looks = {}
    for geom in shown:
        own, owner = model.geom_bodyid[geom], owners[model.geom_bodyid[geom]]
        undo = rotations.inverse(data.xquat[owner])
        quat = rotations.multiply(data.xquat[own], model.geom_quat[geom])
        look = {
            "body": model.body(owner).name,
            "type": int(model.geom_type[geom]),
            "size": model.geom_size[geom].tolist(),
            "pos": rotations.rotate(undo, data.geom_xpos[geom] - data.xpos[owner]).tolist(),
            "quat": rotations.multiply(undo, quat).tolist(),
            "rgba": colour_of(model, geom).tolist(),
        }
        if geom in meshes:
            look["vertices"], look["faces"] = meshes[geom]
        if geom not in meshes or len(meshes[geom][0]) >= 4:  # MuJoCo takes no fewer
            looks[str(geom)] = look
    return looks


def _coarsened(model: mujoco.MjModel, geoms: list[int]) -> dict[int, Mesh]:
    meshes, cell = {}, _FINEST_CELL
    for geom in geoms:
        mesh = model.geom_dataid[geom]
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
        meshes[geom] = vertices.copy(), faces.copy()
    coarse = meshes
    while (count := sum(len(faces) for _, faces in coarse.values())) > MAX_TRIANGLES:
        cell *= max(_CELL_GROWTH, (count / MAX_TRIANGLES) ** 0.5)
        coarse = {geom: _clustered(*mesh, cell) for geom, mesh in meshes.items()}
    return coarse


def _clustered(vertices: np.ndarray, faces: np.ndarray, cell: float) -> Mesh:
    """All the vertices in each cell of a grid become one (Rossignac and Borrel, 1993)."""
    cells = ((vertices - vertices.min(axis=0)) // cell).astype(int)
    _, merged = np.unique(np.ravel_multi_index(cells.T, cells.max(axis=0) + 1), return_inverse=True)
    centres = np.array([np.bincount(merged, axis) for axis in vertices.T]) / np.bincount(merged)
    faces = merged[faces]
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    used, faces = np.unique(faces, return_inverse=True)
    return centres.T[used].astype(np.float32), faces.reshape(-1, 3).astype(np.int32)
