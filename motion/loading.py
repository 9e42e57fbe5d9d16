"""From what a user names (a file, a dataset, `builtin:` or `mocap:`) to characters and clips."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from handspring.base.errors import InputError, log, suggest
from handspring.base.files import find_file, parse_json, read_json
from handspring.motion import formats
from handspring.motion.characters.actuators import Actuators
from handspring.motion.characters.character import Character
from handspring.motion.characters.deepmimic import BUILTIN_CHARACTERS, read_character
from handspring.motion.characters.robot import read_robot, robot_actuators
from handspring.motion.clips.cached import CachedClips
from handspring.motion.clips.clip import Clip
from handspring.motion.datasets.dataset import Item, is_dataset, list_dataset, load_dataset
from handspring.motion.datasets.named import BUILTIN, is_named, named_clip
from handspring.motion.datasets.search import Search
from handspring.motion.formats.deepmimic import parse_clip
from handspring.motion.formats.own_body import read_body
from handspring.motion.formats.poses import checked_copy
from handspring.motion.measures.check import serious_findings
from handspring.motion.retarget.options import ImportOptions

if TYPE_CHECKING:
    from handspring.motion.retarget.importer import Imported

_MAX_WARNINGS = 8
_DETECTED = ImportOptions()
# The last two are read only to say what to do with them.
_MODEL_SUFFIXES = (".xml", ".mjcf", ".urdf", ".xacro", ".sdf")


def load_character(
    name: str, folders: Sequence[Path], torque_limits: Mapping[str, float] | None = None
) -> Character:
    """`torque_limits` are for the joints to which a model gives none."""
    if not name.lower().startswith(BUILTIN):
        path = find_file(name, folders)
        if path.suffix.lower() not in _MODEL_SUFFIXES:
            return read_character(path)
        from handspring.motion.characters.models import reader  # only some runs need so much code

        return reader.read_model(path, torque_limits)
    if name.lower() not in BUILTIN_CHARACTERS:
        raise InputError(f"{name}: no such character. {suggest(name, BUILTIN_CHARACTERS)}")
    return read_character(BUILTIN_CHARACTERS[name.lower()])


def load_robot(
    name: str, character: Character, folders: Sequence[Path], limb_map: Path | None = None
) -> Actuators:
    """From a robot file, or for `auto` from one that is drafted for the character."""
    if name.lower() != "auto":
        return read_robot(find_file(name, folders), character)
    from handspring.motion.drafting.robot_file import draft_robot_file
    from handspring.motion.retarget.robots.limbs import find_limbs  # only some runs need these

    text = draft_robot_file(character, find_limbs(character, limb_map), "--character_files")
    log.info("The robot's gains are drafted from its model. handspring draft shows them.")
    return robot_actuators(parse_json(text, name), character, "--robot_file auto")


def fitted_character(
    name: str,
    clip: str | Clip,
    folders: Sequence[Path],
    take: str | None,
    options: ImportOptions = _DETECTED,
) -> Character:
    from handspring.motion.retarget.fit import fit_humanoid  # only some runs need so much code

    return fit_humanoid(name, one_capture(clip, folders, "--fit"), replace(options, take=take))[0]


def character_of_clip(name: str | Clip, folders: Sequence[Path]) -> Character | None:
    """The fitted humanoid that a clip's file holds, if it was written for one."""
    if isinstance(name, Clip) or Path(name).suffix.lower() not in formats.CLIP_SUFFIXES:
        return None
    try:
        path = find_file(name, folders)
    except InputError:  # it may be a glob
        return None
    return None if formats.is_capture(path) else read_body(path)


def load_clips(
    name: str | Clip,
    character: Character,
    folders: Sequence[Path],
    take: str | None = None,
    fps: float | None = None,
    options: ImportOptions = _DETECTED,
    skipped: list[str] | None = None,
) -> Sequence[Clip]:
    """The one clip, or the dataset's clips, that `name` stands for.

    Args:
        fps: The frame rate of any file that does not state one.
        options: How to import any capture files.
        skipped: Is told why each file of a folder, glob or archive that was left out was.
    """
    options = replace(options, take=take or options.take, motion_fps=fps or options.motion_fps)
    if options.take is not None:
        one_capture(name, folders, "--take")
    if isinstance(name, Clip):
        return [checked_copy(name, character)]
    if is_named(name):
        return [named_clip(name.lower(), character)]
    with Search() as search:
        found = search.find(name, folders)
        if isinstance(found, list):
            items = [Item(file) for file in found]
        elif formats.format_of(path := found.path()) is not formats.DEEPMIMIC:
            return [found.read(character, options, alone=True)]
        elif is_dataset(document := read_json(path)):
            items = list_dataset(path, document, [*folders, *path.resolve().parents], search)
        else:
            return [parse_clip(document, character, str(path))]
        clips, faults = load_dataset(items, character, name, options)
    for fault in faults:
        log.warning("Skipped %s", fault)
    if skipped is not None:
        skipped += faults
    return clips


def import_clip(path: Path, character: Character, options: ImportOptions) -> "Imported":
    """A file of any format as a clip for the character, cut and turned as `options` say."""
    from handspring.motion.retarget import importer  # only some runs need so much code

    if formats.is_capture(path):
        return importer.import_capture(path, character, options)
    if options.take is not None:
        one_capture(str(path), [Path()], "--take")
    clip = formats.read_clip(path, character, options.source_fps or options.motion_fps)
    return importer.edit_clip(clip, character, options)


def one_capture(name: str | Clip, folders: Sequence[Path], flag: str) -> Path:
    with Search() as search:
        found = [] if isinstance(name, Clip) or is_named(name) else search.find(name, folders)
    if isinstance(found, list) or not formats.is_capture(found.path()):
        raise InputError(
            f"{flag} is for one motion capture file, which {getattr(name, 'name', name)} is not. "
            "Leave it out."
        )
    return found.path()


def clip_warnings(clips: Sequence[Clip], character: Character) -> list[str]:
    """The first few faults in the clips that are likely to spoil training."""
    if isinstance(clips, CachedClips):
        found = clips.tables(character).warnings
    else:
        found = [finding for clip in clips for finding in serious_findings(clip, character)]
    if len(found) > _MAX_WARNINGS:
        found[_MAX_WARNINGS:] = ["More of the kind follow; see handspring motion check."]
    return found
