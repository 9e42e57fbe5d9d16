"""The Handspring tab of the 3D view's sidebar."""

import textwrap

from bpy.types import Context, Panel, UILayout

from . import actions
from .job import frames_of
from .operators import Simulate
from .process import NOT_INSTALLED, find_program
from .settings import active_armature, chosen_armature, markers_of

_LETTER_PIXELS, _MARGIN_PIXELS = 6.2, 55


def _paragraph(layout: UILayout, context: Context, text: str) -> None:
    """Blender's labels do not wrap."""
    pixels = context.region.width / context.preferences.system.ui_scale - _MARGIN_PIXELS
    column = layout.column(align=True)
    column.scale_y = 0.8
    for line in textwrap.wrap(text, max(int(pixels / _LETTER_PIXELS), 10)):
        column.label(text=line)


class InSidebar(Panel):
    bl_space_type, bl_region_type, bl_category = "VIEW_3D", "UI", "Handspring"


class Main(InSidebar):
    bl_idname, bl_label = "HANDSPRING_PT_main", "Handspring"

    def draw(self, context: Context) -> None:
        layout, armature = self.layout, active_armature(context)
        if Simulate.steps:
            layout.progress(factor=Simulate.status.share, text=Simulate.status.stage)
            if Simulate.status.is_waiting:
                layout.operator("handspring.cancel", icon="X")
            else:
                layout.label(text="Press Esc to cancel.")
        elif not find_program():
            _paragraph(box := layout.box(), context, NOT_INSTALLED)
            box.prop(context.preferences.addons[__package__].preferences, "program", text="")
        elif not armature:
            layout.label(text="Select an armature.")
        else:
            row = layout.row()
            row.scale_y = 1.6
            row.operator("handspring.simulate", icon="PHYSICS")
            if Simulate.problem:
                (box := layout.box()).alert = True
                _paragraph(box, context, Simulate.problem)
        if armature:
            settings, (_, chosen) = armature.handspring, frames_of(armature, context.scene)
            layout.prop(settings, "use_range")
            if settings.use_range:
                row = layout.row(align=True)
                row.prop(settings, "frame_start")
                row.prop(settings, "frame_end")
            else:
                layout.label(text=f"Frames {chosen.start} to {chosen.stop - 1}")


class Section(InSidebar):
    bl_parent_id = Main.bl_idname

    @classmethod
    def poll(cls, context: Context) -> bool:
        return active_armature(context) is not None


class Result(Section):
    bl_idname, bl_label = "HANDSPRING_PT_result", "Latest Take"

    @classmethod
    def poll(cls, context: Context) -> bool:
        armature = active_armature(context)
        return armature is not None and actions.is_take(actions.active(armature))

    def draw(self, context: Context) -> None:
        layout, armature = self.layout, chosen_armature(context)
        _paragraph(layout, context, armature.handspring.summary)
        for marker in markers_of(context.scene, armature, "ASSIST"):
            box, cue = layout.box(), marker.handspring
            text = f"Helped in {marker.frame} to {cue.last_frame}"
            jump = box.operator("wm.context_set_int", text=text, icon="KEYTYPE_EXTREME_VEC")
            jump.data_path, jump.value = "scene.frame_current", marker.frame
            _paragraph(box, context, cue.note)
        layout.operator("handspring.play_original", icon="LOOP_BACK")


class Set(Section):
    bl_idname, bl_label = "HANDSPRING_PT_set", "Set"

    def draw(self, context: Context) -> None:
        for index, member in enumerate(chosen_armature(context).handspring.members):
            row = self.layout.row(align=True)
            row.prop(member, "target", text="")
            row.operator("handspring.remove_from_set", text="", icon="REMOVE").index = index
        self.layout.operator("handspring.add_to_set", icon="ADD")


class Cues(Section):
    bl_idname, bl_label = "HANDSPRING_PT_cues", "Hits and Going Limp"

    def draw(self, context: Context) -> None:
        armature, row = chosen_armature(context), self.layout.row(align=True)
        for kind in ("HIT", "LIMP", "RECOVER"):
            row.operator("handspring.add_cue", text=kind.title()).kind = kind
        markers = list(context.scene.timeline_markers)
        for marker in markers_of(context.scene, armature, "HIT", "LIMP", "RECOVER"):
            box, cue = self.layout.box(), marker.handspring
            row = box.row(align=True)
            row.prop(marker, "frame", text=f"{cue.kind.title()} at")
            row.operator("handspring.remove_cue", text="", icon="X").index = markers.index(marker)
            box.prop_search(cue, "bone", armature.data, "bones", text="")
            if cue.kind == "HIT":
                box.row(align=True).prop(cue, "impulse", text="")
            else:
                box.prop(cue, "seconds")


class Physics(Section):
    bl_idname, bl_label = "HANDSPRING_PT_physics", "Physics"
    bl_options = {"DEFAULT_CLOSED"}  # noqa: RUF012

    def draw(self, context: Context) -> None:
        for name in ("body", "assist", "strength", "mass", "gravity"):
            self.layout.prop(chosen_armature(context).handspring, name)


CLASSES = Main, Result, Set, Cues, Physics
