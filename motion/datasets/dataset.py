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
from handspring.base.errors import InputError, log
from handspring.base.progress import progress
from handspring.base.validation import DataFile, validate
from handspring.motion.characters.character import Character, character_key
from handspring.motion.clips import editing
from handspring.motion.clips.cached import CachedClips
from handspring.motion.clips.clip import Clip
from handspring.motion.datasets.clip_file import ClipFile
from handspring.motion.datasets.named import is_named, named_clip
from handspring.motion.datasets.search import MAX_CLIPS, NotFound, Search
from handspring.motion.retarget.options import ImportOptions

LARGE_SECONDS = 600.0
"""A dataset that lasts longer is memory-mapped from the cache."""
MAX_HOURS = 100
MIRRORED = " (mirrored)"
_OPTIONAL_KEYS = ("Mirror", "Include", "Exclude")

_Patterns = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class _Selection(DataFile):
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

    @property
    def name(self) -> str:
        return self.source if isinstance(self.source, str) else self.source.name

    def key(self) -> list[Any]:
        try:
            content = None if isinstance(self.source, str) else self.source.key()
        except InputError:
            content = None  # reading it will say what is wrong
        return [self.name, content, self.weight, self.mirrored, self.optional]


def list_dataset(
    path: Path, document: dict[str, Any], folders: Sequence[Path], search: Search
) -> list[Item]:
    """The items of a dataset file, in its order. Mirrored copies come after all the others."""
    dataset = validate(_DatasetFile, document, str(path))
    for key in document:
        # Other programs keep keys of their own here, so only a near miss is worth a word.
        near = difflib.get_close_matches(key.strip().title()[:100], _OPTIONAL_KEYS, 1, 0.7)
        if near and near[0] != key.strip().title():
            log.warning("%s: the key %s has no effect. Did you mean %s?", path, key, near[0])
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
        files = found.get(entry.file, entry.file.lower())
        if isinstance(files, list):
            own = [Item(file, entry.weight) for file in files]
        else:
            own = [Item(files, entry.weight, optional=False)]
        own = _select(own, entry, f"{path}: Motions.{index}.")
        items += own
        if dataset.mirror if entry.mirror is None else entry.mirror:
            copies += [item._replace(mirrored=True) for item in own]
    items = _select(items + copies, dataset, f"{path}: ")
    if len(items) > MAX_CLIPS:
        raise InputError(f"{path}: has more than the limit of {MAX_CLIPS:,} clips.")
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
    items: list[Item], character: Character, name: str, fps: float | None = None
) -> Sequence[Clip]:
    """A list of the clips or, if they last longer than `LARGE_SECONDS`, a `CachedClips`."""
    if fps is None:  # a folder of captures may well hold an index in CSV
        items = [i for i in items if not (i.optional and i.name.lower().endswith(".csv"))] or items
    keys = [item.key() for item in items]
    key = cache.key_of(character_key(character), keys, fps)
    known = cache.recall("datasets", key)
    if known and (library := CachedClips(known["library"], Path(name).name)).is_present():
        _report(known["skipped"])
        return library

    skipped: list[str] = []
    stream, clips, seconds = _read(items, character, name, fps, skipped), [], 0.0
    for clip in stream:
        clips.append(clip)
        if (seconds := seconds + clip.duration) > LARGE_SECONDS:
            library = CachedClips.write(itertools.chain(clips, stream), Path(name).name)
            cache.remember("datasets", key, {"library": library.sha256, "skipped": skipped})
            return library
    return clips


def _read(
    items: list[Item], character: Character, name: str, fps: float | None, skipped: list[str]
) -> Iterator[Clip]:
    """The clips that can be read. Why the others cannot is logged, and added to `skipped`."""
    seconds, weight, bad, options = 0.0, 0.0, set(), ImportOptions(motion_fps=fps)
    for item in progress(items, f"Importing {Path(name).name}", unit="clip"):
        if isinstance(item.source, str):
            clip = named_clip(item.source, character)
        elif item.optional and item.source.place in bad:
            continue
        else:
            try:
                clip = item.source.read(character, options, warn=not item.mirrored)
            except InputError as error:
                if not item.optional or isinstance(error, BadArchive):
                    raise
                bad.add(item.source.place)
                problem = str(error)
                named = problem.startswith(item.source.place)
                skipped.append(problem if named else f"{item.source.place}: {problem}")
                continue
        if item.mirrored:
            clip = replace(editing.mirror(clip, character), name=clip.name + MIRRORED)
        seconds, weight = seconds + clip.duration, weight + item.weight
        if seconds > MAX_HOURS * 3600:
            raise InputError(f"{name}: its clips pass the limit of {MAX_HOURS} hours in all.")
        yield replace(clip, weight=item.weight)
    if not weight:
        raise InputError(f"{name}: none of its clips could be used. The first: {skipped[0]}")
    _report(skipped)


def _report(skipped: list[str]) -> None:
    for message in skipped:
        log.warning("Skipped %s", message)
