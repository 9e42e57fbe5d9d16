"""A user's terms, loaded as `tests/toy_terms.py:name`."""

from __future__ import annotations

import numpy as np

import handspring


def height(scene, above: float = 0.0):
    return scene.root_pos[:, 2] - above


def late(scene, steps: int):
    return scene.steps >= steps


def swapped(scene):
    return scene.root_pos.T


def column(scene):
    return scene.root_pos[:, 2:]


def not_a_number(scene, after: int = 0):
    return np.where(scene.steps > after, np.nan, 0.0)


def reserved(scene, weight=1):
    return height(scene)


def mark(scene, ids):
    scene.commands["marks"].count[ids] += 1


class Marks(handspring.Term):
    saved = ("count",)

    def __init__(self, scene):
        super().__init__(scene)
        self.count = np.zeros(scene.num_envs)


class Wander(handspring.Term):
    saved = ("level",)

    def __init__(self, scene, stride: float = 1):
        super().__init__(scene)
        self.stride, self.level = stride, np.zeros(scene.num_envs)

    def reset(self, ids):
        self.level[ids] = 0

    def update(self):
        self.level += self.stride * self.scene.np_random.random(len(self.level))

    def __call__(self):
        return self.level


class Smooth(handspring.Action):
    """Moves the targets only `Share` of the way from the last ones."""

    def __init__(self, scene, share: float = 0.5):
        super().__init__(scene)
        self.share = share

    def __call__(self, targets):
        last = self.scene.targets
        return last + self.share * (targets - last)

    def in_onnx(self, graph, targets, read):
        last = read("previous_target")
        return graph("Add", last, graph("Mul", graph("Sub", targets, last), self.share))
