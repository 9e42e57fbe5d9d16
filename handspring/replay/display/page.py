"""A replay as one web page, which holds its own renderer."""

import base64
import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from html import escape
from pathlib import Path
from string import Template
from typing import Any

import mujoco
import numpy as np

from handspring.base.progress import progress
from handspring.envs.terms.term import Marker
from handspring.motion.characters.models.mjcf import colour_of
from handspring.replay.display import words
from handspring.replay.display.drawing import Cast, pose
from handspring.replay.display.figure import KINDS, Link, links, scenery, visible_geoms
from handspring.replay.frames import (
    EVENT_SHOWN_SECONDS,
    Frame,
    Source,
    Stretch,
    Timeline,
    readings_of,
    verdict_of,
)
from handspring.replay.story import MOST_MEASURES, Reading

SUFFIXES = (".html", ".htm")
_FILES = Path(__file__).parent / "data"
_SCRIPTS = ("geometry", "renderer", "skin", "playback", "camera", "readouts", "controls")
_MOST_COLORS, _MOST_OWNERS = 2, 12


def write_page(
    source: Source, frames: list[Frame], path: Path, skins: Sequence[dict[str, Any] | None] = ()
) -> None:
    """`skins` are the user's own meshes, each of which is drawn in place of a character."""
    stretches, verdict = Timeline(source.dt, frames).stretches, verdict_of(source, frames)
    curves = list(zip(*readings_of(source.character, frames), strict=True))
    # A scene may have several rules. The one that was broken comes first.
    curves = sorted(curves, key=lambda curve: not any(one.fails for one in curve))[:MOST_MEASURES]
    recording = _shapes(source.model) | _motion(source, frames)
    recording |= {
        "curves": [_curve(curve) for curve in curves],
        "events": [_event(stretch) for stretch in stretches],
        "skins": [
            skin | {"bodies": np.flatnonzero(source.model.body_rootid[1:] == root).tolist()}
            for skin, root in zip(skins, Cast(source).roots, strict=False)
            if skin
        ],
        "eventSeconds": EVENT_SHOWN_SECONDS,
    }
    looks = {(m.label, tuple(m.color), m.tip is None): m for f in frames for m in f.markers}
    page = Template(_read("page.html")).substitute(
        name=escape(source.title),
        title=words.breakable(source.title),
        subtitle=words.breakable(source.subtitle),
        verdict=words.verdict_section(verdict),
        events=words.events_section(stretches, source.dt, verdict),
        key=words.key_rows(
            _colors(source),
            any(skins),
            frames[0].reference is not None,
            looks.values(),
            dict.fromkeys(stretch.event.kind for stretch in stretches),
            [curve[0].measure for curve in curves],
        ),
        # With no "<" left, no name can end the script element that holds the JSON.
        recording=json.dumps(recording, separators=(",", ":")).replace("<", r"\u003c"),
        scripts="\n".join(_read(f"{name}.js") for name in _SCRIPTS),
        style=_read("page.css"),
    )
    path.write_text(page, encoding="utf-8", errors="replace")  # a file's name may be any bytes


def _read(name: str) -> str:
    return (_FILES / name).read_text(encoding="utf-8")


def _curve(readings: Sequence[Reading]) -> dict[str, Any]:
    measure, values = readings[0].measure, _rounded([reading.value for reading in readings])
    asked = None if readings[0].asked is None else _rounded([one.asked for one in readings])
    low, top = measure.scale(np.array(values + (asked or [])))
    worst = ("lowest", min(values)) if measure.fails_below else ("peak", max(values))
    numbers = {"values": values, "asked": asked, "limit": measure.limit, "low": low, "top": top}
    return {k: None if v is None else _rounded(measure.shown(v)) for k, v in numbers.items()} | {
        "name": measure.name,
        "unit": measure.unit,
        "digits": measure.digits,
        "rule": measure.rule(),
        "range": f"mean {measure.text(np.mean(values))}, {worst[0]} {measure.text(worst[1])}",
    }


def _event(stretch: Stretch) -> dict[str, Any]:
    kind, label = stretch.event.kind, stretch.event.label
    look = {"symbol": kind.symbol, "color": words.css_color(kind.color), "failed": kind.failed}
    return {"first": stretch.first, "last": stretch.last, "label": label} | look


