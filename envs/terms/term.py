"""The base classes of terms."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from gymnasium import spaces

from handspring.envs.protocols import FIXED, Scaling

if TYPE_CHECKING:
    from handspring.envs.entities.prop import PropSpec
    from handspring.envs.scene.view import SceneView

Saved = tuple[str, ...] | Mapping[str, int | None]
Total = Callable[[np.ndarray], np.ndarray]
Read = Callable[[str], str]
"""Gives the ONNX value of one of the readings that docs/terms.md lists, by its name."""
Reward = TypeVar("Reward", bound=Callable[..., np.ndarray])


class Marker(NamedTuple):
    """Something to draw in a replay: a sphere, or an arrow if it has a `tip`."""

    position: np.ndarray
    radius: float
    color: tuple[float, float, float] = (0.9, 0.2, 0.2)
    tip: np.ndarray | None = None
    label: str = "The goal"
    """What it stands for, in a page's key."""


class Term:
    """A term that remembers something. One that does not can be a plain function of the scene.

    The parameters of `__init__` that follow `scene` are the term's keys in a scene file. Every
    array has one row for each simulated character.
    """

    saved: Saved = ()
    """The names of the array attributes that checkpoints keep. Create them in `__init__`. If one
    does not have a row for each character, give a dict from each name to its batch axis or None."""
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


class Action(Term):
    """One step on the way from a policy's outputs to the targets of a character's servos.

    It is called once in each control step with what the action before it gave, and returns targets
    that are laid out as `scene.joint_angles`. Unlike other terms, it may change its state then.
    """

    space: spaces.Box | None = None
    """Set by a character's first action alone: the bounds of the policy's outputs that it takes."""

    @cached_property
    def scaling(self) -> Scaling:
        """What outputs of 0 and 1 from the network stand for, in `space`."""
        assert self.space
        return Scaling.unit(len(self.space.low), FIXED)

    def in_onnx(self, graph: Any, values: str, read: Read) -> str:
        """The same as calling it, in an exported graph. `graph("Add", a, b)` adds one operator."""
        raise NotImplementedError

    def towards(self, poses: np.ndarray) -> np.ndarray:
        """The policy's outputs that would ask for `poses` [N, nq], for it to start by copying."""
        return np.zeros_like(self.scene.actions)

    def mirror_images(self, speeds: np.ndarray) -> np.ndarray:
        """Outputs whose second half of rows mirrors their first, as that of joint `speeds` does."""
        return speeds


class Command(Term):
    """A built-in command, which may also need a prop or choose where an episode starts."""

    @staticmethod
    def props(config: Any) -> "dict[str, PropSpec]":
        """Those that the scene gets, unless it has entities of these names."""
        return {}

    def restart_in_place(self, failed: np.ndarray) -> np.ndarray:
        """Begin episodes for any of `failed` that should stay where they lie. Returns those."""
        return failed[:0]

    def mirror(self, plain: np.ndarray, images: np.ndarray) -> None:
        """Give the characters `images` the goals of `plain`, with Y reversed.

        This is only for finding a scene's symmetry. A goal that starts at 0 must be varied here.
        """


class Correction(Term):
    """A reward that is no aim in itself, and that is about 0 on average once training is done."""

    def adjust(self, total: Total) -> None:
        """This runs after each iteration. `total` sums over the ranks."""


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
