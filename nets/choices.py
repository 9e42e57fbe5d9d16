"""Discrete actions. An actor's outputs are the scores of every option of every choice, in order."""

from collections.abc import Sequence

import numpy as np

_NEVER = -1e9  # a score whose probability is 0, and whose logarithm is still finite


def option_table(choices: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """[choices, most options] each option's output, and what to add to rule out the padding."""
    sizes, options = np.array(choices)[:, None], np.arange(max(choices))
    columns = np.cumsum(sizes)[:, None] - sizes + np.minimum(options, sizes - 1)
    return columns, np.where(options < sizes, 0, _NEVER).astype(np.float32)


def best_options(scores: np.ndarray, choices: Sequence[int]) -> np.ndarray:
    """[..., choices] the option with the highest score; or [...] for a plain `Discrete` action."""
    if not len(choices):
        return scores.argmax(axis=-1)
    columns, padding = option_table(choices)
    return (scores[..., columns] + padding).argmax(axis=-1)
