"""A script that converts a .glb file to .fbx. It runs inside Blender, where Handspring is not.

After `--` come the .glb, its frame rate and the .fbx. With none, it only checks this Blender.
"""

import json
import math
import struct
import sys
from pathlib import Path
from typing import Any

import bpy

_OLDEST = 4, 2


def convert(source: str, rate: str, result: str) -> None:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene = bpy.context.scene
    scene.render.fps = round(float(rate))
    scene.render.fps_base = scene.render.fps / float(rate)
    # These settings keep each bone's axes and rest pose as the file has them.
    bpy.ops.import_scene.gltf(
        filepath=source,
        bone_heuristic="BLENDER",
        guess_original_bind_pose=False,
        disable_bone_shape=True,
    )
    name, start, end = _take(Path(source).read_bytes())
    scene.name = name  # which FBX takes for the name of the animation
    for action in bpy.data.actions:
        for curve in _curves(action):
            for key in curve.keyframe_points:
                key.co.x -= start * float(rate)
            curve.update()
    scene.frame_start, scene.frame_end = 0, round((end - start) * float(rate))
    # The file's unit is the rig's, be that metres or centimetres, so an engine sees a scale of 1.
    armatures = [item for item in scene.objects if item.type == "ARMATURE"]
    in_metres = all(item.matrix_world.median_scale > 0.1 for item in armatures)
    _steady_angles()
    bpy.ops.export_scene.fbx(
        filepath=result,
        apply_scale_options="FBX_SCALE_ALL" if in_metres else "FBX_SCALE_NONE",
        use_mesh_modifiers=False,
        mesh_smooth_type="FACE",
        add_leaf_bones=False,
        bake_anim_use_nla_strips=False,
        bake_anim_use_all_actions=False,
        bake_anim_simplify_factor=0,
        path_mode="COPY",
        embed_textures=True,
    )


def _steady_angles() -> None:
    """Near gimbal lock, the exporter's X and Z angles have rounding errors that do not cancel.

    A limb is then millimetres out. So X is found again, as what remains after Y and Z.
    """
    from io_scene_fbx.fbx_utils import ObjectWrapper

    transform = ObjectWrapper.fbx_object_tx

    def steadied(*arguments: Any, **keywords: Any) -> Any:
        found = transform(*arguments, **keywords)
        angles, wanted = found[1], found[4]
        remainder = angles.to_matrix().transposed() @ wanted
        angles.x += math.atan2(remainder[2][1], remainder[1][1])
        return found

    ObjectWrapper.fbx_object_tx = steadied


def _take(glb: bytes) -> tuple[str, float, float]:
    """The name of the file's one animation, and its first and last second."""
    (size,) = struct.unpack_from("<I", glb, 12)
    tree = json.loads(glb[20 : 20 + size])
    (take,) = tree["animations"]
    clock = tree["accessors"][take["samplers"][0]["input"]]
    return str(take["name"]), clock["min"][0], clock["max"][0]


def _curves(action: bpy.types.Action) -> list[bpy.types.FCurve]:
    if bpy.app.version < (4, 4):
        return list(action.fcurves)
    strips = (strip for layer in action.layers for strip in layer.strips)
    return [curve for strip in strips for bag in strip.channelbags for curve in bag.fcurves]


if __name__ == "__main__":
    if bpy.app.version < _OLDEST:
        raise RuntimeError(f"it is Blender {bpy.app.version_string}")
    if arguments := sys.argv[sys.argv.index("--") + 1 :]:
        convert(*arguments)
