"""The .glb files that go to Handspring and come back.

Blender's own exporter and importer would hold the window still, and change the user's file.
"""

import json
import struct
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mathutils import Matrix

from .meshes import Mesh
from .rig import Rig

_Y_UP = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
_TYPES = {"<u2": 5123, "<u4": 5125, "<f4": 5126}
_WIDTHS = {1: "SCALAR", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


def y_up(vectors: Any) -> np.ndarray:
    """[..., 3] in glTF's axes, from Blender's."""
    return np.asarray(vectors) @ _Y_UP[:3, :3].T


class File:
    """It takes Blender's axes and units, one of which is `metres` long."""

    def __init__(self, metres: float) -> None:
        self._metres, self._data = metres, bytearray()
        self._top: list[int] = []
        self._tree: dict[str, Any] = {"asset": {"version": "2.0"}, "scene": 0}

    def add_rig(self, rig: Rig, rest: np.ndarray, poses: np.ndarray, fps: float) -> Iterator[None]:
        """From the rigid frames in the world, `rest` [bones, 4, 4] and `poses` [F, bones, 4, 4].

        Call it first, as a bone's node has the bone's own number.
        """
        frames = _Y_UP @ np.concatenate([rest[None], poses])
        frames[..., :3, 3] *= self._metres
        numbers: dict[str | None, int] = {name: bone for bone, name in enumerate(rig.simulated)}
        parents = [numbers.get(rig.parents[name]) for name in rig.simulated]
        clock = self._values(np.arange(len(poses))[:, None] / fps)
        channels: list[dict[str, Any]] = []
        samplers: list[dict[str, int]] = []
        for bone, (name, parent) in enumerate(zip(rig.simulated, parents, strict=True)):
            local = frames[:, bone]
            local = local if parent is None else np.linalg.inv(frames[:, parent]) @ local
            quats = np.array([Matrix(axes).to_quaternion() for axes in local[:, :3, :3].tolist()])
            quats[1:] *= np.where((quats[1:] * quats[:-1]).sum(axis=1) < 0, -1, 1).cumprod()[
                :, None
            ]
            node: dict[str, Any] = {"name": name}
            for path, rows in (
                ("translation", local[:, :3, 3]),
                ("rotation", np.roll(quats, -1, 1)),
            ):
                node[path] = rows[0].tolist()
                channels.append({"sampler": len(samplers), "target": {"node": bone, "path": path}})
                samplers.append({"input": clock, "output": self._values(rows[1:])})
            children = [child for child, above in enumerate(parents) if above == bone]
            self._add("nodes", node | ({"children": children} if children else {}))
            yield
        tops = [bone for bone, parent in enumerate(parents) if parent is None]
        self._top.append(self._add("nodes", {"name": "Armature", "children": tops}))
        binds = self._values(np.linalg.inv(frames[0]).swapaxes(1, 2).reshape(-1, 16))
        self._add("skins", {"joints": [*range(len(parents))], "inverseBindMatrices": binds})
        self._add("animations", {"name": "Action", "channels": channels, "samplers": samplers})

    def add_mesh(self, mesh: Mesh) -> None:
        attributes = {"POSITION": self._values(self._metres * y_up(mesh.points))}
        node: dict[str, Any] = {"name": mesh.name}
        if mesh.joints is not None and mesh.weights is not None:
            attributes["JOINTS_0"] = self._values(mesh.joints, "<u2")
            attributes["WEIGHTS_0"], node["skin"] = self._values(mesh.weights), 0
        faces = self._values(mesh.faces.reshape(-1, 1), "<u4")
        primitive = {"attributes": attributes, "indices": faces}
        node["mesh"] = self._add("meshes", {"primitives": [primitive]})
        self._top.append(self._add("nodes", node))

    def write(self, path: Path) -> None:
        tree = {"scenes": [{"nodes": self._top}], "buffers": [{"byteLength": len(self._data)}]}
        text = json.dumps(self._tree | tree).encode()
        text += b" " * (-len(text) % 4)
        chunks = [(b"JSON", text), (b"BIN\0", bytes(self._data))]
        body = b"".join(struct.pack("<I4s", len(part), kind) + part for kind, part in chunks)
        path.write_bytes(struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body)

    def _add(self, kind: str, item: dict[str, Any]) -> int:
        self._tree.setdefault(kind, []).append(item)
        return len(self._tree[kind]) - 1

    def _values(self, rows: np.ndarray, kind: str = "<f4") -> int:
        rows = rows.astype(kind)
        view = {"buffer": 0, "byteOffset": len(self._data), "byteLength": rows.nbytes}
        self._data += rows.tobytes()
        accessor = {
            "bufferView": self._add("bufferViews", view),
            "componentType": _TYPES[kind],
            "type": _WIDTHS[rows.shape[1]],
            "count": len(rows),
            "min": rows.min(axis=0).tolist(),
            "max": rows.max(axis=0).tolist(),
        }
        return self._add("accessors", accessor)


def read_poses(path: Path, bones: int, metres: float) -> Generator[None, None, np.ndarray]:
    """[F, bones, 4, 4] in Blender's world, from Handspring's new version of a `File`."""
    content = path.read_bytes()
    (size,) = struct.unpack_from("<I", content, 12)
    tree = json.loads(content[20 : 20 + size])
    (take,) = tree["animations"]

    def values(index: int) -> np.ndarray:
        accessor = tree["accessors"][index]
        view = tree["bufferViews"][accessor["bufferView"]]
        rows = np.frombuffer(
            content, "<f4", view["byteLength"] // 4, 28 + size + view["byteOffset"]
        )
        return rows.reshape(accessor["count"], -1)

    curves = {
        (c["target"]["node"], c["target"]["path"]): values(take["samplers"][c["sampler"]]["output"])
        for c in take["channels"]
        if c["target"]["node"] <= bones  # the rest are the set's
    }
    frames = max(map(len, curves.values()))
    poses = np.empty((frames, bones, 4, 4))
    waiting = [(bones, _Y_UP.T)]  # the armature's node follows those of its bones
    while waiting:
        index, above = waiting.pop()
        node, local = tree["nodes"][index], np.tile(np.eye(4), (frames, 1, 1))
        local[:, :3, 3] = curves.get((index, "translation"), node.get("translation", 0))
        local[:, :3, 3] /= metres
        local[:, :3, :3] = _axes(
            curves.get((index, "rotation"), node.get("rotation", [0, 0, 0, 1]))
        )
        placed = above @ local
        if index < bones:
            poses[:, index] = placed
        waiting += [(child, placed) for child in node.get("children", [])]
        yield
    return poses


def _axes(quats: np.ndarray | Sequence[float]) -> np.ndarray:
    """[..., 3, 3] from rotations (x, y, z, w)."""
    unit = np.asarray(quats, float)[..., None, :]
    unit = unit / np.linalg.norm(unit, axis=-1, keepdims=True)
    turned = np.cross(unit[..., :3], np.cross(unit[..., :3], np.eye(3)) + unit[..., 3:] * np.eye(3))
    return (np.eye(3) + 2 * turned).swapaxes(-1, -2)
