"""Handspring in Blender. It imports nothing of Handspring's, and runs it as another process.

`job` does the work in short steps: `rig` and `meshes` read the scene, `gltf` writes it, `process`
runs the command, `baking` turns the result into keys, and `actions` makes them an action.
"""

import bpy

from . import actions, arrows, operators, panels, settings

_CLASSES = (*settings.CLASSES, *operators.CLASSES, *panels.CLASSES)
_BEFORE_EVALUATION = bpy.app.handlers.depsgraph_update_pre, bpy.app.handlers.frame_change_pre


def register() -> None:
    for each in _CLASSES:
        bpy.utils.register_class(each)
    bpy.types.Object.handspring = bpy.props.PointerProperty(type=settings.Settings)
    bpy.types.TimelineMarker.handspring = bpy.props.PointerProperty(type=settings.Cue)
    for handlers in _BEFORE_EVALUATION:
        handlers.append(actions.follow_scene)
    arrows.show()


def unregister() -> None:
    operators.Simulate.abandon()
    arrows.hide()
    for handlers in _BEFORE_EVALUATION:
        handlers.remove(actions.follow_scene)
    del bpy.types.Object.handspring, bpy.types.TimelineMarker.handspring
    for each in reversed(_CLASSES):
        bpy.utils.unregister_class(each)
