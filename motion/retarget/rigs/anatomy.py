"""Which bone carries which, in a rig whose own tree does not say.

A rig made for inverse kinematics hangs its feet from its root, and a baked one may hang every bone
there. Each such bone has keys that keep it in its place on the body, and new motion must do so too.
"""

import functools
import itertools
from dataclasses import replace

import numpy as np

from handspring.motion import rotations
from handspring.motion.formats.source_motion import Poses, SourceMotion
from handspring.motion.retarget.geometry import dot, to_local
from handspring.motion.retarget.rigs.names import LIMBS, both

_FRAMES = 16
_ON_TRUNK = 0.8  # trunk lengths, from the bone that carries two limbs to the point between them
_ON_SPINE = 0.3  # trunk lengths, from the line between the hips and the shoulders
_ON_BODY = 0.35  # leg lengths, from the nearest bone


def as_carried(motion: SourceMotion, poses: Poses, bones: dict[str, int]) -> SourceMotion:
    """`motion` with each bone's parent the bone that it moves with. Most rigs are like that."""
    poses = poses.at(slice(None, None, len(poses.pos) // _FRAMES + 1))
    body, ends = motion, {}
    for limb in LIMBS:
        for upper, lower in itertools.pairwise(bones[role] for role in limb):
            body, ends[upper] = _hang(body, lower, upper), poses.pos[:, lower]
    body, trunk_ends = _hang_trunk(body, poses, bones)
    return _hang_the_rest(motion, body, poses, bones, ends | trunk_ends)


def top_of(body: SourceMotion, bones: dict[str, int]) -> int:
    """The last bone that carries all four limbs."""
    return functools.reduce(body.fork, (bones[limb[0]] for limb in LIMBS))


def wander(poses: Poses, points: np.ndarray, carrier: int) -> np.ndarray:
    """How far `points` [F, ..., 3] usually are from their usual place on a bone."""
    extra = tuple(range(1, points.ndim - 1))
    origin, quat = (np.expand_dims(values[:, carrier], extra) for values in poses)
    local = to_local(quat, points - origin)
    return rotations.length(local - np.median(local, axis=0)).mean(axis=0)


def _hang(body: SourceMotion, bone: int, carrier: int) -> SourceMotion:
    if carrier in body.lineage(bone) or bone in body.lineage(carrier):
        return body
    return replace(body, parents=[*body.parents[:bone], carrier, *body.parents[bone + 1 :]])


def _hang_trunk(
    body: SourceMotion, poses: Poses, bones: dict[str, int]
) -> tuple[SourceMotion, dict[int, np.ndarray]]:
    """Joins the limbs by a spine. Also returns where its last bone ends."""
    hips, shoulders = (both(poses, bones, joint).mean(axis=0) for joint in ("hip", "shoulder"))
    length = rotations.length(shoulders - hips).mean()
    legs, arms = ([bones[limb[0]] for limb in pair] for pair in (LIMBS[:2], LIMBS[2:]))
    pelvis, chest = body.fork(*legs), body.fork(*arms)
    gaps = _distances(poses.pos, hips, shoulders) / length
    heights = dot(poses.pos - hips[:, None], (shoulders - hips)[:, None]).mean(axis=0)[:, 0]
    heights /= length**2
    in_limbs = {bone for top in legs + arms for bone in body.below(top)}
    central = [int(bone) for bone in np.argsort(heights, kind="stable") if bone not in in_limbs]
    central = [bone for bone in central if gaps[bone] < _ON_SPINE and heights[bone] < 0.99]

    def carrier(fork: int, middle: np.ndarray) -> int:
        def distance(bone: int) -> float:
            return float(rotations.length(poses.pos[:, bone] - middle).mean())

        if distance(fork) < _ON_TRUNK * length:
            return fork
        return min(central, key=lambda b: distance(b) + 5 * wander(poses, middle, b), default=fork)

    pelvis, chest = carrier(pelvis, hips), carrier(chest, shoulders)
    hub = body.fork(pelvis, chest)
    spine = [bone for bone in central if heights[pelvis] < heights[bone] < heights[chest]]
    if body.parents[chest] == hub or gaps[hub] > _ON_TRUNK:
        # Where the file joins part of the spine, the rest goes between those bones.
        line = [pelvis, *(b for b in spine if body.parents[b] == hub or b in body.lineage(chest))]
        for lower, upper in itertools.pairwise([*line, chest]):
            body = _hang(body, upper, lower) if body.parents[upper] == hub else body
    for tops, onto in ((legs, pelvis), (arms, chest)):
        for top, twin in itertools.permutations(tops):
            # A limb's own collarbone goes with it.
            own = [bone for bone in body.between(twin, top) if gaps[bone] < _ON_TRUNK]
            body = body if onto in body.lineage(top) else _hang(body, [*own, top][0], onto)
    return body, {chest: shoulders}


def _hang_the_rest(
    motion: SourceMotion,
    body: SourceMotion,
    poses: Poses,
    bones: dict[str, int],
    ends: dict[int, np.ndarray],
) -> SourceMotion:
    """Hangs loose bones that stay near the body, nearest first: toes, props and IK targets."""
    top = top_of(body, bones)
    moved = [bone for bone, parent in enumerate(body.parents) if parent != motion.parents[bone]]
    hubs = {*body.lineage(top)[:-1], *(motion.parents[bone] for bone in moved)}
    framework = {bone for role in bones if role != "head" for bone in body.lineage(bones[role])}
    leg = poses.distance(bones["left_hip"], bones["left_knee"]) * 2

    def loose_under(hub: int) -> list[int]:
        """A bone that only groups others stays at the root, and it is they that are loose."""
        groups = rotations.length(poses.pos - poses.pos[:, :1]).max(axis=0) < 1e-3 * leg
        free = (bone for bone in body.children[hub] if bone not in framework | hubs)
        return [each for bone in free for each in (loose_under(bone) if groups[bone] else [bone])]

    loose = [bone for hub in sorted(hubs) for bone in loose_under(hub)]
    costs, carriers = np.full(len(loose), np.inf), np.zeros(len(loose), dtype=int)
    points, waiting = poses.pos[:, loose], np.ones(len(loose), dtype=bool)
    fresh = sorted(framework.intersection(body.below(top)))
    while waiting.any():
        for bone in fresh:
            start = poses.pos[:, bone]
            own = _distances(points, start, ends.get(bone, start)) + wander(poses, points, bone)
            # Of bones at one point, the last carries all their rotations.
            own += (
                1e-3 * leg * np.tanh(rotations.length(points - start[:, None]).mean(axis=0) / leg)
            )
            carriers[own <= costs], costs = bone, np.minimum(own, costs)
        index = np.flatnonzero(waiting)[costs[waiting].argmin()]
        if costs[index] > _ON_BODY * leg:
            break
        body, waiting[index] = _hang(body, loose[index], int(carriers[index])), False
        fresh = body.below(loose[index])
    return body


def _distances(points: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """[N] the furthest that `points` [F, N, 3] get from the line between two points [F, 3]."""
    span, offsets = (end - start)[:, None], points - start[:, None]
    along = np.clip(dot(offsets, span) / np.maximum(dot(span, span), 1e-18), 0, 1)
    return rotations.length(offsets - along * span).max(axis=0)
