"""A Keras layer that standardises its input by statistics from all ranks."""

import keras
import numpy as np
import tensorflow as tf

from solvers.communicator import Communicator


class Normalizer(keras.layers.Layer):
    """Maps x to clip((x - mean) / std).

    Args:
        offset, scale: The mean and deviation until the first update.
        groups: Per feature: -1 keeps those for good, 0 learns its own, and features with the same
            number above 0 share theirs.
        min_std: The floor on a learned deviation.
        max_samples: Updates stop once this many samples have been seen.
    """

    def __init__(
        self,
        offset: np.ndarray,
        scale: np.ndarray,
        groups: np.ndarray,
        min_std: float = 0.05,
        clip: float = np.inf,
        max_samples: float = np.inf,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.groups, self.min_std = np.asarray(groups), min_std
        self.is_fixed = bool((self.groups < 0).all())
        self.clip, self.max_samples = clip, max_samples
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

    def update(self, samples: np.ndarray, comm: Communicator) -> None:
        """Merge in every rank's `samples` [N, size]. Ranks may bring different numbers, or none."""
        count, mean, squares = self.moments.numpy()
        if count[0] >= self.max_samples or self.is_fixed:
            return
        centred = samples - mean
        local = [
            np.full_like(mean, len(samples)),
            centred.sum(0),
            np.einsum("ij,ij->j", centred, centred),
        ]
        added, first, second = comm.sum(local)
        if not added[0]:
            return
        count = count + added
        mean, squares = mean + first / count, squares + second - first**2 / count
        self.moments.assign(np.array([count, mean, squares]))

        variance = np.maximum(squares / count, 0)
        for group in np.unique(self.groups[self.groups > 0]):
            members = self.groups == group
            variance[members] = variance[members].mean() + mean[members].var()
            mean[members] = mean[members].mean()
        learns, std = self.groups >= 0, np.maximum(np.sqrt(variance), self.min_std)
        self.mean.assign(np.where(learns, mean, self.mean.numpy()))
        self.std.assign(np.where(learns, std, self.std.numpy()))
