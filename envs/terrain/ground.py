"""What a scene knows of its terrain, whichever way that was made."""

from typing import Protocol

import mujoco
import numpy as np


class Terrain(Protocol):
    """Ground that stands on the floor. Its methods take world `points` [..., 2 or 3]."""

    starts: np.ndarray
    """[K, 2] places where an episode can begin, from the easiest to the hardest."""
    difficulties: np.ndarray
    """[K] rising to 1."""

    def heights(self, points: np.ndarray) -> np.ndarray:
        """Of the surface itself."""

    def levels(self, points: np.ndarray) -> np.ndarray:
        """Of the surface as a walker's hips follow it: smoothed, and with gaps bridged."""

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Whether each is over the terrain, and not near its edge."""

    def add_to(self, spec: mujoco.MjSpec) -> list[mujoco.MjsGeom]:
        """Adds its shapes to the world body, and returns them."""


STRIDE = 0.7
"""The length over which `levels` averages, in metres."""
EDGE = 0.5
"""How near the edge `contains` ends, in metres."""
