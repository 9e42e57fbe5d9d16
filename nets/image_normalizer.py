"""The normalizer of inputs that hold images."""

from typing import Any

import numpy as np
import tensorflow as tf

from handspring.nets.images import BRIGHTEST, Image, plain_values, split_row
from handspring.normalizers.running import Normalizer
from handspring.solvers.communicator import Communicator


class ImageNormalizer(Normalizer):
    """Keeps statistics of the plain values alone. The other arguments are `Normalizer`'s."""

    def __init__(self, images: tuple[Image, ...], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._images = lambda: images  # Keras would wrap a tuple, to look for layers in it

    @property
    def images(self) -> tuple[Image, ...]:
        return self._images()

    def update(self, samples: np.ndarray, comm: Communicator) -> None:
        super().update(plain_values(samples, self.images), comm)

    def unpack(self, rows: tf.Tensor) -> list[tf.Tensor]:
        """The normalised plain values, and then each image as a network sees it."""
        plain, *parts = split_row(rows, self.images)
        unpacked = [self(self._floats(plain))]
        for image, part in zip(self.images, parts, strict=True):
            is_bytes = image.dtype == "uint8"
            values = tf.cast(part, self.dtype) * (1 / BRIGHTEST) if is_bytes else self._floats(part)
            if image.frames > 1:
                values = tf.transpose(tf.reshape(values, [-1, *image[:4]]), [0, 2, 3, 1, 4])
            unpacked.append(tf.reshape(values, [-1, *image.seen_shape]))
        return unpacked

    def _floats(self, part: tf.Tensor) -> tf.Tensor:
        if not part.shape[1]:
            return tf.cast(part, self.dtype)
        words = tf.reshape(part, [-1, part.shape[1] // 4, 4])
        return tf.cast(tf.bitcast(words, tf.float32), self.dtype)
