"""A take as an action, which leaves no trace on the rig when another action plays.

A take keys channels that the old action may not, and keys constraints off. Blender keeps the last
value of a property that is no longer animated, so the old action would play wrongly afterwards.
Those values are therefore put aside while a take plays, and put back when it stops.
"""

import json
from contextlib import suppress
from typing import Any

import bpy
import numpy as np
from bpy.types import Action, Object, Scene

from .baking import Channels

_PATHS, _SOURCE = "handspring_paths", "handspring_source"  # of a take
_PLAYING, _ASIDE = "handspring_playing", "handspring_aside"  # of an armature
_HAS_SLOTS = bpy.app.version >= (4, 4)
_LINEAR, _EXTREME = 1, 1  # an interpolation, and the type of key that Blender draws in red
_AS_KEYED = {"action_blend_type": "REPLACE", "action_influence": 1.0}


def active(armature: Object) -> Action | None:
    return armature.animation_data and armature.animation_data.action


def is_take(action: Action | None) -> bool:
    return action is not None and _PATHS in action


def original(armature: Object) -> Action | None:
    """The active action, or the one that it was simulated from."""
    action = active(armature)
    return action.get(_SOURCE) if action and is_take(action) else action


def play(armature: Object, action: Action | None) -> None:
    if active(armature) == action:
        return
    animation = armature.animation_data_create()
    slot = _HAS_SLOTS and animation.action_slot and animation.action_slot.identifier
    animation.action = action
    if action and slot and slot in action.slots:
        animation.action_slot = action.slots[slot]
    _follow(armature)


def add_take(armature: Object, channels: Channels, first: int, assisted: list[int]) -> Action:
    """Makes and plays a copy of the original action, in which `channels` start at frame `first`."""
    play(armature, source := original(armature))
    take = source.copy() if source else bpy.data.actions.new(armature.name)
    take.name, take.use_frame_range = f"{(source or armature).name} physical", False
    for action in (each for each in (take, source) if each and not each.library):
        action.use_fake_user = True  # or Blender would not save the one that is not playing
    take[_PATHS] = json.dumps([*channels])
    if source:
        take[_SOURCE] = source
    play(armature, take)
    holder = _holder(armature, take)
    curves, groups = holder.fcurves, holder.groups
    for curve in [curve for curve in curves if curve.data_path in channels]:
        curves.remove(curve)
    for path, rows in channels.items():
        bone = armature.path_resolve(path[: path.index('"].') + 2])
        for index, values in enumerate(rows.T):
            values = values[:1] if np.ptp(values) < 1e-6 else values
            curve, frames = curves.new(path, index=index), first + np.arange(len(values))
            curve.group, keys = (
                groups.get(bone.name) or groups.new(bone.name),
                curve.keyframe_points,
            )
            keys.add(len(values))
            keys.foreach_set("co", np.c_[frames, values].astype(np.float32).ravel())
            keys.foreach_set("interpolation", np.full(len(values), _LINEAR, np.int32))
            if assisted and len(values) > 1:
                keys.foreach_set("type", _EXTREME * np.isin(frames, assisted).astype(np.int32))
            curve.update()
    armature.update_tag(refresh={"TIME"})
    return take


def _holder(armature: Object, take: Action) -> Any:
    """What has the armature's curves and their groups."""
    if not _HAS_SLOTS:
        return take
    animation = armature.animation_data
    animation.action_slot = animation.action_slot or take.slots.new("OBJECT", armature.name)
    layer = take.layers[0] if take.layers else take.layers.new("Layer")
    strip = layer.strips[0] if layer.strips else layer.strips.new(type="KEYFRAME")
    return strip.channelbag(animation.action_slot, ensure=True)


@bpy.app.handlers.persistent
def follow_scene(scene: Scene, *depsgraph: object) -> None:
    """However an action was chosen, this runs before Blender poses the rig with it."""
    for item in scene.objects:
        if item.type == "ARMATURE" and not item.library:
            _follow(item)


def _follow(armature: Object) -> None:
    animation = armature.animation_data
    tracks = animation.nla_tracks if animation and animation.use_nla else []
    strips = [
        strip for track in tracks if not track.mute for strip in track.strips if not strip.mute
    ]
    playable = filter(None, [active(armature), *(strip.action for strip in strips)])
    takes = [action for action in playable if is_take(action)]
    playing = json.dumps([(take.name, take == active(armature)) for take in takes])
    if armature.get(_PLAYING, "[]") == playing:
        return
    if _PLAYING in armature:
        _put_back(armature, **json.loads(armature.pop(_ASIDE)))
        del armature[_PLAYING]
    if takes:
        paths = {path for take in takes for path in json.loads(take[_PATHS])}
        armature[_ASIDE], armature[_PLAYING] = json.dumps(_put_aside(armature, paths)), playing


def _put_aside(armature: Object, paths: set[str]) -> dict[str, Any]:
    animation, values = armature.animation_data, {}
    for path in sorted(paths):
        with suppress(ValueError):  # the take may be another rig's
            value = armature.path_resolve(path)
            values[path] = value if isinstance(value, bool) else [*value]
    for name, value in _AS_KEYED.items() if is_take(animation.action) else ():
        values[f"animation_data.{name}"] = getattr(animation, name)
        setattr(animation, name, value)
    # A driver would override the keys. A constraint's `mute` is its `enabled` by another name.
    paths = paths | {path.removesuffix("enabled") + "mute" for path in paths}
    drivers = [curve for curve in animation.drivers if curve.data_path in paths and not curve.mute]
    for curve in drivers:
        curve.mute = True
    return {
        "values": values,
        "drivers": [[curve.data_path, curve.array_index] for curve in drivers],
    }


def _put_back(armature: Object, values: dict[str, Any], drivers: list[list[Any]]) -> None:
    for path, value in values.items():
        owner, _, name = path.rpartition(".")
        with suppress(ValueError, AttributeError):  # it may have been deleted since
            setattr(armature.path_resolve(owner), name, value)
    for curve in armature.animation_data.drivers if armature.animation_data else ():
        if [curve.data_path, curve.array_index] in drivers:
            curve.mute = False
