"""Which of a rig's bones get a joint, and of which kind.

The optimiser's work grows with the cube of the degrees of freedom, so they go to the bones that
move the most flesh the furthest. Every other bone is merged into the one that carries it.
"""

import re
from functools import cache
from typing import NamedTuple

import numpy as np

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.bodies.creature import Creature, no_bones
from handspring.motion.formats.source_motion import Poses
from handspring.motion.retarget.geometry import dot, unit
from handspring.motion.rotations import inverse, multiply, rotate

TOUCHING = 0.015
"""Flesh that comes this near the floor, as a share of the span, may bear weight."""
MOST_LEGS, MOST_CANDIDATES = 16, 256
_FREEDOMS, _FREEDOMS_OF_A_LEG = 54, 6
# A bone gets no joint unless it carries this share of the span or of the mass, or is a toe:
_LONG, _HEAVY, _TOE = 0.08, 0.02, 0.025
_TWIST = re.compile("twist|roll", re.IGNORECASE)
_SPARE, _SPARE_ACROSS = 0.1, 0.015
"""The radians that a joint is worth though the clip does not use it, and a hinge's other axes."""
_NEGLIGIBLE = 0.0006  # of the span, for each degree of freedom
_LEAST_SWING, _MOST_SWING = 0.04, 2.5  # rad: less shows no axis, and more may go right round


class Joint(NamedTuple):
    parent: int
    """The nearest bone above that has a body."""
    axis: np.ndarray | None
    """A hinge's, in the bone's own body. A ball joint has none."""
    bears: bool
    """Whether anything that it carries meets the floor."""


def mean_turn(quats: np.ndarray) -> np.ndarray:
    return np.linalg.eigh(quats.T @ quats)[1][:, -1]


def relative(poses: Poses, parent: int, bone: int) -> tuple[np.ndarray, np.ndarray]:
    """A bone's positions [F, 3] and rotations [F, 4] in the frame of another."""
    undo = inverse(poses.quat[:, parent])
    shifts = rotate(undo, poses.pos[:, bone] - poses.pos[:, parent])
    return shifts, multiply(undo, poses.quat[:, bone])


def choose_joints(creature: Creature, poses: Poses, base: Poses) -> dict[int, Joint]:
    """By bone, each after its parent. `poses` and the standing `base` are placed in the world."""
    return _Chooser(creature, poses, base).choose()


