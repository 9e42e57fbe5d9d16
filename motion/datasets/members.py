"""The motion files that a name stands for: one file, or those of a folder, a glob or an archive."""

import glob
import itertools
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path, PurePath, PurePosixPath

from handspring.base import archives
from handspring.base.cache import VERSION, file_key, hash_file, key_of, recall, remember
from handspring.base.errors import InputError
from handspring.base.files import find_file, user_path
from handspring.motion.formats import READERS, find_skeleton

MAX_CLIPS = 100_000
UNREAD_SUFFIXES = (".c3d", ".trc", ".dae")
"""Motion formats with no reader. Such a file is reported, where a picture is just passed over."""
_MOTION_SUFFIXES = {*READERS, ".txt", ".npz", ".csv", *UNREAD_SUFFIXES}
_SKELETON_SUFFIXES = {r.skeleton_suffix for r in READERS.values() if r.skeleton_suffix}
_GLTF, _GLTF_BUFFER = ".gltf", ".bin"


class NotFound(InputError):
    """No file or folder has the name, and none matches it as a glob."""


@dataclass(frozen=True)
class Member:
    name: str
    """In a folder, a glob or an archive, this is the path from there on."""
    place: str
    """Where the user would look for it."""
    key: Callable[[], str]
    """A hash of its content, and of any file that it needs beside it."""
    path: Callable[[], Path]
    """Where to read it. An archive is unpacked only when this is first called."""


def single_member(path: Path) -> Member:
    return Member(str(path), str(path), partial(_key_on_disk, path, _skeletons_in), lambda: path)


def find_members(name: str, folders: Sequence[Path], cleanup: ExitStack) -> Path | list[Member]:
    """The one file called `name`, or else the files of that folder, glob or archive."""
    try:
        path = find_file(name, folders)
    except InputError as error:
        if (found := _search(name, folders)) is None:
            raise NotFound(str(error)) from None
        members = _on_disk(*found)
    else:
        if not archives.is_archive(path):
            return path
        members = _in_archive(path, cleanup)
    if not members:
        suffixes = ", ".join([*READERS, ".txt", ".npz", ".csv"])
        raise InputError(f"{name}: holds no motion files, whose names end in {suffixes}.")
    if len(members) > MAX_CLIPS:
        raise InputError(f"{name}: holds more than the limit of {MAX_CLIPS:,} motion files.")
    return members


def _search(name: str, folders: Sequence[Path]) -> tuple[Path, list[Path]] | None:
    """The folder that `name` is, or that its wildcards start in, and the motion files found."""
    spellings = dict.fromkeys([name, name.replace("\\", "/")]) if name.strip() else {}
    for text, folder in itertools.product(spellings, folders):
        pattern = user_path(text)
        if os.path.isdir(folder / pattern):  # noqa: PTH112, as pathlib's raises for a long name
            return folder / pattern, list(_walk(folder / pattern))
        fixed = list(itertools.takewhile(lambda part: glob.escape(part) == part, pattern.parts))
        if len(fixed) == len(pattern.parts):
            continue
        root, wild = folder.joinpath(*fixed), str(Path(*pattern.parts[len(fixed) :]))
        matches = [root / found for found in glob.glob(wild, root_dir=root, recursive=True)]  # noqa: PTH207
        # Clips may be called .json too, but in a plain folder such a file is seldom one.
        suffixes = _MOTION_SUFFIXES | {pattern.suffix.lower()} - _SKELETON_SUFFIXES - {""}
        files = {path for path in matches if path.suffix.lower() in suffixes and path.is_file()}
        if "**" not in pattern.parts:
            files.update(*(_walk(path) for path in matches if path.is_dir()))
        if matches:
            return root, list(files)
    return None


def _walk(root: Path) -> Iterator[Path]:
    """The motion files under `root`. Links to folders are not followed, as they may loop."""
    entries = (Path(at, name) for at, _, names in os.walk(root) for name in names)
    for count, path in enumerate(entries):
        if count == archives.MAX_ENTRIES:
            raise InputError(f"{root}: holds more than the limit of {count:,} files.")
        if _is_motion(path.relative_to(root)) and (path.is_file() or not path.exists()):
            yield path


def _is_motion(name: PurePath, suffixes: Iterable[str] = _MOTION_SUFFIXES) -> bool:
    """Hidden files are not, such as the ._ twin that macOS gives every file."""
    hidden = any(part.startswith(".") and part != ".." for part in name.parts)
    return name.suffix.lower() in suffixes and not hidden


def _on_disk(root: Path, files: list[Path]) -> list[Member]:
    def member(name: str) -> Member:
        path = root / name
        return Member(name, str(path), partial(_key_on_disk, path, skeletons_in), lambda: path)

    skeletons_in = cache(_skeletons_in)
    return [member(name) for name in sorted(path.relative_to(root).as_posix() for path in files)]


def _skeletons_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if path.suffix.lower() in _SKELETON_SUFFIXES]


def _key_on_disk(path: Path, skeletons_in: Callable[[Path], list[Path]]) -> str:
    if path.suffix.lower() == _GLTF:
        from handspring.motion.formats.gltf.reader import (
            buffer_files,  # only some runs need so much code
        )

        return key_of(_GLTF, *map(file_key, [path, *buffer_files(path)]))
    skeleton = find_skeleton(path, skeletons_in(path.parent))
    return key_of(path.suffix.lower(), file_key(path), skeleton and file_key(skeleton))


def _in_archive(archive: Path, cleanup: ExitStack) -> list[Member]:
    @cache
    def unpacked() -> tuple[Path, dict[str, str]]:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="handspring-")))
        wanted = partial(
            _is_motion, suffixes=_MOTION_SUFFIXES | _SKELETON_SUFFIXES | {_GLTF_BUFFER}
        )
        return folder, archives.unpack(archive, folder, wanted)

    def path(name: str) -> Path:
        folder, refused = unpacked()
        if name in refused:
            raise InputError(f"{archive}/{name}: not unpacked, because {refused[name]}.")
        return folder / name

    listing = key_of(VERSION, file_key(archive))
    if (hashes := recall("archives", listing)) is None:
        folder, refused = unpacked()
        files = (file for file in folder.rglob("*") if file.is_file())
        hashes = {file.relative_to(folder).as_posix(): hash_file(file) for file in files} | refused
        remember("archives", listing, hashes)

    skeletons = defaultdict(list)
    for file in map(PurePosixPath, hashes):
        if file.suffix.lower() in _SKELETON_SUFFIXES:
            skeletons[file.parent].append(file)

    def key(name: str) -> str:
        file = PurePosixPath(name)
        if file.suffix.lower() == _GLTF:  # its data may be in any other file of the archive
            return key_of(name, listing)
        skeleton = find_skeleton(file, skeletons[file.parent])
        return key_of(file.suffix.lower(), hashes[name], skeleton and hashes[str(skeleton)])

    return [
        Member(name, f"{archive}/{name}", partial(key, name), partial(path, name))
        for name in sorted(hashes)
        if _is_motion(PurePosixPath(name))
    ]
