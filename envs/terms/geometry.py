"""Ground-plane arithmetic that the tasks share."""

import numpy as np

from handspring.motion import rotations


def unit_vectors(angles: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


def bearing(start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The horizontal direction [N, 2] and distance [N] from `start` to `end`."""
    offset = end[:, :2] - start[:, :2]
    distance = rotations.length(offset)
    return offset / np.maximum(distance, 1e-6)[:, None], distance


def magnified(offsets: np.ndarray) -> np.ndarray:
    """Offsets [..., 2 or 3] shrunk to under a metre, so that the near ones keep their detail.

    Scaled to the spread of targets that lie metres away, a hand's breadth is lost in the noise.
    """
    return offsets / np.sqrt(1 + np.sum(offsets**2, axis=-1, keepdims=True))


def speed_along(direction: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    return np.sum(direction * velocity[..., :2], axis=-1)


def speed_reward(
    speed: np.ndarray, wanted: np.ndarray | float, scale: float, faster_is_fine: bool
) -> np.ndarray:
    """Nothing for going the wrong way, and otherwise a bell around the wanted speed."""
    shortfall = np.maximum(wanted - speed, 0) if faster_is_fine else wanted - speed
    return np.exp(-scale * shortfall**2) * (speed > 0)


def draw_between(rng: np.random.Generator, low: float, high: float, count: int) -> np.ndarray:
    """Uniform draws. Unlike `rng.uniform`, it allows a default bound to cross a given one."""
    return low + (high - low) * rng.random(count)


def draw_around(
    rng: np.random.Generator, centres: np.ndarray, nearest: float, farthest: float
) -> np.ndarray:
    """[N, 2] points in any direction from `centres`, at a uniform distance."""
    directions = unit_vectors(rng.uniform(-np.pi, np.pi, len(centres)))
    return centres[:, :2] + directions * draw_between(rng, nearest, farthest, len(centres))[:, None]
