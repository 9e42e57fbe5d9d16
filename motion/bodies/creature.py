"""What a rigged file holds: which bones are a body, how large that is, and where its floor is."""

import itertools
import re
from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy

from handspring.base.errors import InputError
from handspring.motion import rotations
from handspring.motion.bodies.carrying import as_carried
from handspring.motion.bodies.flesh import Flesh, bare_flesh, mesh_flesh
from handspring.motion.bodies.people import find_person
from handspring.motion.characters.character import RIG_ROOT, Character
from handspring.motion.formats.gltf.document import damage_reported
from handspring.motion.formats.gltf.nodes import Nodes
from handspring.motion.formats.gltf.skeleton import Model, Skeleton
from handspring.motion.formats.source_motion import Poses, SourceMotion
from handspring.motion.retarget.geometry import Y, Z, arc, axes_to_quat, to_local
from handspring.motion.retarget.options import METRES_PER_UNIT, ImportOptions
from handspring.motion.retarget.rigs.names import LIMBS, both
from handspring.motion.retarget.rigs.rig import AXES, Rig, dropped_frames, frame_time_of
from handspring.motion.rotations import inverse, multiply, rotate

SPANS = 0.03, 30.0
"""The smallest and the largest body, in metres."""
_PERSON_SPANS, _USUAL_SPAN = (0.7, 3.5), 1.7
_SPAN_OF_PATH = 0.7  # a person's height, as a share of the path from a toe to a finger
_ON_FLOOR, _IN_AIR = 0.02, 0.1  # of the span
_RESIZED = 1.15


@dataclass(frozen=True, eq=False)
class Creature:
    """A person or an animal of any shape. Its *world* is in metres, with the floor at Z = 0."""

    motion: SourceMotion
    body: SourceMotion
    """The same, but each bone's parent is the one that carries it, wherever the file hangs it."""
    top: int
    """The bone that carries the whole body."""
    turn: np.ndarray
    scale: float
    """With `turn` and `floor`, what takes the file's poses to the world."""
    frames: np.ndarray
    """[bones, 4] each bone's body in the bone's own frame. At rest, bodies face +X with Z up."""
    flesh: dict[int, Flesh]
    """In metres, and in those frames."""
    span: float
    """A person's height, and a like measure of any other shape."""
    dropped: int
    """How many frames at the start are no part of the motion."""
    frame_time: float
    stands_at_rest: bool
    report: dict[str, str]
    floor: float = 0.0

    @classmethod
    def of(
        cls, motion: SourceMotion, options: ImportOptions, character: Character | None = None
    ) -> Self:
        """Given the `character` that was built from such a rig, it has that one's size."""
        frame_time, dropped = frame_time_of(motion, options), dropped_frames(motion, options)
        sample = motion.poses.at(slice(dropped, None)).sample()
        if motion.points_only or len(motion.names) < 2:
            raise no_bones(motion.source)
        person = find_person(motion, options)
        skin = _usable(mesh_flesh(motion.model), person) if motion.model else {}
        volumes = {bone: own.volume for bone, own in skin.items()}
        body, top = (person.body, person.top) if person else as_carried(motion, sample, volumes)
        bones = _solid(body, top, skin)
        if not (span := _SPAN_OF_PATH * _longest_path(body, sample, bones)) > 0:
            raise no_bones(motion.source)

        up, stated = _stated(motion.model) if motion.model else (_lowest_along(sample, bones), None)
        turn = person.turn if person else arc(AXES.get(options.up_axis or "", up), Z)
        scale, units = _unit(motion.source, span, stated, person, options)
        if (
            character
            and not 1 / _RESIZED < (own := _own_unit(character, motion)) / scale < _RESIZED
        ):
            scale, units = own, "as the body has them"
        # glTF's characters face +Z, which is -Y once Z is up.
        facing = (
            _facing(person) if person else multiply(inverse(turn), rotations.about(2, -np.pi / 2))
        )
        frames = multiply(inverse(motion.rest.quat[0]), facing)
        head = person.bones.get("head") if person else None
        flesh = skin or bare_flesh(body, sample.moved(turn, 1.0), bones, span, head)
        flesh = {
            bone: Flesh(scale * to_local(frames[bone], own.points), scale**3 * own.volume)
            for bone, own in flesh.items()
            if bone in bones
        }
        if not sum(own.volume for own in flesh.values()) > 0:
            raise no_bones(motion.source)
        report = {
            "bones": f"{motion.names[top]} carries the body, whose shape is from its "
            + ("mesh" if skin else "bones' lengths"),
            "units": f"{units}; one is {scale:.4g} m",
            "up axis": max(AXES, key=lambda name: rotate(turn, AXES[name])[2]),
            "frame rate": f"{1 / frame_time:.4g} per second",
        }
        stands = not person or person.report["rest pose"] == "offsets"
        found = cls(
            *(motion, body, top, turn, scale, frames, flesh, scale * span),
            *(dropped, frame_time, stands, report),
        )
        return replace(found, floor=found._find_floor(sample))

    @property
    def mover(self) -> int:
        """The bone that takes the body's travel."""
        return self.body.mover_of(self.top)

    @cached_property
    def names(self) -> list[str]:
        return body_names(self.motion)

    @property
    def poses(self) -> Poses:
        """The file's, without the frames that are dropped."""
        return self.motion.poses.at(slice(self.dropped, None))

    def placed(self, poses: Poses) -> Poses:
        """The file's `poses` as the places of the bones' bodies in the world."""
        moved = poses.moved(self.turn, self.scale)
        return Poses(moved.pos - self.floor * Z, multiply(moved.quat, self.frames))

    def heights(self, placed: Poses, bone: int) -> np.ndarray:
        """[F, points] of a bone's flesh."""
        up = to_local(placed.quat[:, bone], Z)
        return placed.pos[:, bone, 2:] + up @ self.flesh[bone].points.T

    def lowest(self, placed: Poses) -> np.ndarray:
        """[F] the height of the lowest flesh."""
        return np.min([self.heights(placed, bone).min(axis=1) for bone in self.flesh], axis=0)

    def _find_floor(self, sample: Poses) -> float:
        """A scene whose rest pose stands at height 0 has its floor there, even under a flight."""
        usual = float(np.quantile(self.lowest(self.placed(sample)), 0.25)) / self.span
        at_rest = float(self.lowest(self.placed(self.motion.rest))[0]) / self.span
        is_scene = bool(self.motion.model) and abs(at_rest) < _ON_FLOOR
        is_at_zero = is_scene and (-_ON_FLOOR < usual < 0 or usual > _IN_AIR)
        return 0.0 if is_at_zero else usual * self.span


