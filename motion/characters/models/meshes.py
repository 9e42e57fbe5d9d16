"""Reads the mesh files that MuJoCo would refuse, or would read only in part."""

import codecs
import importlib.util
import io
import re
import struct
from pathlib import Path

import mujoco
import numpy as np

from handspring.base.errors import InputError

MESH_SUFFIXES = (".stl", ".obj", ".msh", ".dae", ".ply")
MAX_TRIANGLES = 5_000_000
_MUJOCOS_MOST_STL_TRIANGLES = 200_000
_STL_HEADER = struct.Struct("<80xI")
_STL_TRIANGLE_BYTES = 50
_OBJ_PART_NAME = re.compile(rb"(?m)^[ \t]*[og]\b[^\r\n]*")


def load_meshes(spec: mujoco.MjSpec) -> None:
    """Give `spec` the content of each mesh file that MuJoCo cannot be left to read."""
    joined = {}
    for number, mesh in enumerate(spec.meshes):
        path = Path(mesh.file)
        if path.suffix.lower() == ".obj":
            mesh.name, mesh.file = mesh.name or path.stem, f"joined{number}.obj"
            joined[mesh.file] = _as_one_object(path)
        elif mesh.file and not _mujoco_reads(path):
            vertices, triangles = _read_mesh(path)
            mesh.name = mesh.name or path.stem
            mesh.file = mesh.content_type = ""
            mesh.uservert, mesh.userface = vertices.ravel(), triangles.ravel()
    spec.assets = joined


def _as_one_object(obj: Path) -> bytes:
    """The file without the names of its parts, and without any byte-order mark.

    MuJoCo keeps the faces of only the first object or group, and skips a line that has the mark.
    """
    return _OBJ_PART_NAME.sub(b"", obj.read_bytes().removeprefix(codecs.BOM_UTF8))


def _mujoco_reads(path: Path) -> bool:
    if path.suffix.lower() == ".stl":
        return 0 < _binary_triangles(path) <= _MUJOCOS_MOST_STL_TRIANGLES
    return path.suffix.lower() == ".msh"


def _binary_triangles(stl: Path) -> int:
    """The number of triangles in a binary STL file, or 0 for a text one.

    Either kind may begin with `solid`, so only the file's size tells them apart.
    """
    with stl.open("rb") as file:
        (count,) = _STL_HEADER.unpack(file.read(_STL_HEADER.size).ljust(_STL_HEADER.size))
    return count * (stl.stat().st_size == _STL_HEADER.size + count * _STL_TRIANGLE_BYTES)


def _read_mesh(path: Path) -> tuple[np.ndarray, np.ndarray]:
    kind = path.suffix.lower().removeprefix(".")
    if not all(map(importlib.util.find_spec, ["trimesh", *["collada"] * (kind == "dae")])):
        raise InputError(
            f'{path}: reading this mesh needs the meshes extra. Run pip install ".[meshes]" in '
            "the checkout, or convert the mesh to binary STL or OBJ."
        )
    import trimesh

    try:
        # Given bytes and no folder, trimesh opens none of the textures that a file names.
        scene = trimesh.load_scene(io.BytesIO(path.read_bytes()), kind)
        parts = [scene.geometry[scene.graph[node][1]] for node in scene.graph.nodes_geometry]
        count = sum(len(part.faces) for part in parts)
    except Exception as error:  # a damaged file can raise nearly anything
        raise InputError(
            f"{path}: is damaged, or is not a .{kind} mesh ({str(error)[:80]}). Export it again."
        ) from None
    if not 0 < count <= MAX_TRIANGLES:
        raise InputError(
            f"{path}: holds {count:,} triangles that can be read, and a mesh needs 1 to "
            f"{MAX_TRIANGLES:,}. Export it again."
        )
    # As in ROS, a COLLADA file's unit of length counts, and the axis that it calls up does not.
    mesh = (scene.convert_units("meters") if kind == "dae" else scene).to_mesh()
    return mesh.vertices, mesh.faces
