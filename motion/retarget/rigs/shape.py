"""Finding the limbs of a rig by its shape, whatever its bones are called."""

import itertools

import numpy as np

from handspring.motion import rotations
from handspring.motion.formats.source_motion import Poses, SourceMotion
from handspring.motion.retarget.rigs.names import ARM, LEG, SIDES

_LOWER_TO_UPPER: dict[tuple[str, ...], float] = {LEG: 1.0, ARM: 0.88}
# Between the left and the right limb, in limb lengths. Collarbones start closer than shoulders.
_LEAST_WIDTH: dict[tuple[str, ...], float] = {LEG: 0.1, ARM: 0.5}
_MAX_ASYMMETRY = 0.2
_MIN_ARM_TO_LEG = 0.35


def bones_by_shape(motion: SourceMotion, poses: Poses) -> dict[str, int]:
    """Takes the two longest matching pairs of branches as the limbs. `orient` finds the sides."""
    reach, chains = _branches(motion, poses)
    pairs = _like_branches(motion, reach)
    if not pairs:
        return {}
    first = pairs[0]
    taken = {*chains[first[0]], *chains[first[1]]}
    others = (
        pair
        for pair in pairs
        if reach[pair[0]] > _MIN_ARM_TO_LEG * reach[first[0]]
        and taken.isdisjoint([*pair, *motion.lineage(pair[0])])
    )
    # Legs branch off nearer the root than arms do.
    both = sorted([first, *itertools.islice(others, 1)], key=lambda p: len(motion.lineage(p[0])))
    found: dict[str, int] = {}
    for limb, pair in zip((LEG, ARM), both, strict=False):
        for side, start, twin in zip(SIDES, pair, pair[::-1], strict=True):
            joints = _limb_joints(chains[start], chains[twin], poses, limb)
            found |= {f"{side}_{name}": bone for name, bone in zip(limb, joints, strict=False)}
    return found


def find_head(motion: SourceMotion, poses: Poses, bones: dict[str, int]) -> int | None:
    """On the branch that rises furthest from the chest, the last bone before it forks or ends."""
    shoulders = [bones[f"{side}_shoulder"] for side in SIDES]
    hips = [bones[f"{side}_hip"] for side in SIDES]
    limbs = {bone for joint in shoulders + hips for bone in motion.lineage(joint)}
    top = poses.pos[:, shoulders].mean(axis=1)
    up = top - poses.pos[:, hips].mean(axis=1)
    heights = np.einsum("fbi,fi->b", poses.pos - top[:, None], up)
    chest = motion.fork(*shoulders)
    for bone in np.argsort(-heights)[: np.count_nonzero(heights > 0)]:
        line = motion.lineage(int(bone))
        neck = line[line.index(chest) + 1 :] if chest in line else []
        if neck and neck[0] not in limbs:
            forks = (bone for bone in neck if len(motion.children[bone]) > 1)
            return next(forks, neck[-2:][0])
    return None


def orient(motion: SourceMotion, poses: Poses, bones: dict[str, int]) -> dict[str, int]:
    """`bones` with each limb on its true side, given that knees and toes point forward."""

    def at(joint: str) -> np.ndarray:
        return poses.pos[:, [bones[f"{side}_{joint}"] for side in SIDES]]

    def across(joint: str) -> np.ndarray:
        return at(joint)[:, 0] - at(joint)[:, 1]

    thigh, shin = at("knee") - at("hip"), at("ankle") - at("knee")
    foot = poses.pos[:, [find_toe(motion, poses, bones[f"{side}_ankle"]) for side in SIDES]]
    bend_axes = np.cross(thigh, shin) + np.cross(foot - at("ankle"), shin)
    legs_swapped = np.sum(bend_axes.sum(axis=1) * across("hip")) < 0
    arms_swapped = legs_swapped != (np.sum(across("shoulder") * across("hip")) < 0)
    oriented = dict(bones)
    for joint in LEG * bool(legs_swapped) + ARM * bool(arms_swapped):
        left, right = f"left_{joint}", f"right_{joint}"
        oriented[left], oriented[right] = bones[right], bones[left]
    return oriented


