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
    best = np.cumsum(cost[0])
    for row in cost[1:]:
        entry = np.minimum(best, np.r_[np.inf, best[:-1]])
        # Entering the row at k and walking right to j costs entry[k] + row[k:j+1].sum().
        walked = np.cumsum(row)
        best = walked + np.minimum.accumulate(entry + row - walked)
    return float(best[-1])


def mean_speed(path: np.ndarray, step_seconds: float) -> float:
    """Ground speed along `path` [T, 2 or more], over one-second chords so that sway adds none."""
    frames = np.r_[np.arange(0, len(path) - 1, max(round(1 / step_seconds), 1)), len(path) - 1]
    chords = np.linalg.norm(np.diff(path[frames, :2], axis=0), axis=1)
    return float(chords.sum() / ((len(path) - 1) * step_seconds))
