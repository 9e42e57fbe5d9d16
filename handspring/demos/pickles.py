"""mjrl's demonstrations: a pickled list of episodes.

A pickle is a program, so nothing that it names is ever called. NumPy's few names get stand-ins
that only note their arguments, and plain arrays of numbers are made from those notes.
"""

import io
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from handspring.base.errors import InputError
from handspring.base.files import MAX_DATA_BYTES
from handspring.demos.episodes import GOAL_PARTS, Episode

_SUFFIXES = (".pkl", ".pickle", ".p")
_NUMBER_TYPES = {f"{kind}{size}" for kind in "biuf" for size in (1, 2, 4, 8)}


class _Note:
    """Stands in for a NumPy object, and keeps the arguments and state that the pickle gave it."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, path: Path) -> None:
        super().__init__(io.BytesIO(data), encoding="latin1")  # as Python 2 wrote its arrays
        self._path = path

    def find_class(self, module: str, name: str) -> Any:
        numpys = module.partition(".")[0] == "numpy"
        if numpys and name in ("_reconstruct", "_frombuffer", "scalar", "dtype", "ndarray"):
            return type(name, (_Note,), {})  # a new class each time, as a pickle can alter one
        if (module, name) == ("_codecs", "encode"):
            return lambda text, _: text
        if (module, name) == ("collections", "OrderedDict"):
            return lambda pairs=(): dict(pairs)
        raise InputError(
            f"{self._path}: names {module[:80]}.{name[:80]}, and only NumPy arrays and plain "
            "containers are loaded. Save its observations and actions as a .npz."
        )


def read_pickle(path: Path) -> Iterator[Episode]:
    if path.stat().st_size > MAX_DATA_BYTES:
        raise InputError(f"{path}: is over the limit of {MAX_DATA_BYTES // 2**20} MB. Split it.")
    try:
        episodes = _Unpickler(path.read_bytes(), path).load()
        if not isinstance(episodes, (list, tuple)):
            raise InputError(f"{path}: must hold a list of episodes, each of which is a dict.")
        for episode in episodes:
            keys = ("observations", "actions", "terminated")
            is_dict = isinstance(episode, dict)
            yield (
                {key: _real(episode[key], 2) for key in keys if key in episode}
                if is_dict
                else episode
            )
    except InputError:
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        if path.suffix.lower() in _SUFFIXES:
            problem = f"is damaged, or not a pickle of arrays ({str(error)[:80]}). Get a fresh copy"
        else:
            problem = (
                "is in no format that is read. Demonstrations are a NumPy archive (.npz), a "
                "pickled list of episodes, or a Minari dataset's folder"
            )
        raise InputError(f"{path}: {problem}.") from None


def _real(value: Any, depth: int) -> Any:
    """`value` with arrays in place of notes, as far down as a dict or list of arrays."""
    if isinstance(value, dict) and depth:
        return {key: _real(value[key], depth - 1) for key in GOAL_PARTS if key in value}
    if isinstance(value, (list, tuple)) and value and isinstance(value[0], _Note):
        return [_real(item, 0) for item in value]
    if not isinstance(value, _Note):
        return value
    if type(value).__name__ == "scalar":
        return _numbers(value.arguments[1], value.arguments[0])[0]
    if type(value).__name__ == "_frombuffer":
        data, dtype, shape, order = value.arguments[:4]
    else:
        shape, dtype, fortran, data = value.state[-4:]
        order = "F" if fortran else "C"
    return _numbers(data, dtype).reshape(shape, order=order)


def _numbers(data: Any, dtype: _Note) -> np.ndarray:
    code, byte_order = dtype.arguments[0], dtype.state[1]
    if code not in _NUMBER_TYPES:
        raise ValueError("an array holds something other than numbers")
    raw = data.encode("latin1") if isinstance(data, str) else data
    return np.frombuffer(raw, (">" if byte_order == ">" else "<") + code)
