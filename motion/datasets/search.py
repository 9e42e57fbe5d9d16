"""The motion files that a name stands for: one file, or those of a folder, a glob or an archive."""

import glob
import itertools
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from fnmatch import fnmatch
from functools import cache, partial
from pathlib import Path, PurePath, PurePosixPath

from handspring.base import archives
from handspring.base.cache import VERSION, file_key, hash_file, key_of, recall, remember
from handspring.base.errors import InputError
from handspring.base.files import find_file, user_path
from handspring.motion.datasets.clip_file import ClipFile
from handspring.motion.formats import SUFFIXES
from handspring.motion.formats.acclaim.asf import SKELETON_SUFFIX, find_skeleton

MAX_CLIPS = 100_000
# Clips may be called .json too, but in a folder such a file is seldom one.
_READ_SUFFIXES = [suffix for suffix in SUFFIXES if suffix != ".json"]
# A motion file with no reader is reported, where a picture is just passed over.
_MOTION_SUFFIXES = {*_READ_SUFFIXES, ".c3d", ".trc", ".dae"}
_PAPERWORK = re.compile(r"(read_?me|licen[cs]e|copying|notice|changelog)\b.*\.txt", re.IGNORECASE)
_GLTF, _GLTF_BUFFER = ".gltf", ".bin"


class NotFound(InputError):
    """No file or folder has the name, and none matches it as a glob."""


