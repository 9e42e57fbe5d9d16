"""Writing files so that none is lost.

A command calls `reserve` for each output before it starts work, and later writes the output inside
`writing`. It then cannot destroy a file that it reads or a file of a run, and a write that fails
leaves the older file whole.
"""

import os
import re
import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from handspring.base.errors import InputError, log
from handspring.base.files import user_path
from handspring.base.inputs import has_replaced, will_replace

DRAFTS = ".*.partial"
"""Matches what `replacing` leaves behind if its process is killed."""
_CHECKPOINT = re.compile(r"(\d+|best)\.(safetensors|damaged)", re.IGNORECASE)
_NUMBERED_POLICY = re.compile(r"\d{8,}\.safetensors", re.IGNORECASE)
_RUN_FILES = ("config.json", "log.csv")


def reserve(name: str | Path, flag: str, suffixes: Collection[str] = ()) -> Path:
    """The path of an output, once it is known that the command can safely write there.

    Args:
        suffixes: The endings that the name may have. If there are none, any will do.
    """
    path = user_path(name)
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{flag} {path}: the name must end in {' or '.join(suffixes)}.")
    with _blaming(path, flag):
        if path.is_dir():
            raise InputError(f"{flag} {path}: is a folder. Name a file.")
        will_replace(path, flag)
        if _belongs_to_run(path.absolute()) or _belongs_to_run(Path(os.path.realpath(path))):
            raise InputError(
                f"{flag} {path}: training keeps a run's checkpoint or record under this name. "
                "Choose another name."
            )
        if not _is_device(path):
            require_writable(path.parent, f"{flag} {path}")
    return path


def require_writable(folder: Path, source: str) -> None:
    """Refuses unless `folder` can be written to, or made."""
    # Unlike pathlib's, these tests answer False for a name that is too long or out of reach.
    folder = next(filter(os.path.lexists, [folder.absolute(), *folder.absolute().parents]))
    if not (os.access(folder, os.W_OK) and folder.is_dir()):
        raise InputError(f"{source}: {folder} is not a folder that can be written to.")


@contextmanager
def writing(name: str | Path, flag: str, suffixes: Collection[str] = ()) -> Iterator[Path]:
    """Yields the path of a draft with the output's ending, and then puts the draft in place."""
    path = reserve(name, flag, suffixes)
    with _blaming(path, flag):
        if _is_device(path):  # such as /dev/null, which must never be replaced by a file
            yield path
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, path.suffix.lower()) as draft:
            yield draft
    has_replaced(path)
    log.info(f"Wrote {path}")


@contextmanager
def replacing(path: Path, draft_suffix: str = "") -> Iterator[Path]:
    """Yields an empty draft. Even if power fails, `path` holds its old bytes or the draft's."""
    draft = path.with_name(f".{secrets.token_hex(8)}.partial{draft_suffix}")
    draft.touch(exist_ok=False)
    try:
        mode = (path if path.is_file() else draft).stat().st_mode
        yield draft
        with draft.open("ab") as file:
            os.fsync(file.fileno())
        if draft.stat().st_mode != mode:
            draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(data)


@contextmanager
def _blaming(path: Path, flag: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{flag} {path}: cannot be written ({error.strerror or error}).") from None


def _is_device(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()


def _belongs_to_run(path: Path) -> bool:
    """A new file among a run's checkpoints counts too, as it could pass for the newest."""
    if path.name.lower() in _RUN_FILES:
        return (path.parent / "checkpoints").is_dir()
    if path.parent.name.lower() == "checkpoints":
        return bool(_CHECKPOINT.fullmatch(path.name))
    return bool(_NUMBERED_POLICY.fullmatch(path.name)) and path.exists()
