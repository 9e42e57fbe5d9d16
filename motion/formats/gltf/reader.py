"""glTF files: .gltf and .glb, and VRM's .vrm and .vrma."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from handspring.base.errors import InputError
from handspring.base.files import read_bytes
from handspring.motion import rotations
from handspring.motion.formats.animations import choose_take, one_of
from handspring.motion.formats.gltf.animation import (
    channels_of,
    frame_time_of,
    key_times,
    read_curve,
)
from handspring.motion.formats.gltf.document import Document, Json, damage_reported, side_file
from handspring.motion.formats.gltf.nodes import Nodes
from handspring.motion.formats.gltf.skeleton import Curves, Model, Skeleton, Transform
from handspring.motion.formats.source_motion import Performer, SourceMotion, check_length

_VRM_PARTS = {
    **{"UpperLeg": "hip", "LowerLeg": "knee", "Foot": "ankle"},
    **{"UpperArm": "shoulder", "LowerArm": "elbow", "Hand": "wrist"},
}
_VRM_ROLES = {"head": "head"} | {
    side + part: f"{side}_{role}" for side in ("left", "right") for part, role in _VRM_PARTS.items()
}
_STILL_FRAME_TIME = 1 / 30


def read(path: Path, take: str | None = None) -> SourceMotion:
    return motion_of(Document.parse(read_bytes(path), str(path)), take)


def buffer_files(path: Path) -> list[Path]:
    """The other files that a .gltf file keeps its data in. Reading it reports any fault."""
    with suppress(InputError), damage_reported(str(path)):
        uris = [buffer["uri"] for buffer in json.loads(read_bytes(path))["buffers"]]
        return [side_file(path, uri) for uri in uris if not uri.startswith("data:")]
    return []


def motion_of(
    document: Document,
    wanted: str | None,
    frame_time: float | None = None,
    warnings: Sequence[str] = (),
) -> SourceMotion:
    """Of several skeletons, it takes the one that a VRM file lists, or the first that moves."""

    def motion(character: int) -> SourceMotion:
        with damage_reported(document.source), np.errstate(over="raise", invalid="raise"):
            take, keys, notices, takes = _take(document, wanted, set(tree.below(character)))
            curves = _curves(document, take)
            skeleton = Skeleton(tree, tree.first_bone(character, _moving(document, curves)))
            start, end = (min(k[0] for k in keys), max(k[-1] for k in keys)) if keys else (0.0, 0.0)
            step = frame_time or (frame_time_of(keys) if keys else _STILL_FRAME_TIME)
            frames = round((end - start) / step) + 1
            check_length(document.source, frames, len(skeleton.nodes))
            nodes = {role: listed.get(bone) for bone, role in _VRM_ROLES.items()}
            return SourceMotion(
                document.source,
                skeleton.names,
                skeleton.parents,
                skeleton.poses({}, np.zeros(1)),
                skeleton.poses(curves, start + step * np.arange(frames)),
                step,
                (*warnings, *notices),
                is_animated=take is not None,
                roles={r: skeleton.nodes.index(n) for r, n in nodes.items() if n in skeleton.nodes},
                model=Model(skeleton, take, start),
                takes=takes,
            )

    with damage_reported(document.source):
        listed = _vrm_bones(document)
        tree = Nodes(document, listed.values())
        characters, usual = tree.characters(), 0
        if len(characters) > 1:
            take = _take(document, wanted, set(tree.parent_of).union(characters))[0]
            signs = {*listed.values()}, _moving(document, _curves(document, take))
            merits = [[not s.isdisjoint(tree.below(node)) for s in signs] for node in characters]
            usual = merits.index(max(merits))
    return one_of([Performer(tree.name(node), partial(motion, node)) for node in characters], usual)


def _take(
    document: Document, wanted: str | None, nodes: set[int]
) -> tuple[Json | None, list[np.ndarray], list[str], dict[int, str]]:
    """The chosen animation if it has keys for any of `nodes`, their times, and any warning.

    Last come the names of all that have such keys.
    """
    timed = [(take, key_times(document, take)) for take in document.tree.get("animations", [])]
    timed = [(take, keys) for take, keys in timed if keys]
    listed = [(str(t.get("name", "unnamed")), float(np.ptp(np.concatenate(k)))) for t, k in timed]
    keyed = ({node for node, _ in channels_of(document, take)} for take, _ in timed)
    among = [index for index, own in enumerate(keyed) if own & nodes]
    index, warnings = choose_take(document.source, listed, wanted, among)
    names = {each + 1: listed[each][0] for each in among}
    if index is None or index not in among:
        return None, [], [], names
    return *timed[index], warnings, names


def _curves(document: Document, take: Json | None) -> Curves:
    channels = channels_of(document, take) if take else {}
    return {key: read_curve(document, sampler, key[1]) for key, sampler in channels.items()}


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


def _vrm_bones(document: Document) -> dict[str, int]:
    """A VRM file says which node is which bone."""
    extensions = document.tree.get("extensions", {})
    for name in ("VRMC_vrm_animation", "VRMC_vrm", "VRM"):
        if listed := extensions.get(name, {}).get("humanoid", {}).get("humanBones"):
            bones = {entry["bone"]: entry for entry in listed} if name == "VRM" else listed
            return {key: own["node"] for key, own in bones.items() if own.get("node", -1) >= 0}
    return {}
