"""Where in the clips a training episode starts: more often where episodes soon fail."""

from collections.abc import Callable

import numpy as np

from handspring.motion.clips.library import MotionLibrary

_MAX_BINS, _MEMORY = 256, 0.9
_CANDIDATES = 32
_LEAST_RATE = 0.01  # so that a start which has stopped failing is still tried
_HOPE = 0.05  # and so is one that always fails


class Starts:
    """Keeps a running rate of early failure for each short stretch of each clip.

    Args:
        hard_share: The share of starts that are drawn in proportion to that rate.
        by_duration: Whether a clip's weight is multiplied by its length.
        soon: The seconds after which a failure says nothing about where its episode started.
        spare_hopeless: Whether a stretch counts for less again as its rate nears 1.
    """

    def __init__(
        self,
        library: MotionLibrary,
        hard_share: float,
        bin_seconds: float = 0.05,
        by_duration: bool = False,
        soon: float = 1.5,
        spare_hopeless: bool = False,
    ) -> None:
        self._spare_hopeless = spare_hopeless
        self._hard_share, self._by_duration, self._soon = hard_share, by_duration, soon
        bins = np.clip(np.round(library.durations / bin_seconds), 1, _MAX_BINS).astype(int)
        self._bins_per_second, self._first_bins = bins / library.durations, np.cumsum(bins) - bins
        self.failure_rates = np.ones(bins.sum() if hard_share else 0)
        self._unpooled = np.zeros_like(self.failure_rates)
        self.saved = {"failure_rates": None} if hard_share else {}

    def draw(
        self, library: MotionLibrary, rng: np.random.Generator, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Clips and times. Resampling the library's own draws keeps its clips' weights."""
        if not self._hard_share:
            return library.draw(rng, count, self._by_duration)
        candidates = library.draw(rng, count * _CANDIDATES, self._by_duration)
        clips, times = (values.reshape(count, -1) for values in candidates)
        rates = self.failure_rates[self._bin(clips, times)]
        if self._spare_hopeless:
            rates *= 2 * (1 + _HOPE - rates)
        rates += _LEAST_RATE
        picks = np.argmax(rates / rng.exponential(size=rates.shape), axis=1)
        picks *= rng.random(count) < self._hard_share
        return clips[np.arange(count), picks], times[np.arange(count), picks]

    def record(
        self, clips: np.ndarray, times: np.ndarray, lasted: np.ndarray, failed: np.ndarray
    ) -> None:
        """Learn from episodes that started at `times` in `clips`, and have just ended."""
        if self._hard_share:
            early = failed & (lasted < self._soon)
            for index, soon in zip(self._bin(clips, times), early, strict=True):
                self.failure_rates[index] += (1 - _MEMORY) * (soon - self.failure_rates[index])
                self._unpooled[index] += 1

    def pool(self, total: Callable[[np.ndarray], np.ndarray]) -> None:
        """Every rank takes the mean of the rates, weighted by the episodes that each has added."""
        if self._hard_share:
            episodes, rates = total(np.array([self._unpooled, self._unpooled * self.failure_rates]))
            np.divide(rates, episodes, out=self.failure_rates, where=episodes > 0)
            self._unpooled[:] = 0

    def _bin(self, clips: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self._first_bins[clips] + (times * self._bins_per_second[clips]).astype(int)
