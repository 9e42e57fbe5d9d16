"""How much body there is around each bone: from the file's mesh, or else from the bones alone."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from handspring.motion import rotations
from handspring.motion.formats.gltf.animation import channels_of, read_curve
from handspring.motion.formats.gltf.document import Document, Json, damage_reported
from handspring.motion.formats.gltf.skeleton import Model, Placed, Transform
from handspring.motion.formats.gltf.skin import attributes, vertices_by_bone
from handspring.motion.formats.source_motion import Poses, SourceMotion
from handspring.motion.retarget.geometry import Z, square_to, to_local, unit

DIRECTIONS = unit(
    np.array([d for d in itertools.product(range(-2, 3), repeat=3) if np.gcd.reduce(d) == 1])
)
_TRIANGLES = 4
_MOST_VERTICES = 200_000  # of one primitive; a denser one is thinned
# Shares of the skeleton's span:
_THICKNESS, _THINNEST, _SMALL_BRANCH, _HEAD = 0.053, 0.012, 0.15, 0.055
_LOW, _FOOT, _SOLE = 0.075, 0.17, 0.025
_TAPER, _HEAVIEST = 0.65, 1.5


class Flesh(NamedTuple):
    points: np.ndarray
    """[N, 3] its outermost points, in the bone's frame."""
    volume: float


def outermost(points: np.ndarray) -> np.ndarray:
    return points[np.unique([(points @ direction).argmax() for direction in DIRECTIONS])]


def mesh_flesh(model: Model) -> dict[int, Flesh]:
    """The hull of the surface that each bone chiefly moves, in the file's units.

    A character that has no skin may be made of rigid meshes that hang from its bones.
    """
    found: dict[int, np.ndarray] = {}
    with damage_reported(model.skeleton.document.source):
        stretches = _stretches(model)
        for parts in (_skinned, _rigid):
            for bone, points in parts(model):
                own = points @ stretches[bone].T
                found[bone] = outermost(np.r_[own, found.get(bone, own[:0])])
            if found:
                break
    return {bone: Flesh(points, _volume(points)) for bone, points in found.items()}


def _stretches(model: Model) -> list[np.ndarray]:
    """Each bone's scale as a matrix. One that is animated counts with its usual value."""
    skeleton, placed = model.skeleton, list[Placed]()
    channels = channels_of(skeleton.document, model.take) if model.take else {}
    for node, parent, local in zip(skeleton.nodes, skeleton.parents, skeleton.rest, strict=True):
        if sampler := channels.get((node, "scale")):
            curve = read_curve(skeleton.document, sampler, "scale")
            times = np.linspace(curve.times[0], curve.times[-1], 21)
            local = local._replace(scale=np.median(curve.at(times), axis=0))
        placed.append((placed[parent] if parent >= 0 else skeleton.base).child(local))
    return [rotations.to_matrix(each.quat).T @ each.axes for each in placed]


