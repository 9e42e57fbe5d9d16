"""How far each joint of a limp body can turn.

MuJoCo limits a ball joint only to a cone about its rest pose, which is nothing like a hip or a
shoulder. So these ranges are not in the model, and a clip is free to go past them. They act as
ligaments do, once the muscles have let go.

A person's joints are recognised by the shape of the tree, so bodies may have any names. Any other
joint keeps to the limits of its model, or else to what its clip does.
"""

import itertools
from collections.abc import Iterator, Sequence

import mujoco
import numpy as np

from handspring.motion import rotations
from handspring.motion.retarget.geometry import Y, Z, arc, unit
from handspring.optimiser.physics.layout import Layout

HUMAN = {
    "trunk": ((-35, 35), (-30, 75), (-45, 45)),
    "neck": ((-45, 45), (-55, 50), (-70, 70)),
    "hip": ((-30, 45), (-120, 25), (-45, 45)),
    "knee": ((-8, 8), (-2, 145), (-15, 15)),
    "ankle": ((-30, 25), (-30, 50), (-25, 25)),
    "shoulder": ((-40, 160), (-160, 60), (-80, 80)),
    "elbow": ((-8, 8), (-145, 2), (-60, 60)),
    "wrist": ((-65, 65), (-30, 30), (-45, 45)),
    "slight": ((-20, 20), (-20, 20), (-20, 20)),
}
"""Degrees about X (ahead), Y (left) and Z (up), for the left side of a person who stands with the
arms hanging. The first two bound an ellipse of swing, and the third the twist."""

_BEYOND_CLIP = np.radians(25)
_LEAST_SWING = np.radians(8)
_GIVE = np.radians(8)  # a ligament starts to pull this far inside its range
_HAND_HEIGHT = 0.25  # m above the feet at rest, on a person
_MOST_POSES = 500


