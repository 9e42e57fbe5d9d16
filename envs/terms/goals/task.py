"""`handspring.Task`: a user's goal, reward and endings in one class, and the terms that run it."""

from typing import Any

import numpy as np

from handspring.envs.scene.view import SceneView
from handspring.envs.terms.term import Term, unit_range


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
    def saved(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(name for name, value in vars(self).items() if isinstance(value, np.ndarray))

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


def task_terms(kind: type[Task]) -> dict[str, Any]:
    """The terms through which a scene runs a task of this class."""

    def task_of(scene: SceneView) -> Any:
        return scene.command(kind)

    class Goal(Term):
        size = kind.goal_size

        def __call__(self, *ids: np.ndarray) -> np.ndarray:
            return task_of(self.scene).goal()

    @unit_range
    def reward(scene: SceneView) -> np.ndarray:
        return np.broadcast_to(task_of(scene).reward(), scene.num_envs)

    def failed(scene: SceneView) -> np.ndarray:
        return np.broadcast_to(task_of(scene).failed(), scene.num_envs)

    def succeeded(scene: SceneView) -> np.ndarray:
        return np.broadcast_to(task_of(scene).succeeded(), scene.num_envs)

    return {
        "Commands": {"task": {"Term": kind}},
        "Observations.Actor": {"goal": {"Term": Goal, "Goal": True}} if kind.goal_size else {},
        "Rewards": {} if kind.follows_clip else {"task": {"Term": reward}},
        "Terminations": {
            "fall": None,
            "failed": {"Term": failed},
            "succeeded": {"Term": succeeded, "Outcome": "success"},
        },
    }
