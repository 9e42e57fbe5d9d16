"""Reads arrays from a NumPy archive that may come from anyone."""

import lzma
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from handspring.base.errors import InputError
from handspring.base.files import MAX_CONFIG_BYTES, MAX_DATA_BYTES
from handspring.base.inputs import note_input
from handspring.base.pickles import array_of, unpickle

_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, tokenize.TokenError),
    *(EOFError, OSError, RuntimeError, SyntaxError, TypeError, ValueError),
)


def read_npz(
    path: Path, required: Sequence[str], optional: Sequence[str], how: str, images: bool = False
) -> dict[str, np.ndarray]:
    """The named arrays as floats. Other arrays in the file are never opened.

    `how` tells the user how to write such a file. With `images`, arrays of `uint8` stay so.
    """
    with _opened(path, how) as (archive, members):
        for key in required:
            if key not in members:
                held = ", ".join(members)[:200] or "nothing"
                raise InputError(f"{path}: has no array called {key}, only {held}. {how}")
        keys = [key for key in (*required, *optional) if key in members]
        return {key: _read_array(archive, members[key], f"{path}: {key}", images) for key in keys}


def read_texts(path: Path, key: str) -> list[str]:
    """The strings in an array, or none if the file has no such array."""
    how = f"Write {key} as a short list of strings."
    with _opened(path, how) as (archive, members):
        if key not in members:
            return []
        with archive.open(members[key]) as file:
            _, dtype = _header(file)
            data = file.read(MAX_CONFIG_BYTES + 1)
        if len(data) > MAX_CONFIG_BYTES or dtype.kind not in "USO":
            raise InputError(f"{path}: {how}")
        if not dtype.hasobject:
            return np.frombuffer(data, dtype).astype(str).tolist()
        try:
            return list(map(str, array_of(unpickle(data, str(path), how), text=True).flat))
        except Exception:  # a damaged pickle can raise nearly anything
            raise InputError(f"{path}: {how}") from None


def array_names(path: Path) -> set[str]:
    with _opened(path, "") as (_, members):
        return set(members)


@contextmanager
def _opened(path: Path, how: str) -> Iterator[tuple[zipfile.ZipFile, dict[str, str]]]:
    """The archive, and the name in it of each array."""
    note_input(path)
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive, {name.removesuffix(".npy").lower(): name for name in archive.namelist()}
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{path}: not a readable .npz file ({str(error)[:80]}). {how}") from None


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)[::2]
    return np.lib.format.read_array_header_2_0(file)[::2]


def _read_array(archive: zipfile.ZipFile, member: str, place: str, images: bool) -> np.ndarray:
    too_large = InputError(
        f"{place} is larger than the limit of {MAX_DATA_BYTES // 2**20} MB. Split it."
    )
    if archive.getinfo(member).file_size > MAX_DATA_BYTES:
        raise too_large
    with archive.open(member) as file:
        # NumPy allocates whatever the header claims, so that is checked first.
        shape, dtype = _header(file)
        if dtype.kind not in "biuf":
            raise InputError(f"{place} must hold plain numbers, not text, objects or ragged rows.")
        kept = dtype if images and dtype == np.uint8 else np.dtype(float)
        if abs(math.prod(shape)) * max(dtype.itemsize, kept.itemsize) > MAX_DATA_BYTES:
            raise too_large
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False).astype(kept, copy=False)
