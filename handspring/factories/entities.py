"""Loads a scene's entities from the user's files, and from what a checkpoint remembers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from handspring.base.errors import InputError
from handspring.base.files import find_file, read_json
from handspring.config.effects import CAPTURE_KEYS, report_idle
from handspring.config.options import Options
from handspring.envs.entities.character import CharacterSpec
from handspring.envs.entities.ground import GroundSpec
from handspring.envs.entities.physics import MAIN, Entities
from handspring.envs.entities.prop import PropSpec
from handspring.envs.scene.scene_file import CharacterKeys
from handspring.envs.terrain.height_field import read_height_map
from handspring.envs.terrain.keys import TerrainKeys
from handspring.motion import formats
from handspring.motion.characters.actuators import Actuators, default_actuators
from handspring.motion.characters.character import Character
from handspring.motion.characters.controller import Sensing, read_controller
from handspring.motion.clips.clip import Clip
from handspring.motion.datasets.dataset import is_dataset
from handspring.motion.datasets.named import is_named
from handspring.motion.loading import (
    character_of_clip,
    fitted_character,
    load_character,
    load_clips,
    load_robot,
)
from handspring.storage.stored_clips import restore_clips

Stored = dict[str, Any]


def named_character(options: Options, **edits: Any) -> Character | None:
    """The character that the flags or the clip's own file name, if any do."""
    run, folders = options.run, options.folders
    if run.fit:
        how = replace(options.import_options, **edits)
        return fitted_character(run.character_files, run.motion_file, folders, run.take, how)
    if "character_files" in run.model_fields_set:
        return load_character(run.character_files, folders)
    return character_of_clip(run.motion_file, folders)


def named_clips(
    options: Options, character: Character, skipped: list[str] | None = None, **edits: Any
) -> Sequence[Clip]:
    """The clips of `--motion_file`. `edits` are further `ImportOptions`, such as `loop`."""
    name, how = options.run.motion_file, replace(options.import_options, **edits)
    if (typed := _capture_flags(options)) and not _may_hold_capture(name, options.folders):
        report_idle(typed, f"on {getattr(name, 'name', name)}, which is not motion capture")
    return load_clips(name, character, options.folders, options=how, skipped=skipped)


def _capture_flags(options: Options) -> frozenset[str]:
    """Those that were typed, but for a bone map that may be meant for `--rig`."""
    return options.typed & CAPTURE_KEYS - ({"bone_map"} if options.replay.rig else set())


def _may_hold_capture(name: str | Clip, folders: Sequence[Path]) -> bool:
    if isinstance(name, Clip) or is_named(name):
        return False
    with suppress(InputError):  # a folder, a glob or an archive is no one format
        path = find_file(name, folders)
        kind = formats.format_of(path)
        return kind.is_capture or (kind is formats.DEEPMIMIC and is_dataset(read_json(path)))
    return True


def holds_clips(own: Stored, character: Character) -> bool:
    """Whether a stored character's clips fit this one. A shipped robot's may come with no model."""
    if own["character"]:
        return bool(own["character"]["bodies"] == character.bodies)
    return bool(own["clips"]) and list(own["actuators"]["joints"]) == character.joints


def load_main(
    options: Options, stored: Stored, **edits: Any
) -> tuple[CharacterSpec, Sensing | None]:
    """The character that the flags describe, and what its controller or robot file observes."""
    run, folders = options.run, options.folders
    own = stored["characters"][MAIN] if stored else {}
    character = named_character(options, **edits)
    if not (character or own):
        character = load_character(run.character_files, folders)
    elif not (character or own["character"]):
        raise InputError(
            "This policy is shipped without its robot's model. Name it with --character_files."
        )
    character = character or Character(**own["character"])

    actuators, sensing = default_actuators(character), None
    if run.robot_file:
        limb_map = options.import_options.limb_map
        actuators, sensing = load_robot(run.robot_file, character, folders, limb_map), Sensing()
    elif own and set(own["actuators"]["joints"]) == set(character.joints):
        actuators = Actuators(**own["actuators"]).on(character)
        sensing = Sensing(**stored["sensing"])
    if run.char_ctrl_files and actuators.is_robot:
        raise InputError("--char_ctrl_files and --robot_file both set the gains. Keep one.")
    if run.char_ctrl_files:
        actuators, sensing = read_controller(find_file(run.char_ctrl_files, folders), character)

    named = {"motion_file", "take"} & run.model_fields_set
    if own and not named and holds_clips(own, character):
        report_idle(_capture_flags(options), "without --motion_file")
        clips = restore_clips(own["clips"], character)
    else:
        clips = named_clips(options, character, **edits)
    return CharacterSpec(character, actuators, clips), sensing


def with_listed(
    main: CharacterSpec, listed: dict[str, CharacterKeys | PropSpec], folders: Sequence[Path]
) -> Entities:
    """With the entities of a scene file."""
    entities = Entities({MAIN: main})
    for name, keys in listed.items():
        if isinstance(keys, PropSpec):
            entities.props[name] = keys
            continue
        character, actuators = load_character(keys.character, folders), None
        if keys.robot_file:
            actuators = load_robot(keys.robot_file, character, folders)
        actuators = replace(actuators or default_actuators(character), rate=main.actuators.rate)
        clips = (
            load_clips(keys.motion, character, folders, fps=keys.motion_fps) if keys.motion else ()
        )
        entities.characters[name] = CharacterSpec(character, actuators, clips, keys.position)
    return entities


def with_stored(main: CharacterSpec, stored: Stored) -> Entities:
    props = {name: PropSpec.model_validate(keys) for name, keys in stored.get("props", {}).items()}
    entities = Entities({MAIN: main}, props)
    for name, own in list(stored.get("characters", {}).items())[1:]:
        character, actuators = Character(**own["character"]), Actuators(**own["actuators"])
        clips = restore_clips(own["clips"], character)
        entities.characters[name] = CharacterSpec(character, actuators, clips, own["position"])
    return entities


def load_ground(keys: TerrainKeys, options: Options, stored: Stored) -> GroundSpec:
    shaping = options.typed & TerrainKeys.model_fields.keys() - {"terrain"}
    if not keys.has_terrain:
        report_idle(shaping, "without --terrain")
    elif not keys.terrain_image:
        report_idle(shaping & {"terrain_height"}, "on a course")
    else:
        report_idle(shaping - {"terrain_width", "terrain_height"}, "on an image")
        if "terrain" not in options.scene.model_fields_set:
            return GroundSpec(keys, stored["height_map"])
        return GroundSpec(keys, read_height_map(find_file(keys.terrain_image, options.folders)))
    return GroundSpec(keys)
