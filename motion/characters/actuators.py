"""How a character's joints are driven: one servo for each, and the rate at which they are told."""

from dataclasses import dataclass, replace

import numpy as np

from handspring.motion.characters.character import Character

# A default servo reaches its torque limit at this error, in radians.
SATURATION_ANGLE = 0.4


@dataclass(frozen=True)
class Actuators:
    rate: float
    """Control steps per second."""
    joints: dict[str, dict[str, float]]
    """Each joint's `stiffness`, `damping` and `torque_limit`, in the order of `qpos`. A robot's
    joints have every one of a robot file's `JointKeys`."""
    anchor: str | None = None
    """Only a robot has this and `clock`. See `RobotFile`."""
    clock: str | None = None

    @property
    def is_robot(self) -> bool:
        """Whether they are a real robot's motors, so that its model's own physics is kept."""
        return self.anchor is not None

    def values(self, key: str) -> np.ndarray:
        return np.array([keys[key] for keys in self.joints.values()])

    def on(self, character: Character) -> "Actuators":
        """The same gains on another body that has these joints. A robot keeps its torque limits."""
        joints = {name: dict(self.joints[name]) for name in character.joints}
        for name in () if self.is_robot else joints:
            joints[name]["torque_limit"] = character.torque_limits[name]
        return replace(self, joints=joints)


def servos(character: Character, gains: dict[str, tuple[float, float]], rate: float) -> Actuators:
    """From each joint's stiffness and damping."""
    joints = {name: {"stiffness": kp, "damping": kd} for name, (kp, kd) in gains.items()}
    return Actuators(rate, joints).on(character)


def default_actuators(character: Character) -> Actuators:
    """Gains in proportion to the torque limits, for a character with no file to set them."""
    kp = {joint: limit / SATURATION_ANGLE for joint, limit in character.torque_limits.items()}
    gains = {joint: (gain, gain / 10) for joint, gain in (kp | character.stiffness).items()}
    return servos(character, gains, 30.0)
