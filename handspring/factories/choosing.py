"""Chooses what an agent acts in, from the user's keys and from what a checkpoint remembers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from handspring.base.errors import InputError, log
from handspring.base.files import MAX_CONFIG_BYTES, find_file, read_json
from handspring.base.user_code import locate_code
from handspring.config.effects import report_idle
from handspring.config.options import Options
from handspring.envs.gym.options import GymOptions
from handspring.envs.scene.scene_file import Listing, read_scene_file, user_code_in
from handspring.envs.tasks.configs import SceneKeys
from handspring.envs.tasks.presets import find_preset
from handspring.envs.terrain.height_field import read_height_map
from handspring.envs.terrain.keys import TerrainKeys
from handspring.factories.gym import GymFactory
from handspring.factories.retuned import without_retuned
from handspring.factories.scene import SceneFactory
from handspring.motion.characters.character import Character
from handspring.motion.characters.controller import Controller, default_controller, read_controller
from handspring.motion.characters.robot import Robot, read_robot
from handspring.motion.clips.clip import Clip
from handspring.motion.loading import fitted_character, load_character, load_clips
from handspring.storage.stored_clips import restore_clips

EnvFactory = GymFactory | SceneFactory
Stored = dict[str, Any]


def load_factory(options: Options, stored: Stored | None = None) -> EnvFactory:
    """What `options` leave out comes from `stored`, which is a checkpoint's `environment`."""
    run, stored = options.run, stored or {}
    naming = {"scene", "scene_file"} & options.scene.model_fields_set
    shaping = stored.get("options", {}) | options.gym.model_dump(exclude_unset=True)
    if run.env:
        if naming & options.typed or (naming and "env" not in options.typed):
            raise InputError(f"--env and --{min(naming)} exclude each other. Keep one.")
        name, teams = locate_code(run.env, options.folders), stored.get("teams")
        return GymFactory(name, GymOptions(**shaping), teams, stored.get("team", ""))
    if "env" in stored and not naming:
        return GymFactory(_refuse_code(stored["env"], "env"), GymOptions(**shaping))
    if misplaced := sorted(options.gym.model_fields_set - options.scene.model_fields_set):
        raise InputError(
            f"--{misplaced[0]} is for --env. To use it on a scene, name that scene's Gymnasium id, "
            "such as --env Handspring/Imitate-v0."
        )
    _check_terrain(options)
    return _load_scene(options, {} if "env" in stored else stored)


def environment_name(factory: EnvFactory) -> str:
    """The flag that chose it, for messages."""
    if isinstance(factory, GymFactory):
        return f"--env {factory.name}"
    return f"--scene {factory.config.scene}"


def _load_scene(options: Options, stored: Stored) -> SceneFactory:
    config, edits = _scene_keys(options, stored)
    preset, run = find_preset(config.scene), options.run
    if others := sorted(options.scene.model_fields_set - preset.key_names()):
        flags = ", ".join(f"--{key}" for key in others)
        log.warning(f"No effect in the {config.scene} scene, as only other tasks use it: {flags}.")

    if run.fit:
        character = fitted_character(
            run.character_files, run.motion_file, options.folders, run.take
        )
    elif stored and "character_files" not in run.model_fields_set:
        if not stored["character"]:
            raise InputError(
                "This policy is shipped without its robot's model. Name it with --character_files."
            )
        character = Character(**stored["character"])
    else:
        character = load_character(run.character_files, options.folders)
    robot = _robot(options, stored, character)
    if robot:
        controller = robot.controller()
    elif config.scene == "robot":
        raise InputError("--scene robot needs a --robot_file, such as args/robots/g1.json.")
    elif run.char_ctrl_files:
        controller = read_controller(find_file(run.char_ctrl_files, options.folders), character)
    elif stored and set(stored["controller"]["kp"]) == set(character.joints):
        controller = Controller(**stored["controller"])
    else:
        controller = default_controller(character, world_root_rot=preset.follows_clip)
    clips = _clips(options, stored, character)
    height_map = _height_map(config, options, stored)
    factory = SceneFactory(config, character, controller, clips, edits, robot, height_map)
    if edits:
        factory.try_terms()
    return factory


def _height_map(config: SceneKeys, options: Options, stored: Stored) -> np.ndarray | None:
    shaping = options.typed & TerrainKeys.model_fields.keys() - {"terrain"}
    if not config.has_terrain:
        report_idle(shaping, "without --terrain")
    elif not config.terrain_image:
        report_idle(shaping & {"terrain_height"}, "on a course")
    else:
        report_idle(shaping - {"terrain_width", "terrain_height"}, "on an image")
        if "terrain" not in options.scene.model_fields_set:
            return stored["height_map"]
        return read_height_map(find_file(config.terrain_image, options.folders))
    return None


def _robot(options: Options, stored: Stored, character: Character) -> Robot | None:
    run, robot = options.run, None
    if run.robot_file:
        robot = read_robot(find_file(run.robot_file, options.folders), character)
    elif (kept := stored.get("robot")) and set(kept["joints"]) == set(character.joints):
        robot = Robot(**kept)
    if robot and run.char_ctrl_files:
        raise InputError("--char_ctrl_files and --robot_file both set the gains. Keep one.")
    return robot


def _scene_keys(options: Options, stored: Stored) -> tuple[SceneKeys, Listing]:
    given, edits = options.scene.model_dump(exclude_unset=True), stored.get("edits", {})
    if stored:
        given = without_retuned(given, stored["scene"], options.typed)
    if "scene" in given:
        given["scene"] = locate_code(given["scene"], options.folders)
    if "scene_file" in given:
        path = find_file(given["scene_file"], options.folders)
        base, edits = read_scene_file(path, options.folders)
        if base and "scene" in options.typed and base != given["scene"]:
            raise InputError(f"{path}: Base is {base}, but --scene names another. Keep one.")
        given |= {"scene_file": str(path)} | ({"scene": base} if base else {})
    elif code := user_code_in(edits):
        _refuse_code(code[0], "scene_file", stored["scene"]["scene_file"])
    if "scene" not in given:
        if not stored:
            raise InputError("Nothing to run: give --arg_file args/amp.txt, a --scene or an --env.")
        _refuse_code(stored["scene"]["scene"], "scene")
    return SceneKeys.model_validate(stored.get("scene", {}) | given), edits


def _clips(options: Options, stored: Stored, character: Character) -> Sequence[Clip]:
    run = options.run
    named = {"motion_file", "take"} & run.model_fields_set
    if stored and not named and (stored["character"] or {}).get("bodies") == character.bodies:
        return restore_clips(stored["clips"], character)
    return load_clips(run.motion_file, character, options.folders, run.take, run.motion_fps)


def _refuse_code(name: str, key: str, value: str | None = None) -> str:
    """A checkpoint may come from anyone, so it never decides what code runs."""
    if ":" in name:
        raise InputError(
            f"This checkpoint was trained with the code in {name}, which is not run unless you "
            f"name it. If you trust it, add --{key} {value or name}"
        )
    return name


def _check_terrain(options: Options) -> None:
    if options.bullet.terrain_file:
        path = find_file(options.bullet.terrain_file, options.folders)
        terrain = {key.lower(): value for key, value in read_json(path, MAX_CONFIG_BYTES).items()}
        if str(terrain.get("type")).strip().lower() != "plane":
            raise InputError(
                f'{path}: only flat ground is read from this file. Set "Type" to "plane", and use '
                "--terrain for slopes, stairs and gaps."
            )
