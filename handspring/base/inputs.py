"""Keeps a command from writing over a file that it reads.

Python reports every file that it opens to an audit hook, so no loader has to remember to, and the
files that a user's own code reads are covered too. Native libraries make no such report, so code
that hands one a path calls `note_input`, as `find_file` does.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from handspring.base.errors import InputError


class _Collision(BaseException):
    """Not an `Exception`, so that no loader catches it and skips the file as missing or broken."""


@dataclass
class _Files:
    read: set[Path] = field(default_factory=set)
    doomed: dict[Path, str] = field(default_factory=dict)
    """The existing files that the command will replace, each with the flag that names it."""


_files: ContextVar[_Files | None] = ContextVar("files", default=None)


@contextmanager
def guarding_inputs(read: Iterable[Path] = ()) -> Iterator[set[Path]]:
    """The span of one command. Outside it, the other functions here do nothing.

    Yields the files that it reads, which a later span of the same work takes as `read`.
    """
    _install_hook()
    token = _files.set(files := _Files(set(read)))
    try:
        yield files.read
    except _Collision as collision:
        raise InputError(*collision.args) from None
    finally:
        _files.reset(token)


def note_input(path: Path) -> None:
    """Records that `path` is read, and refuses if the command is going to replace it."""
    if files := _files.get():
        files.read.add(path.absolute())
        for output, flag in files.doomed.items():
            if _same(path, output):
                raise _Collision(_message(output, flag))


def refuse_input(output: Path, flag: str) -> None:
    """Refuses if the command has read `output`, under any name."""
    files = _files.get()
    if files and os.access(output, os.F_OK) and any(_same(path, output) for path in files.read):
        raise InputError(_message(output, flag))


def will_replace(output: Path, flag: str) -> None:
    """Refuses if the command has read `output`, or as soon as it does, until `has_replaced`."""
    refuse_input(output, flag)
    if (files := _files.get()) and os.access(output, os.F_OK):
        files.doomed[output] = flag


def has_replaced(output: Path) -> None:
    if files := _files.get():
        files.doomed.pop(output, None)


def _same(path: Path, output: Path) -> bool:
    try:
        return path.samefile(output)
    except (OSError, ValueError):  # Python also reports attempts to open what does not exist
        return False


def _message(output: Path, flag: str) -> str:
    return f"{flag} {output}: is an input of this command. Choose another name."


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and _files.get():
        name, _, flags = arguments
        if not isinstance(name, int) and not flags & os.O_WRONLY:
            note_input(Path(os.fsdecode(name)))
