"""From the motion of the built-in humanoid, or of another robot, to any robot with two legs.

The feet keep their footprints, at the robot's scale. The other limbs keep their directions, except
that hands, elbows and knees go to the floor when the performer's do.
"""

from collections.abc import Mapping

import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.retarget.contacts import Foot, find_contacts
from handspring.motion.retarget.feet import ankle_path
from handspring.motion.retarget.geometry import Y, Z, arc, blur, smoothstep, unit
from handspring.motion.retarget.humanoid import Humanoid
from handspring.motion.retarget.rigs.names import SIDES
from handspring.motion.retarget.robots.ik import Aim, Aims, Solver
from handspring.motion.retarget.robots.limbs import Limb, Skeleton, find_limbs
from handspring.motion.retarget.robots.performer import Performer, markers_of, pads_of

_CROUCH = 0.015  # of the leg's length, which keeps the knees from snapping straight
_ARM_SPREAD = 0.2  # robots are broad in the hip, so a person's hanging arms are held this far out
# Shares of the performer's leg. Captured hands and knees hover, so one that is still and
# under the first is put on the floor.
_ON_FLOOR, _OFF_FLOOR = 0.07, 0.25
_STILL, _HAND_LEEWAY = 0.4, 0.2  # the same, and the first is per second
_FLOOR_COST = 15.0
_PLANTING_SECONDS, _RELEASE_SECONDS, _HOVER_SECONDS = 0.05, 0.1, 0.12


def onto_biped(
    qpos: np.ndarray,
    humanoid: Humanoid,
    character: Character,
    limbs: dict[str, Limb],
    frame_time: float,
) -> np.ndarray:
    """The robot's poses, from the humanoid's evenly spaced ones."""
    person = Performer.of(humanoid.character, find_limbs(humanoid.character), qpos)
    return imitate(person, character, limbs, frame_time, _CROUCH, _ARM_SPREAD)


def imitate(
    performer: Performer,
    character: Character,
    limbs: dict[str, Limb],
    frame_time: float,
    crouch: float = 0.0,
    arm_spread: float = 0.0,
    angles: Mapping[str, np.ndarray] | None = None,
) -> np.ndarray:
    """[F, nq] the robot's poses. `angles` are as for `Solver.follow`."""
    places, quats = performer.places, performer.quats
    legs, own_legs = ([each[f"{side}_foot"] for side in SIDES] for each in (limbs, performer.limbs))
    leg_length, own_length = legs[0].lengths.sum(), own_legs[0].lengths.sum()
    scale = leg_length / own_length

    hips = scale * places["pelvis"]
    hips[:, 2] += scale * own_legs[0].sole[0, 2] - legs[0].sole[0, 2] - crouch * leg_length
    width, own_width = ((left.top - right.top)[1] for left, right in (legs, own_legs))
    left = rotations.turn(np.tile(Y, (len(hips), 1)), rotations.heading(quats["pelvis"]))
    spread = (width - scale * own_width) / 2 * left
    own_feet = [performer.foot(f"{side}_foot") for side in SIDES]
    contacts = find_contacts(own_feet, frame_time)
    hips[:, 2] -= scale * _hover(own_feet, contacts, frame_time)
    feet = [
        _planted(foot, leg, scale, sign * spread, contact, frame_time)
        for foot, leg, sign, contact in zip(own_feet, legs, (1, -1), contacts, strict=True)
    ]
    heights = [foot.height() for foot in feet]
    knees = [  # a model may rest with its knees bent
        rotations.multiply(quats[f"{side}_knee"], arc(leg.middle - leg.tip, own.middle - own.tip))
        for side, leg, own in zip(SIDES, legs, own_legs, strict=True)
    ]
    arms = {
        side: _arm_directions(performer, side, arm_spread) * limbs[f"{side}_hand"].lengths[:, None]
        for side in SIDES
        if f"{side}_hand" in limbs.keys() & performer.limbs.keys()
    }
    solver = Solver(character, list(limbs.values()), markers_of(limbs))
    pads = pads_of(Skeleton(character), limbs)
    touches = {
        name: _Touch(performer, name, scale, frame_time)
        for name, own in performer.heights.items()
        if name in pads and not name.endswith("foot") and own.min() < _OFF_FLOOR * own_length
    }

    def over_pad(name: str) -> float:
        """By the part as it is turned, since its joints may not reach the wanted angles."""
        return solver.position(name)[2] - pads[name].height(solver.data)

    def aim(frame: int) -> Aims:
        aims: Aims = {"pelvis": Aim(hips[frame], quats["pelvis"][frame])}
        for side, foot, height, knee in zip(SIDES, feet, heights, knees, strict=True):
            place = foot.ankle[frame].copy()
            if pads[f"{side}_foot"].bodies.size:
                place[2] = height[frame] + over_pad(f"{side}_foot")
            aims[f"{side}_foot"] = Aim(place, foot.quat[frame])
            aims[f"{side}_knee"] = Aim(solver.position(f"{side}_knee"), knee[frame])
        for side, spans in arms.items():
            elbow = solver.position(f"{side}_shoulder") + spans[frame, 0]
            aims[f"{side}_elbow"], aims[f"{side}_hand"] = Aim(elbow), Aim(elbow + spans[frame, 1])
            aims["chest"] = Aim(None, quats["chest"][frame])
        for name, touch in touches.items():
            aims[name] = touch.lowered(Aim(*aims[name]), frame, over_pad(name))
        return aims

    root = np.r_[hips[0], quats["pelvis"][0]]
    return solver.follow(aim, root, len(hips), frame_time, angles)