def _colors(source: Source) -> dict[str, list[tuple[float, ...]]]:
    """The main colours of each character, prop and kind of fixed shape, by its name in the key."""
    model, (main, *others) = source.model, Cast(source).roots
    areas: dict[str, Counter[Any]] = defaultdict(Counter)
    for geom in visible_geoms(model) + scenery(model):
        root = model.body_rootid[model.geom_bodyid[geom]]
        name = (model.body(root) if root else model.geom(geom)).name.strip("0123456789_/ ")
        name = name.removeprefix("set/")
        name = f"{'Prop' if root else 'Scenery'}: {name.replace('_', ' ')}".removesuffix(": ")
        name = "The character" if root == main else "Another character" if root in others else name
        areas[name][tuple(colour_of(model, geom))] += model.geom_rbound[geom] ** 2
    first = list(areas.items())[:_MOST_OWNERS]
    return {name: list(dict(own.most_common(_MOST_COLORS))) for name, own in first}


def _motion(source: Source, frames: list[Frame]) -> dict[str, Any]:
    cast, data = Cast(source), mujoco.MjData(source.model)
    tracks: dict[str, list[np.ndarray]] = {"poses": [], "references": [], "shots": []}

    def place(track: str, qpos: np.ndarray) -> np.ndarray:
        pose(source.model, data, qpos)
        tracks[track].append(np.hstack([data.xpos[1:], data.xquat[1:]]))
        return cast.centres(data)

    for frame in progress(frames, "Posing the character"):
        centres = everyone = place("poses", frame.qpos)
        if frame.reference is not None:
            ghosts = place("references", frame.reference)
            everyone = np.vstack([centres, ghosts]) if frame.is_following else centres
        tracks["shots"].append(np.r_[centres[0], *cast.shot(centres), *cast.shot(everyone)])
    return {name: encoded(np.array(rows), "<f4") for name, rows in tracks.items()} | {
        "dt": source.dt,
        "size": cast.size,
        "frames": len(frames),
        "starts": [i for i, frame in enumerate(frames) if frame.begins_episode or not i],
        "markers": [[_marker(marker) for marker in frame.markers] for frame in frames],
    }


def _shapes(model: mujoco.MjModel) -> dict[str, Any]:
    moving, fixed = visible_geoms(model), scenery(model)
    shaped = {_shape_id(model, g): g for g in moving + fixed if model.geom_dataid[g] >= 0}
    return {
        "geoms": [_geom(model, geom) for geom in moving] + [_link(link) for link in links(model)],
        "terrain": [_geom(model, geom) for geom in fixed],
        "meshes": {name: _mesh(model, geom) for name, geom in shaped.items()},
    }


def _shape_id(model: mujoco.MjModel, geom: int) -> str:
    """Meshes and height fields are numbered apart."""
    return f"{model.geom_type[geom]}.{model.geom_dataid[geom]}"


def _geom(model: mujoco.MjModel, geom: int) -> dict[str, Any]:
    return {
        "kind": KINDS.get(model.geom_type[geom], "mesh"),
        "body": int(model.geom_bodyid[geom]) - 1,
        "size": _rounded(model.geom_size[geom]),
        "position": _rounded(model.geom_pos[geom]),
        "quat": _rounded(model.geom_quat[geom]),
        "color": _rounded(colour_of(model, geom)),
        "meshId": _shape_id(model, geom),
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


def _mesh(model: mujoco.MjModel, geom: int) -> dict[str, str]:
    index = model.geom_dataid[geom]
    if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_HFIELD:
        (half_x, half_y, top, _), heights = model.hfield_size[index], model.hfield(index).data
        rows, columns = heights.shape
        grid = np.meshgrid(
            np.linspace(-half_x, half_x, columns), np.linspace(-half_y, half_y, rows)
        )
        corners = np.arange(heights.size).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
        points = np.stack([*grid, top * heights], axis=-1)
        faces = corners + np.array([0, 1, columns + 1, 0, columns + 1, columns])
    else:
        points = model.mesh_vert[model.mesh_vertadr[index] :][: model.mesh_vertnum[index]]
        faces = model.mesh_face[model.mesh_faceadr[index] :][: model.mesh_facenum[index]]
    return {"points": encoded(points, "<f4"), "faces": encoded(faces, "<u4")}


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


def encoded(array: np.ndarray, dtype: str) -> str:
    return base64.b64encode(array.astype(dtype).tobytes()).decode()
