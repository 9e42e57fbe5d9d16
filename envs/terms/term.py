"""The base classes of terms."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

if TYPE_CHECKING:
    from handspring.envs.scene.physics import Ball
    from handspring.envs.scene.view import SceneView

Total = Callable[[np.ndarray], np.ndarray]
Reward = TypeVar("Reward", bound=Callable[..., np.ndarray])


class Marker(NamedTuple):
    """Something to draw in a replay: a sphere, or an arrow if it has a `tip`."""

    position: np.ndarray
    radius: float
    color: tuple[float, float, float] = (0.9, 0.2, 0.2)
    tip: np.ndarray | None = None


class Term:
    """A term that remembers something. One that does not can be a plain function of the scene.

    The parameters of `__init__` that follow `scene` are the term's keys in a scene file. Every
    array has one row for each simulated character.
    """

    saved: tuple[str, ...] = ()
    """The names of the array attributes that checkpoints keep. Create them in `__init__`."""
    size: int | None = None
    """An observation's width. If it is not given, the term is called once to find it."""

    def __init__(self, scene: "SceneView") -> None:
        self.scene = scene

    def reset(self, ids: np.ndarray) -> None:
        """Begin episodes for the characters `ids`, who are already in place."""

    def update(self) -> None:
        """Advance by one control step. This runs after the physics, before any term is called."""

    def __call__(self, *ids: np.ndarray) -> Any:
        """Return the term's value, and change nothing. An event acts on the characters `ids`."""
        raise NotImplementedError(f"{type(self).__name__} needs a __call__ method.")

    def markers(self, index: int) -> list[Marker]:
        """What a replay draws for character `index`."""
        return []

    def metrics(self) -> dict[str, np.ndarray]:
        """More results for `eval`, read as each episode ends. A NaN is left out of the mean."""
        return {}


class Command(Term):
    """A built-in command, which may also add a ball or choose where an episode starts."""

    @staticmethod
    def ball(config: Any) -> "Ball | None":
        return None

    def restart_in_place(self, failed: np.ndarray) -> np.ndarray:
        """Begin episodes for any of `failed` that should stay where they lie. Returns those."""
        return failed[:0]

    def mirror(self, plain: np.ndarray, images: np.ndarray) -> None:
        """Give the characters `images` the goals of `plain`, with Y reversed.

        This is only for finding a scene's symmetry. A goal that starts at 0 must be varied here.
        """


class Correction(Term):
    """A reward that is no aim in itself, and that is 0 on average once training has adjusted it."""

    def adjust(self, total: Total) -> None:
        """This runs after each iteration. `total` sums over the ranks."""
        raise NotImplementedError


def unit_range(reward: Reward) -> Reward:
    """Marks a reward that lies between 0 and 1. If all of a scene's do, values have bounds."""
    reward.has_unit_range = True  # type: ignore[attr-defined]
    return reward


class FunctionTerm(Term):
    def __init__(self, scene: Any, function: Callable[..., Any], keys: dict[str, Any]) -> None:
        super().__init__(scene)
        self._function, self._keys = function, keys

    def __call__(self, *ids: np.ndarray) -> Any:
        return self._function(self.scene, *ids, **self._keys)
