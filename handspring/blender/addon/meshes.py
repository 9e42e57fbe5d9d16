"""The triangles of the character's skin and of the set, with their modifiers, in the world."""

from collections.abc import Generator
from typing import NamedTuple

import bmesh
import bpy
import numpy as np
from bpy.types import Object

from .rig import Rig

_INFLUENCES, _VERTICES_PER_STEP = 4, 2000
_SOLID = {"MESH", "CURVE", "SURFACE", "FONT", "META"}


class Mesh(NamedTuple):
    name: str
    points: np.ndarray
    faces: np.ndarray
    joints: np.ndarray | None = None
    """[V, 4] indices into the rig's simulated bones, for a skin."""
    weights: np.ndarray | None = None


def is_skin(item: Object, armature: Object) -> bool:
    """Whether the armature bends it, or it hangs from a bone, as a robot's parts do."""
    hangs = item.parent == armature and item.parent_type == "BONE"
    hangs = hangs and item.parent_bone in armature.data.bones
    return item.type == "MESH" and (hangs or item.find_armature() == armature)


def read_skin(item: Object, armature: Object, rig: Rig) -> Generator[None, None, Mesh]:
    """The armature must be in its rest position. Vertices that no bone moves are left out."""
    depsgraph = bpy.context.evaluated_depsgraph_get()
    mesh = _triangles(item.name, item.evaluated_get(depsgraph))
    shape = len(mesh.points), _INFLUENCES
    joints, weights = np.zeros(shape, np.uint16), np.zeros(shape)
    if item.find_armature() != armature:
        joints[:, 0], weights[:, 0] = rig.simulated.index(rig.nearest(item.parent_bone)), 1
        return mesh._replace(joints=joints, weights=weights)
    groups = (group for group in item.vertex_groups if group.name in rig.parents)
    joint_of = {group.index: rig.simulated.index(group.name) for group in groups}
    copy = bmesh.new()  # an evaluated mesh would not last from one step to the next
    copy.from_object(item, depsgraph)
    layer = copy.verts.layers.deform.verify()
    for index, vertex in enumerate(copy.verts):
        shares = [(share, joint_of[g]) for g, share in vertex[layer].items() if g in joint_of]
        for column, (share, joint) in enumerate(sorted(shares, reverse=True)[:_INFLUENCES]):
            joints[index, column], weights[index, column] = joint, share
        if index % _VERTICES_PER_STEP == 0:
            yield
    copy.free()
    totals = weights.sum(axis=1, keepdims=True)
    used, faces = np.unique(mesh.faces[totals[mesh.faces].all(axis=(1, 2))], return_inverse=True)
    skin = joints[used], weights[used] / totals[used]
    return Mesh(mesh.name, mesh.points[used], faces.reshape(-1, 3), *skin)


def read_solid(item: Object) -> list[Mesh]:
    """The object itself, and each of the instances that it makes."""
    depsgraph = bpy.context.evaluated_depsgraph_get()
    found = [_triangles(item.name, item.evaluated_get(depsgraph))] if item.type in _SOLID else []
    found += [
        _triangles(item.name, each.object, each.matrix_world)
        for each in depsgraph.object_instances
        if each.is_instance and each.parent.original == item and each.object.type == "MESH"
    ]
    return [mesh for mesh in found if len(mesh.faces)]


def _triangles(name: str, evaluated: Object, matrix: object = None) -> Mesh:
    placing = np.array(evaluated.matrix_world if matrix is None else matrix)
    points, faces = np.zeros((0, 3), np.float32), np.zeros((0, 3), np.int32)
    if mesh := evaluated.to_mesh():
        points = np.empty((len(mesh.vertices), 3), np.float32)
        faces = np.empty((len(mesh.loop_triangles), 3), np.int32)
        mesh.vertices.foreach_get("co", points.ravel())
        mesh.loop_triangles.foreach_get("vertices", faces.ravel())
    evaluated.to_mesh_clear()
    is_mirrored = np.linalg.det(placing) < 0
    return Mesh(
        name, points @ placing[:3, :3].T + placing[:3, 3], faces[:, :: -1 if is_mirrored else 1]
    )
