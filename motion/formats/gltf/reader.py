"""glTF files: .gltf and .glb, and VRM's .vrm and .vrma."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np

from handspring.base.errors import InputError
from handspring.base.files import read_bytes
from handspring.motion import rotations
from handspring.motion.formats.animations import choose_take
from handspring.motion.formats.gltf.animation import (
    channels_of,
    frame_time_of,
    key_times,
    read_curve,
)
from handspring.motion.formats.gltf.document import Document, Json, damage_reported, side_file
from handspring.motion.formats.gltf.skeleton import Curves, Model, Skeleton, Transform
from handspring.motion.formats.source_motion import SourceMotion, check_length

_VRM_PARTS = {
    **{"UpperLeg": "hip", "LowerLeg": "knee", "Foot": "ankle"},
    **{"UpperArm": "shoulder", "LowerArm": "elbow", "Hand": "wrist"},
}
_VRM_ROLES = {"head": "head"} | {
    side + part: f"{side}_{role}" for side in ("left", "right") for part, role in _VRM_PARTS.items()
}
_STILL_FRAME_TIME = 1 / 30
_BONES_OF_A_BODY = 13


def read(path: Path, take: str | None = None) -> SourceMotion:
    return motion_of(Document.parse(read_bytes(path), str(path)), take)


def buffer_files(path: Path) -> list[Path]:
    """The other files that a .gltf file keeps its data in. Reading it reports any fault."""
    with suppress(InputError), damage_reported(str(path)):
        uris = [buffer["uri"] for buffer in json.loads(read_bytes(path))["buffers"]]
        return [side_file(path, uri) for uri in uris if not uri.startswith("data:")]
    return []


def motion_of(
    document: Document, wanted: str | None, frame_time: float | None = None
) -> SourceMotion:
    with damage_reported(document.source), np.errstate(over="raise", invalid="raise"):
        take, keys, warnings = _take(document, wanted)
        channels = channels_of(document, take) if take else {}
        curves = {key: read_curve(document, sampler, key[1]) for key, sampler in channels.items()}
        skeleton = Skeleton(document, _moving(document, curves))
        if skeleton.others >= _BONES_OF_A_BODY:
            warnings.append(
                f"has more than one skeleton, and only the one under {skeleton.names[0]} is used."
            )
        start, end = (min(k[0] for k in keys), max(k[-1] for k in keys)) if keys else (0.0, 0.0)
        frame_time = frame_time or (frame_time_of(keys) if keys else _STILL_FRAME_TIME)
        frames = round((end - start) / frame_time) + 1
        check_length(document.source, frames, len(skeleton.nodes))
        return SourceMotion(
            document.source,
            skeleton.names,
            skeleton.parents,
            skeleton.poses({}, np.zeros(1)),
            skeleton.poses(curves, start + frame_time * np.arange(frames)),
            frame_time,
            tuple(warnings),
            is_animated=take is not None,
            roles=_roles(document, skeleton),
            model=Model(skeleton, take, start),
        )


def _take(
    document: Document, wanted: str | None
) -> tuple[Json | None, list[np.ndarray], list[str]]:
    """The chosen animation, the times of its keys, and any warning."""
    timed = [(take, key_times(document, take)) for take in document.tree.get("animations", [])]
    timed = [(take, keys) for take, keys in timed if keys]
    listed = [(str(t.get("name", "unnamed")), float(np.ptp(np.concatenate(k)))) for t, k in timed]
    index, warnings = choose_take(document.source, listed, wanted)
    return (None, [], warnings) if index is None else (*timed[index], warnings)


def _moving(document: Document, curves: Curves) -> set[int]:
    """Exporters also write curves that only repeat a node's rest pose."""
    moving = set()
    for (node, path), curve in curves.items():
        rest = getattr(Transform.at_rest(document.item("nodes", node)), path)
        values = curve.at(curve.times)
        apart = rotations.difference(rest, values) if path == "rotation" else values - rest
        if np.abs(apart).max() > 1e-5 * (1 + np.abs(rest).max()):
            moving.add(node)
    return moving


def _roles(document: Document, skeleton: Skeleton) -> dict[str, int]:
    """A VRM file says which bone is which."""
    extensions = document.tree.get("extensions", {})
    for name in ("VRMC_vrm_animation", "VRMC_vrm", "VRM"):
        if listed := extensions.get(name, {}).get("humanoid", {}).get("humanBones"):
            bones = {entry["bone"]: entry for entry in listed} if name == "VRM" else listed
            nodes = {role: bones.get(bone, {}).get("node") for bone, role in _VRM_ROLES.items()}
            return {r: skeleton.nodes.index(n) for r, n in nodes.items() if n in skeleton.nodes}
    return {}
