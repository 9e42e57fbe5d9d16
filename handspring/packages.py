"""Where Handspring's own files are, and whether Python will find them."""

import importlib.util
import sys
from pathlib import Path

_HOME = Path(__file__).resolve().parent
_INTERNAL = ("agents", "nets", "normalizers", "solvers", "envs", "motion")

DATA_ROOT = _HOME if (_HOME / "args").is_dir() else _HOME.parent
"""The folder that holds `args/`: inside the package once installed, beside it in a checkout."""


def refuse_shadowing() -> None:
    """The internal packages have common names, so a user's own `envs/` can hide one."""
    for name in _INTERNAL:
        spec = importlib.util.find_spec(name)
        found = Path(spec.origin).resolve() if spec and spec.origin else None
        if found and found.parent != _HOME.parent / name:
            other = found.parent if found.name == "__init__.py" else found
            print(
                f"error: {other} hides Handspring's own package called {name}. Rename it, or move "
                "it into a package of your own.",
                file=sys.stderr,
            )
            raise SystemExit(2)
