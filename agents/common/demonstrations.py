"""An expert's episodes."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Demonstrations:
    """One row for each step, one episode after another."""

    inputs: np.ndarray
    actions: np.ndarray
    """In the environment's units, or whole numbers from 0."""
    next_inputs: np.ndarray
    has_next: np.ndarray
    """False on the last step of an episode whose final observation was not recorded."""
    terminated: np.ndarray
    last: np.ndarray
    """True on the last step of each episode."""

    def share(self, rank: int, ranks: int, whole_episodes: bool = False) -> "Demonstrations":
        owners = np.cumsum(self.last) - self.last if whole_episodes else np.arange(len(self.last))
        return Demonstrations(*(column[owners % ranks == rank] for column in vars(self).values()))
