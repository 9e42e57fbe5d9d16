"""The state in which a clip leaves the robot, from which its steps to a stand are planned."""

import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.stands.stance import Feet, Stance, on_floor

GRAVITY = 9.81
_SWING_HEIGHT, _SWING_SPEED = 0.03, 0.5  # m and m/s, from which a foot is taken to be in the air
_FLIGHT_HEIGHT = 0.04  # m; clips often hover by less
_SETTLING_SECONDS = 0.2
_STEEPEST = np.radians(75)


class Ending:
    def __init__(self, stance: Stance, before: np.ndarray, pose: np.ndarray, step: float) -> None:
        """`before` is the pose `step` seconds before the last one."""
        self.stance, self.pose = stance, pose
        poses = np.array([before, pose])
        self.velocity = stance.character.difference(poses[:1], poses[1:])[0] / step
        placement = forward_kinematics(stance.character, poses)
        self.com, self.com_velocity = placement.com[1], np.diff(placement.com, axis=0)[0] / step
        self.froude = abs(on_floor(self.com_velocity)) ** 2 / GRAVITY / stance.leg_length
        """Its squared speed, for its size. People begin to run at about 0.5."""
        self._clearance = placement.clearance[1]
        trunks = rotations.multiply(poses[:, 3:7], rotations.inverse(stance.pose[3:7]))
        self.heading, self.lean = (own[1] for own in split_heading(trunks))
        self.turn_rate, self.lean_rate = _rates(trunks, step)

        both = Feet(*map(np.array, zip(*map(stance.feet, poses), strict=True)))
        self.places, self.heights = on_floor(both.tips[1]), stance.heights(both)[1]
        self.speeds = np.diff(on_floor(both.tips), axis=0)[0] / step
        self.climbs = np.diff(stance.heights(both), axis=0)[0] / step
        self.turns, self.tilts = (own[1] for own in split_heading(both.quats))
        self.turn_rates, self.tilt_rates = _rates(both.quats, step)

        corners = on_floor(both.tips[:, :, None] + stance.corners(both.quats))
        slips = np.abs(corners[1] - corners[0]).min(axis=1) / step
        lifts = np.maximum(
            (self.heights - self.heights.min()) / _SWING_HEIGHT, slips / _SWING_SPEED
        )
        self.lifts = np.array([lifts[side].min() for side in stance.sides])
        """[sides] above 1 for a side that is in the air."""
        self.settling = _SETTLING_SECONDS * np.sqrt(stance.leg_length / 0.65)
        """The seconds in which a foot that stays comes to rest, flat on the floor."""
        self.rests = self._resting_places(both, step)
        self.flight = self._flight_seconds()

    @property
    def is_on_its_feet(self) -> bool:
        """Steps cannot bring a robot up from its knees, its hands or its back."""
        stance, ids = self.stance, self.stance.character.body_ids
        ankles = max(-stance.soles[..., 2].min(), _SWING_HEIGHT)
        # A shin ends just over its foot, so the legs are judged by their knees.
        stance.feet(self.pose)
        knees = stance.data.xanchor[[leg.bend for leg in stance.legs], 2]
        on_legs = np.isin(stance.model.body_weldid[ids], list(stance.leg_bodies))
        floor = max(self.heights.min(), 0)
        kneels = stance.has_soles and knees.min() < floor + 2 * ankles
        lies = self._clearance[~on_legs].min(initial=np.inf) < floor + _SWING_HEIGHT
        return not (kneels or lies or rotations.length(self.lean) > _STEEPEST)

    def _resting_places(self, both: Feet, step: float) -> np.ndarray:
        """[feet] where each tip would be once its foot had rolled flat about its lowest corner."""
        corners, feet = self.stance.corners(both.quats[1]), np.arange(len(self.places))
        lowest = corners[..., 2].argmin(axis=1)
        flat = self.stance.corners(rotations.about(2, self.turns))
        pivots = on_floor(both.tips + self.stance.corners(both.quats)[:, feet, lowest])
        slide = (pivots[1] - pivots[0]) / step * self.settling / 2
        return pivots[1] + slide - on_floor(flat[feet, lowest])

    def _flight_seconds(self) -> float:
        """How long the robot falls before a foot can land, or 0 if one is down."""
        drop, climb = self.heights.min(), self.com_velocity[2]
        if drop < _FLIGHT_HEIGHT:
            return 0.0
        fall = (climb + np.sqrt(climb**2 + 2 * GRAVITY * drop)) / GRAVITY
        return max(float(fall), self.settling / 2)


def split_heading(quats: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each rotation as a turn about Z, and the rotation vector of the tilt that is left."""
    turns = np.angle((quats[..., 0] + 1j * quats[..., 3]) ** 2)
    return turns, rotations.to_rotvec(rotations.multiply(rotations.about(2, -turns), quats))


def with_heading(turns: np.ndarray, tilts: np.ndarray) -> np.ndarray:
    return rotations.multiply(rotations.about(2, turns), rotations.from_rotvec(tilts))


def wrapped(angles: np.ndarray | float) -> np.ndarray:
    return np.angle(np.exp(1j * np.asarray(angles)))


def _rates(quats: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    turns, tilts = split_heading(quats)
    return wrapped(turns[1] - turns[0]) / step, (tilts[1] - tilts[0]) / step
