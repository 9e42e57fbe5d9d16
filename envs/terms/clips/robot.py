"""`robot`: follow a clip, seeing only what a real robot measures and is told.

Every observation here is a linear function of what Unitree's deployment code provides, so an
export can make it from those inputs.
"""

import numpy as np

from handspring.envs.scene.config import NonNegative, Positive
from handspring.envs.scene.view import SceneView
from handspring.envs.terms.term import unit_range
from handspring.motion import rotations


def reference_angles(scene: SceneView) -> np.ndarray:
    """The angle that the clip asks of each hinge."""
    return scene.reference.qpos[:, scene.character.hinge_columns]


def reference_speeds(scene: SceneView) -> np.ndarray:
    """The angular velocity that the clip asks of each joint."""
    return scene.reference.qvel[:, 6:]


def joint_speed_errors(scene: SceneView) -> np.ndarray:
    """The angular velocity that the clip asks of each joint, less the joint's own."""
    return reference_speeds(scene) - scene.joint_velocities


def anchor_error(scene: SceneView) -> np.ndarray:
    """The turn from the robot's `Anchor` to the clip's: its matrix's first two columns, by rows."""
    return rotations.to_matrix(scene.tracked_clip().anchor_turn())[..., :2]


def last_target(scene: SceneView) -> np.ndarray:
    """The servos' last targets, less the clip's angles. At first the targets are the `Default`."""
    scene.real_robot()
    return scene.targets - reference_angles(scene)


@unit_range
def anchor_rotation(scene: SceneView, scale: NonNegative = 3) -> np.ndarray:
    """Pays for matching the rotation of the clip's `Anchor`."""
    return np.exp(-scale * _anchor_angle(scene))


@unit_range
def end_effector_lifts(scene: SceneView, scale: NonNegative = 20) -> np.ndarray:
    """Pays for matching the heights of the reference's hands and feet, while they are low."""
    own, wanted = np.minimum(scene.tracked_clip().end_heights(), 0.3)
    return np.exp(-scale * np.abs(own - wanted).mean(axis=1))


def anchor_turned(scene: SceneView, angle: Positive = 1) -> np.ndarray:
    """The robot's `Anchor` is turned more than `Angle` radians from the clip's."""
    return _anchor_angle(scene) > angle


def _anchor_angle(scene: SceneView) -> np.ndarray:
    return rotations.length(rotations.to_rotvec(scene.tracked_clip().anchor_turn()))
