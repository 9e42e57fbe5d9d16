"""Observations of the body alone. A clip has them too, so a discriminator can use them."""

from typing import Literal

import numpy as np

from handspring.envs.scene.view import BodyView
from handspring.motion import rotations

Frame = Literal["world", "heading", "root"]


def in_frame(view: BodyView, vectors: np.ndarray, frame: Frame) -> np.ndarray:
    """World vectors [N, ..., 3] in the world's axes, with the heading removed, or in the root's."""
    if frame == "root":
        return (vectors.reshape(len(vectors), -1, 3) @ view.root_axes).reshape(vectors.shape)
    return view.to_heading_frame(vectors) if frame == "heading" else vectors


def root_height(view: BodyView) -> np.ndarray:
    """The root's height above the ground."""
    return view.root_pos[:, 2] - view.root_level


def root_position(view: BodyView) -> np.ndarray:
    """The root's X and Y in the world."""
    return view.root_pos[:, :2]


def root_rotation(view: BodyView, frame: Literal["world", "heading"] = "heading") -> np.ndarray:
    """The directions that are ahead of the root and to its left."""
    return in_frame(view, view.root_axes.swapaxes(1, 2)[:, :2], frame)


def up_direction(view: BodyView) -> np.ndarray:
    """Which way is up, in the root's axes."""
    return view.root_axes[:, 2]


def root_velocity(view: BodyView, frame: Frame = "heading") -> np.ndarray:
    """The root's linear velocity."""
    return in_frame(view, view.state.qvel[:, :3], frame)


def root_angular_velocity(view: BodyView, frame: Frame = "heading") -> np.ndarray:
    """The root's angular velocity."""
    spin = view.state.qvel[:, 3:6]
    if frame == "root":
        return spin
    return in_frame(view, np.einsum("nij,nj->ni", view.root_axes, spin), frame)


def com_velocity(view: BodyView, frame: Frame = "heading") -> np.ndarray:
    """The velocity of the centre of mass."""
    return in_frame(view, view.state.com_vel, frame)


def end_effector_offsets(view: BodyView, frame: Frame = "heading") -> np.ndarray:
    """Where the end effectors (usually the hands and feet) are, relative to the root."""
    return in_frame(view, view.state.offsets[:, view.character.end_indices], frame)


def joint_offsets(view: BodyView, frame: Frame = "heading") -> np.ndarray:
    """Where every joint is, relative to the root."""
    return in_frame(view, view.state.offsets[:, 1:], frame)


def ball_joint_rotations(view: BodyView) -> np.ndarray:
    """Each ball joint's rotation, as the first two columns of its matrix."""
    return rotations.to_6d(view.state.qpos[:, view.character.quat_columns[1:]])


def hinge_angles(view: BodyView) -> np.ndarray:
    """Each hinge's angle."""
    return view.state.qpos[:, view.character.hinge_columns]


def joint_velocities(view: BodyView) -> np.ndarray:
    """The angular velocity of every joint."""
    return view.joint_velocities
