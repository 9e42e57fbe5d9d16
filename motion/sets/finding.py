"""Works out a clip's set: a box under each rest, cut back from wherever the body goes.

The idea is SceneBot's (arXiv 2606.27581). Rests that lie side by side on one level share a box.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.sets.figure import Figure
from handspring.motion.sets.props import SKIN, Box, Prop
from handspring.motion.sets.rests import LOWEST, Rest, find_rests

# Lengths are in metres, on a person.
_MARGINS = {"step": 0.06, "seat": 0.13, "rail": 0.06}  # of a top, around what rests on it
_SAME_LEVEL = {"step": 0.02, "seat": 0.07, "rail": 0.03}
_BESIDE = 0.5
_GRAZE, _CLEARANCE, _DEEP = 0.006, 0.015, 0.06  # what passes that far below a top is kept clear of
_SLAB, _POST = 0.03, 0.06
_SLOPING = 0.045  # from the pelvis down to a seat; level thighs leave less
_UNDERSIDE, _REACH, _BLUR = 0.03, 0.02, 0.03
_LOWERINGS = 0.0, 0.01, 0.02, 0.035, 0.05
_LEAST_COVER, _AS_GOOD = (0.1, 0.4), 0.85  # of a rest that is needed, and of a spare one
_CELLS, _SAMPLES = 16, 12
_SPANS = np.transpose(np.triu_indices(_CELLS + 1, 1))


class _Block(NamedTuple):
    """An upright box, turned about Z by `heading`. `bounds` [2, 3] are in its turned axes."""

    heading: float
    bounds: np.ndarray
    covers: np.ndarray
    """[rests] the share of each one's underside that is on it."""


def find_set(character: Character, poses: np.ndarray, dt: float) -> list[Prop]:
    """For evenly spaced `poses`. A clip that needs nothing but the floor gets no prop."""
    figure = Figure(character, poses, dt)
    groups: list[tuple[list[Rest], np.ndarray, _Block]] = []
    for rest in sorted(find_rests(figure), key=lambda own: own.frames.start - own.frames.stop):
        if not (alone := _fit(figure, [rest])) or alone.covers[0] < _LEAST_COVER[rest.is_spare]:
            continue
        for index, (rests, covers, _) in enumerate(groups):
            if any(_are_neighbours(figure, rest, other) for other in rests):
                both, wanted = _fit(figure, [*rests, rest]), np.r_[covers, alone.covers]
                if both and (both.covers >= _AS_GOOD * wanted).all():
                    groups[index] = [*rests, rest], wanted, both
                    break
        else:
            groups.append(([rest], alone.covers, alone))

    props, counts = [], Counter[str]()
    for rests, _, top in sorted(groups, key=lambda own: min(one.frames.start for one in own[0])):
        counts[kind := rests[0].kind] += 1
        blocks = _stand(figure, rests, top) + _cushion(figure, rests, top)
        pieces = [_corners(block, figure.size) for block in blocks]
        props.append(Prop(f"{kind}_{counts[kind]}", pieces))
    return props


def _are_neighbours(figure: Figure, one: Rest, other: Rest) -> bool:
    if one.kind != other.kind or abs(one.level - other.level) > _SAME_LEVEL[one.kind]:
        return False
    places = [_underside(figure, rest).mean(axis=0) for rest in (one, other)]
    return bool(rotations.length(places[0] - places[1]) < _BESIDE)


def _fit(figure: Figure, rests: list[Rest]) -> _Block | None:
    """The best top for these rests. It is lowered a little if the body would pass through it."""
    best, most = None, 0.0
    for lowering in _LOWERINGS:
        if (
            top := min(rest.level for rest in rests) - lowering
        ) < LOWEST or most > 1 - 8 * lowering:
            break
        block = _carve(figure, rests, top - _SLAB, top)
        if block and (merit := block.covers.mean() * (1 - 8 * lowering)) > most:
            best, most = block, merit
    return best


def _stand(figure: Figure, rests: list[Rest], top: _Block) -> list[_Block]:
    """A block down to the floor if there is room for one, or else the top on a post."""
    (*_, under), (*_, level) = top.bounds
    solid = _carve(figure, rests, 0.0, level)
    if solid and (solid.covers >= _AS_GOOD * top.covers).all():
        return [solid]
    room = top.bounds.copy()
    room[:, 2] = 0, under
    free = _free_rectangle(_obstacles(figure, top.heading, room), room[:, :2], np.zeros((0, 2)))
    if free is None or np.ptp(free, axis=0).min() < _POST / 2:
        return [top]
    half = np.minimum(np.ptp(free, axis=0), _POST) / 2
    room[:, :2] = np.clip(room[:, :2].mean(axis=0), free[0] + half, free[1] - half)
    room[:, :2] += [-half, half]
    return [top, top._replace(bounds=room)]


def _cushion(figure: Figure, rests: list[Rest], seat: _Block) -> list[_Block]:
    """Thighs that slope would slide off a seat's edge, so this bears the pelvis itself."""
    spheres, bottom = np.flatnonzero(figure.bodies == 0), seat.bounds[1, 2]
    if rests[0].kind != "seat" or not len(spheres):
        return []
    top = min(np.quantile(figure.heights(spheres, own.frames).min(axis=1), 0.2) for own in rests)
    if top < bottom + _SLOPING:
        return []
    block = _carve(figure, [own._replace(spheres=spheres) for own in rests], bottom, top)
    return [block] if block and block.covers.mean() > _AS_GOOD / 2 else []


