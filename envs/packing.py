"""Observations that hold images, as rows of bytes. A pixel then takes one byte in every buffer."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import spaces


class Part(NamedTuple):
    key: str | None
    """Its name in a `Dict` observation. None if it is the whole observation."""
    shape: Sequence[int]
    kind: Literal["image", "values", "one_hot"]
    dtype: str = "float32"
    start: int = 0
    """The first value of a `Discrete`."""

    def frames(self) -> tuple[int, int, int, int]:
        """An image's frames, height, width and channels. Channels may come first or last."""
        shape = tuple(self.shape)
        if len(shape) == 2 or shape[-3] < shape[-1]:
            shape = (*shape, 1)
        return math.prod(shape[:-3]), shape[-3], shape[-2], shape[-1]

    def as_bytes(self, values: Any) -> np.ndarray:
        """[..., bytes] from one observation's part, or from a batch of them."""
        values, shape, size = np.asarray(values), tuple(self.shape), math.prod(self.shape)
        if self.kind == "one_hot":
            values = values[..., None] == self.start + np.arange(size)
        if not shape or values.shape[-len(shape) :] == shape:
            values = values.reshape(*values.shape[: values.ndim - len(shape)], size)
        elif values.shape[-1:] != (size,):
            raise ValueError(f"{self.key or 'the image'} has shape {values.shape}, not {shape}")
        values = np.ascontiguousarray(values, self.dtype)
        if self.dtype != "uint8" and not np.isfinite(values).all():
            raise ValueError(f"{self.key or 'the image'} is not finite")
        return values.view(np.uint8)


class Packing:
    """A row holds the plain values as float32, and then the images."""

    def __init__(self, parts: Sequence[Sequence[Any]]) -> None:
        self.parts = sorted((Part(*part) for part in parts), key=lambda part: part.kind == "image")
        self.images = [part for part in self.parts if part.kind == "image"]
        self.plain_size = sum(math.prod(p.shape) for p in self.parts if p.kind != "image")
        self.row_size = sum(math.prod(p.shape) * np.dtype(p.dtype).itemsize for p in self.parts)

    @classmethod
    def of(cls, space: spaces.Space) -> "Packing | None":
        """None if `space` holds no image. Raises `ValueError` if it holds what cannot be packed."""
        if not holds_image(space):
            return None
        named: Any = space.spaces if isinstance(space, spaces.Dict) else {None: space}
        return cls([_part(key, inner) for key, inner in named.items()])

    def get_state(self) -> list[list[Any]]:
        return [[part.key, list(part.shape), *part[2:]] for part in self.parts]

    def pack(self, observation: Any) -> np.ndarray:
        """[..., row_size] from one observation or a batch. Rows that are packed stay so."""
        keys = [part.key for part in self.parts]
        if isinstance(observation, Mapping) and set(keys) <= observation.keys():
            return np.concatenate([p.as_bytes(observation[p.key]) for p in self.parts], axis=-1)
        values = np.asarray(observation)
        if values.dtype == np.uint8 and values.shape[-1:] == (self.row_size,):
            return np.ascontiguousarray(values)
        if keys != [None]:
            raise ValueError(f"it must be a dict with {', '.join(map(str, keys))}")
        return self.parts[0].as_bytes(values)


def holds_image(space: spaces.Space) -> bool:
    if isinstance(space, (spaces.Dict, spaces.Tuple)):
        return any(map(holds_image, space.values() if isinstance(space, spaces.Dict) else space))
    dimensions = len(space.shape) if isinstance(space, spaces.Box) else 0
    return dimensions > 2 or (dimensions == 2 and space.dtype == np.uint8)


def _part(key: str | None, space: spaces.Space) -> Part:
    if isinstance(space, spaces.Discrete):
        return Part(key, [int(space.n)], "one_hot", start=int(space.start))
    if not isinstance(space, (spaces.Box, spaces.MultiBinary, spaces.MultiDiscrete)):
        raise ValueError(f"{key or 'the observation'} is a {type(space).__name__}")
    shape = [int(length) for length in space.shape]
    if not holds_image(space):
        return Part(key, shape, "values")
    return Part(key, shape, "image", "uint8" if space.dtype == np.uint8 else "float32")
