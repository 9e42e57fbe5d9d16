"""From where the bones should be in the world to the values of their channels."""

from collections.abc import Generator
from typing import Any

import numpy as np
from bpy.types import Object, PoseBone
from mathutils import Matrix

from .rig import Rig, rigid

Channels = dict[str, np.ndarray]
"""[F, width] by each property's path from the armature."""


def wanted_poses(rig: Rig, old: np.ndarray, new: np.ndarray) -> Generator[None, None, np.ndarray]:
    """[F, keyed bones, 4, 4] in the world. Each bone is carried from `old`, and keeps its scale.

    Args:
        old: [F, keyed bones, 4, 4] as they were animated.
        new: [F, simulated bones, 4, 4] the rigid frames that Handspring gave.
    """
    wanted = old.copy()
    for bone, name in enumerate(rig.keyed):
        if carrier := rig.carriers[name]:
            before = rigid(old[:, rig.keyed.index(carrier)])
            moves = new[:, rig.simulated.index(carrier)] @ np.linalg.inv(before)
            wanted[:, bone] = moves @ old[:, bone]
        yield
    return wanted


def bake(armature: Object, rig: Rig, poses: np.ndarray) -> Generator[float, None, Channels]:
    """The keys that give `poses`, in the armature's space, when no constraint acts.

    It yields the share that is done.
    """
    bones = [armature.pose.bones[name] for name in rig.keyed]
    _reach_connected(rig, bones, poses)
    rows: dict[str, list[Any]] = {}
    turns: dict[str, Any] = {}
    for frame, pose in enumerate(poses):
        # A bone is solved under the pose that its parent really gets, so that no error adds up.
        reached: dict[str, Matrix] = {}
        for bone, wanted in zip(bones, pose.tolist(), strict=True):
            convert, rest, above = bone.bone.convert_local_to_pose, bone.bone.matrix_local, {}
            if parent := bone.bone.parent:
                above = {
                    "parent_matrix": reached[parent.name],
                    "parent_matrix_local": parent.matrix_local,
                }
            shift, turn, scale = _decompose(convert(Matrix(wanted), rest, invert=True, **above))
            if bone.bone.use_connect:
                shift.zero()
            reached[bone.name] = convert(Matrix.LocRotScale(shift, turn, scale), rest, **above)
            name, rotation = _rotation(bone, turn, turns)
            for key, values in (("location", shift), (name, rotation), ("scale", scale)):
                rows.setdefault(bone.path_from_id(key), []).append(tuple(values))
        yield frame / len(poses)
    switches = {path: np.zeros((1, 1)) for path in _switches(armature, rig)}
    return {path: np.array(values) for path, values in rows.items()} | switches


def _reach_connected(rig: Rig, bones: list[PoseBone], poses: np.ndarray) -> None:
    """A connected bone cannot leave its parent's tail, so a root or a helper goes along with it."""
    only_children = {None}
    for bone in bones:
        parent = bone.parent and bone.parent.name
        if parent in only_children and sum(other.parent == bone.parent for other in bones) == 1:
            only_children.add(bone.name)
    for index, bone in reversed([*enumerate(bones)]):
        is_free = bone.parent and bone.parent.name not in rig.parents
        if bone.bone.use_connect and (bone.name in only_children or is_free):
            parent = poses[:, rig.keyed.index(bone.parent.name)]
            parent[..., 3] = poses[:, index, :, 3] - parent[..., 1] * bone.parent.bone.length


def _decompose(matrix: Matrix) -> tuple[Any, Any, Any]:
    """Unlike Blender's own, this keeps the Y axis of a sheared matrix, and so the bone's tail."""
    x, y, z = matrix.to_3x3().col
    along = y.normalized()
    across = (x - along * x.dot(along)).normalized()
    third = across.cross(along)
    turn = Matrix([across, along, third]).transposed().to_quaternion()
    return matrix.to_translation(), turn, (x.dot(across), y.length, z.dot(third))


def _rotation(bone: PoseBone, turn: Any, latest: dict[str, Any]) -> tuple[str, Any]:
    """The property that the bone's mode uses, and its value nearest to the bone's `latest`."""
    before = [latest[bone.name]] if bone.name in latest else []
    if bone.rotation_mode not in ("QUATERNION", "AXIS_ANGLE"):
        latest[bone.name] = turn.to_euler(bone.rotation_mode, *before)
        return "rotation_euler", latest[bone.name]
    latest[bone.name] = turn = -turn if before and turn.dot(*before) < 0 else turn
    if bone.rotation_mode == "QUATERNION":
        return "rotation_quaternion", turn
    axis, angle = turn.to_axis_angle()
    return "rotation_axis_angle", (angle, *axis)


def _switches(armature: Object, rig: Rig) -> list[str]:
    """The paths that turn off each constraint which would move a keyed bone."""
    found, keyed = [], set(rig.keyed)
    for bone in armature.pose.bones:
        for constraint in bone.constraints:
            moved = [bone, *bone.parent_recursive][: getattr(constraint, "chain_count", 1) or None]
            if not getattr(constraint, "use_tail", True) and constraint.type == "IK":
                moved = bone.parent_recursive[: constraint.chain_count or None]
            if any(each.name in keyed for each in moved):
                found.append(constraint.path_from_id("enabled"))
    return found
