"""Products of spatial vectors (Featherstone 2008), for whole arrays at once.

The components of a vector are along the first axis, so that NumPy's loops run over long rows.
"""

from typing import NamedTuple

import numpy as np

CROSSING = np.cross(np.eye(3)[:, None], np.eye(3)).transpose(0, 2, 1).astype(np.float32)
"""[k] is the matrix that crosses unit vector k with another."""


class Motion(NamedTuple):
    """Spatial vectors [6, nv, steps] for each degree of freedom."""

    qvel: np.ndarray
    qacc: np.ndarray
    """These two are [nv, steps]."""
    axes: np.ndarray
    velocity: np.ndarray
    """Each axis times its speed."""
    acceleration: np.ndarray
    """Each axis times its acceleration."""
    carrier: np.ndarray
    """The velocity of the body that the joint is mounted on."""
    swept: np.ndarray
    """How fast that turns the axis."""


class Bilinear:
    """The product whose component j is the sum of `table[i, j, k] * first[i] * second[k]`."""

    def __init__(self, table: np.ndarray) -> None:
        self._first, self._second = np.nonzero(table.any(axis=1))
        self._sums = table[self._first, :, self._second].T.astype(np.float32)

    def __call__(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        terms = first[self._first]
        terms *= second[self._second]
        return (self._sums @ terms.reshape(len(terms), -1)).reshape(
            len(self._sums), *first.shape[1:]
        )


def crossings(vectors: np.ndarray) -> np.ndarray:
    """[..., 3, 3] the matrices that cross each of `vectors` [..., 3] with another."""
    flat = vectors.reshape(-1, 3).astype(np.float32) @ CROSSING.reshape(3, 9)
    return flat.reshape(*vectors.shape, 3)


_MOTIONS = np.zeros((6, 6, 6))
_MOTIONS[:3, :3, :3] = _MOTIONS[:3, 3:, 3:] = _MOTIONS[3:, 3:, :3] = CROSSING
_FORCES = -_MOTIONS.transpose(0, 2, 1)

_INERTIA = np.zeros((10, 6, 6))
_INERTIA[range(6), [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]] = 1
_INERTIA[6:9, :3, 3:] = CROSSING
_INERTIA[9, 3:, 3:] = np.eye(3)
_INERTIA += np.triu(_INERTIA, 1).transpose(0, 2, 1)

_DRAG = np.einsum("mik,vkj->mijv", _INERTIA, _MOTIONS)
_CORIOLIS = np.einsum("jif,mfv->mijv", _FORCES, _INERTIA) - _DRAG - _DRAG.transpose(0, 2, 1, 3)

cross = Bilinear(CROSSING)
cross_motion = Bilinear(_MOTIONS)
cross_force = Bilinear(_FORCES)
momentum = Bilinear(_INERTIA)
"""Of an inertia, as a row of MuJoCo's `cinert`, with a motion."""
coriolis = Bilinear(_CORIOLIS[:, :, :3].reshape(10, 18, 6))
"""Twice the Coriolis matrix of such a body, flattened. Only its three angular columns are not 0."""
