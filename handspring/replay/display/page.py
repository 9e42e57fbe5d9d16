"""A replay as one web page, which holds its own renderer."""

import base64
import json
from pathlib import Path
from string import Template
from typing import Any

import mujoco
import numpy as np

from handspring.base.progress import progress
from handspring.envs.terms.term import Marker
from handspring.motion.characters.models.mjcf import colour_of
from handspring.replay.display.drawing import centre_of, pose
from handspring.replay.display.figure import KINDS, Link, extent, links, visible_geoms
from handspring.replay.frames import (
    ENDING_SHOWN_SECONDS,
    Frame,
    Source,
    endings,
    outcome,
    pose_errors,
)

SUFFIXES = (".html", ".htm")
_FILES = Path(__file__).parent / "data"
_SCRIPTS = ("geometry", "renderer", "playback", "camera", "readouts", "controls")


def write_page(source: Source, frames: list[Frame], path: Path) -> None:
    recording = json.dumps(_recording(source, frames), separators=(",", ":"))
    page = Template(_read("page.html")).substitute(
        # With no "<" left, no name can end the script element that holds the JSON.
        recording=recording.replace("<", r"\u003c"),
        scripts="\n".join(_read(f"{name}.js") for name in _SCRIPTS),
        style=_read("page.css"),
    )
    path.write_text(page, encoding="utf-8")


def _read(name: str) -> str:
    return (_FILES / name).read_text(encoding="utf-8")


def _recording(source: Source, frames: list[Frame]) -> dict[str, Any]:
    references = [frame.reference for frame in frames if frame.reference is not None]
    values = [frame.value for frame in frames if frame.value is not None]
    poses, centres = _body_poses(source, [frame.qpos for frame in frames], "Posing the character")
    ended = [
        {"frame": index, "failed": bool(ending.failed), "text": text}
        for index, ending, text in endings(frames, source.dt)
    ]
    could_fall = references or frames[0].physics or any(ending["failed"] for ending in ended)
    return _shapes(source.model) | {
        "title": source.title,
        "subtitle": source.subtitle,
        "dt": source.dt,
        "size": extent(source.character),
        "frames": len(frames),
        "starts": [i for i, frame in enumerate(frames) if frame.begins_episode or not i],
        "endings": ended,
        "endingSeconds": ENDING_SHOWN_SECONDS,
        "outcome": outcome(frames) if could_fall else None,
        "poses": poses,
        "centres": centres,
        "references": _body_poses(source, references, "Posing the ghost")[0]
        if references
        else None,
        "errors": _rounded(pose_errors(source.character, frames)) if references else None,
        "values": _rounded(values) or None,
        "markers": [[_marker(marker) for marker in frame.markers] for frame in frames],
    }


def _shapes(model: mujoco.MjModel) -> dict[str, Any]:
    geoms = visible_geoms(model)
    meshes = {int(model.geom_dataid[geom]) for geom in geoms} - {-1}
    return {
        "geoms": [_geom(model, geom) for geom in geoms] + [_link(link) for link in links(model)],
        "meshes": {mesh: _mesh(model, mesh) for mesh in meshes} | _height_fields(model),
        "terrain": _terrain(model),
    }


def _terrain(model: mujoco.MjModel) -> list[dict[str, Any]]:
    fixed = np.flatnonzero(model.geom_bodyid == 0).tolist()
    boxes = [_geom(model, geom) for geom in fixed if model.geom_type[geom] in KINDS]
    fields = [geom for geom in fixed if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_HFIELD]
    return boxes + [_geom(model, geom) | {"meshId": "terrain"} for geom in fields]


def _height_fields(model: mujoco.MjModel) -> dict[Any, dict[str, str]]:
    if not model.nhfield:
        return {}
    (half_x, half_y, top, _), heights = model.hfield_size[0], model.hfield(0).data
    rows, columns = heights.shape
    xs, ys = np.meshgrid(np.linspace(-half_x, half_x, columns), np.linspace(-half_y, half_y, rows))
    corners = np.arange(heights.size).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    faces = corners + np.array([0, 1, columns + 1, 0, columns + 1, columns])
    points = np.stack([xs, ys, top * heights], axis=-1)
    return {"terrain": {"points": _encoded(points, "<f4"), "faces": _encoded(faces, "<u4")}}


def _geom(model: mujoco.MjModel, geom: int) -> dict[str, Any]:
    return {
        "kind": KINDS.get(model.geom_type[geom], "mesh"),
        "body": int(model.geom_bodyid[geom]) - 1,
        "size": _rounded(model.geom_size[geom]),
        "position": _rounded(model.geom_pos[geom]),
        "quat": _rounded(model.geom_quat[geom]),
        "color": _rounded(colour_of(model, geom)),
        "meshId": int(model.geom_dataid[geom]),
    }


def _link(link: Link) -> dict[str, Any]:
    span, quat = link.end - link.start, np.empty(4)
    mujoco.mju_quatZ2Vec(quat, span)
    return {
        "kind": "capsule",
        "body": link.body - 1,
        "size": _rounded([link.radius, np.linalg.norm(span) / 2]),
        "position": _rounded(link.start + span / 2),
        "quat": _rounded(quat),
        "color": _rounded(link.color),
    }


def _mesh(model: mujoco.MjModel, mesh: int) -> dict[str, str]:
    points = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
    return {"points": _encoded(points, "<f4"), "faces": _encoded(faces, "<u4")}


def _body_poses(source: Source, poses: list[np.ndarray], title: str) -> tuple[str, str]:
    """Each moving body's position and quaternion in each frame, and the centre of mass in each."""
    data, rows, centres = mujoco.MjData(source.model), [], []
    for qpos in progress(poses, title):
        pose(source.model, data, qpos)
        rows.append(np.hstack([data.xpos[1:], data.xquat[1:]]))
        centres.append(centre_of(source, data))
    return _encoded(np.array(rows), "<f4"), _encoded(np.array(centres), "<f4")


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
