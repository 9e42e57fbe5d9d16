"""A replay as one web page, which holds its own renderer."""

import base64
import json
from pathlib import Path
from string import Template
from typing import Any

import mujoco
import numpy as np

from handspring.envs.terms.term import Marker
from handspring.replay.drawing import extent, pose
from handspring.replay.players import Frame, Player

SUFFIXES = (".html", ".htm")
_FILES = Path(__file__).parent / "data"
_SCRIPTS = ("geometry.js", "renderer.js", "playback.js", "controls.js")
_KINDS = {
    getattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}").value: kind
    for kind in ("sphere", "capsule", "cylinder", "ellipsoid", "box", "mesh")
}
_DEFAULT_RGBA = (0.5, 0.5, 0.5, 1)


def write_page(player: Player, frames: list[Frame], path: Path) -> None:
    # With no "<" left, no name can end the script element that holds the JSON.
    recording = json.dumps(_recording(player, frames), separators=(",", ":")).replace(
        "<", r"\u003c"
    )
    scripts = "\n".join((_FILES / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    template = Template((_FILES / "page.html").read_text(encoding="utf-8"))
    path.write_text(template.substitute(recording=recording, scripts=scripts), encoding="utf-8")


def _recording(player: Player, frames: list[Frame]) -> dict[str, Any]:
    model, shown = player.model, mujoco.MjvOption().geomgroup
    geoms = [
        geom
        for geom in range(model.ngeom)
        if model.geom_bodyid[geom]
        and model.geom_type[geom] in _KINDS
        and shown[np.clip(model.geom_group[geom], 0, len(shown) - 1)]
        and _color(model, geom)[3] > 0
    ]
    meshes = {int(model.geom_dataid[geom]) for geom in geoms} - {-1}
    references = [frame.reference for frame in frames if frame.reference is not None]
    values = [frame.value for frame in frames if frame.value is not None]
    height, size = extent(player.character)
    return {
        "title": player.title,
        "subtitle": player.subtitle,
        "dt": player.dt,
        "height": height,
        "size": size,
        "frames": len(frames),
        "starts": [index for index, frame in enumerate(frames) if frame.begins_episode],
        "geoms": [_geom(model, geom) for geom in geoms],
        "meshes": {mesh: _mesh(model, mesh) for mesh in meshes},
        "poses": _body_poses(model, [frame.qpos for frame in frames]),
        "references": _body_poses(model, references) if references else None,
        "values": _rounded(values) or None,
        "markers": [[_marker(marker) for marker in frame.markers] for frame in frames],
    }


def _geom(model: mujoco.MjModel, geom: int) -> dict[str, Any]:
    return {
        "kind": _KINDS[model.geom_type[geom]],
        "body": int(model.geom_bodyid[geom]) - 1,
        "size": _rounded(model.geom_size[geom]),
        "position": _rounded(model.geom_pos[geom]),
        "quat": _rounded(model.geom_quat[geom]),
        "color": _rounded(_color(model, geom)),
        "meshId": int(model.geom_dataid[geom]),
    }


def _color(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """As in MuJoCo, a geom's own colour wins over its material's."""
    own, material = model.geom_rgba[geom], model.geom_matid[geom]
    return model.mat_rgba[material] if material >= 0 and tuple(own) == _DEFAULT_RGBA else own


def _mesh(model: mujoco.MjModel, mesh: int) -> dict[str, str]:
    points = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
    return {"points": _encoded(points, "<f4"), "faces": _encoded(faces, "<u4")}


def _body_poses(model: mujoco.MjModel, poses: list[np.ndarray]) -> str:
    """[frames, bodies, 7] positions and quaternions, the world body aside."""
    data, rows = mujoco.MjData(model), []
    for qpos in poses:
        pose(model, data, qpos)
        rows.append(np.hstack([data.xpos[1:], data.xquat[1:]]))
    return _encoded(np.array(rows), "<f4")


def _marker(marker: Marker) -> dict[str, Any]:
    return {
        "position": _rounded(marker.position),
        "radius": _rounded(marker.radius),
        "color": _rounded([*marker.color, 1]),
        "tip": None if marker.tip is None else _rounded(marker.tip),
    }


def _rounded(values: Any) -> Any:
    """JSON has no NaN, which a user's task or a diverged critic may give."""
    return np.nan_to_num(np.asarray(values, dtype=float), posinf=0, neginf=0).round(4).tolist()


def _encoded(array: np.ndarray, dtype: str) -> str:
    return base64.b64encode(array.astype(dtype).tobytes()).decode()
