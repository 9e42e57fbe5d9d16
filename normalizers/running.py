"""A Keras layer that standardises its input by statistics from all ranks."""

import keras
import numpy as np
import tensorflow as tf

from handspring.solvers.communicator import Communicator

_FROZEN = 1e18  # a count of samples past any limit


class Normalizer(keras.layers.Layer):
    """Maps x to clip((x - mean) / std).

    Args:
        offset, scale: The mean and deviation until the first update.
        groups: Per feature: -1 keeps those for good, 0 learns its own, and features with the same
            number above 0 share theirs.
        min_std: The floor on a learned deviation.
        max_samples: Updates stop once this many samples have been seen.
        memory: If given, each update keeps this share of the old mean and deviation, and takes
            the rest from its own samples. Otherwise all samples so far count alike.
    """

    def __init__(
        self,
        offset: np.ndarray,
        scale: np.ndarray,
        groups: np.ndarray,
        min_std: float = 0.05,
        clip: float = np.inf,
        max_samples: float = np.inf,
        memory: float | None = None,
    ) -> None:
        super().__init__()
        self.groups, self.min_std = np.asarray(groups), min_std
        self.is_fixed = bool((self.groups < 0).all())
        self.clip, self.max_samples, self.memory = clip, min(max_samples, _FROZEN), memory
        self.mean = self._statistic("mean", offset, self.dtype)
        self.std = self._statistic("std", scale, self.dtype)
        # Per feature, in float64: the count, the mean and the sum of squared deviations.
        self.moments = self._statistic("moments", np.zeros((3, len(offset))), "float64")

    def _statistic(self, name: str, value: np.ndarray, dtype: str) -> keras.Variable:
        variable = self.add_weight(
            name=name, shape=value.shape, dtype=dtype, initializer="zeros", trainable=False,
            autocast=False,
        )  # fmt: skip
        variable.assign(value)
        return variable

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        standard = (inputs - self.mean) / self.std
        return tf.clip_by_value(standard, -self.clip, self.clip) if self.clip < np.inf else standard

    def restore_units(self, standard: tf.Tensor) -> tf.Tensor:
        return standard * self.std + self.mean

    def get_state(self) -> dict[str, np.ndarray]:
        return {variable.name: variable.numpy() for variable in self.weights}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        for variable in self.weights:
            variable.assign(state[variable.name])

    def freeze(self, mean: np.ndarray, std: np.ndarray) -> None:
        """Keep these statistics for good, in any agent that takes the weights over."""
        self.mean.assign(mean)
        self.std.assign(np.maximum(std, self.min_std))
        moments = self.moments.numpy()
        moments[0] = _FROZEN
        self.moments.assign(moments)

    @property
    def is_learning(self) -> bool:
        return not self.is_fixed and self.moments.numpy()[0, 0] < self.max_samples

    def update(self, samples: np.ndarray, comm: Communicator) -> None:
        """Merge in every rank's `samples` [N, size]. Ranks may bring different numbers, or none."""
        if not self.is_learning:
            return
        count, mean, squares = self.moments.numpy()
        if not count[0]:  # squares about a far-off centre would cancel
            totals = comm.sum(np.append(samples.sum(0, dtype=np.float64), len(samples)))
            mean = totals[:-1] / max(totals[-1], 1)
        centred = samples - mean
        local = [
            np.full_like(mean, len(samples)),
            centred.sum(0),
            np.einsum("ij,ij->j", centred, centred),
        ]
        added, first, second = comm.sum(local)
        if not added[0]:
            return
        variance = second / added - (first / added) ** 2
        newest = mean + first / added
        count = count + added
        mean, squares = mean + first / count, squares + second - first**2 / count
        self.moments.assign(np.array([count, mean, squares]))

        mean, variance = (mean, squares / count) if self.memory is None else (newest, variance)
        variance = np.maximum(variance, 0)
        for group in np.unique(self.groups[self.groups > 0]):
            members = self.groups == group
            variance[members] = variance[members].mean() + mean[members].var()
            mean[members] = mean[members].mean()
        learns, std = self.groups >= 0, np.maximum(np.sqrt(variance), self.min_std)
        kept = np.where(learns, self.memory or 0, 1)
        self.mean.assign(kept * self.mean.numpy() + (1 - kept) * mean)
        self.std.assign(kept * self.std.numpy() + (1 - kept) * std)


class MagnitudeNormalizer(Normalizer):
    """Divides each feature by its mean absolute value. Nothing is subtracted, so 0 stays 0."""

    def __init__(self, size: int, floor: float = 1e-4) -> None:
        super().__init__(np.zeros(size), np.ones(size), np.zeros(size), floor)

    def update(self, samples: np.ndarray, comm: Communicator) -> None:
        totals = comm.sum(np.append(np.abs(samples).sum(0, dtype=np.float64), len(samples)))
        if not totals[-1]:
            return
        count, mean, unused = self.moments.numpy()
        count = count + totals[-1]
        mean = mean + (totals[:-1] - totals[-1] * mean) / count
        self.moments.assign(np.array([count, mean, unused]))
        self.std.assign(np.maximum(mean, self.min_std))
