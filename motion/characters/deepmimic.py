"""Reads a character from DeepMimic's JSON format, in which the built-in humanoid is written."""

from pathlib import Path
from typing import Annotated, Any, Literal
from xml.etree import ElementTree

import numpy as np
from pydantic import Field

from handspring.base.errors import InputError
from handspring.base.files import MAX_CONFIG_BYTES, read_json
from handspring.base.validation import DataFile, validate
from handspring.motion import rotations
from handspring.motion.characters.character import Character

BUILTIN_CHARACTERS = {"builtin:humanoid": Path(__file__).parents[1] / "data" / "humanoid.json"}
MAX_BODIES = 128

Length = Annotated[float, Field(ge=-1000, le=1000)]


class _Attached(DataFile):
    attach_x: Length = 0
    attach_y: Length = 0
    attach_z: Length = 0
    attach_theta_x: float = 0
    attach_theta_y: float = 0
    attach_theta_z: float = 0

    def position(self) -> np.ndarray:
        return rotations.from_y_up(np.array([self.attach_x, self.attach_y, self.attach_z]))

    def rotation(self) -> np.ndarray:
        angles = self.attach_theta_x, self.attach_theta_y, self.attach_theta_z
        x, y, z = (rotations.about(axis, angle) for axis, angle in enumerate(angles))
        return rotations.from_y_up(rotations.multiply(z, rotations.multiply(y, x)))


class _Joint(_Attached):
    name: str = Field(min_length=1)
    type: Literal["none", "spherical", "revolute", "fixed"]
    parent: int
    lim_low0: float = 1
    lim_high0: float = 0
    torque_lim: float = Field(0, ge=0)
    is_end_effector: bool = False
    diff_weight: float = Field(1, ge=0)


class _Body(_Attached):
    shape: Literal["sphere", "capsule", "cylinder", "box"]
    mass: float = Field(gt=0)
    col_group: int = 1
    param0: Length = Field(gt=0)
    param1: Length = 0
    param2: Length = 0
    color_r: float = 0.5
    color_g: float = 0.55
    color_b: float = 0.7


class _Skeleton(DataFile):
    joints: list[_Joint] = Field(min_length=2, max_length=MAX_BODIES)


class _CharacterFile(DataFile):
    skeleton: _Skeleton
    body_defs: list[_Body]


def builtin_humanoid() -> Character:
    return read_character(BUILTIN_CHARACTERS["builtin:humanoid"])


def read_character(path: Path) -> Character:
    return parse_character(_read_document(path), str(path))


def parse_character(content: dict[str, Any], path: str) -> Character:
    document = validate(_CharacterFile, content, path)
    joints = document.skeleton.joints
    _check_skeleton(path, joints, len(document.body_defs))
    character = Character(
        mjcf=_to_mjcf(joints, document.body_defs),
        bodies=[joint.name for joint in joints],
        end_effectors=[joint.name for joint in joints if joint.is_end_effector],
        torque_limits={joint.name: joint.torque_lim for joint in joints if _is_actuated(joint)},
        pose_weights={joint.name: joint.diff_weight for joint in joints},
    )
    try:
        character.model  # noqa: B018 - compiling is the check
    except ValueError as error:
        raise InputError(f"{path}: MuJoCo refuses it: {' '.join(str(error).split())}") from None
    return character


def _read_document(path: Path) -> dict[str, Any]:
    try:
        return read_json(path, MAX_CONFIG_BYTES)
    except InputError:
        if path.suffix.lower() in (".txt", ".json", ""):
            raise
        raise InputError(
            f"{path}: a character cannot be read from a {path.suffix} file. The formats are MJCF "
            "(.xml), URDF (.urdf) and DeepMimic's JSON (.txt or .json)."
        ) from None


def _is_actuated(joint: _Joint) -> bool:
    return joint.parent >= 0 and joint.type in ("spherical", "revolute")


def _check_skeleton(path: str, joints: list[_Joint], body_count: int) -> None:
    if body_count != len(joints):
        raise InputError(f"{path}: {len(joints)} Joints need as many BodyDefs, not {body_count}.")
    if broken := [joint.name for joint in joints if "\0" in joint.name]:
        raise InputError(f"{path}: the Name {broken[0]!r} holds a NUL character. Remove it.")
    if joints[0].parent != -1:
        raise InputError(f"{path}: the first joint is the root. Set its Parent to -1.")
    for index, joint in enumerate(joints[1:], start=1):
        place = f"{path}: joint {joint.name}"
        if not 0 <= joint.parent < index:
            raise InputError(f"{place}: Parent must be an earlier joint, 0 to {index - 1}.")
        if joint.type == "none":
            raise InputError(f"{place}: Type must be spherical, revolute or fixed.")
        if _is_actuated(joint) and joint.torque_lim == 0:
            raise InputError(f"{place}: give it a TorqueLim above 0, in N m.")
    if not any(map(_is_actuated, joints)):
        raise InputError(f"{path}: no joint can move. Add a spherical or revolute one.")
    if not any(joint.diff_weight for joint in joints):
        raise InputError(f"{path}: every DiffWeight is 0. Raise at least one.")


def _to_mjcf(joints: list[_Joint], shapes: list[_Body]) -> str:
    root = ElementTree.Element("mujoco")
    ElementTree.SubElement(root, "compiler", angle="radian")
    elements = {-1: ElementTree.SubElement(root, "worldbody")}
    for index, (joint, shape) in enumerate(zip(joints, shapes, strict=True)):
        body = ElementTree.SubElement(elements[joint.parent], "body", name=joint.name)
        elements[index] = body
        if index == 0:
            ElementTree.SubElement(body, "freejoint", name=joint.name)
        else:
            body.attrib |= {"pos": _numbers(*joint.position()), "quat": _numbers(*joint.rotation())}
        if _is_actuated(joint):
            ElementTree.SubElement(body, "joint", _joint_attributes(joint))
        ElementTree.SubElement(body, "geom", _geom_attributes(shape), name=joint.name)
    return ElementTree.tostring(root, encoding="unicode")


def _joint_attributes(joint: _Joint) -> dict[str, str]:
    if joint.type == "spherical":
        # Left free: DeepMimic does not enforce these ranges, and its clips exceed them.
        return {"name": joint.name, "type": "ball"}
    hinge = {"name": joint.name, "type": "hinge", "axis": "0 -1 0"}
    if joint.lim_low0 < joint.lim_high0:
        hinge["range"] = _numbers(joint.lim_low0, joint.lim_high0)
    return hinge


def _geom_attributes(shape: _Body) -> dict[str, str]:
    x, y, z = shape.param0 / 2, shape.param1 / 2, shape.param2 / 2
    size = {"sphere": (x,), "box": (x, z, y)}.get(shape.shape, (x, y))
    collides = str(int(shape.col_group != 0))
    return {
        "type": shape.shape,
        "size": _numbers(*size),
        "pos": _numbers(*shape.position()),
        "quat": _numbers(*shape.rotation()),
        "mass": _numbers(shape.mass),
        "rgba": _numbers(shape.color_r, shape.color_g, shape.color_b, 1),
        "contype": collides,
        "conaffinity": collides,
    }


def _numbers(*values: float) -> str:
    return " ".join(f"{value:.10g}" for value in values)
