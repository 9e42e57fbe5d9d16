"""`handspring.Task`: a user's goal, reward and endings in one class, and the terms that run it."""

import numpy as np

from handspring.envs.scene.view import SceneView
from handspring.envs.terms.term import Saved, Term, unit_range


class Task(Term):
    """The goal and the reward of every character in a scene. Arrays have one row for each.

    Attributes that are NumPy arrays are saved in checkpoints, so keep all state in them, create
    them in `__init__`, and draw random numbers from `scene.np_random`.
    """

    goal_size = 0
    follows_clip = False
    """Whether the aim is the clip itself, so that evaluation measures pose error."""

    def __init__(self, scene: SceneView) -> None:
        super().__init__(scene)
        self.config = scene.config

    @property
    def saved(self) -> Saved:  # type: ignore[override]
        arrays = {name: v for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        batch = (self.scene.num_envs,)
        return {name: 0 if values.shape[:1] == batch else None for name, values in arrays.items()}

    def reward(self) -> np.ndarray:
        """Return each character's reward, between 0 and 1."""
        raise NotImplementedError

    def goal(self) -> np.ndarray:
        """Return `goal_size` numbers for each character."""
        raise NotImplementedError

    def failed(self) -> np.ndarray:
        """Return whose episodes end in failure. By default, those who have fallen."""
        return self.scene.fallen

    def succeeded(self) -> np.ndarray:
        """Return whose episodes end in success. By default, nobody's."""
        return np.zeros(self.scene.num_envs, dtype=bool)


class TaskGoal(Term):
    """The goal of your own `Task`."""

    def __init__(self, scene: SceneView) -> None:
        super().__init__(scene)
        self.size = scene.command(Task).goal_size

    def __call__(self, *ids: np.ndarray) -> np.ndarray:
        return self.scene.command(Task).goal()


@unit_range
def task_reward(scene: SceneView) -> np.ndarray:
    """The reward of your own `Task`."""
    return np.broadcast_to(scene.command(Task).reward(), scene.num_envs)


def task_failed(scene: SceneView) -> np.ndarray:
    """Your own `Task` says that the episode has failed."""
    return np.broadcast_to(scene.command(Task).failed(), scene.num_envs)


def task_succeeded(scene: SceneView) -> np.ndarray:
    """Your own `Task` says that the episode has succeeded."""
    return np.broadcast_to(scene.command(Task).succeeded(), scene.num_envs)
