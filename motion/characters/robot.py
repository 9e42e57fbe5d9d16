"""Robot files: how a real robot's motors are driven, by joint name or pattern."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from handspring.base.errors import InputError, suggest
from handspring.base.files import MAX_CONFIG_BYTES, read_json
from handspring.base.validation import DataFile, validate
from handspring.motion.characters.actuators import Actuators
from handspring.motion.characters.character import Character

MAX_PATTERNS = 1024
_Positive = Annotated[float, Field(gt=0, le=1e6)]
_ACTION_TORQUE_SHARE = 0.25


class JointKeys(DataFile):
    model_config = ConfigDict(extra="forbid")

    stiffness: _Positive | None = None
    """The servo's kp, in N m per radian. Every joint needs one."""
    damping: float | None = Field(None, ge=0, le=1e6)
    """The servo's kd, in N m s per radian. Every joint needs one."""
    torque_limit: _Positive | None = None
    """The greatest torque, in N m. By default it is the model's.

    Unitree's program cannot enforce a lower one, so `export --deploy` refuses it."""
    speed_limit: float | None = Field(None, ge=0.01, le=1e6)
    """The speed, in radians per second, at which the motor has no torque left to drive with. It has
    its full torque up to half of this. By default it is a URDF's own, or else there is none."""
    action_scale: _Positive | None = None
    """The radians for which an action of 1 stands. By default, those that give a quarter of the
    torque limit."""
    exploration: _Positive | None = None
    """Multiplies the noise with which training explores at this joint. By default it is 1."""
    default: float | None = Field(None, ge=-100, le=100)
    """The angle at which the robot stands, in radians. By default it is 0."""
    feedback: float | None = Field(None, ge=0, le=10)
    """The target overshoots the clip's angle by this many times the joint's error, which helps a
    soft servo to hold a pose. By default it is 0."""
    speed_feedback: float | None = Field(None, ge=0, le=10)
    """The target also moves against the error in the joint's speed, so as to add this many times
    the `Damping`. Only a joint that moves a heavy limb stays stable. By default it is 0."""


class RobotFile(DataFile):
    model_config = ConfigDict(extra="forbid")

    control_rate: float = Field(50, ge=1, le=1000)
    """How many times a second the policy acts."""
    anchor: str | None = None
    """The body whose rotation the policy compares with the clip's. By default it is the root.

    For `export --deploy` it must be the torso, which is the body that carries any arms."""
    clock: Literal["motion", "gait_phase"] = "motion"
    """How the robot's deployment program tells the policy where it is in the clip: by playing the
    `motion`, or by a `gait_phase`, which serves only for a clip that loops."""
    joints: dict[str, JointKeys] = Field(min_length=1, max_length=MAX_PATTERNS)
    """By a joint's name, or by a pattern in which `*` stands for any text. Where several match, the
    keys of the one that spells out more of the name win."""


def read_robot(path: Path, character: Character) -> Actuators:
    return robot_actuators(read_json(path, MAX_CONFIG_BYTES), character, path)


def robot_actuators(content: Any, character: Character, path: Path | str) -> Actuators:
    """From what a robot file holds. `path` names it in messages."""
    document = validate(RobotFile, content, str(path))
    if len(character.hinges) < len(character.joints):
        raise InputError(
            f"{path}: is for a robot with hinge joints, and this character has ball joints. Name "
            "the robot's model with --character_files."
        )
    if left_out := character.physics.get("left_out"):
        raise InputError(
            f"--character_files: the model has {' and '.join(left_out)}, which training cannot "
            "keep, so the policy would be for another machine. Take that out of the model, and "
            "make each joint fixed or give it a motor of its own."
        )
    # A file may name placeholders, so that one serves a robot with and without those joints.
    given: dict[str, dict[str, float]] = {n: {} for n in (*character.joints, *character.motors)}
    for pattern in sorted(document.joints, key=lambda text: (len(text.replace("*", "")), text)):
        # Other tools take regular expressions, of which `.*` is nearly all that people write.
        glob = pattern.strip().lower().replace(".*", "*")
        if not (names := [name for name in given if fnmatchcase(name.lower(), glob)]):
            raise InputError(
                f"{path}: Joints: no joint of the model matches {pattern[:60]!r}. "
                f"{suggest(pattern, given)}"
            )
        for name in names:
            given[name] |= document.joints[pattern].model_dump(exclude_none=True)
    anchor = document.anchor or character.bodies[0]
    if anchor not in character.bodies:
        hint = suggest(anchor, character.bodies)
        raise InputError(f"{path}: Anchor: the model has no body {anchor[:60]}. {hint}")
    joints = {name: _completed(given[name], name, character, path) for name in character.joints}
    return Actuators(document.control_rate, joints, anchor, document.clock)


def _completed(
    keys: dict[str, float], name: str, character: Character, path: Path | str
) -> dict[str, float]:
    for needed in ("stiffness", "damping"):
        if needed not in keys:
            raise InputError(f"{path}: Joints: nothing gives {name} a {needed.title()}. Add one.")
    keys = {
        "torque_limit": character.torque_limits[name],
        "default": 0.0,
        "exploration": 1.0,
        "feedback": 0.0,
        "speed_feedback": 0.0,
    } | keys
    if name in character.speed_limits:
        keys.setdefault("speed_limit", character.speed_limits[name])
    return {"action_scale": _ACTION_TORQUE_SHARE * keys["torque_limit"] / keys["stiffness"]} | keys
