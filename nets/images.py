"""Images among a network's inputs, and the convolutions that read them.

An input with images is a row of bytes: its plain values as float32, and then each image.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from handspring.nets.activations import ACTIVATIONS
from handspring.nets.layers import Carried, KerasTools, Layer, Weights
from handspring.nets.spec import Convolution

BRIGHTEST = 255
_PATCH_VALUES = 2**20  # NumPy copies every patch, and this many stay in the cache


class Image(NamedTuple):
    """A network sees the frames of a stack as further channels."""

    frames: int
    height: int
    width: int
    channels: int
    dtype: str
    """`uint8`, which is scaled to lie between 0 and 1, or `float32`, which is left as it is."""

    @property
    def seen_shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.frames * self.channels

    @property
    def size_in_bytes(self) -> int:
        return math.prod(self[:4]) * np.dtype(self.dtype).itemsize


def split_row(rows: Any, images: tuple[Image, ...]) -> list[Any]:
    """The bytes of the plain values, and then those of each image, from an array or a tensor."""
    sizes = [image.size_in_bytes for image in images]
    edges = np.cumsum([0, rows.shape[-1] - sum(sizes), *sizes]).tolist()
    return [rows[..., start:end] for start, end in pairwise(edges)]


def plain_values(rows: np.ndarray, images: tuple[Image, ...]) -> np.ndarray:
    return split_row(rows, images)[0].view(np.float32) if images else rows


def pictures_in(rows: np.ndarray, images: tuple[Image, ...]) -> list[np.ndarray]:
    """[N, height, width, channels] for each image, still in its own type."""
    return [
        np.moveaxis(part.view(image.dtype).reshape(-1, *image[:4]), 1, 3).reshape(
            -1, *image.seen_shape
        )
        for image, part in zip(images, split_row(rows, images)[1:], strict=True)
    ]


@dataclass(frozen=True)
class ImageEncoder(Layer):
    """Passes `carried["image{index}"]` through convolutions, and puts the result before `x`."""

    index: int
    image: Image
    convolutions: tuple[Convolution, ...]
    activation: str

    def in_keras(self, x: Any, carried: Carried, tools: KerasTools) -> Any:
        picture, layers = carried[f"image{self.index}"], tools.keras.layers
        for name, c in self._named():
            picture = layers.Conv2D(
                c.filters, c.size, c.stride, kernel_initializer=tools.initializer(), name=name
            )(picture)
            picture = ACTIVATIONS[self.activation].in_keras(tools.keras, picture)
        features = layers.Flatten()(picture)
        return tools.keras.ops.concatenate([features, x], axis=1)

    def in_numpy(self, x: np.ndarray, carried: Carried, weights: Weights) -> np.ndarray:
        pictures = carried[f"image{self.index}"]
        count = max(_PATCH_VALUES // math.prod(self.image.seen_shape), 1)
        parts = [
            self._encode(pictures[start : start + count].astype(x.dtype), weights)
            for start in range(0, max(len(pictures), 1), count)
        ]
        return np.concatenate([np.concatenate(parts), x], axis=-1)

    def in_onnx(self, x: str, carried: Carried, weights: Weights, graph: Any) -> str:
        picture = graph("Transpose", carried[f"image{self.index}"], perm=[0, 3, 1, 2])
        for name, c in self._named():
            kernel, bias = weights[f"{name}.kernel"].transpose(3, 2, 0, 1), weights[f"{name}.bias"]
            picture = graph("Conv", picture, kernel, bias, strides=[c.stride] * 2)
            picture = ACTIVATIONS[self.activation].in_onnx(graph, picture)
        features = graph("Flatten", graph("Transpose", picture, perm=[0, 2, 3, 1]))
        return graph("Concat", features, x, axis=1) if x else features

    def _encode(self, pictures: np.ndarray, weights: Weights) -> np.ndarray:
        if self.image.dtype == "uint8":
            pictures /= BRIGHTEST
        for name, c in self._named():
            patches = sliding_window_view(pictures, (c.size, c.size), axis=(1, 2))
            patches = np.moveaxis(patches[:, :: c.stride, :: c.stride], 3, 5)
            pictures = np.tensordot(patches, weights[f"{name}.kernel"], 3) + weights[f"{name}.bias"]
            pictures = ACTIVATIONS[self.activation].in_numpy(pictures)
        return pictures.reshape(len(pictures), math.prod(pictures.shape[1:]))

    def _named(self) -> list[tuple[str, Convolution]]:
        return [(f"conv{self.index}_{depth}", c) for depth, c in enumerate(self.convolutions)]
