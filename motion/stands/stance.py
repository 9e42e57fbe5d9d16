"""How a robot stands in its default pose, and where its feet are in any other."""

from typing import NamedTuple

import mujoco
import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.measures.soles import grip
from handspring.motion.retarget.geometry import Z, arc
from handspring.motion.retarget.robots.limbs import BIPED_FEET, QUADRUPED_FEET, Limb, Skeleton

_DIAGONALS = [0, 3], [1, 2]  # of `QUADRUPED_FEET`
_EASY_REACH = 0.88  # of a straight leg, for a robot that stands with its knees well bent
_KNEE_SAMPLES, _LEAST_BEND = 120, 0.2


class Feet(NamedTuple):
    """The places of a robot's feet. Any leading axes run over time."""

    tips: np.ndarray
    """[..., feet, 3] the ankles, or the centres of feet that have none."""
    quats: np.ndarray
    """[..., feet, 4] which are the identity for a foot that is flat and points along X."""


def on_floor(points: np.ndarray) -> np.ndarray:
    return points[..., 0] + 1j * points[..., 1]


def as_xy(places: np.ndarray) -> np.ndarray:
    return np.stack([places.real, places.imag], axis=-1)


class Stance:
    """A robot at rest in its default pose, with its root over the origin and facing along X.

    Its feet make two *sides*, which step in turn: the left and the right foot, or the diagonal
    pairs of four feet. A side's *footing* is where the root would be, and which way it would face,
    if the robot stood as it does here with that side's feet where they are.
    """

    def __init__(self, character: Character, limbs: dict[str, Limb], angles: np.ndarray) -> None:
        self.character, self.model = character, character.model
        self.has_soles = BIPED_FEET[0] in limbs
        self.legs = [limbs[role] for role in (BIPED_FEET if self.has_soles else QUADRUPED_FEET)]
        self.sides = ([0], [1]) if self.has_soles else _DIAGONALS
        self.leg_length = float(np.mean([leg.lengths.sum() for leg in self.legs]))
        self.grip = float(np.clip(grip(character), 0.2, 1))
        skeleton = Skeleton(character)
        self.data = rest = skeleton.data
        self.foot_ids = [leg.end for leg in self.legs]
        self.leg_bodies = {
            b for leg in self.legs for b in skeleton.lineage(leg.end) if b > leg.base
        }
        self.leg_dofs = np.flatnonzero(np.isin(self.model.dof_bodyid, list(self.leg_bodies)))
        self._base_ids = [leg.base for leg in self.legs]
        self._unturned = rotations.inverse(rest.xquat[self.foot_ids])
        self._tips = _within(rest, self.foot_ids, [leg.tip for leg in self.legs])
        self._hips = _within(rest, self._base_ids, [leg.top for leg in self.legs])
        self.soles = np.array([leg.sole for leg in self.legs])
        """[feet, 4, 3] the corners of each flat foot's underside, from its tip."""

        self.pose = self._standing(angles)
        feet = self.feet(self.pose)
        self.homes = on_floor(feet.tips)
        self.home_turns = rotations.heading(feet.quats) * self.has_soles
        lengths = rotations.length(self.hips(self.pose) - feet.tips)
        self.reach = np.maximum(lengths, _EASY_REACH * self.leg_length)
        """[feet] how far each may be from its hip before the robot must crouch."""
        self.com = forward_kinematics(character, self.pose[None]).com[0]
        self.lowest, self.highest = self._joint_bounds()

    def feet(self, pose: np.ndarray) -> Feet:
        data = self._placed(pose)
        axes = data.xmat[self.foot_ids].reshape(-1, 3, 3)
        tips = data.xpos[self.foot_ids] + (axes @ self._tips[..., None])[..., 0]
        return Feet(tips, rotations.multiply(data.xquat[self.foot_ids], self._unturned))

    def hips(self, pose: np.ndarray) -> np.ndarray:
        data = self._placed(pose)
        axes = data.xmat[self._base_ids].reshape(-1, 3, 3)
        return data.xpos[self._base_ids] + (axes @ self._hips[..., None])[..., 0]

    def corners(self, quats: np.ndarray) -> np.ndarray:
        """[..., feet, 4, 3] of the soles, from the tips. A round foot's are always underneath."""
        if not self.has_soles:
            return np.broadcast_to(self.soles * Z, (*quats.shape[:-1], 4, 3))
        return self.soles @ rotations.to_matrix(quats).swapaxes(-1, -2)

    def heights(self, feet: Feet) -> np.ndarray:
        """[..., feet] of each foot's lowest point."""
        return feet.tips[..., 2] + self.corners(feet.quats)[..., 2].min(axis=-1)

    def footing(
        self, places: np.ndarray, turns: np.ndarray, feet: list[int]
    ) -> tuple[complex, float, float]:
        """The place and heading that best fit these feet, and how far the worst one is from it."""
        homes, own = self.homes[feet], places[feet]
        if len(feet) == 1:
            heading = (turns - self.home_turns)[feet[0]]
        else:
            heading = np.angle(np.vdot(homes - homes.mean(), own - own.mean()))
        centre = own.mean() - np.exp(1j * heading) * homes.mean()
        misses = np.abs(centre + np.exp(1j * heading) * homes - own)
        twists = np.abs(np.exp(1j * (turns - self.home_turns)[feet]) - np.exp(1j * heading))
        misses += twists * np.abs(self.soles[feet, :, 0]).max() * self.has_soles
        return complex(centre), float(heading), float(misses.max())

    def _placed(self, pose: np.ndarray) -> mujoco.MjData:
        self.data.qpos[:] = pose
        mujoco.mj_kinematics(self.model, self.data)
        return self.data

    def _standing(self, angles: np.ndarray) -> np.ndarray:
        """The root is tilted and lowered until all the feet are on the floor."""
        pose = np.r_[0, 0, 0, self.model.qpos0[3:7], angles]
        feet = self.feet(pose)
        points = (feet.tips[:, None] + self.corners(feet.quats)).reshape(-1, 3)
        slope = np.linalg.lstsq(points[:, :2] - points[:, :2].mean(axis=0), points[:, 2])[0]
        pose[3:7] = rotations.multiply(arc(np.r_[-slope, 1], Z), pose[3:7])
        pose[2] = -self.heights(self.feet(pose)).min()
        return pose

    def _joint_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The joints' ranges, less the last of each knee's, in which it would snap straight."""
        limited = self.model.jnt_limited[1:, None].astype(bool)
        lowest, highest = np.where(limited, self.model.jnt_range[1:], [-np.inf, np.inf]).T
        for foot, leg in enumerate(self.legs):
            knee, pose = leg.bend - 1, self.pose.copy()
            ends = np.clip([lowest[knee], highest[knee]], -np.pi, np.pi)
            angles, lengths = ends.mean() + np.linspace(-np.pi, np.pi, _KNEE_SAMPLES), []
            for pose[7 + knee] in angles:
                lengths.append(rotations.length(self.hips(pose) - self.feet(pose).tips)[foot])
            straight = angles[np.argmax(lengths)]
            bent = self.pose[7 + knee] if abs(self.pose[7 + knee] - straight) > 0.1 else ends.mean()
            if bent >= straight:
                lowest[knee] = max(lowest[knee], straight + _LEAST_BEND)
            else:
                highest[knee] = min(highest[knee], straight - _LEAST_BEND)
        return np.minimum(lowest, self.pose[7:]), np.maximum(highest, self.pose[7:])


def _within(data: mujoco.MjData, bodies: list[int], points: list[np.ndarray]) -> np.ndarray:
    """Points of the world, each in the frame of its body."""
    return rotations.rotate(rotations.inverse(data.xquat[bodies]), points - data.xpos[bodies])
