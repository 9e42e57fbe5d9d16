"""A set as a glTF or OBJ file, which `reading` reads back."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy

from handspring.motion import rotations
from handspring.motion.formats.gltf.document import VERTICES, Document, Json
from handspring.motion.sets.props import Prop, area_vectors
from handspring.motion.sets.space import Space

_MARK = "handspring_set"


class Track(NamedTuple):
    """Where a prop's body is in each frame of a take."""

    times: np.ndarray
    places: np.ndarray
    turns: np.ndarray
    """[frames, 3, 3]"""


def write_set(props: Sequence[Prop], tracks: Mapping[str, Track], space: Space, path: Path) -> None:
    """The props that move have `tracks`, by name, and are written where they start."""
    if path.suffix.lower() == ".glb":
        add_set(document := Document(str(path)), props, tracks, space)
        path.write_bytes(document.glb())
        return
    lines, count = [], 1
    for prop in props:
        points = _surface(prop, tracks.get(prop.name), space).reshape(-1, 3)
        lines += [f"o {prop.name}", *("v {:.9g} {:.9g} {:.9g}".format(*point) for point in points)]
        lines += [f"f {at} {at + 1} {at + 2}" for at in range(count, count + len(points), 3)]
        count += len(points)
    path.write_text("\n".join([*lines, ""]), encoding="utf-8")


def add_set(
    document: Document,
    props: Sequence[Prop],
    tracks: Mapping[str, Track],
    space: Space,
    are_its_own: bool = False,
) -> None:
    """Adds one node with all the props, in place of any that an earlier take added.

    If the file has an animation, the props that move join it. If they `are_its_own` meshes, only
    those are replaced.
    """
    scene, children = document.scene(), []
    if are_its_own:
        props = [prop for prop in props if prop.name in tracks]
        for own in document.tree["nodes"]:
            if own.get("name") in tracks and "skin" not in own:
                own.pop("mesh", None)
    else:
        scene[:] = [top for top in scene if document.item("nodes", top).get("extras") != {_MARK: 1}]
    for prop in props:
        surface = _surface(prop, track := tracks.get(prop.name), space)
        origin = surface.mean(axis=(0, 1))
        node: Json = {"name": prop.name, "translation": origin.tolist()}
        node["mesh"] = _add_mesh(document, prop, surface - origin)
        extras = {"mass": prop.mass, "held_by": prop.holder}
        node |= {"extras": {key: own for key, own in extras.items() if own}} if prop.mass else {}
        children.append(document.add("nodes", node))
        if track and document.tree.get("animations"):
            _animate(document, children[-1], track, space, origin)
    if children:
        top = {"name": "Set", "children": children, "extras": {_MARK: 1}}
        scene.append(document.add("nodes", top))


def _surface(prop: Prop, track: Track | None, space: Space) -> np.ndarray:
    triangles = prop.triangles()
    if track:
        triangles = (triangles - prop.origin) @ track.turns[0].T + track.places[0]
    return space.to_file(triangles)


def _add_mesh(document: Document, prop: Prop, triangles: np.ndarray) -> int:
    triangles = triangles[rotations.length(area_vectors(triangles)) > 0]
    normals = rotations.normalize(area_vectors(triangles)).repeat(3, axis=0)
    arrays = {"POSITION": triangles.reshape(-1, 3), "NORMAL": normals}
    paint = {"baseColorFactor": [*prop.color, 1], "metallicFactor": 0}
    primitive = {
        "attributes": {key: document.add_values(own, VERTICES) for key, own in arrays.items()},
        "material": document.add("materials", {"pbrMetallicRoughness": paint}),
    }
    return document.add("meshes", {"name": prop.name, "primitives": [primitive]})


def _animate(document: Document, node: int, track: Track, space: Space, origin: np.ndarray) -> None:
    take, turns = document.tree["animations"][0], track.turns @ track.turns[0].T
    start = min(document.values(sampler["input"])[0, 0] for sampler in take["samplers"])
    places = space.to_file(track.places + turns @ (space.to_take(origin) - track.places[0]))
    turns = np.linalg.inv(space.matrix) @ turns @ space.matrix
    quats = rotations.keep_sign(scipy.spatial.transform.Rotation.from_matrix(turns).as_quat())
    clock = document.add_values(start + track.times[:, None])
    for path, values in ("translation", places), ("rotation", quats):
        target = {"node": node, "path": path}
        take["channels"].append({"sampler": len(take["samplers"]), "target": target})
        take["samplers"].append({"input": clock, "output": document.add_values(values)})
