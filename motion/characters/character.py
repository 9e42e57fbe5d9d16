"""A character: a MuJoCo body tree and what imitation needs to know about it."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import mujoco
import numpy as np

from handspring.base import cache
from handspring.base.errors import InputError, suggest
from handspring.motion import rotations

RIG_ROOT = "rig_root"
"""The name of the free joint of a body that was built from a rig."""
_USUAL_RADII = 0.16, 0.55  # m, of gyration; a person's is 0.42
_PLAIN_TAGS = {
    *("mujoco", "compiler", "asset", "mesh", "worldbody", "body", "inertial"),
    *("freejoint", "joint", "geom", "contact", "exclude", "pair"),
}


@dataclass(frozen=True)
class Character:
    """One free root body, then ball and hinge joints. Z is up and the character faces +X.

    Poses are MuJoCo `qpos` rows. Arrays over bodies follow `bodies`, the order of the user's file.
    """

    mjcf: str
    """The bodies as MuJoCo XML, with no floor, actuators or sensors."""
    bodies: list[str]
    end_effectors: list[str]
    torque_limits: dict[str, float]
    """The greatest torque of each joint, in N m, by its name."""
    pose_weights: dict[str, float]
    """Each body's share of the tracking error, which counts for each of its joints."""
    stiffness: dict[str, float] = field(default_factory=dict)
    """Default servo gains by joint name, where they do not follow from the torque limit alone."""
    speed_limits: dict[str, float] = field(default_factory=dict, compare=False)
    """The greatest speed, in radians per second, of each hinge for which a URDF states one."""
    floor_contacts: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By geom name, the `condim` and `friction` of a MuJoCo `<pair>` between it and the floor.

    Only geoms whose model states a friction have one. The others take the floor's friction.
    """
    looks: dict[str, dict[str, Any]] = field(default_factory=dict, compare=False, repr=False)
    """Shapes that a replay draws in place of their bodies' own. They are never simulated."""
    physics: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """A model file's own solver options, contact settings and order of motors. Only a robot's scene
    uses them."""

    def __post_init__(self) -> None:
        # A checkpoint may come from anyone, and MJCF can name files and plugins.
        tags = set(re.findall(r"</?\s*([^\s/>]*)", self.mjcf))
        if tags - _PLAIN_TAGS or re.search(r"\bfile\s*=", self.mjcf):
            raise InputError(
                "The stored character holds more than bodies, joints and shapes, so it is not "
                "loaded. Name the character's own file with --character_files."
            )

    @cached_property
    def model(self) -> mujoco.MjModel:
        return mujoco.MjModel.from_xml_string(self.mjcf)

    @cached_property
    def scale(self) -> float:
        """What tolerances that suit a person are multiplied by, for a mouse or a dragon.

        It is exactly 1 for anything from a small dog to a tall person.
        """
        data = mujoco.MjData(self.model)
        mujoco.mj_kinematics(self.model, data)
        mujoco.mj_comPos(self.model, data)
        radius = float(np.sqrt(data.cinert[:, :3].sum() / 2 / self.model.body_mass.sum()))
        return radius / float(np.clip(radius, *_USUAL_RADII))

    @property
    def is_from_rig(self) -> bool:
        """Whether its bodies are a rig's bones, so that the rig's motions need no retargeting."""
        return self.model.joint(0).name == RIG_ROOT

    @cached_property
    def joints(self) -> list[str]:
        """The actuated joints, in the order of `qpos`."""
        return [self.model.joint(index).name for index in range(1, self.model.njnt)]

    @cached_property
    def motors(self) -> list[str]:
        """The joint of each of a robot's motors, by number. Empty if its model numbers none.

        A name that is not in `joints` is a placeholder, for a number that the robot does not use.
        """
        without_gaps = [self.joints[joint] for joint in self.physics.get("motors", [])]
        return self.physics.get("motor_names", without_gaps)

    @cached_property
    def body_ids(self) -> np.ndarray:
        return np.array([self.model.body(name).id for name in self.bodies])

    @cached_property
    def end_indices(self) -> np.ndarray:
        return np.array([self.bodies.index(name) for name in self.end_effectors], dtype=int)

    @cached_property
    def quat_columns(self) -> np.ndarray:
        """[1 + balls, 4] where `qpos` holds the root's and the ball joints' quaternions."""
        return np.r_[3, self.model.jnt_qposadr[self._balls]][:, None] + np.arange(4)

    @cached_property
    def spin_columns(self) -> np.ndarray:
        """[1 + balls, 3] where `qvel` holds their angular velocities."""
        return np.r_[3, self.model.jnt_dofadr[self._balls]][:, None] + np.arange(3)

    @cached_property
    def hinges(self) -> np.ndarray:
        """MuJoCo's ids of the hinge joints."""
        return np.flatnonzero(self.model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE)

    @cached_property
    def limited_hinges(self) -> np.ndarray:
        return self.hinges[self.model.jnt_limited[self.hinges].astype(bool)]

    @cached_property
    def hinge_columns(self) -> np.ndarray:
        return self.model.jnt_qposadr[self.hinges]

    @cached_property
    def _hinge_spans(self) -> tuple[Any, Any]:
        """`hinge_columns` and `hinge_dofs`, as slices if they can be, which index far faster."""
        if len(self.hinges) == len(self.joints):
            return slice(7, None), slice(6, None)
        return self.hinge_columns, self.hinge_dofs

    @cached_property
    def hinge_dofs(self) -> np.ndarray:
        return self.model.jnt_dofadr[self.hinges]

    @property
    def _balls(self) -> np.ndarray:
        return self.model.jnt_type == mujoco.mjtJoint.mjJNT_BALL

    def difference(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """[N, nv] the velocity that takes poses `start` to `end` in one second."""
        delta = np.empty((len(start), self.model.nv))
        quats, (hinges, dofs) = self.quat_columns, self._hinge_spans
        delta[:, :3] = end[:, :3] - start[:, :3]
        delta[:, self.spin_columns] = rotations.difference(start[:, quats], end[:, quats])
        delta[:, dofs] = end[:, hinges] - start[:, hinges]
        return delta

    def displace(self, qpos: np.ndarray, delta: np.ndarray) -> np.ndarray:
        """The inverse of `difference`: poses [N, nq] moved by `delta` [N, nv]."""
        moved, quats = qpos.copy(), self.quat_columns
        moved[:, :3] += delta[:, :3]
        turns = rotations.from_rotvec(delta[:, self.spin_columns])
        moved[:, quats] = rotations.multiply(qpos[:, quats], turns)
        hinges, dofs = self._hinge_spans
        moved[:, hinges] += delta[:, dofs]
        return moved

    def find_bodies(self, names: list[str], key: str) -> np.ndarray:
        """Indices into `bodies`, from names or from numbers in the character's file."""
        known = {_folded(name): index for index, name in enumerate(self.bodies)}
        known |= {str(index): index for index in range(len(self.bodies))}
        for name in names:
            if _folded(name) not in known:
                raise InputError(
                    f"--{key}: the character has no body {name}; its numbers are 0 to "
                    f"{len(self.bodies) - 1}. {suggest(name, self.bodies)}"
                )
        return np.array([known[_folded(name)] for name in names], dtype=int)


def character_key(character: Character) -> str:
    """Names what the cache keeps for this character."""
    shape = character.mjcf, character.bodies, character.end_effectors
    return cache.key_of(cache.VERSION, *shape, *character.speed_limits.items())


def _folded(name: str) -> str:
    """`name` in lower case, with each accent joined to its letter; macOS may store them apart."""
    return unicodedata.normalize("NFC", name).lower()