def no_bones(source: str) -> InputError:
    return InputError(
        f"{source}: has no bones that a body can be built from. It needs at least two that turn, "
        "one after the other, each with a length or a part of the mesh. Export the character with "
        "its deforming skeleton."
    )


def body_names(motion: SourceMotion) -> list[str]:
    """The bones' names, made distinct and fit for MJCF."""
    taken = dict.fromkeys(["world", RIG_ROOT])
    for wish in motion.names:
        name = re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff<>=]", "_", wish)[:200] or "_"
        taken[distinct(name, taken)] = None
    return list(taken)[2:]


def distinct(name: str, taken: Container[str]) -> str:
    numbered = (f"{name} {number}" for number in itertools.count(2))
    return next(each for each in itertools.chain([name], numbered) if each not in taken)


def _usable(skin: dict[int, Flesh], person: Rig | None) -> dict[int, Flesh]:
    """A mesh that is only hair or a prop says nothing about the body."""
    limbs = [person.body.below(person.bones[limb[1]]) for limb in LIMBS] if person else []
    is_whole = all(skin.keys() & {*limb} for limb in limbs)
    return skin if is_whole and sum(own.volume > 0 for own in skin.values()) > 1 else {}


def _solid(body: SourceMotion, top: int, skin: dict[int, Flesh]) -> list[int]:
    """The bones that have flesh, or carry or end one that has, each after its parent."""
    carrying = {each for bone in skin for each in body.lineage(bone)}
    return [
        bone
        for bone in body.below(top)
        if not skin or bone in carrying or (body.parents[bone] in skin and not body.children[bone])
    ]


