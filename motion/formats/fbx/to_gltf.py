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
from typing import Any

import numpy as np
import ufbx

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.formats.animations import choose_take
from handspring.motion.formats.fbx.meshes import Meshes, kept
from handspring.motion.formats.gltf.document import Document, Json
from handspring.motion.formats.gltf.skeleton import MAX_NODES
from handspring.motion.formats.source_motion import MAX_DEPTH, check_length

_PATHS = {"translation": slice(0, 3), "rotation": slice(3, 7), "scale": slice(7, 10)}
_USUAL_RATE = 30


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
    stacks = [(stack, _animated(stack)) for stack in kept(scene.anim_stacks)]
    stacks = [(stack, animated) for stack, animated in stacks if animated]
    listed = [(stack.name, stack.time_end - stack.time_begin) for stack, _ in stacks]
    index, warnings = choose_take(source, listed, wanted)
    if index is not None:
        _add_take(document, nodes, *stacks[index], frame_time)
    Meshes(document, nodes).add_all()

    axis, is_negative = divmod(int(scene.settings.axes.up) % 6, 2)
    document.tree["asset"]["extras"] = {
        "frame_time": frame_time,
        "up": (np.eye(3)[axis] * (-1) ** is_negative).tolist(),
        "metres": scene.settings.unit_meters,
        "warnings": warnings,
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


def _animated(stack: Any) -> set[int]:
    """The ids of the elements that have keys in a take. Mixamo adds a take that has none."""
    return {
        prop.element.element_id
        for layer in kept(stack.layers)
        for prop in kept(layer.anim_props)
        if prop.prop_name.startswith("Lcl ")
    }


def _add_take(
    document: Document, nodes: list[Any], stack: Any, animated: set[int], frame_time: float
) -> None:
    moving = [n for n in nodes[1:] if n.element_id in animated or n.is_scale_helper]
    frames = max(round((stack.time_end - stack.time_begin) / frame_time), 0) + 1
    check_length(document.source, frames, len(moving))
    times = frame_time * np.arange(frames)
    clock = document.add_values(times[:, None])
    channels: list[Json] = []
    samplers: list[Json] = []
    anim, moments = stack.anim, (stack.time_begin + times).tolist()
    for node in moving:
        rows = np.array([_numbers(ufbx.evaluate_transform(anim, node, t)) for t in moments])
        rows[:, _PATHS["rotation"]] = rotations.keep_sign(rows[:, _PATHS["rotation"]])
        at_rest = np.isclose(rows, _numbers(node.local_transform), atol=1e-6)
        for path, at in _PATHS.items():
            if path == "rotation" or not at_rest[:, at].all():
                target = {"node": node.typed_id - 1, "path": path}
                channels.append({"sampler": len(samplers), "target": target})
                samplers.append({"input": clock, "output": document.add_values(rows[:, at])})
    document.add("animations", {"name": stack.name, "channels": channels, "samplers": samplers})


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
