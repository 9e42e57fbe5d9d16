"""Loading a user's own code, which is named as `file.py:name`."""

import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from handspring.base.errors import InputError, suggest
from handspring.base.files import find_file
from handspring.base.inputs import note_input


def locate_code(name: str, folders: Sequence[Path]) -> str:
    """`name`, with the file of a `file.py:name` found among `folders`."""
    if ".py:" not in name:
        return name
    file, _, attribute = name.rpartition(":")
    return f"{find_file(file, folders).resolve()}:{attribute}"


def load_by_path(name: str) -> Any:
    """The object that `file.py:name` stands for. This runs the file."""
    file, _, attribute = name.rpartition(":")
    path = Path(file).resolve()
    note_input(path)
    module_name = f"handspring_user_{path.stem}"
    module = sys.modules.get(module_name)
    if module is None or module.__file__ != str(path):
        spec = importlib.util.spec_from_file_location(module_name, path)
        if not path.is_file() or spec is None or spec.loader is None:
            raise InputError(f"{name}: no such file as {path}.")
        module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    if not hasattr(module, attribute):
        public = [key for key in vars(module) if not key.startswith("_")]
        raise InputError(f"{path} defines no {attribute}. {suggest(attribute, public)}")
    return getattr(module, attribute)
