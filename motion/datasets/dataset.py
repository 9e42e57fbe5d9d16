"""Datasets: the clips of a folder, a glob, an archive, or a JSON file that lists any of those."""

import difflib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, ConfigDict, Field

from handspring.base import cache
from handspring.base.archives import BadArchive
from handspring.base.errors import InputError
from handspring.base.progress import progress
from handspring.base.validation import DataFile, validate
from handspring.motion.characters.character import Character, character_key
from handspring.motion.clips import editing
from handspring.motion.clips.cached import CachedClips
from handspring.motion.clips.clip import Clip
from handspring.motion.datasets.clip_file import ClipFile, options_key
from handspring.motion.datasets.named import is_named, named_clip
from handspring.motion.datasets.search import MAX_CLIPS, NotFound, Search
from handspring.motion.formats import NoRate, NotMotion
from handspring.motion.retarget.options import ImportOptions

LARGE_SECONDS = 600.0
"""A dataset that lasts longer is memory-mapped from the cache."""
MAX_HOURS = 100
MIRRORED = " (mirrored)"
_OPTIONAL_KEYS = ("Mirror", "Include", "Exclude", "Fps")

_Patterns = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class _Selection(DataFile):
    """The keys that an entry and the whole dataset both have."""

    fps: float | None = Field(None, ge=1, le=2000)
    include: _Patterns = Field(default_factory=list)
    exclude: _Patterns = Field(default_factory=list)


class _Entry(_Selection):
    model_config = ConfigDict(extra="forbid")
    file: str
    weight: float = Field(1, ge=0, le=1e12)
    mirror: bool | None = None


class _DatasetFile(_Selection):
    motions: list[_Entry] = Field(min_length=1, max_length=MAX_CLIPS)
    mirror: bool = False


class Item(NamedTuple):
    """A clip that a dataset asks for."""

    source: ClipFile | str
    """A file, or a name such as `builtin:walk`."""
    weight: float = 1.0
    mirrored: bool = False
    optional: bool = True
    """Whether it is skipped if it is bad. One that the user listed by its own name is not."""
    fps: float | None = None
    """Its frame rate, if its file states none."""

    @property
    def name(self) -> str:
        return self.source if isinstance(self.source, str) else self.source.name

    def key(self) -> list[Any]:
        try:
            content = None if isinstance(self.source, str) else self.source.key()
        except InputError:
            content = None  # reading it will say what is wrong
        return [self.name, content, self.weight, self.mirrored, self.optional, self.fps]


def is_dataset(document: dict[str, Any]) -> bool:
    return any(key.strip().lower() == "motions" for key in document)


def list_dataset(
    path: Path, document: dict[str, Any], folders: Sequence[Path], search: Search
) -> list[Item]:
    """The items of a dataset file, in its order. Mirrored copies come after all the others."""
    dataset = validate(_DatasetFile, document, str(path))
    for key in document:
        # Other programs keep keys of their own here, so only a near miss is a mistake.
        near = difflib.get_close_matches(key.strip().title()[:100], _OPTIONAL_KEYS, 1, 0.7)
        near = ["Fps"] if "fps" in key.lower() else near
        if near and near[0] != key.strip().title():
            raise InputError(f"{path}: unknown key {key[:100]}. Did you mean {near[0]}?")
    found: dict[str, ClipFile | list[ClipFile]] = {}
    missing = []
    for name in dict.fromkeys(entry.file for entry in dataset.motions if not is_named(entry.file)):
        try:
            found[name] = search.find(name, folders)
        except NotFound:
            missing.append(name)
    if missing:
        raise InputError(
            f"{path} names files that are missing. Add them, set --data_root, or remove them "
            "from the dataset:\n  " + "\n  ".join(missing)
        )
    items, copies = [], []
    for index, entry in enumerate(dataset.motions):
        files, fps = found.get(entry.file, entry.file.lower()), entry.fps or dataset.fps
        if isinstance(files, list):
            own = [Item(file, entry.weight, fps=fps) for file in files]
        else:
            own = [Item(files, entry.weight, optional=False, fps=fps)]
        own = _select(own, entry, f"{path}: Motions.{index}.")
        items += own
        if dataset.mirror if entry.mirror is None else entry.mirror:
            copies += [item._replace(mirrored=True) for item in own]
        if len(items) + len(copies) > MAX_CLIPS:
            raise InputError(f"{path}: has more than the limit of {MAX_CLIPS:,} clips.")
    items = _select(items + copies, dataset, f"{path}: ")
    if not any(item.weight for item in items):
        raise InputError(f"{path}: every Weight is 0. Raise at least one.")
    return items


