"""Which of a model's joints a folder drives, and with what gains."""

from typing import NamedTuple

import numpy as np

from handspring.base.errors import InputError
from handspring.deploy.sim2sim.folder import Deployment, Motor
from handspring.deploy.sim2sim.program import torso
from handspring.motion.characters.actuators import Actuators
from handspring.motion.characters.character import Character

_OWN_ROBOT = "Name the policy's own robot with --character_files."


class Wiring(NamedTuple):
    joints: np.ndarray
    """For each of the policy's actions, its joint's place among the character's."""
    kp: np.ndarray
    """In the order of the character's joints, as the rest are."""
    kd: np.ndarray
    torque_limits: np.ndarray
    speed_limits: np.ndarray
    armatures: np.ndarray
    """For a model that states none. They are 0 where the folder states none either."""

    def actuators(self, deployment: Deployment, character: Character) -> Actuators:
        """As a robot file would give them."""
        defaults = np.zeros(len(self.kp))
        defaults[self.joints] = deployment.settings.default_joint_pos
        names = "stiffness", "damping", "torque_limit", "speed_limit", "default"
        rows = np.c_[self.kp, self.kd, self.torque_limits, self.speed_limits, defaults].tolist()
        joints = {
            joint: {name: value for name, value in zip(names, row, strict=True) if value < np.inf}
            for joint, row in zip(character.joints, rows, strict=True)
        }
        return Actuators(1 / deployment.dt, joints, torso(character), "motion")


def wire(deployment: Deployment, character: Character) -> Wiring:
    settings, path = deployment.settings, deployment.path
    numbers, named = settings.joint_ids_map, settings.actions.positions.joint_names or []
    # Unitree's own folders hold a pattern in place of the names.
    named = named if len(named) == len(numbers) and set(named) <= set(character.joints) else []
    motors = dict(enumerate(character.motors)) or dict(zip(numbers, named, strict=False))
    motors = motors or dict(enumerate(character.joints))
    driven = [motors.get(number, "") for number in numbers]
    wrong_robot = InputError(
        f"{path}: its gains and joint_ids_map are not for the {len(character.joints)} motors of "
        f"this model. {_OWN_ROBOT}"
    )
    if len(set(driven) & set(character.joints)) < len(driven):
        raise wrong_robot
    for number, name, own in zip(numbers, named, driven, strict=False):
        if name != own:
            raise InputError(
                f"{path}: joint_ids_map sends the target of {name} to motor {number}, which in "
                f"this model turns {own}. {_OWN_ROBOT}"
            )

    def by_joint(key: str, gains: list[float]) -> np.ndarray:
        # The earlier commit takes the gains in the motors' order, and the later in the actions'.
        orders = [[motors[number] for number in sorted(motors)], driven]
        readings = [
            [gains[order.index(joint)] for joint in character.joints]
            for order in orders
            if len(order) == len(gains) and set(order) >= set(character.joints)
        ]
        if not readings:
            raise wrong_robot
        if readings[0] != readings[-1]:
            raise InputError(
                f"{path}: {key}: some versions of Unitree's program read this list in the order of "
                "the motors, and others in that of joint_ids_map, so a joint could get another's "
                "gain. Export a new folder."
            )
        return np.array(readings[0])

    joints = np.array([character.joints.index(name) for name in driven])
    stated = {name: settings.motors.get(name, Motor()) for name in character.joints}
    speeds = [own.speed_limit or character.speed_limits.get(n, np.inf) for n, own in stated.items()]
    return Wiring(
        joints,
        by_joint("stiffness", settings.stiffness),
        by_joint("damping", settings.damping),
        np.array([character.torque_limits[name] for name in stated]),
        np.array(speeds),
        np.array([own.armature for own in stated.values()]),
    )
