"""A character in a scene: its body, its servos, its contacts and its clips."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import mujoco
import numpy as np

from handspring.base.errors import InputError
from handspring.motion.characters.actuators import Actuators
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.characters.models.physics import CONTACT_KEYS
from handspring.motion.clips.clip import Clip
from handspring.motion.clips.library import MotionLibrary

TOUCHING = 0.03
"""A body that a clip brings this near the floor, in metres, is taken to touch it."""

_HIDDEN_GROUP = 3
_MAX_SERVO_LAG = 0.04  # seconds: the greatest ratio of damping to stiffness
_STABILITY_MARGIN = 1.25  # nearer the bound, a light limb rings
_LARGEST_ROTOR_RADIUS = 1.0  # metres, for a rotor with the whole character's mass
_DEFAULT_STEP = 0.002
_FLOOR_BIT, _LIMB_BITS = 1, 30


@dataclass(frozen=True)
class CharacterSpec:
    """A robot is a character whose actuators come from a robot file."""

    character: Character
    actuators: Actuators
    clips: Sequence[Clip] = ()
    position: Sequence[float] = (0.0, 0.0)
    """Where on the ground it starts, from the place where the main character does."""

    @cached_property
    def library(self) -> MotionLibrary:
        """With no clips, it holds the rest pose."""
        standing = Clip("rest", np.arange(2.0), np.tile(self.rest_pose(), (2, 1)), loop=True)
        return MotionLibrary(self.character, self.clips or [standing])

    def rest_pose(self) -> np.ndarray:
        pose = self.character.model.qpos0.copy()
        if self.actuators.is_robot:
            pose[7:] = self.actuators.values("default")
        return pose

    def substeps(self, physics_rate: float, simplified: bool = False) -> int:
        """Physics steps for each control step. Unless `simplified`, a robot keeps its model's."""
        if self.actuators.is_robot and not simplified:
            options = self.character.physics.get("options", {})
            physics_rate = 1 / options.get("timestep", _DEFAULT_STEP)
        return max(round(physics_rate / self.actuators.rate), 1)

    def colliding_bodies(self) -> list[str]:
        """Those that touch the floor when a robot is simplified.

        They are its feet, even if its clips float, and any others that the clips bring down.
        """
        standing = forward_kinematics(self.character, self.rest_pose()[None]).clearance[0]
        heights = np.minimum(self.library.clearance.min(axis=0), standing - standing.min())
        low = heights < TOUCHING / 2  # a shin may end just over its sole
        return np.array(self.character.bodies)[low].tolist()

    def mjcf(self, step: float, simplified: bool, drawn: bool) -> mujoco.MjSpec:
        """The body with its servos, for physics steps of `step` seconds."""
        spec = mujoco.MjSpec.from_string(self.character.mjcf)
        if self.actuators.is_robot:
            for name, contact in self.character.physics.get("geoms", {}).items():
                for key in CONTACT_KEYS:
                    setattr(spec.geom(name), key, contact[key])
            if simplified:
                _thin_collisions(spec, self.character.model, self.colliding_bodies())
        else:
            for first, second in _overlapping_at_rest(self.character.model):
                spec.add_exclude(bodyname1=first, bodyname2=second)
        for name in self.character.joints:
            self._add_servo(spec, name, step, simplified)
        if drawn:
            _add_looks(spec, self.character)
        return spec

    def meet_ground(self, world: mujoco.MjSpec, prefix: str, on_terrain: bool) -> None:
        """Once it is in `world`: its own friction on the ground, and a sensor for each body."""
        contacts = self.character.floor_contacts
        if self.actuators.is_robot:
            paired = self.character.physics.get("paired", [])
            contacts = {
                g: contacts[g] for g in paired if world.geom(prefix + g).contype & _FLOOR_BIT
            }
        else:
            contacts = {g: {k: c[k] for k in ("condim", "friction")} for g, c in contacts.items()}
        # A pair overrides the floor's priority, and leaves the geom's other contacts as they were.
        for geom, contact in contacts.items():
            world.add_pair(geomname1="floor", geomname2=prefix + geom, **contact)
            if on_terrain:  # which has too many shapes for each to get a pair
                own, (slide, _, spin, roll, _) = world.geom(prefix + geom), contact["friction"]
                own.condim, own.friction = contact["condim"], [slide, spin, roll]
                own.priority = world.geom("floor").priority + 1
        for body in self.character.bodies:
            world.add_sensor(
                type=mujoco.mjtSensor.mjSENS_CONTACT,
                objtype=mujoco.mjtObj.mjOBJ_BODY,
                objname=prefix + body,
                reftype=mujoco.mjtObj.mjOBJ_BODY,
                refname="world",
                intprm=[1 << mujoco.mjtConDataField.mjCONDATA_FOUND.value, 0, 1],
            )

    def _add_servo(self, spec: mujoco.MjSpec, name: str, step: float, simplified: bool) -> None:
        joint, keys = spec.joint(name), self.actuators.joints[name]
        kp, kd, limit = keys["stiffness"], keys["damping"], keys["torque_limit"]
        if not self.actuators.is_robot:
            kd, armature = stable_servo(kp, kd, step)
            if armature > self.character.model.body_mass.sum() * _LARGEST_ROTOR_RADIUS**2:
                raise InputError(
                    f"--char_ctrl_files: {name} has a Kp of {kp:g}, and would be stable only with "
                    "so much inertia that it could not move. Lower Kp, or raise --physics_rate."
                )
            joint.armature += armature
        elif not (simplified or joint.armature):
            # This much makes the damping implicit. With no rotor at all, a light link rings.
            joint.armature = kd * step
        servo = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        if joint.type == mujoco.mjtJoint.mjJNT_BALL:
            servo.set_to_orientation(kp=kp, kv=kd, ctrlspec=mujoco.mjtCtrlChart.mjCHART_QUAT)
            servo.forcerange = [0, limit]
        else:
            servo.set_to_position(kp=kp, kv=kd)
            servo.forcerange = [-limit, limit]
        servo.forcelimited = mujoco.mjtLimited.mjLIMITED_TRUE