def _skinned(model: Model) -> Iterator[tuple[int, np.ndarray]]:
    def owned(primitive: Json, *arrays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points, joints, weights = arrays
        edges = _edges(model.skeleton.document, primitive, len(points))
        return _owned(points, joints, weights, edges)

    return vertices_by_bone(model.skeleton, owned)


def _rigid(model: Model) -> Iterator[tuple[int, np.ndarray]]:
    document, bones = model.skeleton.document, set(model.skeleton.nodes)
    for bone, own in enumerate(model.skeleton.nodes):
        for index in [own, *set(document.item("nodes", own).get("children", [])) - bones]:
            node = document.item("nodes", index)
            at = Placed() if index == own else Placed().child(Transform.at_rest(node))
            mesh = document.item("meshes", node["mesh"]) if "mesh" in node else {}
            for primitive in mesh.get("primitives", []):
                for points in attributes(document, primitive, "POSITION"):
                    yield bone, points @ at.axes.T + at.pos


def _edges(document: Document, primitive: Json, vertices: int) -> np.ndarray:
    """[2, N] A dense mesh has no need of them."""
    if primitive.get("mode", _TRIANGLES) != _TRIANGLES or vertices > _MOST_VERTICES:
        return np.zeros((2, 0), int)
    listed = "indices" in primitive
    corners = document.values(primitive["indices"]).ravel() if listed else np.arange(vertices)
    faces = corners[: len(corners) // 3 * 3].astype(int).reshape(-1, 3)
    return np.array([faces.ravel(), np.roll(faces, 1, axis=1).ravel()])


def _owned(
    points: np.ndarray, joints: np.ndarray, weights: np.ndarray, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Points of the surface, and the strongest joint at each, or -1.

    A coarse mesh may have no vertex along a whole bone. So where an edge passes from one joint to
    another, both get the point at which their weights are equal.
    """
    owners = joints[np.arange(len(joints)), weights.argmax(axis=1)].astype(int)
    owners[weights.max(axis=1) <= 0] = -1
    ends = edges[:, owners[edges[0]] != owners[edges[1]]]
    is_own, is_other = (joints[ends] == owners[each][..., None] for each in (ends, ends[::-1]))
    leads = (weights[ends] * (1.0 * is_own - is_other)).sum(axis=2, keepdims=True).clip(0) + 1e-6
    borders = (points[ends] * leads[::-1]).sum(axis=0) / leads.sum(axis=0)
    kept = slice(None, None, len(points) // _MOST_VERTICES + 1)
    return np.r_[points[kept], borders, borders], np.r_[owners[kept], owners[ends].ravel()]


def _volume(points: np.ndarray) -> float:
    try:
        return float(scipy.spatial.ConvexHull(points).volume)
    except (scipy.spatial.QhullError, ValueError):  # they lie in one plane
        return 0.0


def bare_flesh(
    body: SourceMotion, poses: Poses, bones: list[int], span: float, head: int | None
) -> dict[int, Flesh]:
    """For a skeleton with no mesh. As in a tree, a limb is the thicker the more that it carries.

    Args:
        poses: Frames in which Z is up.
        bones: Those that are part of the body, each after its parent.
        head: A person's, which is far thicker than that rule would make it.
    """
    children = {bone: [each for each in body.children[bone] if each in bones] for bone in bones}
    lengths = {bone: poses.distance(body.parents[bone], bone) for bone in bones[1:]}
    carried, depths = dict[int, float](), dict[int, float]()
    for bone in reversed(bones):
        branches = [(lengths[c] + depths[c], lengths[c] + carried[c]) for c in children[bone]]
        depths[bone] = max((depth for depth, _ in branches), default=0.0)
        large = sum(load for depth, load in branches if depth > _SMALL_BRANCH * span)
        carried[bone] = max(large, depths[bone])  # five fingers need no thicker an arm than one

    def radius(load: float) -> float:
        return span * max(_THICKNESS * min(load / span, _HEAVIEST) ** _TAPER, _THINNEST)

    flesh = {}
    for bone in bones:
        balls, volume = [], 0.0
        for child in (child for child in children[bone] if lengths[child] > 1e-3 * span):
            tip = to_local(poses.quat[:, bone], poses.pos[:, child] - poses.pos[:, bone])
            radii = radius(carried[child] + lengths[child]), radius(carried[child])
            balls += [radii[0] * DIRECTIONS, np.median(tip, axis=0) + radii[1] * DIRECTIONS]
            volume += np.pi * radii[0] * radii[1] * lengths[child]
        if bone == head:
            up = unit(to_local(poses.quat[:, bone], _away(body, poses, bone)).mean(axis=0))
            balls.append(_HEAD * span * (0.7 * up + DIRECTIONS))
            volume += 4 / 3 * np.pi * (_HEAD * span) ** 3
        if balls:
            flesh[bone] = Flesh(outermost(np.vstack(balls)), volume)
    feet = [bone for bone in flesh if depths[bone] < _FOOT * span]
    return flesh | _soles(body, poses, bones, {bone: flesh[bone] for bone in feet}, span)


def _away(body: SourceMotion, poses: Poses, bone: int) -> np.ndarray:
    """[F, 3] from the middle of the bones that carry `bone`, up to it."""
    return poses.pos[:, bone] - poses.pos[:, body.lineage(bone)[-3:]].mean(axis=1)


def _soles(
    body: SourceMotion, poses: Poses, bones: list[int], flesh: dict[int, Flesh], span: float
) -> dict[int, Flesh]:
    """A foot's bone runs from the ankle down to the toes. This adds the heel and a flat sole."""
    floor = np.quantile(poses.pos[:, bones, 2].min(axis=1), 0.25) - _THINNEST * span
    soled = {}
    for bone, own in flesh.items():
        heights = poses.pos[:, body.below(bone), 2] - floor
        flat = heights[:, 0] <= np.quantile(heights[:, 0], 0.2)
        height, lowest = np.median(heights[flat, 0]), np.median(heights[flat].min(axis=1))
        if height > _LOW * span or lowest > 2.5 * _THINNEST * span or len(body.children[bone]) > 2:
            continue
        down = unit(to_local(poses.quat[flat, bone], -Z).mean(axis=0))
        tip = own.points[rotations.length(own.points).argmax()]
        ahead = square_to(tip, down)
        side, depth = _SOLE * span * np.cross(down, ahead), height - lowest + _THINNEST * span
        heel = _SOLE * span * (depth > 2 * _THINNEST * span)
        corners = [
            depth * down + along * ahead + way * side
            for along in (-heel, tip @ ahead - _THINNEST * span)
            for way in (-1, 1)
        ]
        points = own.points - np.outer(np.maximum(own.points @ down - depth, 0), down)
        soled[bone] = Flesh(outermost(np.r_[points, corners]), 2 * own.volume)
    return soled
