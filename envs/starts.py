"""Where in the clips a training episode starts: more often where episodes soon fail."""

import numpy as np

from handspring.motion.library import MotionLibrary

SOON = 1.5
"""Seconds. A later failure says little about where its episode started."""
_BIN_SECONDS, _MAX_BINS, _MEMORY = 0.05, 256, 0.9
_CANDIDATES = 32
_LEAST_RATE = 0.01  # so that a start which has stopped failing is still tried


class Starts:
    """Keeps a running rate of early failure for each short stretch of each clip.

    Args:
        hard_share: The share of starts that are drawn in proportion to that rate.
    """

    def __init__(self, library: MotionLibrary, hard_share: float) -> None:
        self._hard_share = hard_share
        bins = np.clip(np.round(library.durations / _BIN_SECONDS), 1, _MAX_BINS).astype(int)
        self._bins_per_second, self._first_bins = bins / library.durations, np.cumsum(bins) - bins
        self.failure_rates = np.ones(bins.sum())

    def draw(
        self, library: MotionLibrary, rng: np.random.Generator, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Clips and times. Resampling the library's own draws keeps its clips' weights."""
        if not self._hard_share:
            return library.draw(rng, count)
        clips, times = (a.reshape(count, -1) for a in library.draw(rng, count * _CANDIDATES))
        rates = self.failure_rates[self._bin(clips, times)] + _LEAST_RATE
        picks = np.argmax(rates / rng.exponential(size=rates.shape), axis=1)
        picks *= rng.random(count) < self._hard_share
        return clips[np.arange(count), picks], times[np.arange(count), picks]

    def record(self, clips: np.ndarray, times: np.ndarray, failed_soon: np.ndarray) -> None:
        """Of episodes that have just ended, and that started at `times` in `clips`."""
        if self._hard_share:
            for index, failed in zip(self._bin(clips, times), failed_soon, strict=True):
                self.failure_rates[index] += (1 - _MEMORY) * (failed - self.failure_rates[index])

    def _bin(self, clips: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self._first_bins[clips] + (times * self._bins_per_second[clips]).astype(int)
