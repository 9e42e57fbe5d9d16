"""FBX files in text form, made from a BVH rig, with one skinned triangle."""

import itertools

import numpy as np
from scipy.spatial.transform import Rotation

_TICKS = 46186158000  # in a second
_HEAD = """; FBX 7.4.0 project file
FBXHeaderExtension: {\nFBXVersion: 7400\n}
GlobalSettings: {\nProperties70: {
P: "UpAxis", "int", "Integer", "",1
P: "UnitScaleFactor", "double", "Number", "",1
P: "TimeMode", "enum", "", "",6
}\n}
"""


def _array(name, values):
    flat = np.ravel(values).tolist()
    return f"{name}: *{len(flat)} {{\na: {','.join(map(str, flat))}\n}}\n"


def _properties(**values):
    rows = (f'P: "{key.replace("_", " ")}", {value}\n' for key, value in values.items())
    return "Properties70: {\n" + "".join(rows) + "}\n"


def make_fbx(motion, takes, spans=None):
    """`takes` gives the slice of the motion's frames for each name. It has 30 frames a second.

    `spans` gives the first and last frame that a take claims to have, if not its keys'.
    """
    objects, links, ids = [], [], itertools.count(100)

    def add(kind, name, subkind, body, *parents):
        number = next(ids)
        objects.append(f'{kind}: {number}, "{kind}::{name}", "{subkind}" {{\n{body}}}\n')
        links.extend(f'C: "{"OP" if key else "OO"}",{number},{to}{key}\n' for to, key in parents)
        return number

    bones = []
    for name, parent, (shift, _) in zip(
        motion.names, motion.parents, motion.rest.in_parents(motion.parents), strict=True
    ):
        place = _properties(Lcl_Translation='"", "", "A",' + ",".join(map(str, shift[0].tolist())))
        bones.append(add("Model", name, "LimbNode", place, (bones[parent] if bones else 0, "")))
        add("NodeAttribute", name, "LimbNode", 'TypeFlags: "Skeleton"\n', (bones[-1], ""))

    corners = motion.rest.pos[0, 0] + 10 * np.eye(3)
    shape = _array("Vertices", corners) + _array("PolygonVertexIndex", [0, 1, -3])
    mesh = add("Geometry", "belt", "Mesh", shape, (add("Model", "belt", "Mesh", "", (0, "")), ""))
    bind = np.eye(4)
    bind[3, :3] = motion.rest.pos[0, 0]
    weights = _array("Indexes", [0, 1, 2]) + _array("Weights", [1.0] * 3)
    weights += _array("Transform", np.linalg.inv(bind)) + _array("TransformLink", bind)
    skin = add("Deformer", "skin", "Skin", "", (mesh, ""))
    links.append(f'C: "OO",{bones[0]},{add("Deformer", "hips", "Cluster", weights, (skin, ""))}\n')

    for name, frames in takes.items():
        poses = motion.poses.at(frames)
        times = np.arange(len(poses.pos)) * (_TICKS // 30)
        frames = (spans or {}).get(name, (0, len(times) - 1))
        start, stop = (f'"KTime", "", "",{frame * (_TICKS // 30)}' for frame in frames)
        span = _properties(LocalStart=start, LocalStop=stop)
        layer = add("AnimationLayer", "base", "", "", (add("AnimationStack", name, "", span), ""))
        linear = _array("KeyAttrFlags", [4]) + _array("KeyAttrDataFloat", [0] * 4)
        linear += _array("KeyAttrRefCount", [len(times)])
        for bone, (shift, quat) in zip(bones, poses.in_parents(motion.parents), strict=True):
            angles = Rotation.from_quat(quat, scalar_first=True).as_euler("xyz", degrees=True)
            for key, columns in (("Translation", shift), ("Rotation", angles)):
                node = add(
                    "AnimationCurveNode", key[0], "", "", (layer, ""), (bone, f', "Lcl {key}"')
                )
                for axis, values in zip("XYZ", columns.T, strict=True):
                    keys = _array("KeyTime", times) + _array("KeyValueFloat", values) + linear
                    add("AnimationCurve", "", "", keys, (node, f', "d|{axis}"'))
    return f"{_HEAD}Objects: {{\n{''.join(objects)}}}\nConnections: {{\n{''.join(links)}}}\n"
