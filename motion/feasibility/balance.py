"""How far the centre of mass must leave its path for the floor to be able to carry it.

No capture obeys the laws of motion exactly, so a robot always strays a little from its clip. A
linear program finds the least straying for which the floor only pushes, the feet do not slip, and
the centre of pressure stays under what touches the floor.
"""

import numpy as np
import scipy

from handspring.motion.feasibility.demands import STEP, Demands
from handspring.motion.retarget.geometry import blur

CAUSES = "balance", "friction", "flight"
# Shares of the robot's size.
_LEEWAY = np.array([0.11, 0.11, 0.09])  # by which it may stray along each axis
_MARGIN = 0.02  # that swinging the arms and the trunk adds to the supports
_WAYS = np.exp(2j * np.pi * np.arange(8) / 8).view(float).reshape(-1, 2)
_SMOOTHING = 0.04  # s
_NEARBY = 0.3  # s, within which a limit that binds is taken to cause a straying


def straying(demands: Demands) -> tuple[np.ndarray, np.ndarray]:
    """[frames] the metres that the robot must stray beyond its leeway, and which of `CAUSES`."""
    count, sparse = len(demands.times), scipy.sparse
    gravity = np.linalg.norm(demands.character.model.opt.gravity)
    com = blur(demands.com, _SMOOTHING / STEP)
    turning = np.gradient(blur(demands.momentum, _SMOOTHING / STEP), STEP, axis=0)[1:-1]
    curve = sparse.diags_array([1.0, -2, 1], offsets=[0, 1, 2], shape=(count - 2, count)) / STEP**2
    here = sparse.eye_array(count - 2, count, k=1)
    push = curve @ com + [0, 0, gravity]  # the floor's, for a kg
    tipping = np.c_[-turning[:, 1], turning[:, 0]] - com[1:-1, 2:] * push[:, :2]
    bearing, offsets = demands.bearing[1:-1], (demands.points - com[:, None])[1:-1, :, :2]
    down = bearing.any(axis=1)

    def by(
        factors: np.ndarray | np.bool_, matrix: "scipy.sparse.sparray"
    ) -> "scipy.sparse.sparray":
        return sparse.diags_array(factors * 1.0) @ matrix

    # Each block of rows is at most its bound, and acts on the straying along X, Y and Z.
    blocks, bounds, causes = [[None, None, by(~down, curve)]], [-push[:, 2] * ~down], [2 + 0 * down]
    lean = by(np.maximum(push[:, 2], 0) * down, here) - by(com[1:-1, 2] * down, curve)
    for way in _WAYS:
        reach = np.where(bearing, offsets @ way, -np.inf).max(axis=1, initial=-np.inf)
        reach = np.where(down, reach + _MARGIN * demands.size, 0)
        blocks.append([way[0] * lean, way[1] * lean, by(-reach, curve)])
        bounds.append((reach * push[:, 2] - tipping @ way) * down)
        blocks.append([way[0] * curve, way[1] * curve, -demands.grip * curve])
        bounds.append(demands.grip * push[:, 2] - push[:, :2] @ way)
        causes += [0 * down, np.where(down & (push[:, 2] > gravity / 10), 1, 2)]

    # The unknowns are the straying within the leeway, and beyond it in each direction.
    rows, leeway = sparse.block_array(blocks), np.repeat(_LEEWAY * demands.size, count)
    ranges = np.r_[np.c_[-leeway, leeway], np.tile([0, np.inf], (6 * count, 1))]
    costs = np.repeat([0, 1, 1], 3 * count)
    found = scipy.optimize.linprog(
        costs, sparse.hstack([rows, rows, -rows]), np.concatenate(bounds), bounds=ranges
    )
    if found.x is None:  # no path at all will do
        return np.full(count, demands.size), np.zeros(count, int)
    beyond = np.linalg.norm(found.x[3 * count :].reshape(6, count), axis=0)
    prices = -found.ineqlin.marginals.reshape(len(blocks), -1)
    blame = np.array([(prices * (np.array(causes) == own)).sum(axis=0) for own in range(3)])
    blame = scipy.ndimage.gaussian_filter1d(np.pad(blame, ((0, 0), (1, 1))), _NEARBY / STEP)
    return beyond, blame.argmax(axis=0)
