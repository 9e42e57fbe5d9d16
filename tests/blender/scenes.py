"""Characters for the add-on's tests and the manual's pictures. This runs inside Blender."""

import re
from math import radians

import addon_utils
import bmesh
import bpy
from mathutils import Matrix


def walker(path, **settings):
    """A BVH file's skeleton and action, with a skin of one rounded part for each bone."""
    bpy.ops.import_anim.bvh(filepath=str(path), update_scene_fps=True, **settings)
    armature = bpy.context.object
    add_skin(armature)
    return armature


def add_skin(armature):
    bones, shape = [bone for bone in armature.data.bones if bone.use_deform], bmesh.new()
    longest, weights = max(bone.length for bone in bones), shape.verts.layers.deform.verify()
    skin = add(bpy.data.meshes.new("Skin"), "Skin")
    for bone in bones:
        width = longest * (0.26 if re.search("hips|spine|head", bone.name) else 0.13)
        width = min(width, bone.length)
        place = bone.matrix_local @ Matrix.Translation((0, bone.length / 2, 0))
        place @= Matrix.Diagonal((width, 0.5 * bone.length + 0.4 * width, width, 1))
        group = skin.vertex_groups.new(name=bone.name).index
        for vertex in bmesh.ops.create_icosphere(shape, subdivisions=2, radius=1, matrix=place)[
            "verts"
        ]:
            vertex[weights][group] = 1
    shape.to_mesh(skin.data)
    skin.parent = skin.modifiers.new("Armature", "ARMATURE").object = armature


def add(data, name):
    bpy.context.collection.objects.link(item := bpy.data.objects.new(name, data))
    return item


def add_box(location, size):
    box, shape = add(bpy.data.meshes.new("Box"), "Box"), bmesh.new()
    bmesh.ops.create_cube(shape, size=1)
    shape.to_mesh(box.data)
    box.location, box.scale = location, size
    return box


def plain():
    return walker("walk.bvh", global_scale=0.01)


def moved():
    """In centimetres and with Y up, as from FBX, and on a parent that is turned and that moves."""
    armature = walker(
        "walk.bvh", axis_forward="Y", axis_up="Z", rotate_mode="QUATERNION", frame_start=11
    )
    armature.scale, armature.rotation_euler = (0.011, 0.01, 0.009), (radians(90), 0, 0)
    armature.parent = parent = add(None, "Parent")
    parent.rotation_euler.z = radians(130)
    for frame, parent.location in ((1, (2, 1, 0)), (60, (2, 1.1, 0))):
        parent.keyframe_insert("location", frame=frame)
    return armature


def constrained():
    """Its own action keys one bone. The legs reach for targets, and the rest copies another rig."""
    leader, armature = plain(), plain()
    armature.animation_data.action = None
    for item in (leader, armature):
        item.scale, item.rotation_euler.z = (1.2, 1.2, 1.2), radians(-70)
    bones = armature.pose.bones

    def constrain(bone, kind, target):
        constraint = bone.constraints.new(kind)
        constraint.target, constraint.subtarget = leader, target.name
        return constraint

    for bone in bones:
        bone.rotation_euler = 0, 0, 0
        if bone.name in ("calf_l", "calf_r"):
            bone.rotation_euler = leader.pose.bones[bone.name].rotation_euler
            constrain(bone, "IK", bone.children[0]).chain_count = 2
        elif bone.name == "hand_l":
            bone.driver_add("rotation_euler", 0).driver.expression = "frame / 50"
        elif bone.name == "hand_r":
            for frame, bone.rotation_euler.x in (
                (1, 0),
                (leader.animation_data.action.frame_range[1], 0.3),
            ):
                bone.keyframe_insert("rotation_euler", frame=frame)
        elif bone.name not in ("thigh_l", "thigh_r"):
            constrain(bone, "COPY_ROTATION" if bone.parent else "COPY_TRANSFORMS", bone)
    return armature


def rigify():
    """Rigify's basic human, which crouches by its controls."""
    addon_utils.enable("rigify", default_set=True)
    bpy.ops.object.armature_basic_human_metarig_add()
    bpy.ops.pose.rigify_generate()
    armature = bpy.data.objects["rig"]
    for frame, armature.pose.bones["torso"].location.z in ((1, -0.02), (13, -0.1)):
        armature.pose.bones["torso"].keyframe_insert("location", frame=frame)
    add_skin(armature)
    return armature
