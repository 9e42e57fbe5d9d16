"""The base class of tasks."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from handspring.envs.config import SceneConfig
from handspring.envs.physics import Ball
from handspring.envs.protocols import Scaling

if TYPE_CHECKING:
    from handspring.envs.scene import CharacterScene


class Marker(NamedTuple):
    """Something to draw in a replay: a sphere, or an arrow if it has a `tip`."""

    position: np.ndarray
    radius: float
    color: tuple[float, float, float] = (0.9, 0.2, 0.2)
    tip: np.ndarray | None = None


class Task:
    """The goal and reward of every character in a scene; arrays have one row for each.

    Attributes that are NumPy arrays are saved in checkpoints, so keep all state in them, create
    them in `__init__`, and draw random numbers from `scene.np_random`.
    """

    goal_size = 0
    follows_clip = False
    """Whether the aim is the clip itself, so that evaluation measures pose error."""

    def __init__(self, scene: "CharacterScene") -> None:
        self.scene, self.config = scene, scene.config

    def reset(self, ids: np.ndarray) -> None:
        """Begin episodes for characters `ids`, who are already in place."""

    def update(self) -> None:
        """Called after each control step, before the methods below."""

    def reward(self) -> np.ndarray:
        """[N] between 0 and 1."""
        raise NotImplementedError

    def goal(self) -> np.ndarray:
        """[N, goal_size]"""
        raise NotImplementedError

    def failed(self) -> np.ndarray:
        return self.scene.fallen

    def succeeded(self) -> np.ndarray:
        return np.zeros(self.scene.num_envs, dtype=bool)

    def markers(self, index: int) -> list[Marker]:
        return []

    def metrics(self) -> dict[str, np.ndarray]:
        """Extra evaluation results, [N] each, read as an episode ends. NaN is left out."""
        return {}

    # The hooks below serve the built-in tasks, and are not public.

    @staticmethod
    def ball(config: SceneConfig) -> Ball | None:
        return None

    def layout(self) -> dict[str, int]:
        """The name and width of each array that `observe` adds to the observation."""
        return {}

    def observe(self) -> list[np.ndarray]:
        return []

    def scaling(self) -> Scaling:
        """For what `observe` adds, and then the goal."""
        return Scaling.unit(sum(self.layout().values()) + self.goal_size)

    def reference_target(self) -> np.ndarray | None:
        """[N, nq] the base of residual actions, if not the clips' mean pose."""
        return None

    def restart_in_place(self, failed: np.ndarray) -> np.ndarray:
        """Begin episodes for any of `failed` that should stay where they lie. Returns those."""
        return failed[:0]
