"""What a clip asks of a robot at each moment, by inverse dynamics."""

import mujoco
import numpy as np
import scipy

from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip
from handspring.motion.measures.soles import Sole, grip
from handspring.motion.retarget.geometry import blur

STEP = 0.04
"""The seconds between the moments that are judged."""
_FINE = 4  # samples for each of those, from which the speeds are found
_SMOOTHING = 0.025  # s: a servo passes on nothing quicker, and capture is noisy there
# Clips hover and tilt their feet, so what is near the floor may bear weight. These are shares of
# the height of the centre of mass.
_NEAR, _HOVERING = 0.07, 0.15
_STILL, _SKIMMING = 0.5, 1.5  # m/s
_PYRAMID = np.array([[1, 0, 1], [0, 1, 1], [-1, 0, 1], [0, -1, 1]])
_ROOT_WEIGHT = 10.0  # per body weight of force that is left unexplained, beside a motor's limit


class Demands:
    """The first axis of each array runs over `times`. `size` is a standing robot's, in metres."""

    def __init__(self, clip: Clip, character: Character, times: np.ndarray, size: float) -> None:
        self.character, self.times, self.size = character, times, size
        self.qpos, self.grip = clip.poses(character, times), grip(character)
        fine = np.arange(times[0], times[-1] + STEP / _FINE / 2, STEP / _FINE)
        poses = clip.poses(character, fine)
        rates = character.difference(poses[:-1], poses[1:]) / (STEP / _FINE)
        rates = np.pad(rates, ((1, 1), (0, 0)), "edge")
        rates = blur((rates[1:] + rates[:-1]) / 2, _SMOOTHING * _FINE / STEP)
        self.qvel, qacc = rates[::_FINE], np.gradient(rates, STEP / _FINE, axis=0)[::_FINE]

        model, data = character.model, mujoco.MjData(character.model)
        self.forces, self.momentum = np.empty_like(qacc), np.empty((len(times), 3))
        """With no contact: the forces that would be needed, and the angular momentum for a kg."""
        for frame, forces in enumerate(self.forces):
            data.qpos, data.qvel, data.qacc = self.qpos[frame], self.qvel[frame], qacc[frame]
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            mujoco.mj_comVel(model, data)
            mujoco.mj_rne(model, data, 1, forces)
            mujoco.mj_subtreeVel(model, data)
            self.momentum[frame] = data.subtree_angmom[1] / model.body_subtreemass[1]
        self.forces += model.dof_armature * qacc + model.dof_damping * self.qvel
        self._find_supports()

    def _find_supports(self) -> None:
        character, size = self.character, self.size
        placement = forward_kinematics(character, self.qpos)
        self.com, lowest = placement.com, placement.clearance.min(axis=1, keepdims=True)
        points, bearing, self._bodies = [np.empty((len(lowest), 0, 3))], [lowest[:, :0] > 0], []
        for body in np.flatnonzero(placement.clearance.min(axis=0) < (_NEAR + _HOVERING) * size):
            sole = Sole(character.model, character.body_ids[body])
            own = rotations.rotate(placement.body_quat[:, body, None], sole.centres)
            own += placement.joint_pos[:, body, None]
            heights = own[..., 2] - sole.radii
            # A mesh is taken for its box, whose corners reach further down than it does.
            heights += placement.clearance[:, [body]] - heights.min(axis=1, keepdims=True)
            speeds = rotations.length(np.gradient(own, STEP, axis=0))
            near = heights < np.maximum(lowest, 0) + _NEAR * size
            near &= (speeds < _SKIMMING) | (heights < lowest + _NEAR * size / 4)
            points.append(np.dstack([own[..., :2], heights]))
            bearing.append(near & (lowest < size * np.where(speeds < _STILL, _HOVERING, _NEAR)))
            self._bodies += [character.body_ids[body]] * len(sole.radii)
        self.points, self.bearing = np.hstack(points), np.hstack(bearing)
        """[frames, points, ...] places on the robot, and whether each may bear weight."""

    def torques(self, limits: np.ndarray) -> np.ndarray:
        """[frames, joints] once the floor's push is shared out so as to spare the motors."""
        model, data = self.character.model, mujoco.MjData(self.character.model)
        weight = model.body_subtreemass[1] * np.linalg.norm(model.opt.gravity)
        # The root's torque counts for little, as the balance is judged apart.
        scales = np.r_[np.repeat([_ROOT_WEIGHT, 2 / self.size], 3) / weight, 1 / limits]
        left = self.forces.copy()
        for frame in np.flatnonzero(self.bearing.any(axis=1)):
            data.qpos = self.qpos[frame]
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            bearing = np.flatnonzero(self.bearing[frame])
            jacobians = np.empty((len(bearing), 3, model.nv))
            for jacobian, at in zip(jacobians, bearing, strict=True):
                mujoco.mj_jac(model, data, jacobian, None, self.points[frame, at], self._bodies[at])
            pushes = (_PYRAMID * [self.grip, self.grip, 1] @ jacobians).reshape(-1, model.nv).T
            found = scipy.optimize.nnls(scales[:, None] * pushes, scales * left[frame])[0]
            left[frame] -= pushes @ found
        return left[:, 6:]
