"""Where an agent acts: a character scene with all its data, or a Gymnasium environment."""

import hashlib
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from handspring.config.options import Options
from handspring.envs.actions import ActionMode
from handspring.envs.config import SceneConfig
from handspring.envs.episodes import fall_bodies, grounded_bodies
from handspring.envs.gym_options import GymOptions
from handspring.envs.registry import find_task, make_scene
from handspring.envs.scene import CharacterScene, EvalSettings, SceneParts
from handspring.envs.user_code import locate_code
from handspring.motion.character import Character
from handspring.motion.check import check_clip
from handspring.motion.clip import Clip
from handspring.motion.controller import Controller, default_controller, read_controller
from handspring.motion.errors import InputError
from handspring.motion.files import MAX_CONFIG_BYTES, find_file, read_json
from handspring.motion.library import MotionLibrary
from handspring.motion.sources import load_character, load_clips
from handspring.run.gym_factory import GymFactory
from handspring.run.stored_clips import identify_clips, restore_clips, store_clips

_MAX_CLIP_WARNINGS = 8


@dataclass(frozen=True)
class SceneFactory:
    config: SceneConfig
    character: Character
    controller: Controller
    clips: list[Clip]

    @cached_property
    def library(self) -> MotionLibrary:
        return MotionLibrary(self.character, self.clips)

    def make_env(
        self, count: int, mode: ActionMode, evaluation: EvalSettings | None = None
    ) -> CharacterScene:
        task = find_task(self.config.scene)
        parts = SceneParts(self.config, self.library, self.controller, task, mode)
        return make_scene(parts, count, evaluation)

    def settings(self) -> dict[str, Any]:
        """What makes this factory differ from another, by the key that sets it."""
        return self.config.model_dump() | {
            "character_files": _digest(
                self.character.mjcf.encode(), repr(self.character.torque_limits).encode()
            ),
            "char_ctrl_files": asdict(self.controller),
            "motion_file": identify_clips(self.clips),
        }

    def warnings(self) -> list[str]:
        found = [
            f"{clip.name}: {finding.message}"
            for clip in self.clips
            for finding in check_clip(clip, self.character)
            if finding.serious
        ]
        if len(found) > _MAX_CLIP_WARNINGS:
            found[_MAX_CLIP_WARNINGS:] = ["More of the kind follow; see handspring motion check."]
        clashes = fall_bodies(self.config, self.library) & grounded_bodies(
            self.config, self.library
        )
        if clashes.any():
            names = ", ".join(np.array(self.character.bodies)[clashes])
            found.append(
                f"The reference itself would count as a fall: it puts {names} on the floor. Take "
                "them out of --fall_contact_bodies, or leave that key out."
            )
        return found

    def get_state(self) -> dict[str, Any]:
        return {
            "scene": self.config.model_dump(),
            "character": asdict(self.character),
            "controller": asdict(self.controller),
            "clips": store_clips(self.clips),
        }


EnvFactory = GymFactory | SceneFactory


def load_factory(options: Options, stored: dict[str, Any] | None = None) -> EnvFactory:
    """The factory that `options` describe. What they leave out comes from a checkpoint's."""
    run, given = options.run, options.run.model_fields_set | options.scene.model_fields_set
    shaping = (stored or {}).get("options", {}) | options.gym.model_dump(exclude_unset=True)
    if run.env:
        if "scene" in options.typed or ("scene" in given and "env" not in options.typed):
            raise InputError("--env and --scene exclude each other. Keep one.")
        return GymFactory(locate_code(run.env, options.folders), GymOptions(**shaping))
    if stored and "env" in stored and "scene" not in given:
        return GymFactory(_refuse_code(stored["env"], "env"), GymOptions(**shaping))
    if misplaced := sorted(options.gym.model_fields_set - options.scene.model_fields_set):
        raise InputError(
            f"--{misplaced[0]} is for --env. To use it on a scene, name that scene's Gymnasium id, "
            "such as --env Handspring/Imitate-v0."
        )
    if not stored or "env" in stored:
        stored = {}
        if "scene" not in given:
            raise InputError("Nothing to run: give --arg_file args/amp.txt, a --scene or an --env.")
    _check_terrain(options)

    settings = stored.get("scene", {}) | options.scene.model_dump(exclude_unset=True)
    name = settings["scene"]
    settings["scene"] = (
        locate_code(name, options.folders) if "scene" in given else _refuse_code(name, "scene")
    )
    config = SceneConfig.model_validate(settings)
    follows_clip = config.scene == "kin_char" or find_task(config.scene).follows_clip
    keep = bool(stored) and "character_files" not in given
    character = (
        Character(**stored["character"])
        if keep
        else load_character(run.character_files, options.folders)
    )
    if run.char_ctrl_files:
        controller = read_controller(find_file(run.char_ctrl_files, options.folders), character)
    elif stored and set(stored["controller"]["kp"]) == set(character.joints):
        controller = Controller(**stored["controller"])
    else:
        controller = default_controller(character, world_root_rot=follows_clip)
    if stored and "motion_file" not in given and stored["character"]["bodies"] == character.bodies:
        clips = restore_clips(stored["clips"], character)
    else:
        clips = load_clips(run.motion_file, character, options.folders)
    return SceneFactory(config, character, controller, clips)


def _refuse_code(name: str, key: str) -> str:
    """A checkpoint may come from anyone, so it never decides what code runs."""
    if ":" in name:
        raise InputError(
            f"This checkpoint was trained with the code in {name}, which is not run unless you "
            f"name it. If you trust it, add --{key} {name}"
        )
    return name


def _check_terrain(options: Options) -> None:
    if options.bullet.terrain_file:
        path = find_file(options.bullet.terrain_file, options.folders)
        terrain = {key.lower(): value for key, value in read_json(path, MAX_CONFIG_BYTES).items()}
        if str(terrain.get("type")).lower() != "plane":
            raise InputError(f'{path}: only flat ground is supported. Set "Type" to "plane".')


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()