class Ranges:
    """For the characters of `layout`. `ends` are their hands and feet, and `poses` their clip."""

    def __init__(self, layout: Layout, ends: Sequence[int], poses: np.ndarray) -> None:
        self._layout, model = layout, layout.model
        joints = np.flatnonzero(layout.driven[model.jnt_dofadr])
        is_ball = model.jnt_type[joints] == mujoco.mjtJoint.mjJNT_BALL
        balls, hinges = joints[is_ball], joints[~is_ball]
        self._quats = model.jnt_qposadr[balls, None] + np.arange(4)
        self._spins = model.jnt_dofadr[balls, None] + np.arange(3)
        self._columns, self._dofs = model.jnt_qposadr[hinges], model.jnt_dofadr[hinges]

        poses = poses[:: len(poses) // _MOST_POSES + 1]
        self._before = rotations.inverse(poses[0, self._quats])
        self._after = np.tile(rotations.IDENTITY, (len(balls), 1))
        self._balls = _spanned(self._angles(poses[:, self._quats]))
        """[2, balls, 3] the least and the greatest swing about X and Y, and twist."""
        limited = model.jnt_limited[hinges] > 0
        self._hinges = np.where(
            limited, model.jnt_range[hinges].T, _spanned(poses[:, self._columns])
        )

        rest = mujoco.MjData(model)
        mujoco.mj_kinematics(model, rest)
        people = (
            _anatomy(layout, rest.xpos, [end for end in ends if model.body_rootid[end] == root])
            for root in layout.character_roots
        )
        for body, bounds, above, own in itertools.chain(*people):
            if model.body_jntnum[body] != 1:
                continue
            joint, frame = model.body_jntadr[body], rotations.multiply(own, rest.xquat[body])
            if len(at := np.flatnonzero(balls == joint)):
                self._before[at] = rotations.multiply(above, rest.xquat[body])
                self._after[at], self._balls[:, at[0]] = rotations.inverse(frame), bounds
            elif abs(sign := rotations.rotate(frame, model.jnt_axis[joint]) @ Y) > 0.9:
                at, bend = np.flatnonzero(hinges == joint)[0], np.sort(np.sign(sign) * bounds[:, 1])
                self._hinges[:, at] = np.clip(bend, *self._hinges[:, at]) if limited[at] else bend

    def beyond(self, qpos: np.ndarray) -> np.ndarray:
        """[nv] the turn that would bring each joint of one pose back into its range."""
        return self._way_back(qpos, 0.0)

    def strain(self, qpos: np.ndarray) -> np.ndarray:
        """[nv] the same, to where its ligaments are slack."""
        return self._way_back(qpos, _GIVE)

    def _way_back(self, qpos: np.ndarray, give: float) -> np.ndarray:
        back, (low, high) = np.zeros(self._layout.nv), self._hinges
        inset, angles = np.minimum(give, (high - low) / 4), qpos[self._columns]
        back[self._dofs] = np.clip(angles, low + inset, high - inset) - angles
        if not len(self._quats):
            return back

        quats, (low, high) = qpos[self._quats], self._balls
        centre = np.minimum(np.maximum(low + _LEAST_SWING, 0), high - _LEAST_SWING)
        apart = self._angles(quats) - centre
        reach = np.where(apart > 0, high - centre, centre - low)
        shares = np.abs(apart) / np.maximum(reach - give, reach / 2)
        shares[:, :2] = rotations.length(shares[:, :2])[:, None]
        if (outside := (shares > 1).any(axis=1)).any():
            angles = centre + apart / np.maximum(shares, 1)
            swing, twist = rotations.from_rotvec(angles * (1 - Z)), rotations.about(2, angles[:, 2])
            allowed = rotations.multiply(swing, twist)
            turn = rotations.difference(self._anatomical(quats), allowed)
            back[self._spins] = rotations.rotate(self._after, turn) * outside[:, None]
        return back

    def _anatomical(self, quats: np.ndarray) -> np.ndarray:
        return rotations.multiply(rotations.multiply(self._before, quats), self._after)

    def _angles(self, quats: np.ndarray) -> np.ndarray:
        """[..., balls, 3] each one's swing, as a rotation vector, and its twist about Z."""
        turn = self._anatomical(quats)
        twist = (2 * np.arctan2(turn[..., 3], turn[..., 0]) + np.pi) % (2 * np.pi) - np.pi
        angles = rotations.to_rotvec(rotations.multiply(turn, rotations.about(2, -twist)))
        angles[..., 2] = twist
        return angles


def feet_of(layout: Layout, ends: Sequence[int]) -> list[int]:
    """Those of `ends` that a character stands on in its rest pose."""
    model, rest = layout.model, mujoco.MjData(layout.model)
    mujoco.mj_kinematics(model, rest)
    heights, roots = rest.xpos[list(ends), 2], model.body_rootid[list(ends)]
    return [
        end
        for end, height, root in zip(ends, heights, roots, strict=True)
        if height < heights[roots == root].min() + _HAND_HEIGHT * layout.size
    ]


def _spanned(angles: np.ndarray) -> np.ndarray:
    return np.array([angles.min(axis=0) - _BEYOND_CLIP, angles.max(axis=0) + _BEYOND_CLIP])


def _anatomy(
    layout: Layout, places: np.ndarray, ends: Sequence[int]
) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """For each body of a person: its id, its bounds [2, 3] in radians, and the turns that take its
    parent and itself from the rest pose to standing with the arms hanging."""
    model, feet, still = layout.model, feet_of(layout, ends), rotations.IDENTITY
    tips = sorted(set(ends) - set(feet), key=lambda end: places[end, 1])  # a head may be one
    hands = tips[:1] + tips[-1:]
    if len(feet) != 2 or len(tips) < 2:
        return

    def lineage(body: int) -> list[int]:
        return [*lineage(model.body_parentid[body]), body] if body else []

    limbs = set()
    for pair, roles in (feet, ("hip", "knee", "ankle")), (hands, ("shoulder", "elbow", "wrist")):
        for end, other in pair, pair[::-1]:
            limbs.update(chain := [body for body in lineage(end) if body not in lineage(other)])
            spans = np.diff(places[chain], axis=0)
            if len(spans) < 2:
                continue
            lengths = rotations.length(spans)
            top = int((lengths[1:] * lengths[:-1]).argmax())  # the two long bones
            upper, lower = (arc(unit(span), -Z) for span in spans[top : top + 2])
            turns = [still, upper, lower, lower if pair is hands else still]
            mirror = np.array([1, 1, 1] if places[end, 1] > places[other, 1] else [-1, 1, -1])
            for index, body in enumerate(chain, -top):
                role = roles[index] if 0 <= index < 3 else "slight"
                above, own = turns[index : index + 2] if role != "slight" else [still, still]
                yield body, np.sort(np.radians(HUMAN[role]).T * mirror, axis=0), above, own

    spine = [body for body in lineage(hands[0]) if body not in {*limbs, *lineage(feet[0])}]
    top = max(set(lineage(hands[0])) - limbs)
    others = [b for b in range(model.nbody) if top in lineage(b) and not limbs & {*lineage(b)}]
    head = max(others, key=lambda body: places[body, 2])
    for role, chain in ("trunk", spine), ("neck", lineage(head)[len(lineage(top)) :]):
        for body in chain:
            shared = np.radians(HUMAN[role]).T / len(chain)
            yield body, np.sign(shared) * np.maximum(np.abs(shared), _LEAST_SWING), still, still