def _carve(figure: Figure, rests: list[Rest], bottom: float, top: float) -> _Block | None:
    """The part of a box around the rests that the body never enters, and that bears them best."""
    turns = [figure.turns[rest.frames, figure.bodies[rest.spheres[0]]] for rest in rests]
    heading = float(np.angle(np.exp(4j * rotations.heading(np.vstack(turns))).sum())) / 4
    undersides = [_turned(_underside(figure, rest), -heading) for rest in rests]
    points, margin = np.vstack(undersides), _MARGINS[rests[0].kind]
    wanted = np.array([points.min(axis=0) - margin, points.max(axis=0) + margin])
    obstacles = _obstacles(figure, heading, np.c_[wanted, [bottom, top]])
    if (free := _free_rectangle(obstacles, wanted, points)) is None:
        return None
    reach = _REACH + figure.radii[rests[0].spheres].min() / 2
    covers = [np.mean(rotations.length(own - np.clip(own, *free)) < reach) for own in undersides]
    return _Block(heading, np.c_[free, [bottom, top]], np.array(covers))


def _underside(figure: Figure, rest: Rest) -> np.ndarray:
    """[points, 2] where it touches, over its time."""
    frames = slice(*(span := (rest.frames.start, rest.frames.stop)), np.ptp(span) // _SAMPLES + 1)
    heights = figure.heights(rest.spheres, frames)
    touching = heights < heights.min(axis=1, keepdims=True) + _UNDERSIDE
    return figure.points[frames, rest.spheres][touching][:, :2]


def _obstacles(figure: Figure, heading: float, bounds: np.ndarray) -> np.ndarray:
    """[spheres, 2, 2] a square around each sphere, at any time, that enters these bounds."""
    centre, (bottom, top) = _turned(bounds[:, :2].mean(axis=0), heading), bounds[:, 2]
    reach = rotations.length(np.ptp(bounds[:, :2], axis=0)) / 2 + figure.radii.max() + _CLEARANCE
    frames = rotations.length(figure.root[:, :2] - centre) < reach + figure.span
    points, radii = figure.points[frames], np.tile(figure.radii, (frames.sum(), 1))
    beyond = np.maximum(points[..., 2] - top + _GRAZE, bottom - _CLEARANCE - points[..., 2])
    points, radii, beyond = (own[beyond < radii] for own in (points, radii, beyond))
    halves = np.sqrt(radii**2 - np.maximum(beyond, 0) ** 2)
    halves += _CLEARANCE * np.clip((top - points[:, 2]) / _DEEP, 0, 1)
    squares = _turned(points[:, :2], -heading)[:, None] + halves[:, None, None] * [[-1], [1]]
    return squares[_overlap(squares, bounds[:, :2]).all(axis=1)]


def _free_rectangle(
    obstacles: np.ndarray, bounds: np.ndarray, points: np.ndarray
) -> np.ndarray | None:
    """[2, 2] within `bounds`, clear of `obstacles`, and else as much under `points` as can be."""
    if not len(obstacles):
        return bounds
    edges = np.linspace(bounds[0], bounds[1], _CELLS + 1)
    cells = np.stack([edges[:-1], edges[1:]], axis=1)
    crossed = _overlap(obstacles[:, None], cells).astype(np.float32)
    is_taken = crossed[..., 0].T @ crossed[..., 1] > 0
    near = np.exp(-(((points[:, None] - cells.mean(axis=1)) / _BLUR) ** 2) / 2)
    worth = near[..., 0].T @ near[..., 1] / max(len(points), 1) + 0.01
    sums = np.pad(np.where(is_taken, -1e4, worth).cumsum(0).cumsum(1), ((1, 0), (1, 0)))
    strips = sums[_SPANS[:, 1]] - sums[_SPANS[:, 0]]
    totals = strips[:, _SPANS[:, 1]] - strips[:, _SPANS[:, 0]]
    if totals.max() <= 0:
        return None
    along, across = _SPANS[list(np.unravel_index(totals.argmax(), totals.shape))]
    free = np.c_[edges[along, 0], edges[across, 1]]
    for axis in (0, 1):  # from the grid, out to the obstacles themselves
        beside = obstacles[_overlap(obstacles, free)[:, 1 - axis], :, axis]
        is_before = beside.mean(axis=1) < free[:, axis].mean()
        free[0, axis] = beside[is_before, 1].max(initial=bounds[0, axis])
        free[1, axis] = beside[~is_before, 0].min(initial=bounds[1, axis])
    return free


def _overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[..., axes] of rectangles [..., 2, axes]."""
    return (first[..., 0, :] < second[..., 1, :]) & (second[..., 0, :] < first[..., 1, :])


def _turned(points: np.ndarray, angle: float) -> np.ndarray:
    return points @ rotations.to_matrix(rotations.about(2, angle))[:2, :2].T


def _corners(block: _Block, size: float) -> np.ndarray:
    """On the character, and without the skin that its top will be given."""
    axes, bounds = rotations.to_matrix(rotations.about(2, block.heading)), size * block.bounds
    bounds[:, 2] -= SKIN * (bounds[:, 2] > 0)
    return Box(axes @ bounds.mean(axis=0), axes, np.ptp(bounds, axis=0) / 2).corners()
