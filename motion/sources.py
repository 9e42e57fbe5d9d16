"""From what a user names (a file, a dataset, `builtin:` or `mocap:`) to characters and clips."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from handspring.motion.character import Character
from handspring.motion.character_file import BUILTIN_CHARACTERS, read_character
from handspring.motion.clip import Clip
from handspring.motion.clip_file import MAX_SECONDS, clip_document, parse_clip
from handspring.motion.errors import InputError, suggest
from handspring.motion.files import find_file, read_json
from handspring.motion.gait import GAITS, generate_gait
from handspring.motion.mocap import MOCAP, mocap_file
from handspring.motion.npz_clip import read_npz_clip
from handspring.motion.validation import DataFile, validate

MAX_CLIPS = 10_000
BUILTIN = "builtin:"
# The last two are read only to say what to do with them.
_MODEL_SUFFIXES = (".xml", ".mjcf", ".urdf", ".xacro", ".sdf")


class _DatasetEntry(DataFile):
    model_config = ConfigDict(extra="forbid")
    file: str
    weight: float = Field(1, ge=0, le=1e12)


class _DatasetFile(DataFile):
    motions: list[_DatasetEntry] = Field(min_length=1, max_length=MAX_CLIPS)


def load_character(name: str, folders: Sequence[Path]) -> Character:
    if not name.lower().startswith(BUILTIN):
        path = find_file(name, folders)
        if path.suffix.lower() not in _MODEL_SUFFIXES:
            return read_character(path)
        from handspring.motion.model_file import read_model  # only some runs need so much code

        return read_model(path)
    if name.lower() not in BUILTIN_CHARACTERS:
        raise InputError(f"{name}: no such character. {suggest(name, BUILTIN_CHARACTERS)}")
    return read_character(BUILTIN_CHARACTERS[name.lower()])


def load_clips(name: str, character: Character, folders: Sequence[Path]) -> list[Clip]:
    """The one clip, or the dataset's clips, that `name` stands for."""
    if _is_named(name):
        return [_named_clip(name.lower(), character)]
    path = find_file(name, folders)
    if path.suffix.lower() in (".npz", ".bvh"):
        return [_read_clip(path, character)]
    document = read_json(path)
    if any(key.lower() == "motions" for key in document):
        return _load_dataset(path, document, character, [*folders, *path.resolve().parents])
    return [parse_clip(document, character, str(path))]


def _is_named(name: str) -> bool:
    return name.lower().startswith((BUILTIN, MOCAP))


def _read_clip(path: Path, character: Character) -> Clip:
    if path.suffix.lower() == ".npz":
        return read_npz_clip(path, character)
    if path.suffix.lower() == ".bvh":
        from handspring.motion.bvh.importer import import_bvh  # only some runs need so much code

        return import_bvh(path, character)
    return parse_clip(read_json(path), character, str(path))


def _joint_kinds(character: Character) -> list[int]:
    """In the order in which a DeepMimic clip lists them."""
    model = character.model
    return [
        kind for body in character.body_ids for kind in model.jnt_type[model.jnt_bodyid == body]
    ]


def _named_clip(name: str, character: Character) -> Clip:
    humanoid = load_character("builtin:humanoid", [])
    if _joint_kinds(character) != _joint_kinds(humanoid):
        raise InputError(
            f"{name}: named clips are for the humanoid, and this character has other joints. Name "
            "a clip made for it with --motion_file."
        )
    if name.startswith(MOCAP):
        return parse_clip(read_json(mocap_file(name)), character, name)

    gaits = {BUILTIN + key: gait for key, gait in GAITS.items()}
    if name not in gaits:
        raise InputError(f"{name}: no such clip. {suggest(name, gaits)}")
    document = clip_document(generate_gait(gaits[name], humanoid, name), humanoid)
    return parse_clip(document, character, name)


def _load_dataset(
    path: Path, document: dict[str, Any], character: Character, folders: Sequence[Path]
) -> list[Clip]:
    entries = validate(_DatasetFile, document, str(path)).motions
    if not any(entry.weight for entry in entries):
        raise InputError(f"{path}: every Weight is 0. Raise at least one.")
    files, missing = {}, []
    for name in dict.fromkeys(entry.file for entry in entries if not _is_named(entry.file)):
        try:
            files[name] = find_file(name, folders)
        except InputError:
            missing.append(name)
    if missing:
        raise InputError(
            f"{path} names files that are missing. Add them, set --data_root, or remove them "
            "from the dataset:\n  " + "\n  ".join(missing)
        )
    clips, seconds = [], 0.0
    for entry in entries:
        if entry.file in files:
            clip = _read_clip(files[entry.file], character)
        else:
            clip = _named_clip(entry.file.lower(), character)
        seconds += clip.duration
        if seconds > MAX_SECONDS:
            raise InputError(f"{path}: its clips pass the limit of {MAX_SECONDS:.0f} s in all.")
        clips.append(replace(clip, weight=entry.weight))
    return clips
