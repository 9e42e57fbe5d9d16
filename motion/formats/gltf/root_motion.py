"""Putting a motion's travel on its root bone, from which a game engine moves the character."""

import copy
from dataclasses import replace

import numpy as np

from handspring.motion.formats.gltf.document import damage_reported
from handspring.motion.formats.gltf.skeleton import Transform
from handspring.motion.formats.source_motion import Poses, SourceMotion

_ROOT = "root"


def with_root_motion(
    motion: SourceMotion, changed: set[int] | None, hips: int, up: np.ndarray
) -> tuple[SourceMotion, set[int] | None]:
    """The root keeps under the `hips` as it is at rest. No other bone moves in the world.

    Returns the motion and `changed` as `write_glb` takes them. A rig that starts at its hips is
    given a root.
    """
    if hips == 0:
        motion, hips = _with_root(motion), 1
        changed = None if changed is None else {bone + 1 for bone in changed}
    assert motion.model
    skeleton, rest = motion.model.skeleton, motion.rest.pos[0]
    joints = {node for skin in skeleton.document.tree.get("skins", []) for node in skin["joints"]}
    root = next((bone for bone in motion.lineage(hips)[:-1] if skeleton.nodes[bone] in joints), 0)
    pos = motion.poses.pos.copy()
    apart = (pos[:, hips] - rest[hips]) - (pos[:, root] - rest[root])
    pos[:, root] += apart - np.outer(apart @ up, up)
    changed = None if changed is None else {*changed, root, *motion.children[root]}
    return replace(motion, poses=Poses(pos, motion.poses.quat)), changed


def _with_root(motion: SourceMotion) -> SourceMotion:
    """With a new first bone, at the origin of the old one's parent."""
    assert motion.model
    model = copy.deepcopy(motion.model)
    skeleton, document = model.skeleton, model.skeleton.document
    top, base = skeleton.nodes[0], skeleton.base
    name = _ROOT
    while name in motion.names:
        name += "_"
    with damage_reported(document.source):
        for listed in [document.scene(), *(n.get("children", []) for n in document.tree["nodes"])]:
            listed[:] = [len(document.tree["nodes"]) if node == top else node for node in listed]
        root = document.add("nodes", {"name": name, "children": [top]})
        # Other programs take a node as a bone only if a skin lists it.
        for skin in (skin for skin in document.tree.get("skins", []) if top in skin["joints"]):
            if "inverseBindMatrices" in skin:
                binds = document.values(skin["inverseBindMatrices"])[: len(skin["joints"])]
                own = binds[skin["joints"].index(top)].reshape(4, 4)
                bind = own @ skeleton.rest[0].matrix().T  # glTF's matrices are transposed
                skin["inverseBindMatrices"] = document.add_values(np.r_[binds, bind.reshape(1, 16)])
            skin["joints"].append(root)
            skin.pop("skeleton", None)
    skeleton.nodes, skeleton.names = [root, *skeleton.nodes], [name, *skeleton.names]
    skeleton.parents = [-1, *(parent + 1 for parent in skeleton.parents)]
    skeleton.rest = [Transform.at_rest({}), *skeleton.rest]

    def rooted(poses: Poses) -> Poses:
        pairs = zip(poses, (base.pos, base.quat), strict=True)
        return Poses(*(np.insert(values, 0, first, axis=1) for values, first in pairs))

    names, parents = skeleton.names, skeleton.parents
    rest, poses = rooted(motion.rest), rooted(motion.poses)
    return SourceMotion(motion.source, names, parents, rest, poses, motion.frame_time, model=model)
