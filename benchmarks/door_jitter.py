"""A `--demo_transform` for Adroit's door, without which a clone seldom opens it."""

from typing import Any

import numpy as np

_COPIES = 8
# The hand's joints, the latch, the hinge, the palm's and handle's places, and the open flag.
_DEVIATIONS = np.repeat([0.075, 0.075, 0.05, 0.012, 0.085], [27, 1, 1, 9, 1])


def jitter(episode: dict[str, Any], rng: np.random.Generator) -> list[dict[str, Any]]:
    seen = episode["observations"]
    return [episode | {"observations": rng.normal(seen, _DEVIATIONS)} for _ in range(_COPIES)]
