"""From what a user names (a file, a dataset, `builtin:` or `mocap:`) to characters and clips."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from handspring.base.errors import InputError, suggest
from handspring.base.files import find_file
from handspring.motion.characters.character import Character
from handspring.motion.characters.deepmimic import BUILTIN_CHARACTERS, read_character
from handspring.motion.clips.cached import CachedClips
from handspring.motion.clips.clip import Clip
from handspring.motion.datasets.dataset import Item, list_dataset, load_dataset
from handspring.motion.datasets.members import find_members, single_member
from handspring.motion.datasets.one_clip import (
    BUILTIN,
    is_json,
    is_named,
    named_clip,
    parse_json_clip,
    read_clip,
    read_motion_json,
)
from handspring.motion.formats import is_capture
from handspring.motion.measures.check import serious_findings
from handspring.motion.retarget.options import ImportOptions

_MAX_WARNINGS = 8
# The last two are read only to say what to do with them.
_MODEL_SUFFIXES = (".xml", ".mjcf", ".urdf", ".xacro", ".sdf")


def load_character(name: str, folders: Sequence[Path]) -> Character:
    if not name.lower().startswith(BUILTIN):
        path = find_file(name, folders)
        if path.suffix.lower() not in _MODEL_SUFFIXES:
            return read_character(path)
        from handspring.motion.characters.models.reader import (
            read_model,  # only some runs need so much code
        )

        return read_model(path)
    if name.lower() not in BUILTIN_CHARACTERS:
        raise InputError(f"{name}: no such character. {suggest(name, BUILTIN_CHARACTERS)}")
    return read_character(BUILTIN_CHARACTERS[name.lower()])


def fitted_character(name: str, clip: str, folders: Sequence[Path], take: str | None) -> Character:
    from handspring.motion.retarget.fit import fit_humanoid  # only some runs need so much code

    return fit_humanoid(name, one_capture(clip, folders, "--fit"), ImportOptions(take=take))[0]


def load_clips(
    name: str | Clip,
    character: Character,
    folders: Sequence[Path],
    take: str | None = None,
    fps: float | None = None,
) -> Sequence[Clip]:
    """The one clip, or the dataset's clips, that `name` stands for.

    `fps` is the frame rate of any file that does not state one.
    """
    if isinstance(name, Clip):
        return [name]
    if take is not None:
        member = single_member(one_capture(name, folders, "--take"))
        return [read_clip(member, character, alone=True, take=take)]
    if is_named(name):
        return [named_clip(name.lower(), character)]
    with ExitStack() as cleanup:
        found = find_members(name, folders, cleanup)
        if isinstance(found, list):
            return load_dataset([Item(member) for member in found], character, name, fps)
        if not is_json(found):
            return [read_clip(single_member(found), character, alone=True, fps=fps)]
        document = read_motion_json(found)
        if not any(key.strip().lower() == "motions" for key in document):
            return [parse_json_clip(document, character, str(found))]
        items = list_dataset(found, document, [*folders, *found.resolve().parents], cleanup)
        return load_dataset(items, character, str(found), fps)


def one_capture(name: str, folders: Sequence[Path], flag: str) -> Path:
    with ExitStack() as cleanup:
        found = None if is_named(name) else find_members(name, folders, cleanup)
    if not (isinstance(found, Path) and is_capture(found)):
        raise InputError(
            f"{flag} is for one motion capture file, which {name} is not. Leave it out."
        )
    return found


def clip_warnings(clips: Sequence[Clip], character: Character) -> list[str]:
    """The first few faults in the clips that are likely to spoil training."""
    if isinstance(clips, CachedClips):
        found = clips.tables(character).warnings
    else:
        found = [finding for clip in clips for finding in serious_findings(clip, character)]
    if len(found) > _MAX_WARNINGS:
        found[_MAX_WARNINGS:] = ["More of the kind follow; see handspring motion check."]
    return found
