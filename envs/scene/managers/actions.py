"""Runs a scene's action terms, which turn a policy's outputs into the servos' targets."""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from handspring.base.errors import InputError
from handspring.envs.protocols import Scaling
from handspring.envs.scene.view import SceneView
from handspring.envs.terms.entries import Entry
from handspring.envs.terms.term import Action


class Chain(NamedTuple):
    """One character's terms. The first takes `columns` of the action, and each feeds the next."""

    view: SceneView
    columns: slice
    terms: list[tuple[Entry, Action]]


class Actions:
    """A character with no action term keeps the targets that its episode started with."""

    def __init__(self, scene: SceneView, entries: dict[str, Entry]) -> None:
        self.terms = {name: entry.build(scene) for name, entry in entries.items()}
        self.chains: list[Chain] = []
        pairs, width = [(entries[name], term) for name, term in self.terms.items()], 0
        for view in scene.views.values():
            if own := [(entry, term) for entry, term in pairs if term.scene is view]:
                for index, (entry, term) in enumerate(own):
                    if (term.space is None) == (index == 0):
                        raise InputError(
                            f"{entry.place}: a character's first action, and no other, must take "
                            "the policy's outputs, as joint_targets does. List that one first."
                        )
                size = len(own[0][1].space.low)
                self.chains.append(Chain(view, slice(width, width := width + size), own))
                view.actions, view.previous_actions = np.zeros((2, scene.num_envs, size))
        if not self.chains:
            raise InputError("--scene_file: the scene needs an action, such as joint_targets.")
        firsts = [chain.terms[0][1] for chain in self.chains]
        low, high = np.hstack([(term.space.low, term.space.high) for term in firsts if term.space])
        self.space = spaces.Box(low, high)
        self.scaling = Scaling.join(*(term.scaling for term in firsts))

    def aim(self, actions: np.ndarray) -> None:
        """Sets each character's `targets`, and records its `actions`."""
        applied = np.clip(actions, self.space.low, self.space.high)
        normalized = (applied - self.scaling.offset) / self.scaling.scale
        for view, columns, terms in self.chains:
            values = applied[:, columns]
            for entry, term in terms:
                values = np.array(term(values), float)
                if values.shape != view.targets.shape:
                    raise InputError(
                        f"{entry.place}: must return targets of the shape {view.targets.shape}, "
                        f"as scene.joint_angles has, and not {values.shape}."
                    )
            view.targets = values
            view.previous_actions, view.actions = view.actions, normalized[:, columns]
