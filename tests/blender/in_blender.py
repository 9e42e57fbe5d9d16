"""Installs the built add-on in Blender, and uses it as an animator would.

    PYTHON in_blender.py FUNCTION [SCENE]

It runs in a folder that has `addon.zip`, `walk.bvh` and a program called `handspring`.
"""

import importlib
import os
import sys
import tempfile
import time
from pathlib import Path

import bpy
import numpy as np
import scenes


def install():
    bpy.ops.wm.read_factory_settings(use_empty=True)
    path = str(Path("addon.zip").resolve())
    bpy.ops.extensions.package_install_files(
        filepath=path, repo="user_default", enable_on_install=True
    )
    choose_program("handspring")


def choose_program(name):
    addon = bpy.context.preferences.addons["bl_ext.user_default.handspring"]
    addon.preferences.program = str(Path(name).resolve())


def keys_of(action):
    bags = [bag for layer in action.layers for strip in layer.strips for bag in strip.channelbags]
    curves = [curve for bag in bags for curve in bag.fcurves]
    return [(c.data_path, [(*key.co, key.type) for key in c.keyframe_points]) for c in curves]


def played(armature, frames):
    """[F, bones, 4, 4] in the world."""
    poses, now = [], bpy.context.scene.frame_current
    for frame in frames:
        bpy.context.scene.frame_set(frame)
        poses.append([armature.matrix_world @ bone.matrix for bone in armature.pose.bones])
    bpy.context.scene.frame_set(now)
    return np.array(poses)


def contents(armature):
    """All of the file that the add-on could touch."""
    scene, animation = bpy.context.scene, armature.animation_data
    return (
        [(action.name, action.use_fake_user, keys_of(action)) for action in bpy.data.actions],
        [[item.name for item in kind] for kind in (bpy.data.objects, bpy.data.meshes)],
        [(marker.name, marker.frame) for marker in scene.timeline_markers],
        (scene.frame_current, armature.data.pose_position, animation.action.name),
        [curve.mute for curve in animation.drivers],
        [
            (np.array(b.matrix_basis).tolist(), [c.mute for c in b.constraints])
            for b in armature.pose.bones
        ],
        [key for key in armature.keys() if key != "handspring"],  # noqa: SIM118
    )


def prepare(name):
    armature = getattr(scenes, name)()
    bpy.context.view_layer.objects.active = armature
    first, last = map(round, armature.animation_data.action.frame_range)
    bpy.context.scene.frame_set(first + 3)
    return armature, range(first, last + 1)


def simulate(name):
    """With a box and a hit. Saves the poses before and after, for the test to compare."""
    armature, frames = prepare(name)
    scene, old, hips = bpy.context.scene, armature.animation_data.action, armature.pose.bones[0]
    bpy.ops.object.select_all(action="DESELECT")
    x, y, _ = armature.matrix_world @ hips.head
    scenes.add_box((x + 1.5, y + 1.5, 0.2), (0.4, 0.4, 0.4)).select_set(True)
    bpy.ops.handspring.add_to_set()
    bpy.ops.handspring.add_cue(kind="HIT")
    scene.timeline_markers["Hit"].handspring.impulse = 25, 0, 0
    settings = armature.handspring
    settings.body = "rig" if name == "constrained" else "auto"
    if name == "moved":
        settings.frame_start, settings.frame_end, settings.use_range = frames[1], frames[-2], True
    before, keys, untouched = played(armature, frames), keys_of(old), contents(armature)

    bpy.ops.ed.undo_push(message="Ready")
    assert bpy.ops.handspring.simulate("EXEC_DEFAULT", True) == {"FINISHED"}
    take, after = armature.animation_data.action, played(armature, frames)
    assert take != old and keys_of(old) == keys and scene.frame_current == frames[3]
    names = [bone.name for bone in armature.pose.bones]
    box = [bpy.data.objects["Box"].matrix_world @ v.co for v in bpy.data.meshes["Box"].vertices]
    red = sorted({int(key[0]) for _, keys in keys_of(take) for key in keys if key[2] == "EXTREME"})
    marks = [m.frame for m in scene.timeline_markers if m.name.startswith("Assist")]
    np.savez(
        "seen.npz",
        before=before,
        after=after,
        names=names,
        box=box,
        red=red,
        marks=marks,
        first=frames[0],
    )
    assert settings.summary.startswith("It moved") and "simulated" not in settings.summary

    for action, poses in ((old, before), (take, after)):  # as the Action Editor switches them
        armature.animation_data.action = action
        assert np.abs(played(armature, frames) - poses).max() < 1e-4, action.name
    name = armature.name
    bpy.ops.wm.save_as_mainfile(filepath=str(Path("saved.blend").resolve()), copy=True)
    bpy.ops.ed.undo()
    assert contents(bpy.data.objects[name]) == untouched

    bpy.ops.wm.open_mainfile(filepath="saved.blend")
    assert np.abs(played(bpy.data.objects[name], frames) - after).max() < 1e-4
    bpy.ops.handspring.play_original()
    assert np.abs(played(bpy.data.objects[name], frames) - before).max() < 1e-4


def cancel():
    """In each stage, both before there is a take and while one is playing."""
    armature, _ = prepare("constrained")
    job = importlib.import_module("bl_ext.user_default.handspring.job")
    tempfile.tempdir = tempfile.mkdtemp(dir=".")
    stages = "Reading the animation", "Reading the mesh", "Dawdling", "Reading the take", "Keying"
    for _ in range(2):
        untouched = contents(armature)
        for stage in stages:
            choose_program("dawdler" if stage == "Dawdling" else "handspring")
            steps = job.Job(armature, bpy.context.scene).steps()
            while (status := next(steps)).stage != stage:
                time.sleep(0.05 * status.is_waiting)
            assert stage != "Dawdling" or status.share == 0.25
            steps.close()
            assert contents(armature) == untouched, stage
            while os.listdir(tempfile.tempdir):  # noqa: PTH208 - it goes once the command has ended
                time.sleep(0.05)
        bpy.ops.handspring.simulate()
        assert contents(armature) != untouched
    first, second = sorted(action.name for action in bpy.data.actions if "physical" in action.name)
    assert keys_of(bpy.data.actions[first]) == keys_of(bpy.data.actions[second])

    untouched = contents(armature)
    for program, message in (("nowhere", "make setup"), ("refuser", "walk.001: is odd. Mend it.")):
        choose_program(program)
        try:
            bpy.ops.handspring.simulate()
        except RuntimeError as error:
            assert message in str(error) and contents(armature) == untouched, error
        else:
            raise AssertionError(program)
    bpy.ops.preferences.addon_disable(module="bl_ext.user_default.handspring")
    assert not hasattr(armature, "handspring")


if __name__ == "__main__":
    install()
    globals()[sys.argv[1]](*sys.argv[2:])
