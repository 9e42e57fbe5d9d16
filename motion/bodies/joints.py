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
from handspring.motion.retarget.geometry import dot, to_local, unit
from handspring.motion.rotations import inverse, multiply, rotate

TOUCHING = 0.015
"""Flesh that comes this near the floor, as a share of the span, may bear weight."""
MOST_LEGS, MOST_CANDIDATES = 16, 256
_FREEDOMS, _FREEDOMS_OF_A_LEG = 54, 6
# A bone gets no joint unless it carries this share of the span or of the mass, or is stood on:
_LONG, _HEAVY, _TOE = 0.08, 0.02, 0.025
_TWIST = re.compile("twist|roll", re.IGNORECASE)
_SPARE, _SPARE_ACROSS = 0.1, 0.004
"""The radians that a joint is worth though the clip does not use it, and a hinge's other axes."""
_HIP = 2.0  # how much more the first joint of a leg is worth
_STILL, _ASYMMETRY = 0.005, 0.01  # rad, and a share of the span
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


class _Costs(NamedTuple):
    """How far the next joints would be moved by merging a bone, and by making it a hinge."""

    merging: float
    hinging: float
    axis: np.ndarray


class _Chooser:
    def __init__(self, creature: Creature, poses: Poses, base: Poses) -> None:
        self._creature, self._poses, self._body = creature, poses, creature.body
        self._base, self._bones = base, creature.body.below(creature.top)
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
        standing = [bone for bone in kept if self._stands[bone]]
        legs = len({*standing} - {self._body.parents[bone] for bone in standing})
        self._refuse_over(legs, MOST_LEGS, "legs")
        self._refuse_over(len(kept), MOST_CANDIDATES, "large bones")
        budget, hinges = max(_FREEDOMS, _FREEDOMS_OF_A_LEG * legs), set[int]()
        twins = self._twins(kept)
        while True:
            parents = self._parents(kept)
            children = {bone: list[int]() for bone in [self._creature.top, *kept]}
            for bone in kept:
                children[parents[bone]].append(bone)
            costs = {
                b: self._costs(b, parents[b], (*children[b],), len(children[parents[b]]) > 1)
                for b in kept
            }
            # Left and right go together, so that the body is the same on both sides.
            offers = []
            for pair in ({bone, twins.get(bone, bone)} for bone in kept):
                merging, hinging = np.mean([costs[bone][:2] for bone in pair], axis=0)
                offers.append((merging / (1 if pair <= hinges else 3), pair, True))
                offers.append((np.inf if pair <= hinges else hinging / 2, pair, False))
            cost, pair, merges = min(offers, key=lambda offer: offer[0])
            is_within = 3 * len(kept) - 2 * len(hinges) <= budget
            if len(kept) == len(pair) or (is_within and cost > _NEGLIGIBLE):
                axes = {bone: costs[bone].axis for bone in hinges}
                return {b: Joint(parents[b], axes.get(b), bool(self._bears[b])) for b in kept}
            hinges |= pair
            if merges:  # their children now turn on another body
                kept = [bone for bone in kept if bone not in pair]
                hinges -= pair.union(*(children[bone] for bone in pair))

    def _twins(self, bones: list[int]) -> dict[int, int]:
        """Each one's mirror image, if it has one."""
        base, top, twins = self._base, self._creature.top, dict[int, int]()
        places = to_local(base.quat[0, top], base.pos[0] - base.pos[0, top]) / self._creature.span
        shapes = np.c_[places, self._reach, self._mass]
        for bone in bones:
            gaps = rotations.length(shapes[bones] * [1, -1, 1, 1, 1] - shapes[bone])
            if gaps.min() < _ASYMMETRY:
                twins[bone] = bones[gaps.argmin()]
        return {bone: twin for bone, twin in twins.items() if twins.get(twin) == bone}

    def _is_candidate(self, bone: int) -> bool:
        """Fingers, ears and the like are too small. A twist bone only spreads another's turn."""
        siblings = self._body.children[parent := self._body.parents[bone]]
        is_alone = sum(self._mass[each] > 0 for each in siblings) == 1
        is_digit = not is_alone and self._reach[parent] < 2 * _LONG
        is_stood_on = self._stands[bone] and self._reach[bone] > _TOE and not is_digit
        is_large = self._reach[bone] > _LONG or self._mass[bone] > _HEAVY
        is_twist = _TWIST.search(self._creature.names[bone].lower().replace("troll", ""))
        return bool(self._mass[bone] > 0 and (is_large or is_stood_on) and not is_twist)

    def _parents(self, kept: list[int]) -> dict[int, int]:
        owners, parents, has_body = {self._creature.top: self._creature.top}, {}, set(kept)
        for bone in self._bones[1:]:
            parents[bone] = owners[self._body.parents[bone]]
            owners[bone] = bone if bone in has_body else parents[bone]
        return parents

    def _find_costs(
        self, bone: int, parent: int, children: tuple[int, ...], starts_limb: bool
    ) -> _Costs:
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
        # A bone that never moves, and only holds a limb or has nothing on it, is not meant to.
        is_fixed = starts_limb and self._is_still(parent, bone)
        is_fixed = is_fixed and not (children and all(self._is_still(bone, c) for c in children))
        merging = weight * (moved(turns) + _SPARE * length * (not is_fixed))
        if starts_limb:  # it must swing every way, to keep the body's balance
            return _Costs(merging * (_HIP if self._stands[bone] else 1), np.inf, axis)
        return _Costs(merging, weight * across if has_axis else np.inf, axis)

    def _is_still(self, parent: int, bone: int) -> bool:
        quats = relative(self._poses, parent, bone)[1]
        return bool(np.abs(rotations.difference(quats[0], quats)).max() < _STILL)

    def _refuse_over(self, count: int, limit: int, things: str) -> None:
        if count > limit:
            raise InputError(
                f"{self._creature.motion.source}: the rig has {count} {things}, and a body can "
                f"have at most {limit}. Export it with fewer."
            )
