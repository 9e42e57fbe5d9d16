"""`robot`: follow a clip, seeing only what a real robot measures and is told.

An export can make every observation here from what Unitree's deployment code provides.
"""

import numpy as np

from handspring.envs.scene.config import NonNegative, Positive
from handspring.envs.scene.view import SceneView
from handspring.envs.terms.clips.outline import find_feet
from handspring.envs.terms.term import Term, unit_range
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


def reference_outline(
    scene: SceneView, seconds: tuple[NonNegative, ...] = (0, 0.12, 0.28, 0.5)
) -> np.ndarray:
    """For each of `Seconds` ahead, the clip's velocity, its rate of turning and where its feet are.

    The feet are measured from its centre of mass, and then from the floor.
    """
    return scene.tracked_clip().outline(np.array(seconds))


class FootOffsets(Term):
    """Where the centre of each foot is from the centre of mass, with the heading removed."""

    def __init__(self, scene: SceneView) -> None:
        super().__init__(scene)
        self.feet = find_feet(scene.character)

    def __call__(self, *ids: np.ndarray) -> np.ndarray:
        scene = self.scene
        return scene.to_heading_frame(
            scene.body_positions[:, self.feet] - scene.entity.com[:, None]
        )


class FootVelocities(FootOffsets):
    """The velocity of each foot less that of the centre of mass, with the heading removed.

    A planted foot is still, so from this a robot can tell how fast it moves.
    """

    def __call__(self, *ids: np.ndarray) -> np.ndarray:
        scene = self.scene
        relative = scene.body_velocities[:, self.feet] - scene.state.com_vel[:, None]
        return scene.to_heading_frame(relative)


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
