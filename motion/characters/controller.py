"""DeepMimic's controller files: servo gains, the control rate and what a policy observes."""

from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from handspring.base.errors import InputError
from handspring.base.files import MAX_CONFIG_BYTES, read_json
from handspring.base.validation import DataFile, validate
from handspring.motion.characters.actuators import Actuators, servos
from handspring.motion.characters.character import Character


class Sensing(NamedTuple):
    """What a controller file asks a built-in scene to observe."""

    observe_phase: bool = True
    world_root_pos: bool = False
    world_root_rot: bool = False


class _Servo(DataFile):
    kp: float = Field(ge=0)
    kd: float = Field(ge=0)


class _ControllerFile(DataFile):
    update_rate: float = Field(30, ge=1, le=1000)
    enable_phase_input: bool = False
    record_world_root_pos: bool = False
    record_world_root_rot: bool = False
    servos: list[_Servo] = Field(alias="PDControllers")


def read_controller(path: Path, character: Character) -> tuple[Actuators, Sensing]:
    """A DeepMimic controller file, which lists one servo per body in the character's order."""
    document = validate(_ControllerFile, read_json(path, MAX_CONFIG_BYTES), str(path))
    if len(document.servos) != len(character.bodies):
        raise InputError(
            f"{path}: has {len(document.servos)} PDControllers, but the character has "
            f"{len(character.bodies)} joints. Use the controller made for this character."
        )
    by_body = dict(zip(character.body_ids, document.servos, strict=True))
    by_joint = {name: by_body[character.model.joint(name).bodyid[0]] for name in character.joints}
    gains = {joint: (servo.kp, servo.kd) for joint, servo in by_joint.items()}
    return servos(character, gains, document.update_rate), Sensing(
        document.enable_phase_input, document.record_world_root_pos, document.record_world_root_rot
    )
