"""The folder in which downloads, imported clips and large libraries are kept between runs.

Entries are named by a hash of all that they were made from, so none is ever out of date. Each
appears whole or not at all, so jobs may share the folder. Deleting it loses nothing but time.
"""

import hashlib
import json
import os
import time
import uuid
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from handspring.base.errors import InputError
from handspring.base.inputs import note_input

VARIABLE = "HANDSPRING_CACHE"
VERSION = 4
"""Raise this when a reader, the retargeter or the library's table gives other numbers."""
# A file's timestamps are coarse, so one that was just written may change again unnoticed.
_SETTLED_SECONDS = 2.0


def cache_folder() -> Path:
    """`HANDSPRING_CACHE`, or else the system's usual place. It may not exist yet."""
    import pooch  # slow to import, and most commands need no cache

    return Path(os.environ.get(VARIABLE) or pooch.os_cache("handspring")).expanduser()


def key_of(*parts: Any) -> str:
    """A hash of JSON values."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def file_key(path: Path) -> str:
    """A hash of the file's bytes. They are read again only if the file has been touched."""
    note_input(path)
    try:
        status = path.stat()
        stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        entry = key_of(str(path.absolute()), stamp)
        if (known := recall("files", entry)) is not None:
            return str(known)
        settled = time.time() - max(status.st_mtime, status.st_ctime) > _SETTLED_SECONDS
        digest = hash_file(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from None
    if settled:
        remember("files", entry, digest)
    return digest


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def recall(kind: str, key: str) -> Any:
    """The JSON value that was remembered, or None."""
    with suppress(OSError, ValueError):
        return json.loads((cache_folder() / kind / f"{key}.json").read_bytes())
    return None


def remember(kind: str, key: str, value: Any) -> None:
    _keep(f"{kind}/{key}.json", lambda file: file.write(json.dumps(value).encode()))


def recall_arrays(kind: str, key: str) -> dict[str, np.ndarray] | None:
    path = cache_folder() / kind / f"{key}.npz"
    damage = OSError, ValueError, EOFError, zipfile.BadZipFile
    with suppress(*damage), path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        return dict(arrays)
    return None


def remember_arrays(kind: str, key: str, arrays: dict[str, Any]) -> None:
    _keep(f"{kind}/{key}.npz", lambda file: np.savez(file, **arrays))


def _keep(name: str, write: Callable[[BinaryIO], object]) -> None:
    # These entries only save time, so a cache that cannot be written stops nothing.
    with suppress(InputError), new_entry(cache_folder() / name, durable=False) as file:
        write(file)


@contextmanager
def new_entry(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the name `path` once it is complete.

    Args:
        durable: Whether to wait for the disk, so that the entry is whole even after a power cut.
            JSON and .npz entries need not, because damage to them shows when they are read.
    """
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise InputError(
            f"{path.parent}: the cache cannot be written ({error.strerror}). Set the environment "
            f"variable {VARIABLE} to a folder that has room."
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink()
