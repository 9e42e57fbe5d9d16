"""Reads pickles that may come from anyone.

A pickle is a program, so nothing that it names is ever called. NumPy's few names get stand-ins
that only note their arguments, and plain arrays are made from those notes.
"""

import io
import pickle
import re
from typing import Any

import numpy as np

from handspring.base.errors import InputError

_PLAIN_TYPES = re.compile(r"[biuf][1248]|[US][1-9]\d{0,3}")


class ArrayNote:
    """Stands in for a NumPy object, and keeps the arguments and state that the pickle gave it."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


def unpickle(data: bytes, source: str, remedy: str) -> Any:
    """Plain containers, with an `ArrayNote` for each array. Damage can raise nearly anything."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            numpys = module.partition(".")[0] == "numpy"
            if numpys and name in ("_reconstruct", "_frombuffer", "scalar", "dtype", "ndarray"):
                return type(name, (ArrayNote,), {})  # a new class, as a pickle can alter one
            if (module, name) == ("_codecs", "encode"):
                return lambda text, _: text
            if (module, name) == ("collections", "OrderedDict"):
                return lambda pairs=(): dict(pairs)
            raise InputError(
                f"{source}: names {module[:80]}.{name[:80]}, and only NumPy arrays and plain "
                f"containers are loaded. {remedy}"
            )

    return Unpickler(io.BytesIO(data), encoding="latin1").load()  # as Python 2 wrote its arrays


def array_of(note: ArrayNote, text: bool = False) -> Any:
    """The array or the scalar that was pickled. It holds numbers, or with `text` strings."""
    if type(note).__name__ == "scalar":
        return _values(note.arguments[1], note.arguments[0], text)[0]
    if type(note).__name__ == "_frombuffer":
        data, dtype, shape, order = note.arguments[:4]
    else:
        shape, dtype, fortran, data = note.state[-4:]
        order = "F" if fortran else "C"
    return _values(data, dtype, text).reshape(shape, order=order)


def _values(data: Any, dtype: ArrayNote, text: bool) -> np.ndarray:
    code, byte_order = dtype.arguments[0], dtype.state[1]
    if text and isinstance(data, list) and all(isinstance(item, str) for item in data):
        return np.array(data, dtype=object)
    if not _PLAIN_TYPES.fullmatch(code) or (code[0] in "US") != text:
        raise ValueError(f"an array holds something other than {'text' if text else 'numbers'}")
    raw = data.encode("latin1") if isinstance(data, str) else data
    return np.frombuffer(raw, (">" if byte_order == ">" else "<") + code)
