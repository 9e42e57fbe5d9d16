"""Makes copies of a character scene, from the data that the user's files or a checkpoint hold."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from handspring.envs.scene.episodes import colliding_bodies, fall_bodies, grounded_bodies
from handspring.envs.scene.managers.observations import NOISE
from handspring.envs.scene.robot_physics import own_substeps
from handspring.envs.scene.scene import CharacterScene, EvalSettings, SceneParts
from handspring.envs.scene.scene_file import Listing, SceneEntries, describe, resolve
from handspring.envs.tasks.configs import SceneKeys
from handspring.envs.tasks.presets import find_preset
from handspring.envs.terms.actions import ActionMode
from handspring.envs.terms.clips.tracking import ReferenceClip
from handspring.motion.characters.character import Character
from handspring.motion.characters.controller import Controller
from handspring.motion.characters.robot import Robot
from handspring.motion.clips.clip import Clip
from handspring.motion.clips.library import MotionLibrary
from handspring.motion.loading import clip_warnings
from handspring.storage.stored_clips import identify_clips, store_clips

# Unlike the usual widths of arrays, so that a term which returns its axes swapped is caught.
_TRIAL_ENVS = 5


@dataclass(frozen=True)
class SceneFactory:
    """It holds no user's code, only its name, so that it can be sent to other ranks."""

    config: SceneKeys
    character: Character
    controller: Controller
    clips: Sequence[Clip]
    edits: Listing = field(default_factory=dict)
    """What `--scene_file` changes."""
    robot: Robot | None = None
    height_map: np.ndarray | None = None
    """From the image that `--terrain` names."""

    @cached_property
    def library(self) -> MotionLibrary:
        return MotionLibrary(self.character, self.clips)

    def entries(self) -> SceneEntries:
        terms = find_preset(self.config.scene).terms(self.config, self.controller)
        return resolve(terms, self.edits, self.config.scene_file or self.config.scene)

    def tracks_clip(self) -> bool:
        return any(entry.maker is ReferenceClip for entry in self.entries()["Commands"].values())

    def make_env(
        self, count: int, mode: ActionMode, evaluation: EvalSettings | None = None
    ) -> CharacterScene:
        preset, data = find_preset(self.config.scene), (self.config, self.library, self.controller)
        parts = SceneParts(
            *data, self.entries(), mode, preset.follows_clip, self.robot, preset.compares,
            self.height_map,
        )  # fmt: skip
        return CharacterScene(parts, count, evaluation)

    def try_terms(self) -> None:
        """Take one step, so that a term which cannot work is refused before anything is written."""
        scene = self.make_env(_TRIAL_ENVS, "absolute")
        scene.reset(seed=0)
        scene.step(np.zeros(scene.action_space.shape or ()))

    def settings(self) -> dict[str, Any]:
        """What `config.json` shows and `--resume` compares, by the key that sets it."""
        character = self.character.mjcf + repr(self.character.torque_limits)
        keys = self._own_keys()
        if self.height_map is not None:
            keys["terrain"] = [hashlib.sha256(self.height_map.tobytes()).hexdigest()]
        return keys | {
            "scene_file": Path(str(self.config.scene_file)).name if self.edits else None,
            "terms": describe(self.entries()),
            "character_files": hashlib.sha256(character.encode()).hexdigest(),
            "char_ctrl_files": asdict(self.controller),
            "robot_file": self.robot and asdict(self.robot),
            "motion_file": identify_clips(self.clips),
        }

    def warnings(self) -> list[str]:
        found = clip_warnings(self.clips, self.character)
        data = self.config, self.library
        if (clashes := fall_bodies(*data) & grounded_bodies(*data)).any():
            names = ", ".join(np.array(self.character.bodies)[clashes])
            found.append(
                f"The reference itself would count as a fall: it puts {names} on the floor. Take "
                "them out of --fall_contact_bodies, or leave that key out."
            )
        return found

    def disturbances(self) -> list[str]:
        """The names of all that an evaluation can turn on."""
        return [*self.entries()["Events"], NOISE]

    def simplifications(self) -> str:
        """How a robot's training differs from its model, for the user to read."""
        if not (self.robot and self.config.simplify_robot):
            return ""
        rate = self.robot.rate
        steps = (
            max(round(self.config.physics_rate / rate), 1),
            own_substeps(self.character, self.robot),
        )
        return (
            f"For speed, training takes {steps[0] * rate:g} physics steps a second with implicit "
            f"servo damping and a looser solver, where the model takes {steps[1] * rate:g}. Only "
            f"{', '.join(colliding_bodies(self.library))} touch the floor, and only the limbs that "
            "end in them touch one another. Evaluation uses the model as it is, and so does "
            "--simplify_robot false."
        )

    def get_state(self) -> dict[str, Any]:
        # With the layout stored, an export can describe a user's observations without running them.
        layout = self.make_env(1, "absolute").observation_layout() if self.edits else None
        return {
            "scene": self._own_keys(),
            "edits": self.edits,
            "observation_layout": layout,
            "character": asdict(self.character),
            "controller": asdict(self.controller),
            "robot": self.robot and asdict(self.robot),
            "height_map": self.height_map,
            "clips": store_clips(self.clips),
        }

    def _own_keys(self) -> dict[str, Any]:
        keys = self.config.model_dump(include=find_preset(self.config.scene).key_names())
        return keys | {"terrain": [Path(name).name for name in keys["terrain"]]}
