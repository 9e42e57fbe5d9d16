"""Which bone is the hips, and which bone carries each of the others, in a rig of any shape.

Above the hips there may be a root bone on the floor. Feet that are posed by inverse kinematics
often hang from that, and keys alone keep them on their legs.
"""

from dataclasses import replace

import numpy as np

from handspring.motion import rotations
from handspring.motion.formats.source_motion import Poses, SourceMotion
from handspring.motion.retarget.rigs.anatomy import wander

# Shares of the rig's size:
_RIGID, _LOOSE, _NEAR, _WITHIN_REACH = 0.003, 0.03, 0.2, 0.35
_WANDERING = 5.0  # how much more it counts against a carrier than distance does
_SUBSTANTIAL, _LARGE = 0.02, 0.15  # of the whole bulk


def as_carried(
    motion: SourceMotion, poses: Poses, volumes: dict[int, float]
) -> tuple[SourceMotion, int]:
    """`motion` with each bone's parent the bone that it moves with, and the bone that carries all.

    `volumes` are those of the bones' flesh, if the file has a mesh.
    """
    middles = np.median(poses.pos, axis=1, keepdims=True)
    size = 4 * float(np.median(rotations.length(poses.pos - middles)))
    count, parents = len(motion.names), motion.parents
    strays = [0.0, *(wander(poses, poses.pos[:, b], parents[b]) for b in range(1, count))]
    is_firm, is_rigid = (np.array(strays) <= share * size for share in (_LOOSE, _RIGID))
    lengths = np.array([0.0, *(poses.distance(b, parents[b]) for b in range(1, count))])
    own = np.bincount(parents[1:], (lengths * is_firm)[1:], count)
    if volumes:
        own = np.array([volumes.get(bone, 0.0) for bone in range(count)])
    bulk = own.copy()
    for bone in range(count - 1, 0, -1):
        bulk[parents[bone]] += bulk[bone]

    def is_hub(bone: int) -> bool:
        """Whether it only holds the body, and is no part of it."""
        large = [c for c in motion.children[bone] if bulk[c] > _SUBSTANTIAL * bulk[0]]
        if not large or (volumes and own[bone] > _SUBSTANTIAL * bulk[0]):
            return False
        chief = max(large, key=lambda child: bulk[child])
        if (bulk * is_rigid)[large].sum() - bulk[chief] > _LARGE * bulk[bone]:
            return False
        is_link = not volumes and bone > 0 and is_rigid[chief] and lengths[chief] > 1e-3 * size
        is_solid = is_link or is_rigid[large].sum() > 1
        return not (is_solid and is_firm[chief] and lengths[chief] < _NEAR * size)

    hubs, waiting, pieces = set(), [0], []
    for bone in waiting:
        if is_hub(bone):
            hubs.add(bone)
            waiting += motion.children[bone]
        else:
            pieces.append(bone)
    if len(pieces) == 1 and is_firm[motion.below(pieces[0])[1:]].all():
        return motion, pieces[0]

    # Of bones at one place, the last one carries all their rotations, so it wins a tie.
    loose = [b for b in range(count) if b in pieces or (not is_firm[b] and b not in hubs)]
    points, costs = poses.pos[:, loose], np.full((count, len(loose)), np.inf)
    for carrier in (
        bone for bone in range(count) if bone not in hubs and (bulk[bone] or not volumes)
    ):
        ends = poses.pos[:, [carrier, *(c for c in motion.children[carrier] if is_firm[c])]]
        apart = rotations.length(points[:, :, None] - ends[:, None]).mean(axis=0).min(axis=1)
        costs[carrier] = apart + _WANDERING * wander(poses, points, carrier) - 1e-6 * size * carrier
    for index, bone in enumerate(loose):
        costs[motion.below(bone), index] = np.inf
    # The hips are the large piece that nothing else carries well.
    ill_carried = dict(zip(loose, np.minimum(costs.min(axis=0), size) + _LOOSE * size, strict=True))
    top = max(pieces, key=lambda piece: bulk[piece] * ill_carried[piece])

    def piece(bone: int) -> list[int]:
        found = [bone]
        for each in found:
            found += [child for child in motion.children[each] if child not in loose]
        return found

    hung, attached, left = list(parents), piece(top), [i for i, b in enumerate(loose) if b != top]
    while left:
        offers = costs[np.ix_(attached, left)]
        row, column = np.unravel_index(offers.argmin(), offers.shape)
        bone = loose[left.pop(column)]
        # What is far away is a target or a prop, unless it is large or flesh of the body's.
        is_flesh = bulk[bone] > (0 if volumes and bone not in pieces else _LARGE * bulk[0])
        if offers[row, column] < _WITHIN_REACH * size or is_flesh:
            hung[bone] = attached[row]
        if top in replace(motion, parents=hung).lineage(bone):
            attached += piece(bone)
    return replace(motion, parents=hung), top
