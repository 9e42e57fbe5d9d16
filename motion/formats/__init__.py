"""Readers of motion capture files. Each turns a file into a `SourceMotion`.

To add a format, write a module with `read(path) -> SourceMotion`, and list it in `READERS`.
"""

import importlib
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from handspring.base.errors import InputError

if TYPE_CHECKING:
    from handspring.motion.formats.source_motion import SourceMotion

AnyPath = TypeVar("AnyPath", bound=PurePath)


class Reader(NamedTuple):
    module: str
    """In this package. It is imported only when a file needs it."""
    title: str
    skeleton_suffix: str | None = None
    """Set if the format keeps its skeleton in a second file, beside the motion."""
    has_takes: bool = False
    """Whether a file may hold several animations. `read` is then also told which one."""


_GLTF = Reader("gltf.reader", "glTF (.gltf, .glb, .vrm or .vrma)", has_takes=True)
_SMPL = Reader("smpl", "SMPL poses (.npz)")
_KEYPOINTS = Reader("keypoints", "a dog's keypoints (.txt)")
READERS = {
    ".bvh": Reader("bvh", "BVH (.bvh)"),
    ".amc": Reader("amc", "AMC (.amc, with its .asf skeleton beside it)", ".asf"),
    ".fbx": Reader("fbx.reader", "FBX (.fbx)", has_takes=True),
    **dict.fromkeys([".gltf", ".glb", ".vrm", ".vrma"], _GLTF),
}
_TITLES = ", ".join(dict.fromkeys(reader.title for reader in READERS.values()))
CAPTURE_FORMATS = f"{_TITLES}, {_SMPL.title} and {_KEYPOINTS.title}"


def is_capture(path: Path) -> bool:
    """Whether a file holds a performer's motion, and not a clip that is made for a character."""
    if path.suffix.lower() == ".npz":
        return bool(importlib.import_module(f"{__name__}.{_SMPL.module}").holds_poses(path))
    return path.suffix.lower() in READERS or _holds_keypoints(path)


def _holds_keypoints(path: Path) -> bool:
    table = importlib.import_module(f"{__name__}.table")
    return path.suffix.lower() == ".txt" and bool(table.is_wide_table(path))


def read_motion(path: Path, take: str | None = None) -> "SourceMotion":
    """Reads a file by its suffix. One with another suffix may be BVH under another name."""
    known = (READERS | {".npz": _SMPL}).get(path.suffix.lower())
    known = _KEYPOINTS if _holds_keypoints(path) else known
    reader = known or READERS[".bvh"]
    if take is not None and not reader.has_takes:
        raise InputError(f"{path}: a file of this kind holds only one take. Leave --take out.")
    read = importlib.import_module(f"{__name__}.{reader.module}").read
    try:
        return read(path, take) if reader.has_takes else read(path)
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
