"""An FBX file's meshes, skins and colours, as glTF's. This runs only inside `fbx_to_gltf`."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from handspring.motion import rotations
from handspring.motion.formats.gltf.document import INDICES, VERTICES, Document, Json, column_major

_INFLUENCES = 4  # the most bones for one vertex that every engine plays
_KEPT: list[list[Any]] = []


def kept(elements: Iterable[Any]) -> list[Any]:
    """A list that is never freed."""
    _KEPT.append(list(elements))
    return _KEPT[-1]


class Meshes:
    def __init__(self, document: Document, nodes: list[Any]) -> None:
        """ufbx's `nodes` are in `document` already, all but the first."""
        self._document, self._nodes = document, nodes
        self._materials: dict[int, int] = {}

    def add_all(self) -> list[str]:
        """Returns what the meshes have that is left out."""
        losses = set()
        for node in self._nodes[1:]:
            if node.mesh and node.mesh.num_triangles:
                self._add(node, node.mesh)
                if len(node.mesh.blend_deformers):
                    losses.add("the blend shapes")
                if any(
                    s.max_weights_per_vertex > _INFLUENCES for s in kept(node.mesh.skin_deformers)
                ):
                    losses.add(f"all but the {_INFLUENCES} strongest skin weights of each vertex")
        return sorted(losses)

    def _add(self, node: Any, mesh: Any) -> None:
        document, vertices = self._document, np.array(mesh.vertex_indices)
        skins = [skin for skin in kept(mesh.skin_deformers) if len(skin.clusters)]
        own = np.eye(3, 4) if skins else _matrix(node.geometry_to_node)
        normals = _corners(mesh.vertex_normal) @ np.linalg.pinv(own[:, :3])
        normals[rotations.length(normals) < 1e-9] = 0, 1, 0
        attributes = {
            "POSITION": _corners(mesh.vertex_position) @ own[:, :3].T + own[:, 3],
            "NORMAL": rotations.normalize(normals),
        }
        if mesh.vertex_uv.exists:
            attributes["TEXCOORD_0"] = [0, 1] + _corners(mesh.vertex_uv) * [1, -1]
        # FBX has values for each corner of each face. Corners that agree share one vertex in glTF.
        table = np.column_stack([vertices, *attributes.values()])
        _, firsts, merged = np.unique(table, axis=0, return_index=True, return_inverse=True)
        attributes = {key: values[firsts] for key, values in attributes.items()}
        entry = document.item("nodes", node.typed_id - 1)
        if skins:
            skin, joints, weights = self._skin(node, skins[0])
            attributes |= {"JOINTS_0": joints[vertices[firsts]]}
            attributes |= {"WEIGHTS_0": weights[vertices[firsts]]}
            # glTF places a skinned mesh by its bones alone, and wants it at the top of the scene.
            entry = {"name": entry.pop("name"), "skin": document.add("skins", skin)}
            document.scene().append(document.add("nodes", entry))
        stored = {key: document.add_values(values, VERTICES) for key, values in attributes.items()}
        primitives = [
            {"attributes": stored, "indices": document.add_values(indices[:, None], INDICES)} | look
            for corners, look in self._parts(node, mesh)
            if len(indices := merged[corners].astype(np.uint32))
        ]
        entry["mesh"] = document.add("meshes", {"name": node.name, "primitives": primitives})

    def _parts(self, node: Any, mesh: Any) -> list[tuple[np.ndarray, Json]]:
        """For each material, the corners of its triangles. A face is cut into a fan."""
        faces, materials = list(mesh.faces), kept(node.materials)
        parts = []
        for part in mesh.material_parts:
            corners = [
                (start, start + corner, start + corner + 1)
                for start, count in (faces[index] for index in part.face_indices)
                for corner in range(1, count - 1)
            ]
            has_material = part.index < len(materials)
            look = {"material": self._material(materials[part.index], mesh)} if has_material else {}
            parts.append((np.array(corners, dtype=int).ravel(), look))
        return parts

    def _skin(self, node: Any, skin: Any) -> tuple[Json, np.ndarray, np.ndarray]:
        """The skin, and the joints and weights [vertices, 4] of each vertex."""
        clusters = [cluster for cluster in kept(skin.clusters) if cluster.bone_node]
        binds = {c.bone_node.typed_id: _matrix(c.geometry_to_bone) for c in clusters}
        # Bones that move no vertex are listed too, or other programs would not take them as bones.
        at_rest = _square(node.geometry_to_world)
        for bone in (other for other in self._nodes[1:] if other.bone):
            unbound = np.linalg.pinv(_square(bone.node_to_world)) @ at_rest
            if _top(bone) == _top(clusters[0].bone_node):
                binds.setdefault(bone.typed_id, unbound[:3])
        count, order = node.mesh.num_vertices, list(binds)
        joints, weights = np.zeros((count, _INFLUENCES), np.uint16), np.zeros((count, _INFLUENCES))
        for cluster in clusters:
            rows, shares = np.array(cluster.vertices, dtype=int), np.array(cluster.weights)
            least = weights[rows].argmin(axis=1)
            stronger = shares > weights[rows, least]
            at = rows[stronger], least[stronger]
            joints[at], weights[at] = order.index(cluster.bone_node.typed_id), shares[stronger]
        weights[weights.sum(axis=1) == 0, 0] = 1
        matrices = self._document.add_values(column_major(np.array(list(binds.values()))))
        entry = {"joints": [bone - 1 for bone in order], "inverseBindMatrices": matrices}
        return entry, joints, weights / weights.sum(axis=1, keepdims=True)

    def _material(self, material: Any, mesh: Any) -> int:
        """Its colour, or its colour's picture if that is inside the file."""
        document, base = self._document, material.pbr.base_color
        if material.typed_id not in self._materials:
            colour = [*np.clip(base.value_vec4[:3], 0, 1).tolist(), 1] if base.has_value else None
            look: Json = {"baseColorFactor": colour or [0.8, 0.8, 0.8, 1]}
            picture = bytes(base.texture.content) if base.texture and mesh.vertex_uv.exists else b""
            if image := document.stored_image(picture):
                texture = document.add("textures", {"source": document.add("images", image)})
                look = {"baseColorTexture": {"index": texture}}
            entry = {"name": material.name, "pbrMetallicRoughness": look | {"metallicFactor": 0}}
            self._materials[material.typed_id] = document.add("materials", entry)
        return self._materials[material.typed_id]


def _top(node: Any) -> int:
    """The id of the highest node above `node` that the file itself has."""
    while not node.parent.is_root:
        node = node.parent
    return int(node.typed_id)


def _corners(attribute: Any) -> np.ndarray:
    return np.array(list(attribute.values))[np.array(attribute.indices)]


def _matrix(columns: Any) -> np.ndarray:
    return np.array(columns).T


def _square(columns: Any) -> np.ndarray:
    return np.vstack([_matrix(columns), [0, 0, 0, 1]])
