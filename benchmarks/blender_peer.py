"""Imports a .bvh, .glb or .fbx into Blender, and writes where each bone is in every frame, as JSON.

    PYTHON benchmarks/blender_peer.py FILE FRAMES_PER_SECOND OUT.json

It needs only `bpy`, which pins its own NumPy and so belongs in an environment of its own.
"""

import json
import sys
from pathlib import Path

import bpy


def main(path: str, rate: str, output: str) -> None:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene = bpy.context.scene
    scene.render.fps = round(float(rate))
    scene.render.fps_base = scene.render.fps / float(rate)
    if path.endswith(".bvh"):
        bpy.ops.import_anim.bvh(filepath=path)
    elif path.endswith(".fbx"):
        bpy.ops.import_scene.fbx(filepath=path)
    else:
        bpy.ops.import_scene.gltf(filepath=path)
    ranges = [action.frame_range for action in bpy.data.actions]
    first, last = min(own[0] for own in ranges), max(own[1] for own in ranges)
    tracks: dict[str, list[list[float]]] = {}
    for step in range(round(last - first) + 1):
        whole, part = divmod(first + step, 1)
        scene.frame_set(int(whole), subframe=part)
        for armature in (item for item in scene.objects if item.type == "ARMATURE"):
            for bone in armature.pose.bones:
                tracks.setdefault(bone.name, []).append(list(armature.matrix_world @ bone.head))
    Path(output).write_text(json.dumps(tracks))


if __name__ == "__main__":
    main(*sys.argv[1:])
