"""A motion as a .glb file. If it came from a glTF or FBX file, it keeps that file's meshes."""

import copy
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from handspring.base.errors import log
from handspring.motion import rotations
from handspring.motion.formats.gltf.animation import channels_of, read_curve
from handspring.motion.formats.gltf.document import VERTICES, Document, Json, damage_reported
from handspring.motion.formats.gltf.nodes import Nodes
from handspring.motion.formats.gltf.skeleton import Model, Skeleton
from handspring.motion.formats.gltf.stick_figure import add_stick_figure
from handspring.motion.formats.source_motion import Poses, SourceMotion
from handspring.motion.rotations import inverse, multiply

_TAKE_NAME = "physical"


def with_bare_model(motion: SourceMotion, turn: np.ndarray, metres: float) -> SourceMotion:
    """With a scene of only its bones, which `turn` and `metres` bring to Y up and metres."""
    document = Document(motion.source)
    for bone, (shift, quat) in enumerate(motion.rest.in_parents(motion.parents)):
        node: Json = {"name": motion.names[bone], "translation": shift[0].tolist()}
        node["rotation"] = np.roll(quat[0], -1).tolist()
        children = motion.children[bone]
        document.add("nodes", node | ({"children": children} if children else {}))
    document.scene().append(0)
    skeleton = Skeleton(Nodes(document), 0)
    document.wrap(turn, metres)
    # A slice makes no copy of a long take whose bones are in order already.
    order = slice(None) if skeleton.nodes == sorted(skeleton.nodes) else skeleton.nodes
    rest, poses = (Poses(*(v[:, order] for v in own)) for own in (motion.rest, motion.poses))
    names, parents, model = skeleton.names, skeleton.parents, Model(skeleton, None, 0.0)
    return SourceMotion(motion.source, names, parents, rest, poses, motion.frame_time, model=model)


def write_glb(motion: SourceMotion, path: Path, changed: Collection[int] | None = None) -> None:
    """Given `changed`, only those bones get new curves, and the rest of the file's take is kept."""
    assert motion.model
    skeleton, take, start = copy.deepcopy(motion.model)
    document = skeleton.document
    document.embed_images()
    if changed is None or take is None:
        changed, take, start = range(len(motion.names)), {"channels": [], "samplers": []}, 0.0
    times = start + motion.frame_time * np.arange(len(motion.poses.pos))
    clock = document.add_values(times[:, None])
    with damage_reported(document.source):
        scales = {
            node: read_curve(document, sampler, kind).at(times)
            for (node, kind), sampler in channels_of(document, take).items()
            if kind == "scale"
        }
    curves = {
        (node, path): {"input": clock, "output": document.add_values(values)}
        for node, path, values in _curves(motion, skeleton, changed, scales)
    }
    kept = [
        (channel["target"], take["samplers"][channel["sampler"]])
        for channel in take["channels"]
        if (channel["target"].get("node"), channel["target"]["path"]) not in curves
    ]
    pairs = [({"node": node, "path": path}, curve) for (node, path), curve in curves.items()] + kept
    channels = [{"sampler": index, "target": target} for index, (target, _) in enumerate(pairs)]
    samplers = [sampler for _, sampler in pairs]
    name = take.get("name", _TAKE_NAME)
    document.tree["animations"] = [{"name": name, "channels": channels, "samplers": samplers}]
    if not document.tree.get("meshes"):
        forks = (bone for bone, children in enumerate(motion.children) if len(children) > 1)
        add_stick_figure(skeleton, next(forks, 0))
    with damage_reported(document.source):
        _normalise_weights(document)
    document.tree["asset"]["generator"] = "Handspring"
    path.write_bytes(document.glb())
    if document.losses:
        log.warning(
            f"{motion.source}: the new file leaves out {' and '.join(document.losses)}. To keep "
            "them, export the character as .glb, and name that file with --rig."
        )


def _normalise_weights(document: Document) -> None:
    """glTF requires a vertex's weights to sum to 1, but exporters round them."""
    for mesh in document.tree["meshes"]:
        for attributes in (primitive["attributes"] for primitive in mesh["primitives"]):
            index = attributes.get("WEIGHTS_0")
            if index is None or "WEIGHTS_1" in attributes:
                continue
            if "bufferView" in document.item("accessors", index):  # and so is not compressed
                weights = document.values(index)
                sums = weights.sum(axis=1, keepdims=True)
                if sums.min() > 0 and np.abs(sums - 1).max() > 1e-7:
                    attributes["WEIGHTS_0"] = document.add_values(weights / sums, VERTICES)


def _curves(
    motion: SourceMotion,
    skeleton: Skeleton,
    changed: Collection[int],
    scales: dict[int, np.ndarray],
) -> Iterator[tuple[int, str, np.ndarray]]:
    """`scales` are the curves that the file keeps, by node. They also stretch what is below."""
    base, leeway = skeleton.base, 1e-5 * np.ptp(motion.rest.pos[0], axis=0).max()
    line = [(-1, base)]  # only a bone's ancestors are kept, as each may be as long as the take
    in_parents = motion.poses.in_parents(motion.parents)
    for (bone, parent), (shift, quat) in zip(enumerate(motion.parents), in_parents, strict=True):
        while line[-1][0] != parent:
            line.pop()
        if parent < 0:
            shift = rotations.rotate(inverse(base.quat), shift - base.pos)
            quat = multiply(inverse(base.quat), quat)
        index, above, rest = skeleton.nodes[bone], line[-1][1], skeleton.rest[bone]
        local = rest._replace(scale=scales.get(index, rest.scale))
        quat = rotations.keep_sign(multiply(quat, inverse(local.half_turn())))
        line.append((bone, above.child(local._replace(rotation=quat) if scales else local)))
        if bone not in changed:
            continue
        stretch = rotations.to_matrix(above.quat).swapaxes(-1, -2) @ above.axes
        node = skeleton.document.item("nodes", index)
        if node.pop("matrix", None):  # glTF does not let such a node be animated
            listed = rest._replace(rotation=np.roll(rest.rotation, -1))
            node |= {key: values.tolist() for key, values in listed._asdict().items()}
        yield index, "rotation", np.roll(rotations.normalize(quat), -1, axis=1)
        if np.abs(shift - stretch @ rest.translation).max() > leeway:
            yield index, "translation", (np.linalg.pinv(stretch) @ shift[..., None])[..., 0]
