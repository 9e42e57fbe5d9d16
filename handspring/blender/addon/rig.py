"""An armature as Handspring sees it: its deforming bones in one tree, with no constraints."""

import numpy as np
from bpy.types import Bone, Object, Scene

_SAME_PLACE = 1e-3  # of a bone's length


class Rig:
    """It holds only names and numbers, so it outlasts an undo.

    Attributes:
        simulated: The bones that go to Handspring, each after its parent.
        parents: Each one's parent among those, or None.
        keyed: Those, and all others on which their pose or the mesh depends, parents first.
        carriers: The simulated bone that each keyed one moves with, or None if it stays put.
    """

    def __init__(self, armature: Object, scene: Scene) -> None:
        bones = armature.data.bones
        deforming = [bone for bone in bones if bone.use_deform] or list(bones)
        twins = {bone.name: _twin(bone, deforming) for bone in bones}
        self.parents: dict[str, str | None] = dict.fromkeys(bone.name for bone in deforming)
        for bone in deforming:
            above = (twins[each.name] for each in bone.parent_recursive)
            usable = (name for name in above if name and bone.name not in self._line(name))
            self.parents[bone.name] = next(usable, None)
        self.simulated = sorted(self.parents, key=lambda name: len(self._line(name)))
        self.rest = {bone.name: np.array(bone.matrix_local) for bone in bones}
        self._middles = {bone.name: (bone.head_local + bone.tail_local) / 2 for bone in bones}

        # A bendy bone curves towards its handles, and a prop may hang from a control.
        carried = {name: name for name in self.simulated}
        for bone in (bone for bone in deforming if bone.bbone_segments > 1):
            for handle in filter(
                None, [bone.bbone_custom_handle_start, bone.bbone_custom_handle_end]
            ):
                carried.setdefault(handle.name, bone.name)
        for child in (c for c in scene.objects if c.parent == armature and c.parent_type == "BONE"):
            if child.parent_bone in bones and bones[child.parent_bone].parent:
                carried.setdefault(child.parent_bone, self.nearest(child.parent_bone))
        needed = {above.name for name in carried for above in bones[name].parent_recursive}
        ordered = sorted(bones, key=lambda bone: len(bone.parent_recursive))
        self.keyed = [bone.name for bone in ordered if bone.name in carried or bone.name in needed]
        self.carriers: dict[str, str | None] = {}
        for bone in (bones[name] for name in self.keyed):
            inherited = bone.parent and self.carriers[bone.parent.name]
            self.carriers[bone.name] = carried.get(bone.name) or twins[bone.name] or inherited

    def nearest(self, name: str) -> str:
        """The simulated bone that stands for any bone, such as a control."""
        if name in self.parents:
            return name
        return min(self.simulated, key=lambda n: (self._middles[n] - self._middles[name]).length)

    def fits(self, armature: Object) -> bool:
        """Whether the armature still has the bones that were read."""
        bones = armature.data.bones
        return all(
            name in bones and np.allclose(bones[name].matrix_local, self.rest[name], atol=1e-4)
            for name in self.keyed
        )

    def _line(self, name: str | None) -> list[str]:
        return [] if name is None else [name, *self._line(self.parents[name])]


def _twin(bone: Bone, deforming: list[Bone]) -> str | None:
    """The deforming bone that ends as `bone` does.

    Rigs such as Rigify's hang a deforming limb from a hidden copy of the bone that carries it.
    """
    if bone.use_deform or not deforming[0].use_deform:
        return str(bone.name)
    way = (bone.tail_local - bone.head_local).normalized()
    for other in deforming:
        is_near = (other.tail_local - bone.tail_local).length < _SAME_PLACE * bone.length
        if is_near and (other.tail_local - other.head_local).normalized().dot(way) > 0.99:
            return str(other.name)
    return None


def rigid(matrices: np.ndarray) -> np.ndarray:
    """[..., 4, 4] without their scale and shear. Each keeps its Y axis, which runs along a bone."""
    x, y = matrices[..., :3, 0], matrices[..., :3, 1]
    z = np.cross(x, y)
    axes = np.stack([np.cross(y, z), y, z], axis=-1)
    lengths = np.linalg.norm(axes, axis=-2, keepdims=True)
    is_flat = lengths.min(axis=-1, keepdims=True) < 1e-30  # a bone may be scaled to nothing
    found = matrices.copy()
    found[..., :3, :3] = np.where(is_flat, np.eye(3), axes / np.maximum(lengths, 1e-30))
    return found
