"""Dividing global batches among ranks."""

import numpy as np

from handspring.solvers.communicator import Communicator

_WIDTH_BITS = 4


def epoch_rows(rng: np.random.Generator, count: int, minibatches: int, epochs: int) -> np.ndarray:
    """[epochs * minibatches, B] this rank's `count` rows, each once an epoch, padded with -1."""
    width = max(-(-count // minibatches), 1)
    # Rounded up, because each new width costs a new graph.
    spare_bits = max(width.bit_length() - _WIDTH_BITS, 0)
    width = -(-width >> spare_bits) << spare_bits
    rows = np.full((epochs, width * minibatches), -1)
    for epoch in rows:
        epoch[:count] = rng.permutation(count)
    # Dealt like cards, so that the blanks are spread evenly.
    return rows.reshape(epochs, width, minibatches).transpose(0, 2, 1).reshape(-1, width)


def minibatch_rows(
    rng: np.random.Generator, usable: np.ndarray, size: int, epochs: int, comm: Communicator
) -> np.ndarray:
    """Epochs over the rows where `usable` is true, in minibatches of about `size` on all ranks."""
    chosen = np.flatnonzero(usable)
    minibatches = max(round(int(comm.sum(len(chosen))) / size), 1)
    return np.append(chosen, -1)[epoch_rows(rng, len(chosen), minibatches, epochs)]


def consecutive_rows(steps: int, width: int) -> np.ndarray:
    """Rows for data that was drawn beforehand, `width` for each of `steps`."""
    return np.arange(steps * width).reshape(steps, width)