class Search(ExitStack):
    """Finds motion files. What it has unpacked is removed at the end of its `with` block."""

    def __init__(self) -> None:
        super().__init__()
        self._skeletons_in = cache(lambda folder: list(folder.glob("*.[aA][sS][fF]")))
        self._listings: dict[Path, list[Path]] = {}
        self._listed = 0

    def find(self, name: str, folders: Sequence[Path]) -> ClipFile | list[ClipFile]:
        """The one file called `name`, or else the files of that folder, glob or archive."""
        try:
            path = find_file(name, folders)
        except InputError as error:
            if (found := self._matches(name, folders)) is None:
                raise NotFound(str(error)) from None
            root, paths = found
            names = sorted(path.relative_to(root).as_posix() for path in paths)
            files = [self._on_disk(each, root / each) for each in names]
        else:
            if not archives.is_archive(path):
                return self._on_disk(str(path), path)
            files = self._in_archive(path)
        if not files:
            suffixes = ", ".join(_READ_SUFFIXES)
            raise InputError(f"{name}: holds no motion files, whose names end in {suffixes}.")
        if len(files) > MAX_CLIPS:
            raise InputError(f"{name}: holds more than the limit of {MAX_CLIPS:,} motion files.")
        return files

    def _matches(self, name: str, folders: Sequence[Path]) -> tuple[Path, set[Path]] | None:
        """The folder that `name` is, or that its wildcards start in, and the motion files found."""
        spellings = dict.fromkeys([name, name.replace("\\", "/")]) if name.strip() else {}
        for text, folder in itertools.product(spellings, folders):
            pattern = user_path(text)
            fixed = list(itertools.takewhile(lambda part: glob.escape(part) == part, pattern.parts))
            if os.path.isdir(folder / pattern):  # noqa: PTH112, as pathlib's raises for a long name
                fixed = list(pattern.parts)
            elif len(fixed) == len(pattern.parts):
                continue
            found = {root := folder.joinpath(*fixed)}
            for part in pattern.parts[len(fixed) :]:
                found = self._step(found, part)
            if not found:
                continue
            # A pattern's own ending counts too, so that *.json finds clips.
            suffixes = _MOTION_SUFFIXES | {pattern.suffix.lower()} - {SKELETON_SUFFIX, ""}
            files = {path for path in found if path.suffix.lower() in suffixes}
            inside = self._step(self._step(found, "**"), "*")
            files |= {path for path in inside if _is_motion(PurePath(path.name))}
            # A link that leads nowhere is kept, so that it is reported.
            return root, {path for path in files if path.is_file() or not path.exists()}
        return None

    def _step(self, paths: set[Path], part: str) -> set[Path]:
        """What one part of a glob leads to from `paths`."""
        if part == "..":
            return {path / part for path in paths}
        if part != "**":
            inside = (each for path in paths for each in self._listing(path))
            return {each for each in inside if fnmatch(each.name, part)}
        folders, waiting = {}, sorted(filter(os.path.isdir, paths), reverse=True)
        while waiting:
            real = os.path.realpath(folder := waiting.pop())
            leads_up = folder not in paths and folder.parent.resolve().is_relative_to(real)
            if real not in folders and not leads_up:  # links may loop
                folders[real] = folder
                waiting += sorted(filter(os.path.isdir, self._listing(folder)), reverse=True)
        return set(folders.values())

    def _listing(self, folder: Path) -> list[Path]:
        """What is in a folder and not hidden. All that is listed counts towards one limit."""
        if folder not in self._listings:
            names = []
            with suppress(OSError), os.scandir(folder) as entries:
                names = [
                    entry.name for entry in itertools.islice(entries, archives.MAX_ENTRIES + 1)
                ]
            self._listed += len(names)
            if self._listed > archives.MAX_ENTRIES:
                raise InputError(
                    f"{folder}: the search passes the limit of {archives.MAX_ENTRIES:,} files "
                    "here. Name a folder that holds fewer."
                )
            self._listings[folder] = [folder / name for name in names if name[0] != "."]
        return self._listings[folder]

    def _on_disk(self, name: str, path: Path) -> ClipFile:
        def key() -> str:
            if path.suffix.lower() == _GLTF:
                from handspring.motion.formats.gltf import reader  # few runs need so much code

                return key_of(_GLTF, *map(file_key, [path, *reader.buffer_files(path)]))
            skeleton = find_skeleton(path, self._skeletons_in(path.parent))
            return key_of(path.suffix.lower(), file_key(path), skeleton and file_key(skeleton))

        return ClipFile(name, str(path), key, lambda: path)

    def _in_archive(self, archive: Path) -> list[ClipFile]:
        @cache
        def unpacked() -> tuple[Path, dict[str, str]]:
            folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="handspring-")))
            suffixes = {*_MOTION_SUFFIXES, SKELETON_SUFFIX, _GLTF_BUFFER}
            return folder, archives.unpack(archive, folder, partial(_is_motion, suffixes=suffixes))

        def path(name: str) -> Path:
            folder, refused = unpacked()
            if name in refused:
                raise InputError(f"{archive}/{name}: not unpacked, because {refused[name]}.")
            return folder / name

        listing = key_of(VERSION, file_key(archive))
        if (hashes := recall("archives", listing)) is None:
            folder, refused = unpacked()
            files = filter(Path.is_file, folder.rglob("*"))
            hashes = {f.relative_to(folder).as_posix(): hash_file(f) for f in files} | refused
            remember("archives", listing, hashes)

        skeletons = defaultdict(list)
        for file in map(PurePosixPath, hashes):
            if file.suffix.lower() == SKELETON_SUFFIX:
                skeletons[file.parent].append(file)

        def key(name: str) -> str:
            file = PurePosixPath(name)
            if file.suffix.lower() == _GLTF:  # its data may be in any other file of the archive
                return key_of(name, listing)
            skeleton = find_skeleton(file, skeletons[file.parent])
            return key_of(file.suffix.lower(), hashes[name], skeleton and hashes[str(skeleton)])

        return [
            ClipFile(name, f"{archive}/{name}", partial(key, name), partial(path, name))
            for name in sorted(hashes)
            if _is_motion(PurePosixPath(name))
        ]


def _is_motion(name: PurePath, suffixes: Iterable[str] = _MOTION_SUFFIXES) -> bool:
    """Hidden files are not, such as the ._ twin that macOS gives every file."""
    hidden = any(part.startswith(".") and part != ".." for part in name.parts)
    return name.suffix.lower() in suffixes and not hidden and not _PAPERWORK.fullmatch(name.name)
