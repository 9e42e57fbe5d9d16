"""Puts off the imports that TensorFlow, Keras and TensorFlow Probability make but training needs
none of. They take a third of the time to start, and a third of a rank's own memory.
"""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_PROBABILITY = "tensorflow_probability.python"
UNUSED = (
    *("scipy.signal", "scipy.io", "scipy.io.wavfile"),
    *("matplotlib", "matplotlib.pyplot", "matplotlib.patches"),
    *(f"{_PROBABILITY}.experimental", f"{_PROBABILITY}.layers"),
)


class _StandIn(ModuleType):
    """Imports the module of its name when any of that module's contents is first asked for.

    `importlib.util.LazyLoader` will not do, as any `import` statement loads its module.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.__spec__, self.__path__ = ModuleSpec(name, None), []

    def __getattr__(self, key: str) -> Any:
        if isinstance(inner := sys.modules.get(f"{self.__name__}.{key}"), _StandIn):
            return inner
        if key.startswith("__"):
            raise AttributeError(key)
        _withdraw()
        return getattr(importlib.import_module(self.__name__), key)


@contextlib.contextmanager
def deferring_imports() -> Iterator[None]:
    """What the block imports of `UNUSED` is loaded at its first use. Later imports are as usual."""
    sys.modules.update({name: _StandIn(name) for name in UNUSED if name not in sys.modules})
    try:
        yield
    finally:
        _withdraw()


def _withdraw() -> None:
    for name in UNUSED:
        if isinstance(sys.modules.get(name), _StandIn):
            del sys.modules[name]
