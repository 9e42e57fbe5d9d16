"""Unpacks tar and zip archives that may come from anyone."""

import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from handspring.base.errors import InputError
from handspring.base.files import MAX_DATA_BYTES
from handspring.base.progress import progress

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
MAX_ENTRIES = 200_000
MAX_UNPACKED_BYTES = 32 * 2**30
MAX_EXPANSION = 200
"""How many times its own size an archive may unpack to. Motion capture comes to about 4."""
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error),
    *(EOFError, OSError, RuntimeError, ValueError),
)


class BadArchive(InputError):
    """The archive as a whole cannot be unpacked."""


class _Entry(NamedTuple):
    name: str
    size: int
    is_plain_file: bool
    open: Callable[[], IO[bytes] | None]


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def unpack(archive: Path, folder: Path, wanted: Callable[[PurePosixPath], bool]) -> dict[str, str]:
    """Writes the `wanted` files into `folder`. Returns why any of them was left out, by name."""
    refused, total = {}, 0
    try:
        limit = min(MAX_UNPACKED_BYTES, MAX_DATA_BYTES + MAX_EXPANSION * archive.stat().st_size)
        entries = progress(_entries(archive), f"Unpacking {archive.name}", unit="file")
        for count, entry in enumerate(entries):
            total += max(entry.size, 0)
            if count == MAX_ENTRIES or total > limit:
                raise BadArchive(
                    f"{archive}: passes the limit of {MAX_ENTRIES:,} entries, or of "
                    f"{limit // 2**20:,} MB when unpacked. Unpack it, and name the folder."
                )
            name = PurePosixPath(entry.name.replace("\\", "/"))
            if not wanted(name):
                continue
            if problem := _problem(entry, name):
                refused[str(name)] = problem
            elif source := entry.open():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with source, (folder / name).open("wb") as target:
                    shutil.copyfileobj(source, target)
    except InputError:
        raise
    except _DAMAGE as error:
        reason = str(error).partition("\n")[0][:80].rstrip(":")
        raise BadArchive(
            f"{archive}: cannot be unpacked ({reason}). Fetch "
            "it again, or unpack it yourself and name the folder."
        ) from None
    return refused


def _problem(entry: _Entry, name: PurePosixPath) -> str:
    if name.is_absolute() or ".." in name.parts or ":" in name.parts[0]:
        return "its path leads out of the archive"
    if not entry.is_plain_file:
        return "it is a link or a device, not a plain file"
    if entry.size > MAX_DATA_BYTES:
        return f"it is larger than the limit of {MAX_DATA_BYTES // 2**20} MB"
    return ""


def _entries(archive: Path) -> Iterator[_Entry]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for info in zipped.infolist():
                if not info.is_dir():
                    plain = not stat.S_ISLNK(info.external_attr >> 16)
                    yield _Entry(info.filename, info.file_size, plain, partial(zipped.open, info))
    else:
        with tarfile.open(archive) as tar:
            for member in tar:
                if not member.isdir():
                    opener = partial(tar.extractfile, member)
                    yield _Entry(member.name, member.size, member.isfile(), opener)
