"""The clips of a batch, and the name that each one's files get."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from handspring.base.errors import InputError, log
from handspring.base.files import read_json
from handspring.base.inputs import note_input
from handspring.config.effects import CAPTURE_KEYS
from handspring.config.options import Options
from handspring.motion import formats
from handspring.motion.datasets.dataset import Item, is_dataset, list_dataset
from handspring.motion.datasets.named import is_named
from handspring.motion.datasets.search import Search

ALL_TAKES = "all"
_LONGEST_NAME = 150  # bytes; file systems allow 255
_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f<>:"/\\|?*\ud800-\udfff]|^[. ]|[. ]$')
_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


class Entry(NamedTuple):
    name: str
    """As the table shows it."""
    stem: PurePosixPath
    """Where its files go within the output folder, but for their endings."""
    shared: Options
    """The flags for this clip alone."""
    place: str = ""
    """Where the user would look for its file, which may have been unpacked somewhere else."""
    size: int = 0
    """That of its file, as a guess at how long it will take."""
    fault: str | None = None
    """Why it cannot be read, if that is known already."""


def list_items(shared: Options, search: Search) -> list[Item] | None:
    """The files of a folder, a glob, an archive or a dataset. None if the clip is just one."""
    name = shared.run.motion_file
    if not isinstance(name, str) or is_named(name):
        return None
    if isinstance(found := search.find(name, shared.folders), list):
        return [Item(file) for file in found]
    path = found.path()
    if formats.format_of(path) is not formats.DEEPMIMIC or not is_dataset(
        listed := read_json(path)
    ):
        return None
    items = list_dataset(path, listed, [*shared.folders, *path.resolve().parents], search)
    if any(item.mirrored for item in items):
        log.info(f"{name}: its mirrored copies are for training, and are left out.")
    return [item for item in items if not item.mirrored]


def list_entries(shared: Options, items: list[Item] | None, search: Search) -> list[Entry]:
    """No two have the same stem, even where file names ignore case."""
    name = shared.run.motion_file
    if items is not None:
        entries = [entry for item in items for entry in _entries(shared, item, False)]
    elif not isinstance(name, str):
        entries = [Entry(name.name, _stem(name.name, True), shared)]
    else:
        found = name if is_named(name) else search.find(name, shared.folders)
        assert not isinstance(found, list)
        entries = list(_entries(shared, Item(found, optional=False), True))
    stems, names = set[str](), set[str]()
    return [
        entry._replace(
            name=_distinct(entry.name, names, " ({})"),
            stem=PurePosixPath(_distinct(str(entry.stem), stems, "_{}")),
        )
        for entry in entries
    ]


def _entries(shared: Options, item: Item, alone: bool) -> Iterator[Entry]:
    """One for the file, or one for each of its takes. Flags that it cannot use are left out."""
    take, name = shared.run.take, Path(item.name).name if not item.optional else item.name
    stem, fps = _stem(name, not item.optional), item.fps or shared.run.motion_fps
    place = "" if isinstance(item.source, str) else item.source.place
    try:
        source = item.source if isinstance(item.source, str) else item.source.path()
        kind = None if isinstance(source, str) else formats.format_of(source)
        size = 0 if isinstance(source, str) else _size(source)
        own = shared.changed(motion_file=str(source), motion_fps=fps)
        if not (alone or (kind and kind.is_capture)):
            own = replace(own, typed=own.typed - CAPTURE_KEYS)
        if kind and kind.has_takes and take == ALL_TAKES:
            takes = formats.read_motion(Path(source)).takes
        else:
            takes = {}
    except InputError as error:
        if alone:
            raise
        yield Entry(name, stem, shared, fault=str(error))
        return
    if not takes:
        is_used = take != ALL_TAKES and (alone or (kind and kind.has_takes))
        yield Entry(name, stem, own if is_used else own.changed(take=None), place, size)
    for number, title in takes.items():
        is_distinct = [*takes.values()].count(title) == 1 and title not in ("", ALL_TAKES)
        chosen = own.changed(take=title if is_distinct else str(number))
        if alone:
            yield Entry(title, PurePosixPath(_safe(title)), chosen, place, size)
        else:
            yield Entry(f"{name}: {title}", stem / _safe(title), chosen, place, size)


def _size(path: Path) -> int:
    note_input(path)
    return path.stat().st_size if path.exists() else 0


def _stem(name: str, flat: bool) -> PurePosixPath:
    """Unless `flat`, it keeps the folders that the file is in."""
    path = PurePosixPath(name.partition(":")[2] if is_named(name) else name)
    return PurePosixPath(*map(_safe, [*([] if flat else path.parent.parts), path.stem]))


def _safe(name: str) -> str:
    """A name that any system takes for one file. That of a take may hold anything."""
    short = name.encode(errors="replace")[:_LONGEST_NAME].decode(errors="ignore")
    return _UNSAFE.sub("_", short) + "_" * bool(not short or _DEVICE.fullmatch(short))


def _distinct(name: str, taken: set[str], ending: str) -> str:
    numbered = (name + ending.format(number) for number in itertools.count(2))
    free = next(each for each in itertools.chain([name], numbered) if each.casefold() not in taken)
    taken.add(free.casefold())
    return free
