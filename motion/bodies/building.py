"""A creature's body, as an MJCF model that its user can save and edit."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.bodies.creature import Creature, distinct
from handspring.motion.bodies.fitting import copy_turns, twist
from handspring.motion.bodies.joints import TOUCHING, Joint, choose_joints, mean_turn, relative
from handspring.motion.bodies.shapes import fit_capsules
from handspring.motion.characters.character import RIG_ROOT, Character
from handspring.motion.characters.models.reader import read_model
from handspring.motion.formats.source_motion import Poses
from handspring.motion.retarget.geometry import Z, to_local
from handspring.motion.rotations import multiply, rotate

_DENSITY, _LIGHTEST = 1000.0, 0.001  # kg/m^3, and a share of the whole
_THINNEST, _FOOT, _TIP, _CLEARANCE = 0.005, 0.15, 0.04, 0.01  # of the span
_TIP_MASS = 0.25
_HINGE_MARGIN, _BALL_MARGIN = 0.3, 0.6  # rad beyond the motion
_GRAVITY = 9.81
_BEARING = 0.37  # gives the legs of a person the strength of the built-in humanoid's
_SWING, _HOLDING, _RESERVE = 70.0, 4.0, 1.5
_MOST_FRAMES = 1000
_COLOURS = "0.93 0.47 0.2 1", "0.2 0.36 0.56 1"
_HEADER = """<!-- A body that Handspring built from a rig, in metres and kilograms. Change any
shape, mass, range or motor. Keep the names of the bodies, which are those of the rig's bones, and
that of the free joint. -->
"""


class Body(NamedTuple):
    character: Character
    mjcf: str
    """The file that the character was read from."""


def build_body(creature: Creature) -> Body:
    mjcf = _Builder.of(creature).mjcf()
    with tempfile.TemporaryDirectory() as folder:
        # It is read as any model file is, so a saved copy gives the very same character.
        try:
            (path := Path(folder, "body.xml")).write_text(mjcf, encoding="utf-8")
        except OSError as error:
            raise InputError(
                f"{path} cannot be written ({error.strerror}). Free some space."
            ) from None
        return Body(read_model(path), mjcf)


@dataclass(frozen=True)
class _Builder:
    creature: Creature
    poses: Poses
    """Frames from all over the motion, in the world."""
    base: Poses
    """The pose that the model has with every joint at 0."""
    joints: dict[int, Joint]

    @classmethod
    def of(cls, creature: Creature) -> "_Builder":
        poses = creature.placed(creature.poses.at(_spread(len(creature.poses.pos))))
        base = creature.placed(creature.motion.rest)
        base = base if creature.stands_at_rest else poses.at(slice(1))
        return cls(creature, poses, base, choose_joints(creature, poses.sample(), base))

    def mjcf(self) -> str:
        creature, names = self.creature, self.creature.names
        root = Element("mujoco", model=names[creature.top])
        SubElement(root, "compiler", angle="radian")
        bodies = {creature.top: _add(SubElement(root, "worldbody"), "body", names[creature.top])}
        _add(bodies[creature.top], "freejoint", RIG_ROOT)
        self._add_shapes(bodies[creature.top], creature.top)
        for bone, joint in self.joints.items():
            bodies[bone] = self._add_jointed(bodies[joint.parent], bone, joint)
            self._add_shapes(bodies[bone], bone)

        model = mujoco.MjModel.from_xml_string(ElementTree.tostring(root, "unicode"))
        numbers = {names[bone]: bone for bone in bodies}
        bones = [numbers.get(model.body(body).name, -1) for body in range(1, model.nbody)]
        bodies[creature.top].set("pos", _numbers(Z * _standing_height(model)))
        contact, motors = SubElement(root, "contact"), SubElement(root, "actuator")
        for first, second in self._overlapping(model, bones):
            SubElement(
                contact, "exclude", body1=model.body(first).name, body2=model.body(second).name
            )
        for index, torque in enumerate(self._strengths(model, bones), start=1):
            if (joint := model.joint(index)).type == mujoco.mjtJoint.mjJNT_BALL:
                motor = _add(motors, "orientation", joint.name, forcerange=[0, torque])
            else:
                motor = _add(motors, "motor", joint.name, ctrlrange=[-torque, torque])
            motor.set("joint", joint.name)
        ElementTree.indent(root)
        return _HEADER + ElementTree.tostring(root, "unicode") + "\n"

    def _add_jointed(self, parent: Element, bone: int, joint: Joint) -> Element:
        """Its range takes in the motion and the base pose, with room to spare."""
        shifts, quats = relative(self.poses, joint.parent, bone)
        zero, name = relative(self.base, joint.parent, bone)[1][0], self.creature.names[bone]
        if joint.axis is None:
            widest = rotations.length(rotations.difference(zero, quats)).max() + _BALL_MARGIN
            values = {"range": [0, widest]} if widest < np.pi else {}
        else:
            middle = mean_turn(quats)
            angles = twist(middle, np.r_[zero[None], quats], joint.axis)
            zero = multiply(middle, rotations.from_rotvec(angles[0] * joint.axis))
            span = np.array([angles.min() - _HINGE_MARGIN, angles.max() + _HINGE_MARGIN])
            values = {"axis": [*joint.axis], "range": [*span - angles[0]]}
        body = _add(parent, "body", name, pos=shifts.mean(axis=0), quat=zero)
        kind = "ball" if joint.axis is None else "hinge"
        _add(body, "joint", name, **values).set("type", kind)
        return body

    def _add_shapes(self, body: Element, bone: int) -> None:
        creature, span = self.creature, self.creature.span
        merged = [bone]
        for each in merged:
            merged += [child for child in creature.body.children[each] if child not in self.joints]
        merged = [each for each in merged if each in creature.flesh]
        points = [np.zeros((0 if merged else 1, 3))]
        for each in merged:
            shifts, quats = relative(self.poses, bone, each)
            points.append(
                shifts.mean(axis=0) + rotate(mean_turn(quats), creature.flesh[each].points)
            )

        # It must meet the floor where its flesh does, in the motion and in a stand.
        downs, depths = [np.zeros((0, 3))], [np.zeros(0)]
        for poses, floor in (self.poses, 0), (self.base, creature.lowest(self.base)[0]):
            heights = [creature.heights(poses, each).min(axis=1) for each in merged]
            lowest = np.min([np.full(len(poses.pos), np.inf), *heights], axis=0)
            touching = lowest < floor + TOUCHING * span * (2 if poses is self.poses else 1)
            downs.append(to_local(poses.quat[:, bone], -Z)[touching])
            depths.append((poses.pos[:, bone, 2] - lowest)[touching])
        is_small = rotations.length(np.vstack(points)).max() < _FOOT * span
        is_foot = is_small and bool(len(downs[-1])) and self._is_near_tip(bone)
        flesh = np.vstack(points), np.vstack(downs), np.concatenate(depths)
        ends, radius = fit_capsules(*flesh, is_foot, _THINNEST * span)

        whole = sum(own.volume for own in creature.flesh.values())
        volume = max(sum(creature.flesh[each].volume for each in merged), _LIGHTEST * whole)
        colour = _COLOURS[bone in self.joints and self.joints[bone].bears]
        mass = _DENSITY * volume / len(ends)

        def add(onto: Element, kind: str, share: float, **place: np.ndarray) -> None:
            geom = _add(onto, "geom", None, **place, size=radius, mass=share * mass)
            geom.attrib.update(type=kind, rgba=colour)

        # Errors are measured at the bodies' origins, so a head or a tail needs one at its tip.
        order = rotations.length(ends).argsort(axis=1)[..., None]
        near, far = np.take_along_axis(ends, order, axis=1).swapaxes(0, 1)
        is_last = all(joint.parent != bone for joint in self.joints.values())
        is_long = bool(rotations.length(far.mean(axis=0)) > _TIP * span)
        has_tip = is_last and is_long and not is_foot
        for start, end in zip(near, far, strict=True):
            shortened = end + 0.2 * has_tip * (start - end)
            add(body, "capsule", 1 - has_tip * _TIP_MASS, fromto=np.r_[start, shortened])
        if has_tip:
            name = distinct(f"{creature.names[bone]} tip", creature.names)
            tip = _add(body, "body", name, pos=far.mean(axis=0))
            for end in far:
                add(tip, "sphere", _TIP_MASS, pos=end - far.mean(axis=0))

    def _is_near_tip(self, bone: int) -> bool:
        """Whether at most one joint follows it, as toes follow a foot."""
        return sum(each in self.joints for each in self.creature.body.below(bone)[1:]) <= 1

    def _overlapping(self, model: mujoco.MjModel, bones: list[int]) -> list[tuple[int, int]]:
        """Bodies that the motion itself puts inside each other must pass through each other."""
        data, pairs = mujoco.MjData(model), set()
        model.geom_margin[:] = _CLEARANCE * self.creature.span / 2
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_MIDPHASE  # it ignores new margins
        for pose in (model.qpos0, *copy_turns(model, self.poses, bones)):
            data.qpos = pose
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            pairs |= set(map(tuple, np.sort(model.geom_bodyid[data.contact.geom]).tolist()))
        return sorted(pairs)

    def _strengths(self, model: mujoco.MjModel, bones: list[int]) -> np.ndarray:
        """[joints] torque limits: to swing and hold a limb, and where it is stood on, the body."""
        data, span, jointed = mujoco.MjData(model), self.creature.span, model.jnt_bodyid[1:]
        weight, carried = _GRAVITY * model.body_subtreemass[1], model.body_subtreemass[jointed]
        mujoco.mj_forward(model, data)
        below = np.eye(model.nbody, dtype=bool)
        for body in range(model.nbody - 1, 1, -1):
            below[model.body_parentid[body]] |= below[body]
        is_carried = below[jointed][:, model.geom_bodyid]
        distances = rotations.length(data.geom_xpos - data.xpos[jointed, None]) + model.geom_rbound
        # A joint has no use for more torque than its shorter side can lever against the floor.
        sides = [(distances * side).max(axis=1) for side in (is_carried, ~is_carried)]
        reach, starts = np.minimum(*sides), model.jnt_dofadr[1:]
        bearing = weight * np.minimum(_BEARING * np.sqrt(reach * span), 1.5 * reach)
        swinging = np.maximum.reduceat(model.dof_M0, starts) * _SWING * _GRAVITY / span
        free = np.minimum(np.maximum(swinging, _HOLDING * carried * _GRAVITY * reach), bearing)
        bears = [self.joints[bones[body - 1]].bears for body in jointed]
        needed = np.sqrt(np.add.reduceat(self._torques(model, bones) ** 2, starts, axis=1))
        moving = np.minimum(_RESERVE * np.quantile(needed, 0.95, axis=0), 2 * bearing)
        return np.maximum(np.where(bears, bearing, free), moving)

    def _torques(self, model: mujoco.MjModel, bones: list[int]) -> np.ndarray:
        """[N, nv] what the motion takes, by inverse dynamics, if the root is held up."""
        creature, data = self.creature, mujoco.MjData(model)
        count, gap = len(creature.poses.pos), max(round(1 / 30 / creature.frame_time), 1)
        middles = np.arange(count)[_spread(count)]
        before, now, after = (
            copy_turns(model, creature.placed(creature.poses.at(frames.clip(0, count - 1))), bones)
            for frames in (middles - gap, middles, middles + gap)
        )
        seconds, rates = gap * creature.frame_time, np.zeros((2, model.nv))
        torques = np.zeros((len(now), model.nv))
        for index in np.flatnonzero((middles >= gap) & (middles < count - gap)):
            mujoco.mj_differentiatePos(model, rates[0], seconds, before[index], now[index])
            mujoco.mj_differentiatePos(model, rates[1], seconds, now[index], after[index])
            data.qpos, data.qvel = now[index], rates.mean(axis=0)
            data.qacc = (rates[1] - rates[0]) / seconds
            for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
                stage(model, data)
            mujoco.mj_rne(model, data, 1, torques[index])
        return torques


def _spread(frames: int) -> slice:
    return slice(None, None, frames // _MOST_FRAMES + 1)


def _standing_height(model: mujoco.MjModel) -> float:
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    radii, halves = model.geom_size[:, :2].T
    return float((radii + halves * np.abs(data.geom_xmat[:, 8]) - data.geom_xpos[:, 2]).max())


def _add(parent: Element, tag: str, name: str | None, **values: ArrayLike) -> Element:
    attributes = {key: _numbers(value) for key, value in values.items()}
    return SubElement(parent, tag, ({"name": name} if name else {}) | attributes)


def _numbers(values: ArrayLike) -> str:
    return " ".join(f"{value:.5g}" for value in np.round(np.ravel(values), 9) + 0.0)