def _select(items: list[Item], rules: _Selection, place: str) -> list[Item]:
    def matching(key: str, patterns: list[str]) -> set[str]:
        names = set()
        for pattern in patterns:
            matches = {item.name for item in items if _matches(item.name, pattern)}
            # A mistyped pattern would otherwise leave clips for testing among those for training.
            if not matches:
                raise InputError(
                    f"{place}{key}: no file matches {pattern[:60]!r}. Mend or remove that pattern. "
                    f"The files have names such as {items[0].name}."
                )
            names |= matches
        return names

    included, excluded = matching("Include", rules.include), matching("Exclude", rules.exclude)
    chosen = [
        item
        for item in items
        if item.name not in excluded and (item.name in included or not rules.include)
    ]
    if not chosen:
        raise InputError(f"{place}Exclude: leaves no file. Remove a pattern.")
    return chosen


def _matches(name: str, pattern: str) -> bool:
    """Whether the pattern fits the end of the path, or of one of the folders on it."""
    path, pattern = (text.lower().replace("\\", "/").strip("/") for text in (name, pattern))
    return fnmatchcase(f"/{path}/", f"*/{pattern.removeprefix('./')}/*")


def load_dataset(
    items: list[Item], character: Character, name: str, options: ImportOptions
) -> tuple[Sequence[Clip], list[str]]:
    """The clips, and why each file that was skipped could not be read.

    The clips are a list or, if they last longer than `LARGE_SECONDS`, a `CachedClips`.
    """
    key = cache.key_of(character_key(character), [i.key() for i in items], options_key(options))
    known = cache.recall("datasets", key)
    if known and (library := CachedClips(known["library"], Path(name).name)).is_present():
        # A file may have failed for a passing cause, so those that did are always tried again.
        retry = _Reader(character, options)
        if not any(retry.clip(items[index], index) for index in known["failed"]):
            return library, list(retry.skipped.values())

    reader = _Reader(character, options)
    stream, clips, seconds = reader.clips(items, name), [], 0.0
    for clip in stream:
        clips.append(clip)
        if (seconds := seconds + clip.duration) > LARGE_SECONDS:
            library = CachedClips.write(itertools.chain(clips, stream), Path(name).name)
            cache.remember("datasets", key, {"library": library.sha256, "failed": reader.failed})
            return library, list(reader.skipped.values())
    return clips, list(reader.skipped.values())


class _Reader:
    def __init__(self, character: Character, options: ImportOptions) -> None:
        self.character, self.options = character, options
        self.skipped: dict[str, str] = {}
        """Why each file could not be read, by its place."""
        self.failed: list[int] = []
        """The indices of their items."""

    def clips(self, items: list[Item], name: str) -> Iterator[Clip]:
        seconds, weight = 0.0, 0.0
        for index, item in enumerate(progress(items, f"Importing {Path(name).name}", unit="clip")):
            if (clip := self.clip(item, index)) is None:
                continue
            if item.mirrored:
                clip = replace(editing.mirror(clip, self.character), name=clip.name + MIRRORED)
            seconds, weight = seconds + clip.duration, weight + item.weight
            if seconds > MAX_HOURS * 3600:
                raise InputError(f"{name}: its clips pass the limit of {MAX_HOURS} hours in all.")
            yield replace(clip, weight=item.weight)
        if not weight:
            first = next((f" The first: {why}" for why in self.skipped.values()), "")
            raise InputError(f"{name}: none of its clips could be used.{first}")

    def clip(self, item: Item, index: int) -> Clip | None:
        if isinstance(file := item.source, str):
            return named_clip(file, self.character)
        if item.optional and file.place in self.skipped:
            return None
        options = replace(self.options, motion_fps=item.fps or self.options.motion_fps)
        try:
            return file.read(self.character, options, warn=not item.mirrored)
        except InputError as error:
            if not item.optional or isinstance(error, (BadArchive, NoRate)):
                raise
            if not isinstance(error, NotMotion):
                named = str(error).startswith(file.place)
                self.skipped[file.place] = str(error) if named else f"{file.place}: {error}"
                self.failed.append(index)
            return None
