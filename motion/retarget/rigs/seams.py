"""Hiding the seams of a rig's motion: where it meets the file's own, and where a loop repeats.

Both work joint by joint, so bones keep their lengths. Poses are in the file's units and axes, and
are changed in place.
"""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from handspring.motion import rotations
from handspring.motion.formats.source_motion import Poses, SourceMotion
from handspring.motion.retarget.geometry import Z, to_local
from handspring.motion.rotations import inverse, multiply, rotate

_ON_THE_SPOT = 0.02  # m
_NO_GAP = 1e-6  # m or rad


class Moved(Protocol):
    """A rig of any shape. `Rig` says what each of these is."""

    @property
    def motion(self) -> SourceMotion: ...
    @property
    def body(self) -> SourceMotion: ...
    @property
    def mover(self) -> int: ...
    @property
    def turn(self) -> np.ndarray: ...
    @property
    def scale(self) -> float: ...


def blend(rig: Moved, poses: Poses, own: Poses, shares: np.ndarray) -> None:
    """Keeps `shares` [F] of the way from the file's `own` poses to `poses`."""
    joints = [
        (shift + shares[:, None] * (new_shift - shift), _turned(quat, quat, new_quat, shares))
        for (shift, quat), (new_shift, new_quat) in zip(
            _joints(rig, own), _joints(rig, poses), strict=True
        )
    ]
    _pose(rig, poses, joints)


def close(rig: Moved, poses: Poses, turn: float, travel: np.ndarray | None = None) -> set[int]:
    """Makes the last pose the first again, by a correction that is spread over the cycle.

    Returns the bones that needed one.

    Args:
        turn: The radians by which a cycle turns the body about the vertical.
        travel: How far a cycle must move the body. Without it, only the height is corrected.
    """
    up, shares = to_local(rig.turn, Z), np.linspace(0, 1, len(poses.pos))
    if travel is None:
        travel = poses.pos[-1, rig.mover] - poses.pos[0, rig.mover]
        travel = travel - (travel @ up) * up
    joints: list[tuple[np.ndarray, np.ndarray]] = []
    mended = {rig.mover}
    for bone, (shift, quat) in zip(rig.body.below(rig.mover), _joints(rig, poses), strict=True):
        end_shift, end_quat = shift[:1], quat[:1]
        if not joints:
            end_shift = end_shift + travel
            end_quat = multiply(rotations.from_rotvec(turn * up), end_quat)
        gaps = rig.scale * (end_shift - shift[-1:]), rotations.difference(quat[-1:], end_quat)
        mended |= {bone} if np.abs(gaps).max() > _NO_GAP else set()
        closed = shift + shares[:, None] * (end_shift - shift[-1:])
        joints.append((closed, _turned(quat, quat[-1:], end_quat, shares)))
    _pose(rig, poses, joints)
    return mended


def fixed_travel(rig: Moved, own: Poses) -> np.ndarray | None:
    """The travel of the file's `own` cycle, if it is on the spot or a root bone carries it.

    Any other travel would then show as a jump of the hips.
    """
    travels = own.pos[-1] - own.pos[0]
    carried = travels[rig.body.parents[rig.mover]] if rig.mover else 0
    is_fixed = rotations.length(travels[rig.mover] - carried) * rig.scale < _ON_THE_SPOT
    return travels[rig.mover] if is_fixed else None


def _turned(quat: np.ndarray, start: np.ndarray, end: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return multiply(quat, rotations.from_rotvec(shares[:, None] * rotations.difference(start, end)))


def _joints(rig: Moved, poses: Poses) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The bone that moves the body, in the world; then each that it carries, in its parent."""
    yield poses.pos[:, rig.mover], poses.quat[:, rig.mover]
    for bone in rig.body.below(rig.mover)[1:]:
        parent = rig.body.parents[bone]
        undo = inverse(poses.quat[:, parent])
        shift = rotate(undo, poses.pos[:, bone] - poses.pos[:, parent])
        yield shift, multiply(undo, poses.quat[:, bone])


def _pose(rig: Moved, poses: Poses, joints: list[tuple[np.ndarray, np.ndarray]]) -> None:
    """The inverse of `_joints`."""
    for bone, (shift, quat) in zip(rig.body.below(rig.mover), joints, strict=True):
        if bone != rig.mover:
            parent = rig.body.parents[bone]
            shift = poses.pos[:, parent] + rotate(poses.quat[:, parent], shift)
            quat = multiply(poses.quat[:, parent], quat)
        poses.pos[:, bone], poses.quat[:, bone] = shift, quat
