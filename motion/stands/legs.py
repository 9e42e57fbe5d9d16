"""Inverse kinematics for the legs and the root, so that the feet and the weight keep to a plan.

This is Gauss-Newton on MuJoCo's own Jacobians. It needs no collision pairs, and so is about ten
times as quick as retargeting's solver, which a library of clips could not wait for.
"""

import mujoco
import numpy as np

from handspring.motion import rotations
from handspring.motion.retarget.geometry import blur, smoothstep
from handspring.motion.stands.stance import Feet, Stance

# The weights of errors in metres and radians.
_FOOT, _SOLE, _COM = 300.0, 12.0, 100.0
_HEIGHT, _TRUNK, _AT_STOP = 30.0, 8.0, 1e3
_JOINT, _GUIDED_JOINT = 0.5, 3.0
_ITERATIONS, _CLOSE, _LONGEST_MOVE = 5, 0.05, 0.3
_ROUGH_STRIDE, _BLUR_FRAMES = 3, 1.5


def place_legs(stance: Stance, postures: np.ndarray, feet: Feet, com: np.ndarray) -> np.ndarray:
    """Poses near `postures` [F, nq] that have these feet and centres of mass [F, 2].

    The first and the last posture must have them already.
    """
    character, frames = stance.character, np.arange(len(postures))
    # A rough pass shows where a joint would strike a stop. Blurred, it leads the true pass there
    # gently, and the root gives way in good time.
    some = np.r_[frames[:-2:_ROUGH_STRIDE], frames[-1]]
    rough = _follow(stance, postures[some], Feet(*(own[some] for own in feet)), com[some], _JOINT)
    changes = character.difference(postures[some], rough).T
    changes = blur(np.transpose([np.interp(frames, some, own) for own in changes]), _BLUR_FRAMES)
    changes *= smoothstep(np.minimum(frames, frames[::-1]) / _ROUGH_STRIDE)[:, None]
    return _follow(stance, character.displace(postures, changes), feet, com, _GUIDED_JOINT)


def _follow(
    stance: Stance, postures: np.ndarray, feet: Feet, com: np.ndarray, joint_weight: float
) -> np.ndarray:
    model, solver = stance.model, _Solver(stance, postures[0], joint_weight)
    poses, change = postures.copy(), np.zeros(model.nv)
    for frame in range(1, len(poses) - 1):
        # It starts as far from its posture as the frame before ended.
        mujoco.mj_differentiatePos(model, change, 1, postures[frame - 1], poses[frame - 1])
        mujoco.mj_integratePos(model, poses[frame], change, 1)
        aims = Feet(feet.tips[frame], feet.quats[frame])
        for _ in range(_ITERATIONS):
            if solver.improve(poses[frame], postures[frame], aims, com[frame]) < _CLOSE:
                break
    return poses


class _Solver:
    def __init__(self, stance: Stance, first: np.ndarray, joint_weight: float) -> None:
        self._stance, count = stance, len(stance.legs)
        self._dofs = np.r_[:6, stance.leg_dofs]
        legs = stance.leg_dofs - 6
        self._lowest = np.minimum(stance.lowest, first[7:])[legs]
        self._highest = np.maximum(stance.highest, first[7:])[legs]
        self._holds = np.r_[0, 0, _HEIGHT, [_TRUNK] * 3, [joint_weight] * len(legs)] ** 2
        self._weights = np.r_[
            [_FOOT] * 3 * count, [_SOLE * stance.has_soles] * 3 * count, [_COM] * 2
        ]
        self._jacobian = np.zeros((2 * count + 1, 3, stance.model.nv))

    def improve(self, pose: np.ndarray, posture: np.ndarray, aims: Feet, com: np.ndarray) -> float:
        """Moves `pose` in place, and returns by how much."""
        stance, dofs, jacobian = self._stance, self._dofs, self._jacobian
        model, data, count = stance.model, stance.data, len(stance.legs)
        feet = stance.feet(pose)
        mujoco.mj_comPos(model, data)
        for foot, body in enumerate(stance.foot_ids):
            mujoco.mj_jac(
                model, data, jacobian[foot], jacobian[count + foot], feet.tips[foot], body
            )
        mujoco.mj_jacSubtreeCom(model, data, jacobian[-1], 1)
        twists = rotations.to_rotvec(rotations.multiply(aims.quats, rotations.inverse(feet.quats)))
        misses = (aims.tips - feet.tips).ravel(), twists.ravel(), com - data.subtree_com[1, :2]
        rows = jacobian.reshape(-1, model.nv)[:-1, dofs] * self._weights[:, None]
        change = np.zeros(model.nv)
        mujoco.mj_differentiatePos(model, change, 1, pose, posture)
        matrix = rows.T @ rows + np.diag(self._holds)
        wanted = rows.T @ (self._weights * np.concatenate(misses)) + self._holds * change[dofs]

        angles = pose[dofs[6:] + 1]
        for _ in range(3):
            move = np.linalg.solve(matrix, wanted)
            allowed = np.clip(move[6:], self._lowest - angles, self._highest - angles)
            if not len(stopped := 6 + np.flatnonzero(np.abs(allowed - move[6:]) > 1e-3)):
                break
            matrix[stopped, stopped] += _AT_STOP**2
            wanted[stopped] += _AT_STOP**2 * allowed[stopped - 6]
        move[6:] = allowed
        size = float(np.abs(move).max())
        change[:] = 0
        change[dofs] = move * _LONGEST_MOVE / max(size, _LONGEST_MOVE)
        mujoco.mj_integratePos(model, pose, change, 1)
        return size
