"""Keeping the humanoid's forearms out of its body, which may be stouter than the performer's."""

import mujoco
import numpy as np

from handspring.motion import rotations
from handspring.motion.retarget.geometry import blur, to_local, unit
from handspring.motion.retarget.humanoid import Humanoid
from handspring.motion.retarget.rigs.names import SIDES

_PASSES = 3
_LARGEST_TURN = np.radians(4)  # in each pass
_SECONDS = 0.05


def clear_arms(qpos: np.ndarray, humanoid: Humanoid, frame_time: float) -> np.ndarray:
    """Evenly spaced poses [F, nq], with each arm swung a little about its shoulder if need be."""
    qpos = qpos.copy()
    for _ in range(_PASSES):
        turns = _escapes(qpos, humanoid)
        if not turns.any():
            break
        turns = unit(turns) * np.minimum(rotations.length(turns), _LARGEST_TURN)[..., None]
        turns = rotations.from_rotvec(blur(turns, _SECONDS / frame_time))
        for index, side in enumerate(SIDES):
            shoulder = humanoid.columns(f"{side}_shoulder")
            qpos[:, shoulder] = rotations.multiply(qpos[:, shoulder], turns[:, index])
    return qpos


def _escapes(qpos: np.ndarray, humanoid: Humanoid) -> np.ndarray:
    """[F, sides, 3] the turn of each upper arm, in its own frame, that ends its worst overlap."""
    model = humanoid.model
    data = mujoco.MjData(model)
    shoulders = [model.body(f"{side}_shoulder").id for side in SIDES]
    arm_of = {
        model.body(f"{side}_{part}").id: index
        for index, side in enumerate(SIDES)
        for part in ("elbow", "wrist")
    }
    depths = np.zeros((len(qpos), len(SIDES)))
    levers, pushes = np.zeros((2, *depths.shape, 3))
    quats = np.empty((*depths.shape, 4))
    for frame, pose in enumerate(qpos):
        data.qpos[:] = pose
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        quats[frame] = data.xquat[shoulders]
        for contact in data.contact:
            first, second = model.geom_bodyid[contact.geom]
            for own, other, sign in ((first, second, -1), (second, first, 1)):
                if own not in arm_of or other in arm_of or other in shoulders:
                    continue
                at = frame, arm_of[own]
                if -contact.dist > depths[at]:
                    depths[at], pushes[at] = -contact.dist, -contact.dist * sign * contact.frame[:3]
                    levers[at] = contact.pos - data.xpos[shoulders[arm_of[own]]]
    squares = np.maximum(np.sum(levers**2, axis=-1, keepdims=True), 0.01)
    return to_local(quats, 1.2 * np.cross(levers, pushes) / squares)
