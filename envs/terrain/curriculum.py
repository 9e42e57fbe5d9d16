"""Where on the terrain each episode starts."""

import numpy as np

from handspring.envs.terms.term import Total
from handspring.envs.terrain.ground import Terrain

_PROMOTION, _DEMOTION, _SPREAD = 0.15, 0.1, 0.1


class Curriculum:
    """Each character moves to harder ground after it lasts an episode, and back after it fails.

    This is the scheme of Rudin et al. (2022). An evaluation starts anywhere.
    """

    saved = ("difficulty",)

    def __init__(self, terrain: Terrain, count: int, testing: bool) -> None:
        self._terrain, self._testing = terrain, testing
        self.difficulty = np.full(count, terrain.difficulties[0])

    def draw(self, ids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """[len(ids), 2]"""
        starts, known = self._terrain.starts, self._terrain.difficulties
        if self._testing:
            return starts[rng.integers(len(starts), size=len(ids))]
        last = np.searchsorted(known, self.difficulty[ids], side="right") - 1
        first = np.minimum(np.searchsorted(known, self.difficulty[ids] - _SPREAD), last)
        return starts[rng.integers(first, last + 1)]

    def record(self, ended: np.ndarray, failed: np.ndarray) -> None:
        moved = self.difficulty + ended * np.where(failed, -_DEMOTION, _PROMOTION)
        # The room above 1 lets a good policy fail now and then, and stay on the hardest ground.
        self.difficulty = np.clip(moved, self._terrain.difficulties[0], 1 + _SPREAD)

    def report(self, total: Total) -> dict[str, float]:
        summed, count = total(np.array([self.difficulty.clip(max=1).sum(), len(self.difficulty)]))
        return {"terrain_difficulty": float(summed / count)}
