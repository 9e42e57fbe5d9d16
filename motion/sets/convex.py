"""Cuts a mesh into convex pieces, as MuJoCo collides nothing else.

A mesh of flat faces, such as a staircase, is cut along the planes of those faces, and its pieces
are exact. Curved hollows would take thousands of such cuts, so they are left to CoACD (Wei et al.
2022), whose pieces reach a little beyond the mesh. A mesh need not be closed.
"""

import importlib.util
from collections.abc import Iterator
from hashlib import sha256

import numpy as np
import scipy

from handspring.base import cache
from handspring.base.errors import InputError, log
from handspring.motion import rotations
from handspring.motion.sets.props import area_vectors

# Lengths are in metres.
_WELDED, _FLAT = 1e-5, 1e-3
_SHEET = 0.02  # the thickness that a surface with none is given
_HOLLOW = 0.015  # a shallower hollow in a curved mesh may be filled
_MOST_CUTS, _MOST_TESTS = 150, 20_000_000
_INSIDE = 0.25  # a winding number, low enough for a surface that is open behind
_MOST_CORNERS = 64


def parts_of(triangles: np.ndarray) -> Iterator[np.ndarray]:
    """The connected parts of a mesh [triangles, 3, 3], with Z up. Their faces point outward."""
    corners, faces = _welded(triangles)
    faces = faces[rotations.length(area_vectors(corners[faces])) > _WELDED**2]
    faces = _turned_alike(faces, rotations.length(area_vectors(corners[faces])))
    labels = _components(len(corners), faces[:, :2].ravel(), faces[:, 1:].ravel())[faces[:, 0]]
    order = np.argsort(labels, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []:
        part = corners[faces[own]]
        # From below, so that an open surface is solid underneath.
        below = np.r_[part[..., :2].mean(axis=(0, 1)), part[..., 2].min() - _SHEET]
        yield part[:, ::-1] if np.linalg.det(part - below).sum() < 0 else part


def exact_pieces(part: np.ndarray) -> list[np.ndarray] | None:
    """[corners, 3] for each piece. None if there would be too many."""
    cells, leaves, cuts = [(hull_of(part), np.arange(len(part)))], [], 0
    if len(part) * len(cells[0][0]) > _MOST_TESTS:
        return None
    areas = area_vectors(part)
    normals = areas / rotations.length(areas)[:, None]
    planes = np.c_[normals, -np.sum(normals * part[:, 0], axis=1)]
    plane_ids = np.unique(np.round(planes / _FLAT), axis=0, return_inverse=True)[1].ravel()
    while cells:
        cell, faces = cells.pop()
        heights = planes[faces, :3] @ cell.T + planes[faces, 3:]
        faces = faces[(heights.max(axis=1) > _FLAT) & (heights.min(axis=1) < -_FLAT)]
        if not len(faces):
            leaves.append(cell)
            continue
        if (cuts := cuts + 1) > _MOST_CUTS:
            return None
        # Treads and seats are cut first, which leaves the fewest seams where a body rests.
        weights = np.bincount(plane_ids[faces], rotations.length(areas[faces] * [1, 1, 4]))
        plane = planes[faces[weights[plane_ids[faces]].argmax()]]
        for side in (plane, -plane):
            reaches = (part[faces] @ side[:3] + side[3]).min(axis=1) < -_FLAT
            cells.append((_behind(cell, side), faces[reaches]))
    solid = [cell for cell in leaves if _winding(part, cell.mean(axis=0)) > _INSIDE]
    return _merged(solid) if cuts and solid else [hull_of(part)]


def approximate_pieces(part: np.ndarray, source: str) -> list[np.ndarray]:
    """`source` names the part in messages. The result is kept, as it takes a while."""
    centre = part.mean(axis=(0, 1))
    corners, faces = _welded(part - centre)
    key = cache.key_of(cache.VERSION, _HOLLOW, sha256(corners[faces].round(4) + 0.0).hexdigest())
    if (kept := cache.recall_arrays("convex", key)) is None:
        if not importlib.util.find_spec("coacd"):
            raise InputError(
                f"{source}: has curved hollows, and cutting it into convex pieces needs the meshes "
                'extra. Run pip install ".[meshes]" in the checkout, or model it from convex parts.'
            )
        import coacd

        log.info(f"{source}: cutting it into convex pieces, which is done only once.")
        coacd.set_log_level("off")
        found = coacd.run_coacd(
            coacd.Mesh(corners, faces),
            _HOLLOW,
            real_metric=True,
            resolution=1000,
            mcts_nodes=10,
            mcts_iterations=30,
            mcts_max_depth=2,
            decimate=True,
            max_ch_vertex=_MOST_CORNERS,
        )
        kept = {str(number): points for number, (points, _) in enumerate(found)}
        cache.remember_arrays("convex", key, kept)
    return [hull_of(points + centre) for points in kept.values()]


def hull_of(points: np.ndarray) -> np.ndarray:
    """[corners, 3] of the convex hull. A sheet is thickened downward, and a line all round."""
    points = points.reshape(-1, 3)
    for axis in np.linalg.eigh(np.cov(points.T))[1].T:
        if np.ptp(points @ axis) < _FLAT:
            points = np.vstack([points, points - np.copysign(_SHEET, axis[2]) * axis])
    return _corners(points)


def _corners(points: np.ndarray) -> np.ndarray:
    """Those of the hull, without any that only rounding lifts out of an edge or a face."""
    centre = points.mean(axis=0)
    options = f"C-{_WELDED} W{_WELDED} Q12"
    return points[scipy.spatial.ConvexHull(points - centre, qhull_options=options).vertices]


def _behind(cell: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """The corners of what lies behind the plane."""
    heights = cell @ plane[:3] + plane[3]
    heights[np.abs(heights) < _WELDED] = 0
    triangles = scipy.spatial.ConvexHull(cell).simplices
    start, end = np.r_[triangles[:, :2], triangles[:, 1:], triangles[:, ::2]].T
    crosses = heights[start] * heights[end] < 0
    start, end = start[crosses], end[crosses]
    shares = (heights[start] / (heights[start] - heights[end]))[:, None]
    return _corners(np.r_[cell[heights <= 0], cell[start] + shares * (cell[end] - cell[start])])


def _winding(triangles: np.ndarray, point: np.ndarray) -> float:
    """How many times the surface wraps round the point (Jacobson et al. 2013)."""
    rays = triangles - point
    rays /= np.maximum(rotations.length(rays), 1e-12)[..., None]
    cosines = np.einsum("tci,tci->t", rays, np.roll(rays, 1, axis=1))
    return float(np.arctan2(np.linalg.det(rays), 1 + cosines).sum() / (2 * np.pi))


def _merged(pieces: list[np.ndarray]) -> list[np.ndarray]:
    """Joins any two that are convex together."""
    done: list[tuple[np.ndarray, float]] = []
    waiting = [(piece, scipy.spatial.ConvexHull(piece).volume) for piece in pieces]
    while waiting:
        piece, volume = waiting.pop()
        for index, (other, more) in enumerate(done):
            gaps = np.r_[piece.min(0) - other.max(0), other.min(0) - piece.max(0)]
            if gaps.max() > _FLAT:
                continue
            both = scipy.spatial.ConvexHull(np.r_[piece, other])
            if both.volume - volume - more < _WELDED * both.area:
                waiting.append((_corners(both.points), volume + more))
                del done[index]
                break
        else:
            done.append((piece, volume))
    return [piece for piece, _ in done]


def _welded(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct corners, and each triangle's three."""
    points = triangles.reshape(-1, 3)
    grid = np.round(points / _WELDED) + 0.0
    _, first, numbers = np.unique(grid, axis=0, return_index=True, return_inverse=True)
    return points[first], numbers.reshape(-1, 3)


def _turned_alike(faces: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Flips the faces that point the other way from most of those that they are joined to."""
    edges, count = np.stack([faces, np.roll(faces, 1, axis=1)], axis=-1).reshape(-1, 2), len(faces)
    _, ids, uses = np.unique(np.sort(edges), axis=0, return_inverse=True, return_counts=True)
    shared = np.flatnonzero(uses[ids.ravel()] == 2)
    one, other = shared[np.argsort(ids.ravel()[shared])].reshape(-1, 2).T
    # Each face is in the graph twice: as it is, and flipped. Neighbours that agree are linked.
    clash = count * (edges[one, 0] == edges[other, 0])
    links = np.r_[one // 3, one // 3 + count], np.r_[other // 3 + clash, other // 3 + count - clash]
    labels = _components(2 * count, *links)
    votes = np.bincount(labels[:count], areas, 2 * count) + 1e-12 * np.arange(2 * count)
    return np.where((votes[labels[count:]] > votes[labels[:count]])[:, None], faces[:, ::-1], faces)


def _components(count: int, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    graph = scipy.sparse.coo_array((np.ones(len(starts)), (starts, ends)), (count, count))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