def _longest_path(body: SourceMotion, poses: Poses, bones: list[int]) -> float:
    depths, longest = dict.fromkeys(bones, 0.0), 0.0
    for bone in reversed(bones[1:]):
        parent = body.parents[bone]
        depth = depths[bone] + poses.distance(bone, parent)
        longest, depths[parent] = max(longest, depths[parent] + depth), max(depths[parent], depth)
    return longest


def _stated(model: Model) -> tuple[np.ndarray, float]:
    """The up axis and the unit. An FBX file's scene was brought to glTF's after it was read."""
    skeleton = model.skeleton
    with damage_reported(skeleton.document.source):
        now = Skeleton(Nodes(skeleton.document), skeleton.nodes[0]).base
    up = Y @ now.axes @ np.linalg.pinv(skeleton.base.axes)
    return up, float(rotations.length(up))


def _lowest_along(poses: Poses, bones: list[int]) -> np.ndarray:
    """Y, unless the lowest joint keeps clearly nearer to 0 along Z."""
    _, along_y, along_z = np.abs(poses.pos[:, bones].min(axis=1)).mean(axis=0)
    return Z if 3 * along_z < along_y else Y


def _unit(
    source: str, span: float, stated: float | None, person: Rig | None, options: ImportOptions
) -> tuple[float, str]:
    """In metres, and how it is known. What a file states counts unless no such body could exist."""
    if options.units:
        if not SPANS[0] <= (metres := METRES_PER_UNIT[options.units]) * span <= SPANS[1]:
            raise InputError(
                f"{source}: with --units {options.units} the body spans {metres * span:.3g} m, and "
                f"{SPANS[0]} to {SPANS[1]:.0f} m can be simulated. Give another unit, or none."
            )
        return metres, options.units
    least, most = _PERSON_SPANS if person else SPANS
    if stated and least <= stated * span <= most:
        return stated, "as the file states"
    if person:
        return person.metres, "guessed from the legs"
    likeliest = min(1.0, 0.01, 0.001, key=lambda m: abs(np.log(m * span / _USUAL_SPAN)))
    return likeliest if least <= likeliest * span <= most else _USUAL_SPAN / span, "guessed"


def bones_of(character: Character, motion: SourceMotion) -> list[int]:
    """The bone of each of the bodies of a character that was built from a rig, or -1."""
    numbers = {name: bone for bone, name in enumerate(body_names(motion))}
    model, bones = character.model, [numbers.get(name, -1) for name in character.bodies]
    for name, bone in zip(character.bodies, bones, strict=True):
        if bone < 0 and model.body(name).jntnum[0]:
            raise InputError(
                f"{motion.source}: has no bone {name}, and the character is the body of a rig that "
                "has. Use a file with that rig's bones, or give this one its own body with "
                "handspring simulate --body rig."
            )
    return bones


def _own_unit(character: Character, motion: SourceMotion) -> float:
    model, bones = character.model, bones_of(character, motion)
    bone_of, poses = dict(zip(character.body_ids, bones, strict=True)), motion.poses.sample()
    lengths = [
        (float(rotations.length(model.body_pos[body])), poses.distance(bone, parent))
        for body, bone in bone_of.items()
        if min(bone, parent := bone_of.get(model.body_parentid[body], -1)) >= 0
    ]
    own, filed = np.sum([(1e-12, 1e-12), *lengths], axis=0)
    return float(own / filed)


def _facing(person: Rig) -> np.ndarray:
    """The turn from facing +X with Z up to the rest pose, which in some files does not stand.

    It is one between the axes, so that all of a rig's takes give the same.
    """
    poses, rest = person.motion.poses.sample(), person.motion.rest.quat[0, person.top]
    hips, shoulders = (both(poses, person.bones, joint) for joint in ("hip", "shoulder"))
    left, up = (
        rotate(rest, to_local(poses.quat[:, person.top], way).mean(axis=0))
        for way in (hips[0] - hips[1], (shoulders - hips).mean(axis=0))
    )
    turns = scipy.spatial.transform.Rotation.create_group("O").as_quat(scalar_first=True)
    return turns[np.abs(turns @ axes_to_quat(left, up)).argmax()]
