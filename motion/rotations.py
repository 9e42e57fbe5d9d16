"""Batched quaternions (w, x, y, z) in a Z-up world.

These run on every control step, where SciPy's `Rotation` objects cost several times more.
Products are written as one outer product and one small matrix product for the same reason.
"""

import numpy as np
from numpy.typing import ArrayLike

IDENTITY = np.array([1.0, 0.0, 0.0, 0.0])
_CONJUGATE = np.array([1.0, -1.0, -1.0, -1.0])


def _product_table() -> np.ndarray:
    table = np.zeros((4, 4, 4))
    table[0] = table[:, 0] = np.eye(4)
    for i, j, k in ((1, 2, 3), (2, 3, 1), (3, 1, 2)):
        table[i, i, 0], table[i, j, k], table[j, i, k] = -1, 1, -1
    return table


_PRODUCT = _product_table()
# Entry (row, column) of a rotation matrix is component `row` of q e_column q*.
_MATRIX = np.einsum("acm,mbr,b->abrc", _PRODUCT[:, 1:], _PRODUCT[..., 1:], _CONJUGATE)
_FIRST_COLUMNS = np.concatenate([_MATRIX[..., 0], _MATRIX[..., 1]], axis=-1)


def _bilinear(a: np.ndarray, b: np.ndarray, table: np.ndarray) -> np.ndarray:
    if a.ndim != b.ndim:
        a, b = np.broadcast_arrays(a, b)
    # Transposed, so that NumPy's inner loops run along the batch and not along four numbers.
    outer = np.multiply(b.T[:, None], a.T, order="C")
    flat = table.T.reshape(-1, 16) @ outer.reshape(16, -1)
    return flat.reshape(*table.shape[:1:-1], *outer.shape[2:]).T


def multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _bilinear(a, b, _PRODUCT)


def inverse(q: np.ndarray) -> np.ndarray:
    return q * _CONJUGATE


def length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def normalize(q: np.ndarray) -> np.ndarray:
    return q / length(q)[..., None]


def keep_sign(q: np.ndarray) -> np.ndarray:
    """The same rotations, each on the side of the one before it, so that they can be blended."""
    flips = np.where(np.sum(q[1:] * q[:-1], axis=-1, keepdims=True) < 0, -1, 1)
    return np.concatenate([q[:1], q[1:] * np.cumprod(flips, axis=0)])


def to_matrix(q: np.ndarray) -> np.ndarray:
    return _bilinear(q, q, _MATRIX)


def to_6d(q: np.ndarray) -> np.ndarray:
    """The rotated X and Y axes: a continuous encoding (Zhou et al. 2019)."""
    return _bilinear(q, q, _FIRST_COLUMNS)


def rotate(q: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...ij,...j->...i", to_matrix(q), vectors)


def from_rotvec(rotvec: np.ndarray) -> np.ndarray:
    angle = np.maximum(length(rotvec), 1e-12)[..., None]
    return np.concatenate([np.cos(angle / 2), rotvec * (np.sin(angle / 2) / angle)], axis=-1)


def to_rotvec(q: np.ndarray) -> np.ndarray:
    """Axis times angle, the short way round."""
    sine = np.maximum(length(q[..., 1:]), 1e-12)
    angle = np.copysign(2 * np.arctan2(sine, np.abs(q[..., 0])), q[..., 0])
    return q[..., 1:] * (angle / sine)[..., None]


def difference(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The rotation vector from `start` to `end`, in `start`'s frame."""
    return to_rotvec(multiply(inverse(start), end))


def about(axis: int, angle: ArrayLike) -> np.ndarray:
    """Rotations about coordinate axis 0, 1 or 2."""
    half = np.asarray(angle, dtype=float) / 2
    q = np.zeros((*half.shape, 4))
    q[..., 0], q[..., 1 + axis] = np.cos(half), np.sin(half)
    return q


def heading(q: np.ndarray) -> np.ndarray:
    """The angle about Z at which the rotated X axis points."""
    forward = to_6d(q)
    return np.arctan2(forward[..., 1], forward[..., 0])


def turn(vectors: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """`vectors` [N, ..., 2 or 3] turned about Z by `angle` [N]."""
    angle = angle.reshape(-1, *[1] * (vectors.ndim - 2))
    cos, sin = np.cos(angle), np.sin(angle)
    turned = vectors.copy()
    turned[..., 0] = cos * vectors[..., 0] - sin * vectors[..., 1]
    turned[..., 1] = sin * vectors[..., 0] + cos * vectors[..., 1]
    return turned


def from_y_up(values: np.ndarray) -> np.ndarray:
    """Vectors or quaternions from Y-up axes to Z-up axes. X stays forward."""
    converted = np.array(values, dtype=float)
    converted[..., -2], converted[..., -1] = -values[..., -1], values[..., -2]
    return converted


def to_y_up(values: np.ndarray) -> np.ndarray:
    converted = np.array(values, dtype=float)
    converted[..., -2], converted[..., -1] = values[..., -1], -values[..., -2]
    return converted
