"""Sums over whole episodes, whose steps lie in order with `last` at each one's end."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from handspring.agents.common.buffers import Rows
from handspring.solvers.steps import Tensors

Term = Callable[[Tensors], tf.Tensor]


def draw(rows: Rows, count: int, rng: np.random.Generator) -> Rows:
    """The `span` of rows of each of `count` random episodes. Empty ones, if there are none."""
    edges = np.r_[0, np.flatnonzero(rows["last"]) + 1]
    chosen = rng.integers(max(len(edges) - 1, 1), size=count)
    return {"span": edges.take(np.c_[chosen, chosen + 1], mode="clip")}


def summed(term: Term, rows: Tensors) -> tf.Tensor:
    """[B] the sum of `term` over the steps in each `span`."""
    spans = rows["span"]
    places = tf.ragged.range(spans[:, 0], spans[:, 1])
    steps = {key: tf.gather(values, places.values) for key, values in rows.items() if key != "span"}
    return tf.math.unsorted_segment_sum(term(steps), places.value_rowids(), spans.shape[0])


def running_sums(values: np.ndarray, ended: np.ndarray) -> np.ndarray:
    """[T, N] the sum of `values` so far in each episode."""
    sums = values.astype(float)
    for step in range(1, len(sums)):
        sums[step] += sums[step - 1] * ~ended[step - 1]
    return sums
