"""A program that reads FBX from standard input with ufbx, and writes a .glb to standard output.

Its arguments are the file's name, for messages, and perhaps a take. The result is in the FBX
file's own units and axes, which its `asset.extras` state.

It is a program of its own because ufbx's Python binding (up to 0.0.8 at least) counts one reference
too few for each element that it hands out, and crashes once Python frees one. So every list of
elements goes through `kept`, and the process ends without freeing anything.
"""

import gc
import os
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import ufbx

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.formats.animations import choose_take
from handspring.motion.formats.fbx.meshes import Meshes, kept
from handspring.motion.formats.gltf.document import Document, Json
from handspring.motion.formats.gltf.nodes import MAX_NODES
from handspring.motion.formats.source_motion import MAX_DEPTH, check_length

_PATHS = {"translation": slice(0, 3), "rotation": slice(3, 7), "scale": slice(7, 10)}
_USUAL_RATE = 30
_STILL = 0.01  # degrees, or the file's units


class _Take(NamedTuple):
    stack: Any
    animated: set[int]
    """The ids of the elements that have keys."""
    start: float
    end: float


def convert(content: bytes, source: str, wanted: str | None = None) -> Document:
    (scene,) = kept([_load(content, source)])
    document, nodes = Document(source), kept(scene.nodes)
    if len(nodes) > MAX_NODES:
        raise InputError(f"{source}: has over {MAX_NODES:,} nodes. Export one character.")
    # ufbx adds a root above the file's own nodes, and it comes first.
    for node in nodes[1:]:
        numbers = _numbers(node.local_transform)
        entry: Json = {"name": node.name} | {path: numbers[at] for path, at in _PATHS.items()}
        children = [child.typed_id - 1 for child in kept(node.children)]
        document.add("nodes", entry | ({"children": children} if children else {}))
    document.scene().extend(child.typed_id - 1 for child in kept(nodes[0].children))

    rate = scene.settings.frames_per_second
    frame_time = 1 / (rate if rate > 0 else _USUAL_RATE)
    takes = _takes(scene, nodes, frame_time)
    index, warnings = choose_take(source, [(t.stack.name, t.end - t.start) for t in takes], wanted)
    if index is not None:
        _add_take(document, nodes, takes[index], frame_time)
    losses = Meshes(document, nodes).add_all()

    axis, is_negative = divmod(int(scene.settings.axes.up) % 6, 2)
    document.tree["asset"]["extras"] = {
        "frame_time": frame_time,
        "up": (np.eye(3)[axis] * (-1) ** is_negative).tolist(),
        "metres": scene.settings.unit_meters,
        "warnings": warnings,
        "takes": [take.stack.name for take in takes],
        "losses": losses,
    }
    return document


def _load(content: bytes, source: str) -> Any:
    try:
        return ufbx.load_memory(
            content,
            file_format=ufbx.FileFormat.FBX,
            node_depth_limit=MAX_DEPTH,
            inherit_mode_handling=ufbx.InheritModeHandling.COMPENSATE,
            generate_missing_normals=True,
        )
    except ufbx.UfbxError as error:
        raise InputError(
            f"{source}: not a whole FBX file ({str(error)[:80]}). Export the file again."
        ) from None


def _takes(scene: Any, nodes: list[Any], frame_time: float) -> list[_Take]:
    """Those that have keys. Mixamo adds one that has none."""
    keyed = [(stack, props) for stack in kept(scene.anim_stacks) if (props := _keyed(stack))]
    # A camera, a light or a lone target often has keys for far longer than the performer has.
    scenery = {
        node.element_id
        for node in nodes[1:]
        if node.camera or node.light or (node.node_depth == 1 and not len(node.children))
    }
    curves = [_changing(p for p in own if p.element.element_id not in scenery) for _, own in keyed]
    stated = [(stack.time_begin, stack.time_end) for stack, _ in keyed]
    extents = [_extent(own) if own else span for own, span in zip(curves, stated, strict=True)]
    takes = []
    for (stack, props), own, span, extent in zip(keyed, curves, stated, extents, strict=True):
        # The span that a take states is often that of a stale timeline. It is believed if it fits
        # the keys, or if it is one of several that cut takes out of the same keys.
        cuts = {other for other, keys in zip(stated, extents, strict=True) if keys == extent}
        is_cut = (
            len(cuts) > 1 and extent[0] - frame_time < span[0] < span[1] < extent[1] + frame_time
        )
        fits = span[1] - span[0] <= 2 * (extent[1] - extent[0]) and not any(
            _moves_outside(curve, span[0] - frame_time / 2, span[1] + frame_time / 2)
            for curve in own
        )
        animated = {prop.element.element_id for prop in props}
        takes.append(_Take(stack, animated, *(span if is_cut or fits else extent)))
    return takes


def _keyed(stack: Any) -> list[Any]:
    """The positions, rotations and scales that have keys in a take."""
    props = (prop for layer in kept(stack.layers) for prop in kept(layer.anim_props))
    return [prop for prop in props if prop.prop_name.startswith("Lcl ")]


def _changing(props: Iterable[Any]) -> list[Any]:
    curves = (c for value in kept(prop.anim_value for prop in props) for c in kept(value.curves))
    return [curve for curve in curves if curve and curve.max_value - curve.min_value > _STILL]


def _extent(curves: list[Any]) -> tuple[float, float]:
    return min(curve.min_time for curve in curves), max(curve.max_time for curve in curves)


def _moves_outside(curve: Any, start: float, end: float) -> bool:
    if start <= curve.min_time and curve.max_time <= end:
        return False
    return any(
        abs(key.value - curve.evaluate(min(max(key.time, start), end), 0)) > _STILL
        for key in curve.keyframes
    )


def _add_take(document: Document, nodes: list[Any], take: _Take, frame_time: float) -> None:
    moving = [n for n in nodes[1:] if n.element_id in take.animated or n.is_scale_helper]
    frames = max(round((take.end - take.start) / frame_time), 0) + 1
    check_length(document.source, frames, len(moving))
    times = frame_time * np.arange(frames)
    clock = document.add_values(times[:, None])
    channels: list[Json] = []
    samplers: list[Json] = []
    anim, moments = take.stack.anim, (take.start + times).tolist()
    for node in moving:
        rows = np.array([_numbers(ufbx.evaluate_transform(anim, node, t)) for t in moments])
        rows[:, _PATHS["rotation"]] = rotations.keep_sign(rows[:, _PATHS["rotation"]])
        at_rest = np.isclose(rows, _numbers(node.local_transform), atol=1e-6)
        for path, at in _PATHS.items():
            if path == "rotation" or not at_rest[:, at].all():
                target = {"node": node.typed_id - 1, "path": path}
                channels.append({"sampler": len(samplers), "target": target})
                samplers.append({"input": clock, "output": document.add_values(rows[:, at])})
    name = take.stack.name
    document.add("animations", {"name": name, "channels": channels, "samplers": samplers})


def _numbers(transform: Any) -> list[float]:
    rotation = (min(max(value, -1.0), 1.0) for value in transform.rotation)  # glTF allows no more
    return [*transform.translation, *rotation, *transform.scale]


def main() -> None:
    gc.disable()
    try:
        sys.stdout.buffer.write(convert(sys.stdin.buffer.read(), *sys.argv[1:]).glb())
        sys.stdout.flush()
    except InputError as error:
        sys.stderr.buffer.write(" ".join(str(error).split("\n")).encode())
        sys.stderr.flush()
        os._exit(2)
    os._exit(0)


if __name__ == "__main__":
    main()
