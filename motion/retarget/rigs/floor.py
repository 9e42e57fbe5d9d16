"""Keeping a rig out of the floor. Its toes, fingers and flesh reach further than the humanoid's."""

import numpy as np

from handspring.motion import rotations
from handspring.motion.formats.gltf.skin import outline
from handspring.motion.formats.source_motion import Poses
from handspring.motion.retarget.geometry import Z, arc, square_to, to_local, unit
from handspring.motion.retarget.rigs.names import LIMBS
from handspring.motion.retarget.rigs.rig import Rig
from handspring.motion.retarget.rigs.shape import find_toe
from handspring.motion.retarget.rigs.turning import turn_bones

_BODY = 0.33  # m from the limbs and the spine; what lies further is a tail, a cloak or a prop
_LEEWAY = 0.002  # m
_NEAR_ZERO = 0.05  # m
_ANKLE_HEIGHT = 0.04  # m, at the least
_PASSES = 3


class Floor:
    """Works on poses in the file's own units and axes. Heights are in the rig's, as in `Rig`."""

    def __init__(self, rig: Rig) -> None:
        self._rig, body, bones = rig, rig.body, rig.bones
        self._up = to_local(rig.turn, Z)
        pose = rig.motion.poses.at(slice(-1, None))
        joints = {rig.top, *(b for role in bones.values() for b in body.between(rig.top, role))}
        knots = pose.pos[0, sorted(joints)]
        flesh = outline(rig.motion.model.skeleton) if rig.motion.model else {}
        self._points: dict[int, np.ndarray] = {}
        """What must stay above the floor, in the frames of the bones that carry it."""
        for bone in body.below(rig.top):
            points = np.r_[np.zeros((1, 3)), flesh.get(bone, np.zeros((0, 3)))]
            placed = pose.pos[0, bone] + rotations.rotate(pose.quat[0, bone], points)
            is_near = rotations.length(placed[:, None] - knots).min(axis=1) * rig.scale < _BODY
            if is_near.any():
                self._points[bone] = points[is_near]
        self._feet = [bones[limb[-1]] for limb in LIMBS[:2]]

    def under(self, poses: Poses) -> float:
        """The height of the floor that the body rests on in most of `poses`."""
        height = float(np.quantile(self._lowest(poses, self._rig.top)[0], 0.3))
        return 0.0 if -_NEAR_ZERO < height < 0 else height

    def clear(self, poses: Poses, height: float) -> set[int]:
        """Brings `poses` up to the floor at `height`, in place. Returns the bones that it turns."""
        rig, turned = self._rig, set()
        limbs = [[rig.bones[role] for role in limb] for limb in LIMBS]
        # A foot with no toes and no mesh stands on its ankle, well above the floor itself.
        is_bare = len(self._points[self._feet[0]]) == 1 and not rig.body.children[self._feet[0]]
        ground = height - _ANKLE_HEIGHT * is_bare
        levels = [height, height, ground, ground]
        ends = {bone for limb in limbs for bone in rig.body.below(limb[-1])}
        self._raise(poses, ground, [bone for bone in self._points if bone not in ends])
        for limb, level in zip(limbs, levels, strict=True):
            turned |= self._bend_end(poses, limb[-1], level)
            turned |= self._raise_end(poses, limb, level)
        self._raise(poses, ground, list(self._points))
        return turned

    def _raise(self, poses: Poses, level: float, bones: list[int]) -> None:
        lowest = np.min([self._heights(poses, bone).min(axis=1) for bone in bones], axis=0)
        lift = np.outer(np.maximum(level - _LEEWAY - lowest, 0) / self._rig.scale, self._up)
        poses.pos[:, self._rig.body.below(self._rig.mover)] += lift[:, None]

    def _bend_end(self, poses: Poses, end: int, level: float) -> set[int]:
        """Lays a hand, or toes that have no motion of their own, along the floor."""
        body, joint = self._rig.body, end
        if end in self._feet:
            joint = find_toe(body, poses.sample(), end)
            own = rotations.multiply(rotations.inverse(poses.quat[:, end]), poses.quat[:, joint])
            if joint == end or np.abs(rotations.difference(own[:1], own)).max() > 0.01:
                return set()
        for done in range(_PASSES):
            lowest, point = self._lowest(poses, joint)
            lever = point - poses.pos[:, joint]
            size, drop = rotations.length(lever), lever @ self._up
            # A joint that is too low itself is raised afterwards.
            wanted = np.minimum(drop + (level - _LEEWAY - lowest) / self._rig.scale, -0.3 * size)
            if (wanted <= drop).all():
                return {joint} if done else set()
            wanted = np.maximum(wanted, drop)[:, None]
            along = square_to(lever, self._up) * np.sqrt(np.abs(size[:, None] ** 2 - wanted**2))
            turn_bones(body, poses, {joint: arc(lever, along + wanted * self._up)})
        return {joint}

    def _raise_end(self, poses: Poses, limb: list[int], level: float) -> set[int]:
        """Bends a limb to raise its hand or foot, which does not turn."""
        lift = np.maximum(level - _LEEWAY - self._lowest(poses, limb[-1])[0], 0) / self._rig.scale
        if not lift.any():
            return set()
        top, middle, end = poses.pos[:, limb].swapaxes(0, 1)
        upper, lower, span = middle - top, end - middle, end - top + np.outer(lift, self._up)
        first, second = rotations.length(upper), rotations.length(lower)
        reach = np.clip(rotations.length(span), np.abs(first - second) + 1e-9, first + second)
        along = (first**2 - second**2 + reach**2) / (2 * reach)
        # A limb that is straight bends the way that it does in the other frames.
        out = to_local(poses.quat[:, limb[0]], unit(upper) - unit(lower))
        out = rotations.rotate(poses.quat[:, limb[0]], out + 0.01 * unit(out.mean(axis=0)))
        out = square_to(rotations.rotate(arc(end - top, span), out), unit(span))
        bent = along[:, None] * unit(span) + np.sqrt(np.abs(first**2 - along**2))[:, None] * out
        is_raised = lift[:, None] > 0
        turns = [arc(upper, bent), arc(lower, span - bent), rotations.IDENTITY]
        turns = [np.where(is_raised, turn, rotations.IDENTITY) for turn in turns]
        turn_bones(self._rig.body, poses, dict(zip(limb, turns, strict=True)))
        return set(limb)

    def _heights(self, poses: Poses, bone: int) -> np.ndarray:
        """[F, points]"""
        around = to_local(poses.quat[:, bone], self._up) @ self._points[bone].T
        return self._rig.scale * ((poses.pos[:, bone] @ self._up)[:, None] + around)

    def _lowest(self, poses: Poses, top: int) -> tuple[np.ndarray, np.ndarray]:
        """The height [F] and the place [F, 3] of the lowest point that a bone carries."""
        lowest, place = np.full(len(poses.pos), np.inf), poses.pos[:, top].copy()
        for bone in (bone for bone in self._rig.body.below(top) if bone in self._points):
            heights = self._heights(poses, bone)
            point = rotations.rotate(
                poses.quat[:, bone], self._points[bone][heights.argmin(axis=1)]
            )
            is_lower = heights.min(axis=1) < lowest
            place[is_lower] = (poses.pos[:, bone] + point)[is_lower]
            lowest = np.minimum(lowest, heights.min(axis=1))
        return lowest, place
