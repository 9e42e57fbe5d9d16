"""The description of a character's state that policies and discriminators see."""

import numpy as np

from handspring.motion import rotations
from handspring.motion.character import Character
from handspring.motion.library import State


def state_features(character: Character, state: State, heading: np.ndarray | None) -> np.ndarray:
    """[N, F] laid out as `feature_layout` says; in world axes, or with `heading` [N] removed."""
    qpos, qvel = state.qpos, state.qvel
    count = len(qpos)
    axes = rotations.to_matrix(qpos[:, 3:7])
    root_spin = np.einsum("nij,nj->ni", axes, qvel[:, 3:6])
    root = np.stack([axes[..., 0], axes[..., 1], qvel[:, :3], root_spin], axis=1)
    vectors = np.concatenate([root, state.offsets[:, character.end_indices]], axis=1)
    if heading is not None:
        vectors = rotations.turn(vectors, -heading)
    parts = [
        qpos[:, 2:3],
        vectors.reshape(count, -1),
        rotations.to_6d(qpos[:, character.quat_columns[1:]]).reshape(count, -1),
        qpos[:, character.hinge_columns],
        qvel[:, 6:],
    ]
    return np.concatenate(parts, axis=1, dtype=np.float32)


def feature_layout(character: Character) -> dict[str, int]:
    """The name and width of each part of `state_features`."""
    return {
        "root_height": 1,
        "root_rotation": 6,
        "root_velocity": 3,
        "root_angular_velocity": 3,
        "end_effector_offsets": 3 * len(character.end_effectors),
        "ball_joint_rotations": 6 * (len(character.quat_columns) - 1),
        "hinge_angles": len(character.hinges),
        "joint_velocities": character.model.nv - 6,
    }
