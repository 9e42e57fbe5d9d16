"""The motion files that a name stands for: one file, or those of a folder, a glob or an archive."""

import glob
import itertools
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path, PurePath, PurePosixPath

from handspring.base import archives
from handspring.base.cache import VERSION, file_key, hash_file, key_of, recall, remember
from handspring.base.errors import InputError
from handspring.base.files import find_file, user_path
from handspring.motion.datasets.clip_file import ClipFile
from handspring.motion.formats import SUFFIXES
from handspring.motion.formats.asf import SKELETON_SUFFIX, find_skeleton

MAX_CLIPS = 100_000
# Clips may be called .json too, but in a folder such a file is seldom one.
_READ_SUFFIXES = [suffix for suffix in SUFFIXES if suffix != ".json"]
# A motion file with no reader is reported, where a picture is just passed over.
_MOTION_SUFFIXES = {*_READ_SUFFIXES, ".c3d", ".trc", ".dae"}
_GLTF, _GLTF_BUFFER = ".gltf", ".bin"


class NotFound(InputError):
    """No file or folder has the name, and none matches it as a glob."""


class Search(ExitStack):
    """Finds motion files. What it has unpacked is removed at the end of its `with` block."""

    def __init__(self) -> None:
        super().__init__()
        self._skeletons_in = cache(lambda folder: list(folder.glob("*.[aA][sS][fF]")))

    def find(self, name: str, folders: Sequence[Path]) -> ClipFile | list[ClipFile]:
        """The one file called `name`, or else the files of that folder, glob or archive."""
        try:
            path = find_file(name, folders)
        except InputError as error:
            if (found := _matches(name, folders)) is None:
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


def _matches(name: str, folders: Sequence[Path]) -> tuple[Path, list[Path]] | None:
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
        suffixes = _MOTION_SUFFIXES | {pattern.suffix.lower()} - {SKELETON_SUFFIX, ""}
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
