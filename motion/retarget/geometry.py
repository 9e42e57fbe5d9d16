"""Vector and filtering helpers for retargeting."""

import numpy as np
import scipy

from handspring.motion import rotations

X, Y, Z = np.eye(3)


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.sum(a * b, axis=-1, keepdims=True)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors; zero stays zero."""
    return vectors / np.maximum(rotations.length(vectors), 1e-12)[..., None]


def square_to(vectors: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """The unit vectors nearest `vectors` that are at right angles to the unit vectors `axis`."""
    spare = np.cross(axis, np.eye(3)[np.abs(axis).argmin(axis=-1)])
    rest = vectors - dot(vectors, axis) * axis
    return unit(np.where(dot(rest, rest) > 1e-18, rest, spare))


def arc(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The shortest rotations from directions `start` to `end`."""
    start, end = np.broadcast_arrays(unit(start), unit(end))
    normal = np.cross(start, end)
    angle = np.arctan2(rotations.length(normal)[..., None], dot(start, end))
    return rotations.from_rotvec(angle * square_to(normal, start))


def axes_to_quat(left: np.ndarray, up: np.ndarray) -> np.ndarray:
    """The rotations that take Z to `up`, and Y as near to `left` as that allows."""
    up = unit(np.where(dot(up, up) > 1e-18, up, Z))
    left = square_to(left, up)
    axes = np.stack([np.cross(left, up), left, up], axis=-1)
    return scipy.spatial.transform.Rotation.from_matrix(axes).as_quat(scalar_first=True)


def to_local(quats: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return rotations.rotate(rotations.inverse(quats), vectors)


def smoothstep(x: np.ndarray) -> np.ndarray:
    x = np.clip(x, 0, 1)
    return x * x * (3 - 2 * x)


def blur(values: np.ndarray, frames: float) -> np.ndarray:
    """A Gaussian filter along the first axis, which keeps the values and slopes at the ends."""
    pad = int(4 * frames) + 1
    widths = [(pad, pad)] + [(0, 0)] * (values.ndim - 1)
    padded = np.pad(values, widths, mode="reflect", reflect_type="odd")
    return scipy.ndimage.gaussian_filter1d(padded, frames, axis=0)[pad:-pad]


def envelope(values: np.ndarray, frames: float) -> np.ndarray:
    """A smooth curve that is nowhere under `values`, and spreads a peak over `frames` each way."""
    half = max(round(frames / 2), 1)
    spread = scipy.ndimage.maximum_filter1d(values, 4 * half + 1)
    return scipy.ndimage.uniform_filter1d(
        scipy.ndimage.uniform_filter1d(spread, 2 * half + 1), 2 * half + 1
    )
