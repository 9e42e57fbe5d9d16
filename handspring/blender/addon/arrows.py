"""An arrow in the 3D view for each hit that is near the current frame."""

import bpy
import gpu
from gpu_extras.batch import batch_for_shader

from .settings import active_armature, markers_of

_NEAR_FRAMES, _METRES_PER_IMPULSE = 5, 0.015
_YELLOW = 1.0, 0.8, 0.1, 1.0
_handles: list[object] = []


def show() -> None:
    _handles.append(bpy.types.SpaceView3D.draw_handler_add(_draw, (), "WINDOW", "POST_VIEW"))


def hide() -> None:
    bpy.types.SpaceView3D.draw_handler_remove(_handles.pop(), "WINDOW")


def _draw() -> None:
    context, ends = bpy.context, []
    scene, armature = context.scene, active_armature(context)
    if not (armature and context.space_data.overlay.show_overlays):
        return
    for marker in markers_of(scene, armature, "HIT"):
        cue, bone = marker.handspring, armature.pose.bones.get(marker.handspring.bone)
        if bone and abs(marker.frame - scene.frame_current) <= _NEAR_FRAMES:
            tip = armature.matrix_world @ bone.center
            shaft = cue.impulse * _METRES_PER_IMPULSE / scene.unit_settings.scale_length
            barb = shaft.cross(context.region_data.view_matrix[2].xyz).normalized() * shaft.length
            for tail in (shaft, shaft / 4 + barb / 10, shaft / 4 - barb / 10):
                ends += [tip, tip - tail]
    if ends:
        shader = gpu.shader.from_builtin("POLYLINE_UNIFORM_COLOR")
        shader.uniform_float("viewportSize", gpu.state.viewport_get()[2:])
        shader.uniform_float("lineWidth", 4)
        shader.uniform_float("color", _YELLOW)
        batch_for_shader(shader, "LINES", {"pos": ends}).draw(shader)
