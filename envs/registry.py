"""From the name of a scene or an environment to the thing itself."""

from handspring.envs.amp_scene import AmpScene
from handspring.envs.scene import CharacterScene, EvalSettings, SceneParts
from handspring.envs.tasks.dribble import Dribble
from handspring.envs.tasks.getup import HeadingGetup
from handspring.envs.tasks.heading import Heading
from handspring.envs.tasks.strike import Strike
from handspring.envs.tasks.style import Style
from handspring.envs.tasks.target import Target
from handspring.envs.tasks.task import Task
from handspring.envs.tasks.tracking import Tracking
from handspring.envs.user_code import load_by_path
from handspring.motion.errors import InputError, suggest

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


def make_scene(
    parts: SceneParts, num_envs: int, evaluation: EvalSettings | None = None
) -> CharacterScene:
    kind = CharacterScene if parts.task is Tracking else AmpScene
    return kind(parts, num_envs, evaluation)
