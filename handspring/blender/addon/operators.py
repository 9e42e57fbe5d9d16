"""The add-on's buttons."""

import time
from collections.abc import Generator
from typing import ClassVar

import bpy
from bpy.props import EnumProperty, IntProperty
from bpy.types import Context, Event, Operator
from mathutils import Vector

from . import actions
from .job import Job, Status
from .process import Refusal
from .settings import active_armature, add_marker, chosen_armature

_TICK_SECONDS, _WORK_SECONDS = 0.02, 0.04
_SHOVE = 40  # N s


class OnArmature(Operator):
    bl_options: ClassVar = {"UNDO"}

    @classmethod
    def poll(cls, context: Context) -> bool:
        cls.poll_message_set("Select an armature")
        return active_armature(context) is not None


class Simulate(OnArmature):
    """Have a simulated body perform the animation, and keep the result as a new action"""

    bl_idname, bl_label = "handspring.simulate", "Simulate"
    steps: ClassVar[Generator[Status, None, None] | None] = None
    """Those of the one job that is running."""
    status: ClassVar[Status] = Status("")
    problem: ClassVar[str] = ""
    """Why the latest job gave no take."""

    @classmethod
    def abandon(cls) -> None:
        steps, cls.steps = cls.steps, None
        if steps:
            steps.close()

    def execute(self, context: Context) -> set[str]:
        """For a script, which gets control back when the take is ready."""
        try:
            result = self._begin(context)
            while not result:
                time.sleep(_TICK_SECONDS * self.status.is_waiting)
                result = self._advance()
        except KeyboardInterrupt:
            self.abandon()
            raise
        return result

    def invoke(self, context: Context, event: Event) -> set[str]:
        if result := self._begin(context):
            return result
        if context.screen.is_animation_playing:
            bpy.ops.screen.animation_cancel(restore_frame=False)
        self._timer = context.window_manager.event_timer_add(_TICK_SECONDS, window=context.window)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: Context, event: Event) -> set[str]:
        before = self.status
        if (
            event.type == "ESC"
            and event.value == "PRESS"
            and not context.screen.is_animation_playing
        ):
            self.abandon()
        result = {"CANCELLED"} if self.steps is not self._steps else None
        try:
            result = result or (self._advance() if event.type == "TIMER" else None)
        finally:
            if self.steps is not self._steps:
                self.cancel(context)
        if result:
            return result
        if self.status != before:
            text = f"Handspring: {self.status.stage}, {self.status.share:.0%}. Esc cancels."
            _show(context, text)
        # While the job holds Blender's data, a click or a key could pull that from under it.
        return {"PASS_THROUGH" if self.status.is_waiting else "RUNNING_MODAL"}

    def cancel(self, context: Context) -> None:
        """Blender also calls this before it opens another file, or quits."""
        if self.steps is self._steps:
            self.abandon()
        context.window_manager.event_timer_remove(self._timer)
        _show(context, None)

    def _begin(self, context: Context) -> set[str] | None:
        """Returns the operator's result, unless there is work to do."""
        if self.steps:
            return self._refuse("A simulation is running already.")
        try:
            self._job = Job(chosen_armature(context), context.scene)
        except Refusal as error:
            return self._refuse(str(error))
        Simulate.steps = self._steps = self._job.steps()
        Simulate.status, Simulate.problem = Status("Starting"), ""
        return None

    def _advance(self) -> set[str] | None:
        """Works for a moment. Returns the operator's result, unless there is more to do."""
        deadline, Simulate.steps = time.monotonic() + _WORK_SECONDS, None
        try:
            for Simulate.status in self._steps:
                if self.status.is_waiting or time.monotonic() > deadline:
                    Simulate.steps = self._steps
                    return None
        except Refusal as error:
            return self._refuse(str(error))
        for warning in self._job.warnings:
            self.report({"WARNING"}, warning)
        return {"FINISHED"}

    def _refuse(self, problem: str) -> set[str]:
        Simulate.problem = problem
        self.report({"ERROR"}, problem)
        return {"CANCELLED"}


def _show(context: Context, text: str | None) -> None:
    if context.workspace:
        context.workspace.status_text_set(text)
    for window in context.window_manager.windows:
        for area in window.screen.areas:
            for region in area.regions:
                if region.type == "UI" or text is None:
                    region.tag_redraw()


class Cancel(Operator):
    """Stop the simulation, and leave the file as it was"""

    bl_idname, bl_label = "handspring.cancel", "Cancel"

    def execute(self, context: Context) -> set[str]:
        Simulate.abandon()
        return {"FINISHED"}


class PlayOriginal(OnArmature):
    """Go back to the action that this take was made from. The take stays among the actions"""

    bl_idname, bl_label = "handspring.play_original", "Back to the Original"

    def execute(self, context: Context) -> set[str]:
        armature = chosen_armature(context)
        actions.play(armature, actions.original(armature))
        return {"FINISHED"}


class AddToSet(OnArmature):
    """Make the other selected objects solid. Select them first, and the armature last"""

    bl_idname, bl_label = "handspring.add_to_set", "Add Selected Objects"

    def execute(self, context: Context) -> set[str]:
        armature = chosen_armature(context)
        members = armature.handspring.members
        known = [armature, *(member.target for member in members)]
        selected = (item for item in context.selected_objects if item.find_armature() != armature)
        fresh = [item for item in selected if item not in known]
        for item in fresh or [None]:  # with nothing selected, the row is for picking an object
            members.add().target = item
        return {"FINISHED"}


class RemoveFromSet(OnArmature):
    """Take this object out of the set"""

    bl_idname, bl_label = "handspring.remove_from_set", "Remove from the Set"
    index: IntProperty()

    def execute(self, context: Context) -> set[str]:
        chosen_armature(context).handspring.members.remove(self.index)
        return {"FINISHED"}


class AddCue(OnArmature):
    """Put a marker on the timeline at this frame. Drag the marker to change its time"""

    bl_idname, bl_label = "handspring.add_cue", "Add a Cue"
    kind: EnumProperty(items=[(kind, kind.title(), "") for kind in ("HIT", "LIMP", "RECOVER")])

    def execute(self, context: Context) -> set[str]:
        armature, scene = chosen_armature(context), context.scene
        cue = add_marker(scene, armature, self.kind, self.kind.title(), scene.frame_current)
        if self.kind == "HIT" and armature.pose.bones:
            # A new hit pushes the active bone, or else the middle of the body, away from the view.
            bones = [bone for bone in armature.pose.bones if bone.bone.use_deform]
            bones = bones or list(armature.pose.bones)
            middle = sum((bone.center for bone in bones), Vector()) / len(bones)
            nearest = min(bones, key=lambda bone: (bone.center - middle).length)
            cue.bone = (context.active_pose_bone or nearest).name
            view = getattr(context.space_data, "region_3d", None)
            away = view.view_rotation @ Vector((0, 0, -1)) if view else Vector()
            away = away.xy.to_3d().normalized() if away.xy.length > 0.1 else Vector((0, 1, 0))
            cue.impulse = [round(part) for part in _SHOVE * away]
        return {"FINISHED"}


class RemoveCue(Operator):
    """Remove this marker from the timeline"""

    bl_idname, bl_label = "handspring.remove_cue", "Remove the Cue"
    bl_options: ClassVar = {"UNDO"}
    index: IntProperty()

    def execute(self, context: Context) -> set[str]:
        markers = context.scene.timeline_markers
        markers.remove(markers[self.index])
        return {"FINISHED"}


CLASSES = Simulate, Cancel, PlayOriginal, AddToSet, RemoveFromSet, AddCue, RemoveCue
