"""How closely a motion follows its reference."""

import numpy as np


def pose_error(simulated: np.ndarray, reference: np.ndarray) -> float:
    """The pose error of AMP (Peng et al. 2021), in metres.

    Args:
        simulated: [T, joints, 3] positions relative to the root, in world axes.
        reference: The same, over the same span from the same phase.

    Returns:
        The cost of the best time warp with pinned ends, divided by T.
    """
    from scipy.spatial.distance import cdist  # would delay every refusal of bad input

    joints = simulated.shape[1]
    cost = sum(cdist(simulated[:, joint], reference[:, joint]) for joint in range(joints)) / joints
    return warp_cost(np.asarray(cost)) / len(simulated)


def warp_cost(cost: np.ndarray) -> float:
    """The cheapest monotone path from corner to corner of `cost` (dynamic time warping)."""
    sums = np.cumsum(cost, axis=1)
    best = sums[0]
    for walked, skipped in zip(sums[1:], (sums - cost)[1:], strict=True):
        entry = best.copy()
        np.minimum(best[1:], best[:-1], out=entry[1:])
        # Entering the row at k and walking right to j costs entry[k] + row[k:j+1].sum().
        best = walked + np.minimum.accumulate(entry - skipped)
    return float(best[-1])


def mean_speed(path: np.ndarray, step_seconds: float) -> float:
    """Ground speed along `path` [T, 2 or more], over one-second chords so that sway adds none."""
    frames = np.r_[np.arange(0, len(path) - 1, max(round(1 / step_seconds), 1)), len(path) - 1]
    chords = np.linalg.norm(np.diff(path[frames, :2], axis=0), axis=1)
    return float(chords.sum() / ((len(path) - 1) * step_seconds))


class PoseSet:
    """Poses [M, joints, 3], as positions relative to the root."""

    def __init__(self, poses: np.ndarray) -> None:
        self._across, self._up, self._squares = self._split(poses)

    def distance(self, poses: np.ndarray) -> np.ndarray:
        """[N] the root-mean-square distance of the joints from the nearest pose, turned to fit."""
        across, up, squares = self._split(poses)
        # A turn about Z multiplies x + iy by a unit number, so the best one leaves the modulus.
        overlap = np.abs(across @ self._across.conj().T) + up @ self._up.T
        nearest = squares + (self._squares - 2 * overlap).min(axis=1)
        return np.sqrt(np.maximum(nearest, 0) / poses.shape[1])

    @staticmethod
    def _split(poses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        x, y, z = np.moveaxis(poses, 2, 0).astype(np.float32, order="C")
        return x + 1j * y, z, np.sum(x**2 + y**2 + z**2, axis=1)