class _Chooser:
    def __init__(self, creature: Creature, poses: Poses, base: Poses) -> None:
        self._creature, self._poses, self._body = creature, poses, creature.body
        self._bones = creature.body.below(creature.top)
        self._costs = cache(self._find_costs)
        count, flesh = len(creature.names), creature.flesh
        self._mass, self._reach = np.zeros((2, count))
        self._bears, self._stands = np.zeros((2, count), bool)
        standing, near = creature.lowest(base)[0], TOUCHING * creature.span
        for bone, own in flesh.items():
            line = self._body.lineage(bone)
            points = base.pos[0, bone] + rotate(base.quat[0, bone], own.points)
            furthest = rotations.length(points - base.pos[0, line, None]).max(axis=1)
            self._reach[line] = np.maximum(self._reach[line], furthest / creature.span)
            self._mass[line] += own.volume
            self._stands[line] |= points[:, 2].min() < standing + near
            self._bears[line] |= creature.heights(poses, bone).min() < near
        self._bears |= self._stands
        self._mass /= self._mass[creature.top]

    def choose(self) -> dict[int, Joint]:
        kept = [bone for bone in self._bones[1:] if self._is_candidate(bone)]
        if not kept:
            raise no_bones(self._creature.motion.source)
        standing = [bone for bone in kept if self._stands[bone] and self._reach[bone] > _LONG]
        legs = len({*standing} - {self._body.parents[bone] for bone in standing})
        self._refuse_over(legs, MOST_LEGS, "legs")
        self._refuse_over(len(kept), MOST_CANDIDATES, "large bones")
        budget, hinges = max(_FREEDOMS, _FREEDOMS_OF_A_LEG * legs), dict[int, np.ndarray]()
        while True:
            parents = self._parents(kept)
            children = {bone: list[int]() for bone in [self._creature.top, *kept]}
            for bone in kept:
                children[parents[bone]].append(bone)
            offers = []
            for bone in kept:
                is_limb = len(children[parents[bone]]) > 1
                merging, hinging, axis = self._costs(bone, parents[bone], (*children[bone],))
                if bone in hinges:
                    hinges[bone] = axis
                elif not is_limb:  # a limb must swing every way, to keep the body's balance
                    offers.append((hinging / 2, bone, axis))
                offers.append((merging / (1 if bone in hinges else 3), bone, None))
            cost, bone, hinge = min(offers, key=lambda offer: offer[0])
            is_within = 3 * len(kept) - 2 * len(hinges) <= budget
            if len(kept) == 1 or (is_within and cost > _NEGLIGIBLE):
                return {b: Joint(parents[b], hinges.get(b), bool(self._bears[b])) for b in kept}
            if hinge is not None:
                hinges[bone] = hinge
                continue
            kept.remove(bone)
            for changed in (bone, *children[bone]):  # these now turn on another body
                hinges.pop(changed, None)

    def _is_candidate(self, bone: int) -> bool:
        """Fingers, ears and the like are too small. A twist bone only spreads another's turn."""
        siblings = self._body.children[self._body.parents[bone]]
        is_alone = sum(self._mass[each] > 0 for each in siblings) == 1
        is_toe = is_alone and self._stands[bone] and self._reach[bone] > _TOE
        is_large = self._reach[bone] > _LONG or self._mass[bone] > _HEAVY
        is_twist = _TWIST.search(self._creature.names[bone].lower().replace("troll", ""))
        return bool(self._mass[bone] > 0 and (is_large or is_toe) and not is_twist)

    def _parents(self, kept: list[int]) -> dict[int, int]:
        owners, parents, has_body = {self._creature.top: self._creature.top}, {}, set(kept)
        for bone in self._bones[1:]:
            parents[bone] = owners[self._body.parents[bone]]
            owners[bone] = bone if bone in has_body else parents[bone]
        return parents

    def _find_costs(
        self, bone: int, parent: int, children: tuple[int, ...]
    ) -> tuple[float, float, np.ndarray]:
        """How far the next joints would be moved by merging it, and by making it that hinge."""
        poses, span = self._poses, self._creature.span
        tips = [relative(poses, bone, child)[0].mean(axis=0) for child in children]
        if not tips:
            fleshed = [each for each in self._body.below(bone) if each in self._creature.flesh]
            for each in fleshed:
                shift, quat = relative(poses.at(slice(1)), bone, each)
                tips += [*(shift + rotate(quat, self._creature.flesh[each].points))]
        lever = max(tips, key=rotations.length) / span
        length = float(rotations.length(lever))
        quats = relative(poses, parent, bone)[1]
        turns = rotations.difference(mean_turn(quats), quats)

        def moved(left: np.ndarray) -> float:
            """A twist about the bone counts for less, as the next joint can make up for it."""
            squares = (np.cross(left, lever) ** 2).sum(axis=1) + 0.02 * length**2 * (left**2).sum(1)
            return float(np.sqrt(squares.mean()))

        swings = turns - dot(turns, unit(lever)) * unit(lever)
        axes = [np.linalg.eigh(own.T @ own)[1][:, -1] for own in (turns, swings)]
        axis = min(axes, key=lambda each: moved(turns - dot(turns, each) * each))
        across = moved(turns - dot(turns, axis) * axis) + _SPARE_ACROSS * length
        has_axis = (turns @ axis).std() > _LEAST_SWING and np.abs(turns @ axis).max() < _MOST_SWING
        weight = 1.0 if self._stands[bone] else self._mass[bone] ** 0.2
        return weight * (moved(turns) + _SPARE * length), weight * across if has_axis else np.inf, axis

    def _refuse_over(self, count: int, limit: int, things: str) -> None:
        if count > limit:
            raise InputError(
                f"{self._creature.motion.source}: the rig has {count} {things}, and a body can "
                f"have at most {limit}. Export it with fewer."
            )
