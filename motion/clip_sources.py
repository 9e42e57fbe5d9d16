"""One clip, from a file of any kind or from a name such as `builtin:walk`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from handspring.motion import cache
from handspring.motion.character import Character
from handspring.motion.character_file import BUILTIN_CHARACTERS, read_character
from handspring.motion.clip import Clip
from handspring.motion.clip_file import clip_document, parse_clip
from handspring.motion.errors import InputError, log, suggest
from handspring.motion.files import read_json
from handspring.motion.gait import GAITS, generate_gait
from handspring.motion.members import Member
from handspring.motion.mocap import MOCAP, mocap_file
from handspring.motion.npz_clip import read_npz_clip
from handspring.motion.readers import CAPTURE_FORMATS, READERS, is_capture
from handspring.motion.retarget.options import ImportOptions

BUILTIN = "builtin:"
_JSON_SUFFIXES = (".txt", ".json")


def is_named(name: str) -> bool:
    return name.lower().startswith((BUILTIN, MOCAP))


def named_clip(name: str, character: Character) -> Clip:
    humanoid = read_character(BUILTIN_CHARACTERS["builtin:humanoid"])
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


def _joint_kinds(character: Character) -> list[int]:
    """In the order in which a DeepMimic clip lists them."""
    model = character.model
    return [
        kind for body in character.body_ids for kind in model.jnt_type[model.jnt_bodyid == body]
    ]


def is_json(path: Path) -> bool:
    """Whether a file is to be read as a DeepMimic clip or a dataset, whatever it is called."""
    return path.suffix.lower() not in (*READERS, ".npz")


def read_motion_json(path: Path) -> dict[str, Any]:
    try:
        return read_json(path)
    except InputError:
        if path.suffix.lower() in _JSON_SUFFIXES:
            raise
    raise InputError(
        f"{path}: not a kind of motion file that is read. Those are {CAPTURE_FORMATS} for motion "
        "capture, DeepMimic's clips and datasets in JSON (.txt or .json), and NumPy clips (.npz). "
        "Convert the file to one of them."
    )


def read_clip(
    member: Member,
    character: Character,
    alone: bool = False,
    warn: bool = True,
    take: str | None = None,
) -> Clip:
    """Logs what was detected in a capture file that is read `alone`, and its oddities if `warn`."""
    if Path(member.name).suffix.lower() in READERS or is_capture(member.path()):
        return _imported_clip(member, character, alone, warn, take)
    with _reading(member) as path:
        if is_json(path):
            clip = parse_clip(read_motion_json(path), character, str(path))
        else:
            clip = read_npz_clip(path, character)
    return replace(clip, name=member.name)


def _imported_clip(
    member: Member, character: Character, alone: bool, warn: bool, take: str | None
) -> Clip:
    """From the cache, or else by retargeting."""
    key = cache.key_of(member.key(), cache.character_key(character), *[take] * (take is not None))
    if (kept := cache.recall_arrays("clips", key)) is None:
        from handspring.motion.retarget import importer  # only some runs need so much code

        with _reading(member) as path:
            clip, report, warnings = importer.import_capture(
                path, character, ImportOptions(take=take)
            )
        notes = json.dumps([report, warnings])
        kept = {"times": clip.times, "qpos": clip.qpos, "notes": np.array(notes)}
        cache.remember_arrays("clips", key, kept)
    report, warnings = json.loads(kept["notes"].item())
    if alone:
        log.info("%s: %s.", member.place, "; ".join(map(" ".join, report.items())))
    for warning in warnings if warn else []:
        log.warning("%s: %s", member.place, warning)
    return Clip(member.name, kept["times"], kept["qpos"], loop=False)


@contextmanager
def _reading(member: Member) -> Iterator[Path]:
    """Messages name the file as the user knows it, and not a copy that was unpacked."""
    path = member.path()
    try:
        yield path
    except InputError as error:
        unpacked, known = (
            text.removesuffix(member.name) for text in (path.as_posix(), member.place)
        )
        raise InputError(str(error).replace(unpacked, known)) from None
