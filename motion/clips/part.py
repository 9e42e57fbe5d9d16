"""A stretch of a clip that is made anew, and blended into the rest."""

from typing import NamedTuple

import numpy as np


class Part(NamedTuple):
    """In seconds of the clip. The blends lie within it, so nothing outside it changes."""

    start: float
    end: float
    blend_in: float
    blend_out: float
    """How long each blend lasts. One of 0 is none, as at an end of the clip."""

    def shares(self, times: np.ndarray) -> np.ndarray:
        """[N] how much of each pose within the part is the new motion's, from 0 to 1."""
        shares = np.ones(len(times))
        for inside, blend in (
            (times - self.start, self.blend_in),
            (self.end - times, self.blend_out),
        ):
            if blend:
                x = np.clip(inside / blend, 0, 1)
                shares *= x**3 * (10 - 15 * x + 6 * x**2)  # with no jump in acceleration
        return shares

    def blends(self) -> list[tuple[float, float]]:
        spans = (self.start, self.start + self.blend_in), (self.end - self.blend_out, self.end)
        return [(first, last) for first, last in spans if last > first]
