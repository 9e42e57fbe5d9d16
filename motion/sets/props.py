"""A prop of a set, as convex pieces."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
SKIN = 0.004
"""Contacts are soft, so a prop pushes back from this many metres out."""
_SAME = 2e-4  # m
_FACETS_OF_A_BALL = 40  # corners

Color = tuple[float, float, float]
WOOD: Color = (0.76, 0.62, 0.42)


@dataclass(frozen=True, eq=False)
class Prop:
    """Lengths are in metres, in the take's world. A held prop's are in its holder's frame."""

    name: str
    pieces: list[np.ndarray]
    """[corners, 3] for each convex piece."""
    mass: float | None = None
    """In kilograms. A prop that has none is fixed."""
    holder: str | None = None
    """The body that carries it."""
    color: Color = WOOD
    look: np.ndarray | None = None
    """[triangles, 3, 3] its own surface, if the pieces only come near to that."""

    @property
    def is_loose(self) -> bool:
        return bool(self.mass and not self.holder)

    @property
    def body(self) -> str | None:
        """The name of the body that it moves with in a model. None if it is fixed."""
        return f"set/{self.name}" if self.is_loose else self.holder

    @property
    def origin(self) -> np.ndarray:
        """Where a loose prop's body starts. It is zero for the others."""
        return np.vstack(self.pieces).mean(axis=0) * self.is_loose

    def triangles(self) -> np.ndarray:
        """[triangles, 3, 3] its surface. Seen from outside, their corners go anticlockwise."""
        if self.look is not None:
            return self.look
        return np.vstack([hull_triangles(piece) for piece in self.pieces])


class Box(NamedTuple):
    centre: np.ndarray
    axes: np.ndarray
    """A rotation matrix."""
    halves: np.ndarray

    def corners(self) -> np.ndarray:
        return self.centre + (CORNERS * self.halves) @ self.axes.T


def hull_triangles(points: np.ndarray) -> np.ndarray:
    hull = scipy.spatial.ConvexHull(points)
    triangles = points[hull.simplices]
    inside_out = np.sum(area_vectors(triangles) * hull.equations[:, :3], axis=1) < 0
    return np.where(inside_out[:, None, None], triangles[:, ::-1], triangles)


def area_vectors(triangles: np.ndarray) -> np.ndarray:
    """[triangles, 3] each one's normal times its area."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def as_box(piece: np.ndarray) -> Box | None:
    """The box that has these corners, if there is one."""
    if len(piece) != len(CORNERS):
        return None
    centre = piece.mean(axis=0)
    edges = np.array(list(itertools.combinations(piece[1:] - piece[0], 3)))
    spans = edges[np.abs(edges.sum(axis=1) - 2 * (centre - piece[0])).max(axis=1) < _SAME]
    for span in spans:
        left, _, right = np.linalg.svd(span.T)
        axes = left @ right * np.sign(np.linalg.det(left @ right))
        box = Box(centre, axes, np.linalg.norm(span, axis=1) / 2)
        if scipy.spatial.distance.cdist(piece, box.corners()).min(axis=0).max() < _SAME:
            return box
    return None


def as_ball(piece: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The centre and the radius of the ball that these corners cover, if they cover one."""
    if len(piece) < _FACETS_OF_A_BALL:
        return None
    centre = piece.mean(axis=0)
    radii = np.linalg.norm(piece - centre, axis=1)
    nearest_face = -scipy.spatial.ConvexHull(piece - centre).equations[:, 3].max()
    is_round = np.ptp(radii) < 0.01 * radii.mean() and nearest_face > 0.9 * radii.mean()
    return (centre, float(radii.mean())) if is_round else None
