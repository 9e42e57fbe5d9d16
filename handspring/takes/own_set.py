"""The props of the user's own file, in the world of a take."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import scipy

from handspring.base.errors import InputError, log, suggest
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.sets import convex
from handspring.motion.sets.figure import Figure
from handspring.motion.sets.props import Prop
from handspring.motion.sets.reading import Shape
from handspring.motion.sets.space import Space

MAX_PIECES, MAX_LOOSE = 2000, 8
MASSES = 0.01, 1000.0  # kg
_MOST_METRES = 1000.0
_ON_FLOOR, _IN_REACH, _IN_HAND, _CLASH = 0.005, 2.0, 0.3, 0.05  # m


def with_flags(
    shapes: list[Shape], path: Path, masses: Mapping[str, float], holders: Mapping[str, str]
) -> list[Shape]:
    """The masses and the holders that flags give replace the file's."""
    names = [shape.name for shape in shapes]
    for flag, given in ("--prop_mass", masses), ("--hold", holders):
        for name in given.keys() - names:
            raise InputError(f"{flag}: {path} has no object {name}. {suggest(name, names)}")
    shapes = [
        own._replace(mass=masses.get(own.name, own.mass), holder=holders.get(own.name, own.holder))
        for own in shapes
    ]
    for name, _, mass, holder, _ in shapes:
        if mass and not (type(mass) in (int, float) and MASSES[0] <= mass <= MASSES[1]):
            raise InputError(
                f"{path}: {name} has a mass of {mass!r:.40}. Give it {MASSES[0]:g} to "
                f"{MASSES[1]:g} kg with --prop_mass, or 0 to fix it in place."
            )
        if holder and not mass:
            raise InputError(f"{path}: {name} is held, and has no mass. Add --prop_mass {name}=KG.")
    if sum(bool(own.mass and not own.holder) for own in shapes) > MAX_LOOSE:
        raise InputError(
            f"{path}: passes the limit of {MAX_LOOSE} loose props. Fix some in place, with "
            "--prop_mass NAME=0."
        )
    return shapes


def place_props(
    shapes: list[Shape], path: Path, space: Space, character: Character, poses: np.ndarray
) -> list[Prop]:
    """Whatever is fixed and no higher than the floor is left out, as the floor is there already."""
    props, count = [], 0
    for shape in shapes:
        triangles, source = space.to_take(shape.triangles), f"{path}: {shape.name}"
        if not shape.mass and triangles[..., 2].max() < _ON_FLOOR:
            continue
        if np.abs(triangles).max() > _MOST_METRES:
            raise InputError(
                f"{source} reaches over {_MOST_METRES:g} m from the character. Export the set in "
                "the clip's own units, or say which it is in with --props_axes."
            )
        pieces, look = [], None
        for part in convex.parts_of(triangles):
            if (found := convex.exact_pieces(part)) is None:
                beyond = poses[:, :3] - np.clip(poses[:, :3], part.min((0, 1)), part.max((0, 1)))
                is_near = shape.mass or rotations.length(beyond).min() < _IN_REACH
                found = (
                    convex.approximate_pieces(part, source) if is_near else [convex.hull_of(part)]
                )
                look = triangles
            pieces += [own for own in found if shape.mass or own[:, 2].max() >= _ON_FLOOR]
            if count + len(pieces) > MAX_PIECES:
                raise InputError(
                    f"{path}: passes a set's limit of {MAX_PIECES:,} convex pieces. Export only "
                    "what the character touches."
                )
        if pieces:
            prop = Prop(shape.name, pieces, shape.mass or None, None, shape.color, look)
            props.append(_held(prop, str(shape.holder), character, poses) if shape.holder else prop)
            count += len(pieces)
    return props


def warn_of_clashes(
    props: list[Prop], character: Character, poses: np.ndarray, times: np.ndarray
) -> None:
    """Names the first fixed prop that the clip passes through, as the take cannot."""
    figure = Figure(character, poses, times[1])
    for prop in (own for own in props if not own.mass):
        for piece in (own / figure.size for own in prop.pieces):
            within = (figure.points > piece.min(axis=0)) & (figure.points < piece.max(axis=0))
            frames, spheres = np.nonzero(within.all(axis=2))
            planes = scipy.spatial.ConvexHull(piece).equations
            heights = figure.points[frames, spheres] @ planes[:, :3].T + planes[:, 3]
            if len(frames := frames[figure.radii[spheres] - heights.max(axis=1) > _CLASH]):
                log.warning(
                    f"{times[frames[0]]:.1f} s into the take, the clip passes through {prop.name}, "
                    "which the character cannot do. Move that prop, unless this is meant."
                )
                return


def _held(prop: Prop, holder: str, character: Character, poses: np.ndarray) -> Prop:
    """It keeps the place beside its holder that it has in the first pose."""
    (body,), start = (
        character.find_bodies([holder], "hold"),
        forward_kinematics(character, poses[:1]),
    )
    origin, axes = start.joint_pos[0, body], rotations.to_matrix(start.body_quat[0, body])
    corners = np.vstack(prop.pieces)
    gap = rotations.length(origin - np.clip(origin, corners.min(axis=0), corners.max(axis=0)))
    if gap > _IN_HAND:
        raise InputError(
            f"--hold: {prop.name} is {gap:.1f} m from {holder} in the first frame, and a prop is "
            "held from there on. Move it into the hand, or begin later with --start."
        )
    pieces = [(piece - origin) @ axes for piece in prop.pieces]
    look = None if prop.look is None else (prop.look - origin) @ axes
    return Prop(prop.name, pieces, prop.mass, character.bodies[body], prop.color, look)
