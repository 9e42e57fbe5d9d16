"""Dividing global batches among ranks."""

import numpy as np


def epoch_rows(rng: np.random.Generator, count: int, minibatches: int, epochs: int) -> np.ndarray:
    """[epochs * minibatches, B] this rank's `count` rows, each once an epoch, padded with -1."""
    width = -(-count // minibatches)
    rows = np.full((epochs, width * minibatches), -1)
    for epoch in rows:
        epoch[:count] = rng.permutation(count)
    # Dealt like cards, so that no minibatch has more than one blank.
    return rows.reshape(epochs, width, minibatches).transpose(0, 2, 1).reshape(-1, width)


def consecutive_rows(steps: int, width: int) -> np.ndarray:
    """Rows for data that was drawn beforehand, `width` for each of `steps`."""
    return np.arange(steps * width).reshape(steps, width)