def find_toe(motion: SourceMotion, poses: Poses, ankle: int) -> int:
    """The nearest joint that is clear of the ankle, or the ankle itself if there is none."""
    bone = ankle
    while motion.children[bone] and poses.distance(ankle, bone) < 1e-6:
        bone = max(motion.children[bone], key=lambda child: poses.distance(ankle, child))
    return bone


def _branches(motion: SourceMotion, poses: Poses) -> tuple[np.ndarray, list[list[int]]]:
    """For each bone, the longest chain that starts with it, and that chain's length."""
    reach = np.zeros(len(motion.names))
    chains = [[bone] for bone in range(len(reach))]
    for bone in motion.below(0)[:0:-1]:
        reach[bone] = poses.distance(bone, motion.parents[bone])
        if motion.children[bone]:
            longest = max(motion.children[bone], key=lambda child: reach[child])
            reach[bone] += reach[longest]
            chains[bone] += chains[longest]
    return reach, chains


def _like_branches(motion: SourceMotion, reach: np.ndarray) -> list[tuple[int, int]]:
    """Pairs of sibling bones with branches of similar length, longest and most alike first."""
    sizes = np.ones(len(reach))
    for bone in motion.below(0)[:0:-1]:
        sizes[motion.parents[bone]] += sizes[bone]
    scores = {}
    for children in motion.children:
        # A limb has three joints, which rules out markers for props and IK targets.
        limbs = [bone for bone in children if sizes[bone] >= 3 and reach[bone] > 0]
        for a, b in itertools.combinations(limbs, 2):
            asymmetry = abs(np.log(reach[a] / reach[b]))
            if asymmetry < _MAX_ASYMMETRY:
                unlike = 3 * asymmetry + 2 * abs(np.log(sizes[a] / sizes[b]))
                scores[a, b] = np.log(min(reach[a], reach[b])) - unlike
    return sorted(scores, key=lambda pair: -scores[pair])


def _limb_joints(
    chain: list[int], twin: list[int], poses: Poses, limb: tuple[str, ...]
) -> tuple[int, ...]:
    """The three joints that split off two long, straight segments in human proportions."""
    points = poses.pos[:, chain]
    lengths, crooked = np.zeros((2, len(chain), len(chain)))
    for a, b in itertools.combinations(range(len(chain)), 2):
        spans = points[:, a : b + 1] - points[:, a, None]
        lengths[a, b] = rotations.length(spans[:, -1]).mean()
        # Twist bones lie along their segment; a collarbone or a foot does not.
        aside = rotations.length(np.cross(spans, spans[:, -1:])).mean(axis=0).max()
        crooked[a, b] = aside / max(lengths[a, b] ** 2, 1e-18)

    widths = [poses.distance(bone, twin[min(i, len(twin) - 1)]) for i, bone in enumerate(chain)]

    def score(joints: tuple[int, ...]) -> float:
        a, b, c = joints
        misfit = abs(np.log(lengths[b, c] / lengths[a, b] / _LOWER_TO_UPPER[limb]))
        # Of joints at one point, the last carries all their rotations.
        latest = 1e-6 * (a + b + c)
        size = lengths[a, b] + lengths[b, c]
        narrow = max(_LEAST_WIDTH[limb] - widths[a] / size, 0)
        handless = c == len(chain) - 1
        faults = 0.6 * misfit + 3 * (crooked[a, b] + crooked[b, c]) + 2 * narrow + 0.3 * handless
        return float(np.log(size) - faults + latest)

    triples = [
        (a, b, c)
        for a, b, c in itertools.combinations(range(len(chain)), 3)
        if min(lengths[a, b], lengths[b, c]) > 0.05 * lengths.max()
    ]
    return tuple(chain[index] for index in max(triples, key=score, default=()))
