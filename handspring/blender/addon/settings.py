"""What the user chooses, all of which is saved in the .blend file but the path of the program."""

import bpy
from bpy.props import (
    BoolProperty,
    CollectionProperty,
    EnumProperty,
    FloatProperty,
    FloatVectorProperty,
    IntProperty,
    PointerProperty,
    StringProperty,
)
from bpy.types import Context, Object, Scene, TimelineMarker

EARTH_GRAVITY = 9.81


class Preferences(bpy.types.AddonPreferences):
    bl_idname = __package__
    program: StringProperty(
        name="Handspring",
        description="The handspring program. Leave this empty to use the one that built the "
        "add-on, or the one on PATH",
        subtype="FILE_PATH",
    )

    def draw(self, context: Context) -> None:
        self.layout.prop(self, "program")


class Member(bpy.types.PropertyGroup):
    """An object of the set."""

    target: PointerProperty(type=Object, name="Object")


class Settings(bpy.types.PropertyGroup):
    """An armature's."""

    use_range: BoolProperty(
        name="Only Some Frames",
        description="Simulate only these frames, and blend them into the rest of the action",
        update=lambda self, context: self.offer_range(context.scene),
    )
    frame_start: IntProperty(name="Start", description="The first frame to simulate", options=set())
    frame_end: IntProperty(name="End", description="The last frame to simulate", options=set())
    body: EnumProperty(
        name="Body",
        description="What the physics runs on",
        options=set(),
        items=[
            ("auto", "Automatic", "Let Handspring choose"),
            ("rig", "From the Rig", "A body that is built from this armature and its mesh"),
            ("humanoid", "Humanoid", "Handspring's own body, for people only"),
        ],
    )
    assist: BoolProperty(
        name="Assist",
        description="Let a force from outside help wherever the motion is impossible without one",
        default=True,
        options=set(),
    )
    strength: FloatProperty(
        name="Strength", description="A multiple of the body's own strength",
        default=1, min=0.1, soft_max=4, max=10, options=set(),
    )  # fmt: skip
    mass: FloatProperty(
        name="Mass", description="A multiple of the body's own mass",
        default=1, min=0.1, soft_max=4, max=10, options=set(),
    )  # fmt: skip
    gravity: FloatProperty(
        name="Gravity", description="In metres per second squared. The Moon's is 1.62",
        default=EARTH_GRAVITY, min=0, soft_max=25, max=50, options=set(),
    )  # fmt: skip
    members: CollectionProperty(type=Member)
    summary: StringProperty(description="How the latest take went")

    def offer_range(self, scene: Scene) -> None:
        if self.frame_start == self.frame_end:
            self.frame_start, self.frame_end = scene.frame_start, scene.frame_end

    def set_objects(self, scene: Scene) -> list[Object]:
        """An object that was deleted from the scene lives on in the list, and does not count."""
        targets = dict.fromkeys(member.target for member in self.members if member.target)
        return [target for target in targets if scene in target.users_scene]


class Cue(bpy.types.PropertyGroup):
    """What a marker on the timeline means to Handspring. Moving the marker moves the cue."""

    kind: EnumProperty(
        items=[
            ("NONE", "None", ""),
            ("HIT", "Hit", "Strike the character"),
            ("LIMP", "Limp", "Turn the muscles off"),
            ("RECOVER", "Recover", "Turn the muscles on again"),
            ("ASSIST", "Assist", "The latest take needed help from here on"),
        ]
    )
    armature: PointerProperty(type=Object)
    bone: StringProperty(
        name="Bone",
        description="The bone that is hit, or that goes limp with all below it. With none, the "
        "whole body goes limp",
    )
    impulse: FloatVectorProperty(
        name="Impulse",
        description="In newton seconds along the world's axes. For a person, 20 is a shove and "
        "150 a tackle",
        subtype="XYZ",
        min=-5000,
        max=5000,
        step=500,
        precision=0,
    )
    seconds: FloatProperty(
        name="Fade", description="The seconds that the change takes", min=0, max=60
    )
    last_frame: IntProperty(description="Where an assist ends")
    note: StringProperty(description="Why an assist was needed")


def markers_of(scene: Scene, armature: Object, *kinds: str) -> list[TimelineMarker]:
    """In the order of their frames."""
    found = (m for m in scene.timeline_markers if m.handspring.armature == armature)
    return sorted((m for m in found if m.handspring.kind in kinds), key=lambda m: m.frame)


def add_marker(scene: Scene, armature: Object, kind: str, name: str, frame: int) -> Cue:
    marker = scene.timeline_markers.new(name, frame=frame)
    marker.select = False
    marker.handspring.kind, marker.handspring.armature = kind, armature
    return marker.handspring


def active_armature(context: Context) -> Object | None:
    """The active object, or the armature that moves it."""
    if (active := context.active_object) is None:
        return None
    return active if active.type == "ARMATURE" else active.find_armature()


def chosen_armature(context: Context) -> Object:
    """The same, for a button or a panel whose `poll` has found that there is one."""
    armature = active_armature(context)
    assert armature
    return armature


CLASSES = Preferences, Member, Settings, Cue
