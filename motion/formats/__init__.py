"""The formats of motion files. To add one, write a module and give it a line in `FORMATS`."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from handspring.base.errors import InputError
from handspring.base.files import read_text

if TYPE_CHECKING:
    from handspring.motion.characters.character import Character
    from handspring.motion.clips.clip import Clip
    from handspring.motion.formats.source_motion import SourceMotion


class NoRate(InputError):
    """The file does not say its frame rate, and none was given."""


class NotMotion(InputError):
    """The file is sound, but holds something else, such as an index of a folder's clips."""


class Format(NamedTuple):
    """Its functions are named as `module:function`, and imported only when a file needs them."""

    title: str
    suffixes: tuple[str, ...]
    reader: str
    """`read(path) -> SourceMotion` for a capture, and else `read(path, character, fps) -> Clip`."""
    writer: str = ""
    """`write(clip, character, path)`."""
    mark: str = ""
    """A pattern that tells this format by a file's content, where its suffix does not.

    It is sought in the file's text, or in the names of an archive's arrays, as `[a][b]`.
    """
    is_capture: bool = False
    """Whether it holds a performer's motion, and not a clip that is made for a character."""
    has_takes: bool = False
    """Whether a file may hold several animations. The reader is then also told which one."""


_RIG_WRITER = "handspring.motion.retarget.rig_file:write_skeleton"
_SMPL = r"\A(?!.*\[qpos]).*\[(poses|(root|global)_orient|pose_body|body_pose)]"
_WIDE_ROW = r'\A[^{]{0,4096}?^[ \t"]*+[-+]?\.?\d[-+.,;\deE \t"]{100}'
DEEPMIMIC = Format(
    "DeepMimic's JSON", (".txt", ".json"), "deepmimic:read", "deepmimic:write_clip",
    r'" *(loop|motions) *"\s*:',
)  # fmt: skip
# A file whose content has no mark is taken for the first format that has its suffix.
FORMATS = (
    DEEPMIMIC,
    Format("NumPy clips", (".npz",), "npz_clip:read", "npz_clip:write_npz_clip", r"\[qpos]"),
    Format("BeyondMimic's clips", (".npz",), "robot_clips:read_archive", "", r"\[(joint|dof)_pos]"),
    Format("GMR's pickles", (".pkl", ".pickle"), "robot_clips:read_pickle"),
    Format("robots' poses", (".csv",), "robot_table:read"),
    Format("quadrupeds' JSON", (".txt", ".json"), "quadruped_json:read", "", '"frameduration'),
    Format("BVH", (".bvh",), "bvh:read", _RIG_WRITER, r"^ *hierarchy\b", is_capture=True),
    Format("AMC", (".amc",), "acclaim.amc:read", is_capture=True),
    Format("FBX", (".fbx",), "fbx.reader:read", is_capture=True, has_takes=True),
    Format("glTF", (".glb", ".gltf", ".vrm", ".vrma"), "gltf.reader:read", _RIG_WRITER,
           is_capture=True, has_takes=True),
    Format("SMPL poses", (".npz",), "smpl:read", "", _SMPL, is_capture=True),
    Format("a dog's keypoints", (".txt",), "keypoints:read", "", _WIDE_ROW, is_capture=True),
)  # fmt: skip


def _titles(formats: Iterable[Format]) -> str:
    return ", ".join(f"{each.title} ({', '.join(each.suffixes)})" for each in formats)


_WRITERS = {each.suffixes[0]: each for each in FORMATS if each.writer} | {".json": DEEPMIMIC}
WRITTEN_SUFFIXES = tuple(_WRITERS)
CLIP_SUFFIXES = tuple(suffix for suffix, each in _WRITERS.items() if not each.is_capture)
_ROBOT_WRITERS = {
    ".csv": "robot_table:write",
    ".npz": "robot_clips:write_archive",
    ".pkl": "robot_clips:write_pickle",
}
ROBOT_SUFFIXES = tuple(_ROBOT_WRITERS)
"""Those of the files that other trainers read, which are for characters with only hinges."""
TRAINERS = {"beyondmimic": "robot_clips:write_isaac_archive", "mjlab": _ROBOT_WRITERS[".npz"]}
"""The writer of each one's `.npz`."""
TRAINERS_FPS = 50.0
"""They play one frame in each control step, whatever rate a file states."""
SUFFIXES = tuple(dict.fromkeys(suffix for each in FORMATS for suffix in each.suffixes))
CAPTURE_SUFFIXES = set(SUFFIXES).difference(*(f.suffixes for f in FORMATS if not f.is_capture))
"""The suffixes that only motion capture has."""
CAPTURE_FORMATS = _titles(each for each in FORMATS if each.is_capture)


def format_of(path: Path) -> Format:
    by_suffix = [each for each in FORMATS if path.suffix.lower() in each.suffixes]
    if len(by_suffix) == 1:
        return by_suffix[0]
    content = ""
    with suppress(InputError):  # the reader will say what is wrong with the file
        content = _array_names(path) if path.suffix.lower() == ".npz" else read_text(path)
    for each in FORMATS:
        if each.mark and re.search(each.mark, content, re.IGNORECASE | re.MULTILINE):
            return each
    if by_suffix:
        return by_suffix[0]
    raise InputError(
        f"{path}: not a kind of motion file that is read. Those are {_titles(FORMATS)}. Convert "
        "the file to one of them."
    )


def _array_names(path: Path) -> str:
    from handspring.base.npz import array_names  # brings NumPy

    return "".join(f"[{name}]" for name in array_names(path))


def _function(name: str) -> Callable[..., Any]:
    return resolve_name(name if name.startswith("handspring.") else f"{__name__}.{name}")


def is_capture(path: Path) -> bool:
    return format_of(path).is_capture


def read_motion(path: Path, take: str | None = None) -> "SourceMotion":
    """A capture file, or a rig."""
    found = format_of(path)
    if not found.is_capture:
        raise InputError(f"{path}: holds no skeleton. Name a file in one of {CAPTURE_FORMATS}.")
    if take is not None and not found.has_takes:
        raise InputError(f"{path}: a file of this kind holds only one take. Leave --take out.")
    return _function(found.reader)(path, *[take] * found.has_takes)


def read_clip(path: Path, character: "Character", fps: float | None = None) -> "Clip":
    """A file that is no capture. `fps` is its frame rate, if it does not state one."""
    return _function(format_of(path).reader)(path, character, fps)


def write_motion(clip: "Clip", character: "Character", path: Path) -> None:
    """The path ends in one of `WRITTEN_SUFFIXES`."""
    _function(_WRITERS[path.suffix.lower()].writer)(clip, character, path)


def write_reference(clip: "Clip", robot: "Character", path: Path, trainer: str | None) -> None:
    """The path ends in one of `ROBOT_SUFFIXES`, or in `.npz` for one of `TRAINERS`."""
    writer = TRAINERS[trainer] if trainer else _ROBOT_WRITERS[path.suffix.lower()]
    _function(writer)(clip, robot, path)
