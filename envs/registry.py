"""From the name of a scene or an environment to the thing itself."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

from envs.amp_scene import AmpScene
from envs.scene import CharacterScene, SceneParts, Trial
from envs.tasks.dribble import Dribble
from envs.tasks.getup import HeadingGetup
from envs.tasks.heading import Heading
from envs.tasks.strike import Strike
from envs.tasks.style import Style
from envs.tasks.target import Target
from envs.tasks.task import Task
from envs.tasks.tracking import Tracking
from motion.errors import InputError, suggest

TASKS: dict[str, type[Task]] = {
    "imitate": Tracking,
    "imitate_amp": Style,
    "heading_amp": Heading,
    "heading_amp_getup": HeadingGetup,
    "target_amp": Target,
    "strike_amp": Strike,
    "dribble_amp": Dribble,
}


def find_task(scene: str) -> type[Task]:
    if ".py:" in scene:
        task = load_by_path(scene)
        if not (isinstance(task, type) and issubclass(task, Task)):
            raise InputError(f"--scene {scene}: must be a subclass of handspring.Task.")
        return task
    if scene not in TASKS:
        raise InputError(f"--scene {scene}: no such scene. {suggest(scene, [*TASKS, 'kin_char'])}")
    return TASKS[scene]


def make_scene(parts: SceneParts, num_envs: int, trial: Trial | None = None) -> CharacterScene:
    kind = CharacterScene if parts.task is Tracking else AmpScene
    return kind(parts, num_envs, trial)


def load_by_path(name: str) -> Any:
    """The object that `file.py:name` stands for. This runs the file."""
    file, _, attribute = name.rpartition(":")
    path = Path(file).resolve()
    module_name = f"handspring_user_{path.stem}"
    module = sys.modules.get(module_name)
    if module is None or module.__file__ != str(path):
        spec = importlib.util.spec_from_file_location(module_name, path)
        if not path.is_file() or spec is None or spec.loader is None:
            raise InputError(f"{name}: no such file as {path}.")
        module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    if not hasattr(module, attribute):
        public = [key for key in vars(module) if not key.startswith("_")]
        raise InputError(f"{path} defines no {attribute}. {suggest(attribute, public)}")
    return getattr(module, attribute)
