"""Keeps a command from writing over a file that it reads.

Whatever opens a user's file calls `note_input`, as the functions of `files` and `npz` do.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from handspring.base.errors import InputError


class _Collision(BaseException):
    """Not an `Exception`, so that no loader catches it and skips the file as missing or broken."""


class _Files(NamedTuple):
    read: set[Path]
    doomed: dict[Path, str]
    """The existing files that the command will replace, each with the flag that names it."""


_files: ContextVar[_Files | None] = ContextVar("files", default=None)


@contextmanager
def guarding_inputs(read: Iterable[Path] = ()) -> Iterator[set[Path]]:
    """The span of one command. Outside it, the other functions here do nothing.

    Yields the files that it reads, which a later span of the same work takes as `read`.
    """
    token = _files.set(files := _Files(set(read), {}))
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


def files_read() -> frozenset[Path]:
    """Those of the command so far, for work that goes on in another span or another process."""
    return frozenset(files.read if (files := _files.get()) else ())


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
    except (OSError, ValueError):  # an input may be missing
        return False


def _message(output: Path, flag: str) -> str:
    return f"{flag} {output}: is an input of this command. Choose another name."
