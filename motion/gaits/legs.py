"""Where a robot's feet are in many poses, and the poses that put them elsewhere."""

import numpy as np

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import Placement, forward_kinematics
from handspring.motion.retarget.robots.limbs import (
    BIPED_FEET,
    QUADRUPED_FEET,
    Skeleton,
    find_limbs,
)

_ROUNDS, _DAMPING, _LARGEST_STEP = 7, 1e-4, 0.4
_TURN_WEIGHT = 0.1  # metres of error that count as much as a radian


class Legs:
    """The feet come in pairs, with the left one first. A foot's place is that of its ankle."""

    def __init__(self, character: Character) -> None:
        limbs, skeleton, model = find_limbs(character), Skeleton(character), character.model
        feet = [limbs[role] for role in (*BIPED_FEET, *QUADRUPED_FEET) if role in limbs]
        if not feet or len(character.hinges) < len(character.joints):
            raise InputError(
                "A gait needs a robot with two or four legs, and with hinges for joints. Name its "
                "model with --character_files."
            )
        self.character, self.count, self.is_biped = character, len(feet), len(feet) == 2
        self.length = float(np.mean([foot.lengths.sum() for foot in feet]))
        self.knees = np.array([foot.bend for foot in feet])
        self.hips = np.array([foot.top for foot in feet]) - skeleton.data.xpos[1]
        """[feet, 3] relative to the root."""
        self.ankle_height = -float(feet[0].sole[0, 2])
        self.soles = np.array([foot.sole for foot in feet]) * self.is_biped
        """[feet, 4, 3] the corners of each sole, from its ankle. A paw is a point."""

        chest = limbs["left_hand"].base if "left_hand" in limbs else 1
        bodies = [*(foot.end for foot in feet), chest]
        self._order = np.argsort(character.body_ids)  # MuJoCo's body i is column _order[i - 1]
        self._ends = self._order[np.array(bodies) - 1]
        self._undo = rotations.inverse(skeleton.data.xquat[bodies])
        self._tips = np.array([foot.tip - skeleton.data.xpos[foot.end] for foot in feet])
        self._moves = np.array([np.isin(model.jnt_bodyid[1:], skeleton.lineage(b)) for b in bodies])

    def ends(self, placement: Placement) -> tuple[np.ndarray, np.ndarray]:
        """The feet's places [N, feet, 3], and the turns from rest of each and then of the chest."""
        turns = rotations.multiply(placement.body_quat[:, self._ends], self._undo)
        origins = placement.joint_pos[:, self._ends[:-1]]
        return origins + rotations.rotate(turns[:, :-1], self._tips), turns

    def solve(self, guess: np.ndarray, places: np.ndarray, turns: np.ndarray) -> np.ndarray:
        """Poses [N, nq] with the roots of `guess`, whose `ends` are as near to these as can be.

        This is damped least squares, for all the poses at once.
        """
        model, qpos, count = self.character.model, guess.copy(), len(guess)
        low, high = np.where(model.jnt_limited[1:, None], model.jnt_range[1:], [-np.inf, np.inf]).T
        carriers, weight = self._order[model.jnt_bodyid[1:] - 1], _TURN_WEIGHT * self.is_biped
        for _ in range(_ROUNDS):
            placement = forward_kinematics(self.character, qpos)
            own_places, own_turns = self.ends(placement)
            frames = placement.body_quat[:, carriers]
            pivots = placement.joint_pos[:, carriers] + rotations.rotate(frames, model.jnt_pos[1:])
            spins = rotations.rotate(frames, model.jnt_axis[1:])[:, None] * self._moves[..., None]
            shifts = np.cross(spins[:, :-1], own_places[:, :, None] - pivots[:, None])
            effects = np.hstack([shifts, weight * spins]).swapaxes(2, 3)
            effects = effects.reshape(count, -1, len(carriers))
            twists = rotations.to_rotvec(rotations.multiply(turns, rotations.inverse(own_turns)))
            errors = np.hstack([places - own_places, weight * twists]).reshape(count, -1, 1)
            products = effects @ effects.swapaxes(1, 2) + _DAMPING * np.eye(errors.shape[1])
            step = (effects.swapaxes(1, 2) @ np.linalg.solve(products, errors))[..., 0]
            step /= np.maximum(np.abs(step).max(axis=1, keepdims=True) / _LARGEST_STEP, 1)
            qpos[:, 7:] = np.clip(qpos[:, 7:] + step, low, high)
        return qpos