class _Touch:
    """A knee, an elbow or a hand that the performer brings to the floor."""

    def __init__(self, performer: Performer, name: str, scale: float, frame_time: float) -> None:
        leg = performer.limbs["left_foot"].lengths.sum()
        height = performer.heights[name] / leg
        self._nearness = 1 - smoothstep((height - _ON_FLOOR) / (_OFF_FLOOR - _ON_FLOOR))
        steps = rotations.length(np.gradient(performer.places[name][:, :2], axis=0))
        is_planted = (steps < _STILL * leg * frame_time) & (height < _ON_FLOOR)
        planted = blur(is_planted.astype(float), _PLANTING_SECONDS / frame_time).clip(0, 1)
        self._heights = scale * leg * np.maximum(height, 0) * (1 - planted)
        # Where a knee or an elbow lands follows from the rest of its limb.
        self._planted = planted * name.endswith("hand")
        self._release, self._leeway = frame_time / _RELEASE_SECONDS, _HAND_LEEWAY * scale * leg
        self._frame, self._free, self._slack = 0, np.zeros(2), np.zeros(2)

    def lowered(self, aim: Aim, frame: int, over_pad: float) -> Aim:
        """From the aim that it would have in the air."""
        assert aim.position is not None
        nearness, planted, free = self._nearness[frame], self._planted[frame], aim.position[:2]
        if frame:  # a planted hand stays behind as the shoulder moves on
            self._slack -= planted * (free - self._free)
            self._slack *= 1 - (1 - planted) * min(self._release * (frame - self._frame), 1)
            self._slack /= max(np.hypot(*self._slack) / self._leeway, 1)
        self._frame, self._free = frame, free.copy()
        height = aim.position[2] + nearness * (self._heights[frame] + over_pad - aim.position[2])
        firmness = _FLOOR_COST * np.array([planted / 2, planted / 2, nearness**2])
        return Aim(np.array([*(free + self._slack), height]), aim.quat, firmness)


def _hover(feet: list[Foot], contacts: np.ndarray, frame_time: float) -> np.ndarray | float:
    """[F] how far over the floor the planted feet are. The hips come down with them."""
    heights = np.where(contacts, [foot.height() for foot in feet], np.inf).min(axis=0)
    if not len(frames := np.flatnonzero(contacts.any(axis=0))):
        return 0.0
    filled = np.interp(np.arange(len(heights)), frames, heights[frames])
    return blur(filled, _HOVER_SECONDS / frame_time)


def _planted(
    foot: Foot, leg: Limb, scale: float, shift: np.ndarray, contact: np.ndarray, frame_time: float
) -> Foot:
    """The robot's foot, which rolls about its own edges where the performer's is planted."""
    corners = rotations.rotate(foot.quat[:, None], leg.sole)
    ankle = scale * foot.ankle + shift
    ankle[:, 2] = scale * foot.height() - corners[..., 2].min(axis=1)
    scaled = Foot(ankle, foot.quat, corners)
    return scaled._replace(ankle=ankle_path(scaled, contact, frame_time))


def _arm_directions(performer: Performer, side: str, spread: float) -> np.ndarray:
    """[F, 2, 3] along the upper arm and the forearm."""
    points = [performer.places[f"{side}_{name}"] for name in ("shoulder", "elbow", "hand")]
    directions = unit(np.diff(np.stack(points, axis=1), axis=1))
    outward, up = (rotations.rotate(performer.quats["chest"], axis)[:, None] for axis in (Y, Z))
    hanging = np.maximum(-np.sum(directions * up, axis=2, keepdims=True), 0)
    return unit(directions + spread * hanging * outward * (1 if side == "left" else -1))
