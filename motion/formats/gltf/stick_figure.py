"""A plain skinned mesh for a skeleton that has none, so that a viewer has something to show."""

import numpy as np

from handspring.motion import rotations
from handspring.motion.formats.gltf.document import INDICES, VERTICES, column_major
from handspring.motion.formats.gltf.skeleton import Skeleton
from handspring.motion.retarget.geometry import Z, arc

# An octahedron along Z, widest near its start, as animation programs draw a bone.
_CORNERS = np.array([[0, 0, 0], [1, 0, 0.2], [0, 1, 0.2], [-1, 0, 0.2], [0, -1, 0.2], [0, 0, 1]])
_FACES = np.array([[[0, k % 4 + 1, k], [5, k, k % 4 + 1]] for k in range(1, 5)]).reshape(-1, 3)
_WIDTH = 0.1


def add_stick_figure(skeleton: Skeleton, body: int) -> None:
    """Draws the bones that hang from bone `body`, each from its joint to its children's."""
    document, placed = skeleton.document, skeleton.placed_at_rest()
    owners, ends = np.array(skeleton.parents[body + 1 :]), [p.pos for p in placed[body + 1 :]]
    starts = np.array([placed[owner].pos for owner in owners])
    spans = np.array(ends) - starts
    sizes = rotations.length(spans)[:, None, None] * _CORNERS * [_WIDTH, _WIDTH, 1]
    corners = starts[:, None] + rotations.rotate(arc(Z, spans)[:, None], sizes)
    faces = _FACES + len(_CORNERS) * np.arange(len(owners))[:, None, None]
    joints = np.zeros((corners.size // 3, 4), dtype=np.uint16)
    joints[:, 0] = owners.repeat(len(_CORNERS))
    attributes = {"POSITION": corners.reshape(-1, 3), "JOINTS_0": joints}
    attributes["WEIGHTS_0"] = np.tile([1.0, 0, 0, 0], (len(joints), 1))
    grey = {"baseColorFactor": [0.6, 0.6, 0.65, 1], "metallicFactor": 0}
    primitive = {
        "attributes": {key: document.add_values(v, VERTICES) for key, v in attributes.items()},
        "indices": document.add_values(faces.reshape(-1, 1).astype(np.uint16), INDICES),
        "material": document.add("materials", {"pbrMetallicRoughness": grey}),
    }
    undone = [np.linalg.pinv(bone.axes) @ np.c_[np.eye(3), -bone.pos] for bone in placed]
    matrices = document.add_values(column_major(np.array(undone)))
    skin = {"joints": skeleton.nodes, "inverseBindMatrices": matrices}
    node = {"name": "bones", "skin": document.add("skins", skin)}
    node["mesh"] = document.add("meshes", {"primitives": [primitive]})
    document.scene().append(document.add("nodes", node))
