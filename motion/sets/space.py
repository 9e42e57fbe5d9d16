"""Where a file's units and axes lie in the world of a take."""

from typing import NamedTuple, Self

import numpy as np

from handspring.motion import rotations


class Space(NamedTuple):
    """A point p of the file is `matrix @ p + shift` in the take."""

    matrix: np.ndarray
    shift: np.ndarray

    def to_take(self, points: np.ndarray) -> np.ndarray:
        return points @ self.matrix.T + self.shift

    def to_file(self, points: np.ndarray) -> np.ndarray:
        return (points - self.shift) @ np.linalg.inv(self.matrix).T

    def after(self, matrix: np.ndarray) -> Self:
        """That of another file, whose points `matrix` takes to this one's."""
        return self._replace(matrix=self.matrix @ matrix)


Z_UP = Space(np.eye(3), np.zeros(3))
"""The take's own, which are MuJoCo's."""
Y_UP = Space(rotations.from_y_up(np.eye(3)).T, np.zeros(3))
"""Those of a DeepMimic clip, and of a .glb of the character's own skeleton."""
