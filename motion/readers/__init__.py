"""Readers of motion capture files. Each turns a file into a `SourceMotion`.

To add a format, write a module with `read(path) -> SourceMotion`, and list it in `READERS`.
"""

import importlib
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from handspring.motion.errors import InputError

if TYPE_CHECKING:
    from handspring.motion.source_motion import SourceMotion

AnyPath = TypeVar("AnyPath", bound=PurePath)


class Reader(NamedTuple):
    module: str
    """In this package. It is imported only when a file needs it."""
    title: str
    skeleton_suffix: str | None = None
    """Set if the format keeps its skeleton in a second file, beside the motion."""


READERS = {
    ".bvh": Reader("bvh", "BVH (.bvh)"),
    ".amc": Reader("amc", "AMC (.amc, with its .asf skeleton beside it)", ".asf"),
}
CAPTURE_FORMATS = " and ".join(reader.title for reader in READERS.values())


def read_motion(path: Path) -> "SourceMotion":
    """Reads a file by its suffix. One with another suffix may be BVH under another name."""
    known = path.suffix.lower() in READERS
    reader = READERS[path.suffix.lower() if known else ".bvh"]
    try:
        return importlib.import_module(f"{__name__}.{reader.module}").read(path)
    except InputError:
        if known:
            raise
    raise InputError(
        f"{path}: not a kind of file that can be imported. The motion capture formats that are "
        f"read are {CAPTURE_FORMATS}. Export the motion in one of those."
    )


def find_skeleton(motion: AnyPath, neighbours: Iterable[AnyPath]) -> AnyPath | None:
    """Which of the files in a motion's folder holds its skeleton, if its format needs one.

    For 16_04.amc that is 16_04.asf, or else 16.asf, or else the folder's only .asf file.
    """
    reader = READERS.get(motion.suffix.lower())
    if reader is None or reader.skeleton_suffix is None:
        return None
    skeletons = {
        path.stem.lower(): path
        for path in neighbours
        if path.suffix.lower() == reader.skeleton_suffix and not path.name.startswith(".")
    }
    stem = motion.stem.lower()
    subject = stem.partition("_")[0]
    for name in (stem, stem.rpartition("_")[0], subject):
        if name in skeletons:
            return skeletons[name]
    # Another numbered subject's skeleton would fit the file, and give the wrong proportions.
    if len(skeletons) == 1 and not (subject.isdecimal() and next(iter(skeletons)).isdecimal()):
        return next(iter(skeletons.values()))
    return None
