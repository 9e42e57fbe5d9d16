"""Rigs with the hierarchies and proportions that animators give them, and glTF files of them."""

import base64
import json
from dataclasses import replace

import numpy as np

from handspring.motion import rotations
from handspring.motion.formats.bvh import parse_bvh
from handspring.motion.formats.gltf.document import Document
from handspring.motion.formats.source_motion import Poses
from tests.bvh_rigs import Style, make_bvh

UNREAL = Style("unreal", unit=1, extras=True, dummy_root=True)


def rig_motion(qpos, humanoid, style=UNREAL):
    return replace(parse_bvh(make_bvh(qpos, humanoid, style), "rig"), channels=None)


def rehung(motion, names, parent=0):
    """The same poses, with the named bones under another parent."""
    listed = zip(motion.names, motion.parents, strict=True)
    return replace(motion, parents=[parent if name in names else own for name, own in listed])


def edited(motion, name, shift=(0, 0, 0), turns=rotations.IDENTITY, at_rest=False):
    """With one bone moved in its parent's frame, and turned in its own by `turns` [F, 4]."""
    bone = motion.names.index(name)

    def edit(poses, turn):
        shifts, quats = (
            np.stack(v, 1) for v in zip(*poses.in_parents(motion.parents), strict=True)
        )
        shifts[:, bone] += shift
        quats[:, bone] = rotations.multiply(quats[:, bone], turn)
        return Poses.from_local(motion.parents, shifts, quats)

    rest = edit(motion.rest, turns if at_rest else rotations.IDENTITY)
    return replace(motion, rest=rest, poses=edit(motion.poses, turns))


def local_turns(motion, name):
    return [*motion.poses.in_parents(motion.parents)][motion.names.index(name)][1]


def add_rig(document, motion, skin=True, keyed=None, name="take"):
    """Adds the bones, and a take with keys for those named in `keyed`, or for all of them."""
    first, tree = len(document.tree.get("nodes", [])), document.tree
    clock = document.add_values(motion.frame_time * np.arange(len(motion.poses.pos))[:, None])
    take = {"name": name, "channels": [], "samplers": []}
    rests, moves = (own.in_parents(motion.parents) for own in (motion.rest, motion.poses))
    for bone, (rest, move) in enumerate(zip(rests, moves, strict=True)):
        node = {"name": motion.names[bone], "children": [first + c for c in motion.children[bone]]}
        for path, at_rest, values in zip(("translation", "rotation"), rest, move, strict=True):
            node[path] = np.roll(at_rest[0], -(path == "rotation")).tolist()
            if keyed is None or motion.names[bone] in keyed:
                output = document.add_values(np.roll(values, -(path == "rotation"), axis=1))
                target = {"node": first + bone, "path": path}
                take["channels"].append({"sampler": len(take["samplers"]), "target": target})
                take["samplers"].append({"input": clock, "output": output})
        document.add("nodes", node)
    document.scene().append(first)
    if take["channels"]:
        document.add("animations", take)
    if skin:
        document.add("skins", {"joints": list(range(first, len(tree["nodes"])))})
    return document


def gltf_of(motion, **options):
    return add_rig(Document("rig"), motion, **options)


def save_gltf(document, path):
    uri = "data:application/octet-stream;base64," + base64.b64encode(document.data).decode()
    buffers = [{"uri": uri, "byteLength": len(document.data)}]
    path.write_text(json.dumps(document.tree | {"buffers": buffers}))
    return path
