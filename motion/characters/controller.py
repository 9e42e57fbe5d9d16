"""Controllers: servo gains, the control rate and what a policy observes."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from handspring.base.errors import InputError
from handspring.base.files import MAX_CONFIG_BYTES, read_json
from handspring.base.validation import DataFile, validate
from handspring.motion.characters.character import Character

# A default servo reaches its torque limit at this error, in radians.
SATURATION_ANGLE = 0.4


@dataclass(frozen=True)
class Controller:
    kp: dict[str, float]
    kd: dict[str, float]
    rate: float = 30.0
    observe_phase: bool = True
    world_root_pos: bool = False
    world_root_rot: bool = True


class _Servo(DataFile):
    kp: float = Field(ge=0)
    kd: float = Field(ge=0)


class _ControllerFile(DataFile):
    update_rate: float = Field(30, ge=1, le=1000)
    enable_phase_input: bool = False
    record_world_root_pos: bool = False
    record_world_root_rot: bool = False
    servos: list[_Servo] = Field(alias="PDControllers")


def default_controller(character: Character, world_root_rot: bool) -> Controller:
    """Gains in proportion to the torque limits, for a character with no controller file."""
    kp = {joint: limit / SATURATION_ANGLE for joint, limit in character.torque_limits.items()}
    kp |= character.stiffness
    kd = {joint: gain / 10 for joint, gain in kp.items()}
    return Controller(kp, kd, world_root_rot=world_root_rot)


def read_controller(path: Path, character: Character) -> Controller:
    """A DeepMimic controller file, which lists one servo per body in the character's order."""
    document = validate(_ControllerFile, read_json(path, MAX_CONFIG_BYTES), str(path))
    if len(document.servos) != len(character.bodies):
        raise InputError(
            f"{path}: has {len(document.servos)} PDControllers, but the character has "
            f"{len(character.bodies)} joints. Use the controller made for this character."
        )
    servos = dict(zip(character.body_ids, document.servos, strict=True))
    by_joint = {name: servos[character.model.joint(name).bodyid[0]] for name in character.joints}
    return Controller(
        kp={joint: servo.kp for joint, servo in by_joint.items()},
        kd={joint: servo.kd for joint, servo in by_joint.items()},
        rate=document.update_rate,
        observe_phase=document.enable_phase_input,
        world_root_pos=document.record_world_root_pos,
        world_root_rot=document.record_world_root_rot,
    )
