"""A robot policy's observation and targets, as linear functions of what Unitree's code gives."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from handspring.base.errors import InputError
from handspring.envs.entities.physics import MAIN
from handspring.envs.scene.scene import CharacterScene
from handspring.envs.scene.scene_file import ACTOR, Listing
from handspring.envs.terms.catalog import OBSERVATIONS
from handspring.motion.characters.character import Character

REFERENCE = "motion_command"


class Affine(NamedTuple):
    """A constant, plus a matrix times each of some inputs. A key is an input's name and its age."""

    constant: np.ndarray
    matrices: dict[tuple[str, int], np.ndarray]

    @classmethod
    def input(cls, name: str, size: int) -> "Affine":
        return cls(np.zeros(size), {(name, 0): np.eye(size)})

    def plus(self, other: "Affine | np.ndarray") -> "Affine":
        other = other if isinstance(other, Affine) else Affine(other, {})
        keys = self.matrices | other.matrices
        sums: dict[Any, Any] = {
            key: self.matrices.get(key, 0) + other.matrices.get(key, 0) for key in keys
        }
        return Affine(self.constant + other.constant, sums)

    def times(self, factors: np.ndarray | float) -> "Affine":
        return Affine(self.constant * factors, {k: m * factors for k, m in self.matrices.items()})

    def part(self, columns: np.ndarray) -> "Affine":
        return Affine(self.constant[columns], {k: m[:, columns] for k, m in self.matrices.items()})

    def older(self, steps: int) -> "Affine":
        return self._replace(
            matrices={(n, age + steps): m for (n, age), m in self.matrices.items()}
        )

    def matrix(self, inputs: list[tuple[str, int, int]]) -> np.ndarray:
        """For `inputs` side by side. Each is a name, a size and a number of steps, oldest first."""
        return np.concatenate(
            [
                self.matrices.get((name, age), np.zeros((size, len(self.constant))))
                for name, size, steps in inputs
                for age in reversed(range(steps))
            ]
        )


def motor_numbers(character: Character) -> np.ndarray:
    """[joints] A model that numbers no motors is taken in the order of its joints."""
    return np.array([(character.motors or character.joints).index(j) for j in character.joints])


def action_order(scene: CharacterScene) -> np.ndarray:
    """The joint of each of the program's actions and readings.

    One version of the program takes the gains in this order, and another in that of the motors. So
    it is the motors' order wherever the model's own would give a joint another's gains. No order
    serves both if the numbers have gaps, and then the later version's is used, as Unitree does.
    """
    numbers = motor_numbers(scene.character)
    gains = np.c_[scene.actuators.values("stiffness"), scene.actuators.values("damping")]
    either = numbers.max() >= len(numbers) or np.array_equal(gains[numbers], gains)
    return np.arange(len(numbers)) if either else np.argsort(numbers)


def _terms(scene: CharacterScene) -> dict[str, Affine]:
    robot, joints = scene.real_robot(), len(scene.character.joints)
    default, scale = (robot.values(key) for key in ("default", "action_scale"))
    columns = np.argsort(action_order(scene))
    command = Affine.input(REFERENCE, 2 * joints)
    wanted, wanted_speeds = command.part(columns), command.part(joints + columns)
    angles = Affine.input("joint_pos_rel", joints).part(columns).plus(default)
    speeds = Affine.input("joint_vel_rel", joints).part(columns)
    targets = Affine.input("last_action", joints).part(columns).times(scale).plus(default)
    return {
        "reference_angles": wanted,
        "reference_speeds": wanted_speeds,
        "anchor_error": Affine.input("motion_anchor_ori_b", 6),
        "root_angular_velocity": Affine.input("base_ang_vel", 3),
        "up_direction": Affine.input("projected_gravity", 3).times(-1),
        "hinge_angles": angles,
        "joint_velocities": speeds,
        "joint_errors": wanted.plus(angles.times(-1)),
        "joint_speed_errors": wanted_speeds.plus(speeds.times(-1)),
        "last_target": targets.plus(wanted.times(-1)),
        "previous_target": targets,
        "joint_angles": angles,
    }


def observation_parts(scene: CharacterScene, entries: Listing) -> list[Affine]:
    """In the order in which the actor is given them."""
    terms = _terms(scene)
    parts: list[Affine] = []
    if scene.config.frame_stack > 1 or scene.config.frame_skip > 1:
        raise InputError(
            "--deploy: the policy was trained with --frame_stack or --frame_skip. Train it with "
            "History in the scene file and ControlRate in the robot file."
        )
    for name, keys in sorted(entries.items(), key=lambda pair: pair[1].get("Goal", False)):
        is_own = keys.get("Frame", "root") == "root" and keys.get("Entity") == MAIN
        if keys["Term"] not in terms or not is_own:
            raise InputError(
                f"--deploy: {ACTOR}.{name}: a robot cannot measure this. Train with --scene robot, "
                f"and let the actor see only {', '.join(filter(OBSERVATIONS.get, terms))}."
            )
        parts += map(terms[keys["Term"]].older, reversed(range(keys["History"])))
    return parts


def reading(scene: CharacterScene, name: str) -> Affine:
    """What an action term asks for by `name`."""
    if name not in (terms := _terms(scene)):
        raise InputError(f"--deploy: an action reads {name}, which a robot's program lacks.")
    return terms[name]


def needed_inputs(parts: list[Affine], place: Callable[[str], int]) -> list[tuple[str, int, int]]:
    """Each input's name, size and number of steps, sorted by `place`."""
    sizes = {key: len(matrix) for part in parts for key, matrix in part.matrices.items()}
    names = sorted({name for name, _ in sizes}, key=place)
    return [
        (name, sizes[name, 0], 1 + max(age for own, age in sizes if own == name)) for name in names
    ]
