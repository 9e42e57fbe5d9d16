"""Where an agent acts: a character scene with all its data, or a Gymnasium environment."""

import hashlib
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from envs.actions import ActionMode
from envs.config import SceneConfig
from envs.episodes import fall_bodies, grounded_bodies
from envs.gym_options import GymOptions
from envs.registry import find_task, make_scene
from envs.scene import CharacterScene, SceneParts, Trial
from handspring.gym_stage import GymStage
from handspring.options import Options
from motion.character import Character
from motion.check import check_clip
from motion.clip import Clip
from motion.controller import Controller, default_controller, read_controller
from motion.errors import InputError
from motion.files import MAX_CONFIG_BYTES, find_file, read_json
from motion.library import MotionLibrary
from motion.sources import MOCAP, load_character, load_clips

_MAX_CLIP_WARNINGS = 8


@dataclass(frozen=True)
class SceneStage:
    config: SceneConfig
    character: Character
    controller: Controller
    clips: list[Clip]

    @cached_property
    def library(self) -> MotionLibrary:
        return MotionLibrary(self.character, self.clips)

    def make_env(self, count: int, mode: ActionMode, trial: Trial | None = None) -> CharacterScene:
        task = find_task(self.config.scene)
        parts = SceneParts(self.config, self.library, self.controller, task, mode)
        return make_scene(parts, count, trial)

    def settings(self) -> dict[str, Any]:
        """What makes this stage differ from another, by the key that sets it."""
        return self.config.model_dump() | {
            "character_files": _digest(
                self.character.mjcf.encode(), repr(self.character.torque_limits).encode()
            ),
            "char_ctrl_files": asdict(self.controller),
            "motion_file": [{"sha256": _clip_digest(c), "weight": c.weight} for c in self.clips],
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
            "clips": {str(index): _clip_state(clip) for index, clip in enumerate(self.clips)},
        }


Stage = GymStage | SceneStage


def load_stage(options: Options, stored: dict[str, Any] | None = None) -> Stage:
    """The stage that `options` describe. What they leave out comes from a checkpoint's."""
    run, given = options.run, options.run.model_fields_set | options.scene.model_fields_set
    shaping = (stored or {}).get("options", {}) | options.gym.model_dump(exclude_unset=True)
    if run.env:
        if "scene" in options.typed or ("scene" in given and "env" not in options.typed):
            raise InputError("--env and --scene exclude each other. Keep one.")
        return GymStage(locate_code(run.env, options), GymOptions(**shaping))
    if stored and "env" in stored and "scene" not in given:
        return GymStage(_refuse_code(stored["env"], "env"), GymOptions(**shaping))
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
        locate_code(name, options) if "scene" in given else _refuse_code(name, "scene")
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
        clips = [
            _restore_clip(stored["clips"][str(i)], character) for i in range(len(stored["clips"]))
        ]
    else:
        clips = load_clips(run.motion_file, character, options.folders)
    return SceneStage(config, character, controller, clips)


def locate_code(name: str, options: Options) -> str:
    """`name`, with the file of a `file.py:object` found among the search folders."""
    if ".py:" not in name:
        return name
    file, _, attribute = name.rpartition(":")
    return f"{find_file(file, options.folders).resolve()}:{attribute}"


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


def _clip_digest(clip: Clip) -> str:
    # Rounded, because the last bits of a conversion may differ between machines.
    values = np.round(np.r_[clip.times, clip.qpos.ravel(), clip.loop] * 1e4).astype("<i8")
    return _digest(values.tobytes())


def _clip_state(clip: Clip) -> dict[str, Any]:
    """Others' named clips are stored by name and hash, so that a shared policy holds no copy."""
    if clip.name.startswith(MOCAP):
        return {"name": clip.name, "weight": clip.weight, "sha256": _clip_digest(clip)}
    return asdict(clip) | {"name": Path(clip.name).name}


def _restore_clip(state: dict[str, Any], character: Character) -> Clip:
    if "sha256" not in state:
        return Clip(**state)
    (clip,) = load_clips(MOCAP + state["name"].removeprefix(MOCAP), character, [])
    if _clip_digest(clip) != state["sha256"]:
        raise InputError(
            f"{clip.name} differs from the clip that this checkpoint was trained on. Install "
            f"pybullet 3.2.7, or accept the difference with --motion_file {clip.name}."
        )
    return replace(clip, weight=state["weight"])