def stable_servo(kp: float, kd: float, step: float) -> tuple[float, float]:
    """The damping and the armature with which a servo is stable, whatever the pose.

    An explicit servo needs an inertia above kd * step / 2 + kp * step^2 / 4. Limbs can have almost
    none about their own axes, so armature supplies it all. Capping the damping keeps that small.
    """
    damping = min(kd, _MAX_SERVO_LAG * kp)
    return damping, _STABILITY_MARGIN * (damping * step / 2 + kp * step**2 / 4)


def _overlapping_at_rest(model: mujoco.MjModel) -> list[tuple[str, str]]:
    """Bodies modelled inside one another, such as a thigh in a pelvis, must not collide."""
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    pairs = {tuple(sorted(model.geom_bodyid[contact.geom])) for contact in data.contact}
    return [(model.body(first).name, model.body(second).name) for first, second in sorted(pairs)]


def _thin_collisions(spec: mujoco.MjSpec, model: mujoco.MjModel, colliding: list[str]) -> None:
    """Only `colliding` touch the floor, and only the limbs that end in them touch one another.

    Legs must still meet, or a policy learns to step through its other leg.
    """
    limb_of = {}
    for name in colliding:
        chain = [model.body(name).id]
        while model.body_parentid[chain[-1]]:
            chain.append(model.body_parentid[chain[-1]])
        for body in chain[:-1]:
            limb_of[model.body(body).name] = chain[-2]
    limbs = sorted(set(limb_of.values()))
    for pair in list(spec.pairs):
        spec.delete(pair)
    for geom in spec.geoms:
        name, meets_itself = geom.parent.name, geom.contype & geom.conaffinity
        geom.contype, geom.conaffinity = geom.contype & (name in colliding), 0
        if meets_itself and name in limb_of:
            bit = 2 << limbs.index(limb_of[name]) % _LIMB_BITS
            geom.contype |= bit
            geom.conaffinity = (2 ** (_LIMB_BITS + 1) - 2) & ~bit


def _add_looks(spec: mujoco.MjSpec, character: Character) -> None:
    for name in {look["body"] for look in character.looks.values()}:
        for geom in spec.body(name).geoms:
            geom.group = _HIDDEN_GROUP
    for key, look in character.looks.items():
        shape = {name: look[name] for name in ("type", "size", "pos", "quat", "rgba")}
        geom = spec.body(look["body"]).add_geom(contype=0, conaffinity=0, density=0, **shape)
        if "vertices" in look:
            geom.meshname = f"look{key}"
            mesh = spec.add_mesh(
                name=geom.meshname, inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
            )
            mesh.uservert, mesh.userface = look["vertices"].ravel(), look["faces"].ravel()
