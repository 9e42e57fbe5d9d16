"""One clip, from a file of any kind or from a name such as `builtin:walk`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from handspring.base import cache
from handspring.base.errors import InputError, log, suggest
from handspring.base.files import read_json
from handspring.motion.characters.character import Character, character_key
from handspring.motion.characters.deepmimic import builtin_humanoid
from handspring.motion.clips.clip import Clip
from handspring.motion.clips.gait import GAITS, generate_gait
from handspring.motion.datasets.members import Member
from handspring.motion.datasets.mocap import MOCAP, mocap_file
from handspring.motion.formats import CAPTURE_FORMATS, READERS, is_capture
from handspring.motion.formats.deepmimic import clip_document, parse_clip
from handspring.motion.formats.npz_clip import read_npz_clip
from handspring.motion.formats.quadruped_json import is_quadruped_json, parse_quadruped_json
from handspring.motion.formats.robot_clips import is_beyondmimic, read_beyondmimic, read_csv_clip
from handspring.motion.retarget.options import ImportOptions

BUILTIN = "builtin:"
CSV = ".csv"
_JSON_SUFFIXES = (".txt", ".json")


def is_named(name: str) -> bool:
    return name.lower().startswith((BUILTIN, MOCAP))


def named_clip(name: str, character: Character) -> Clip:
    humanoid = builtin_humanoid()
    if _joint_kinds(character) != _joint_kinds(humanoid):
        return _retargeted(named_clip(name, humanoid), character)
    if name.startswith(MOCAP):
        return parse_clip(read_json(mocap_file(name)), character, name)

    gaits = {BUILTIN + key: gait for key, gait in GAITS.items()}
    if name not in gaits:
        raise InputError(f"{name}: no such clip. {suggest(name, gaits)}")
    document = clip_document(generate_gait(gaits[name], humanoid, name), humanoid)
    return parse_clip(document, character, name)


def _retargeted(clip: Clip, robot: Character) -> Clip:
    from handspring.motion.retarget import importer
    from handspring.motion.retarget.robots import limbs  # only some runs need so much code

    if not set(limbs.BIPED_FEET) <= set(found := limbs.find_limbs(robot)):
        raise InputError(
            f"{clip.name}: named clips are for the humanoid or a robot with two legs, and this "
            "character has other joints. Name a clip made for it with --motion_file."
        )
    clip = importer.onto_robot(clip, robot, found, ImportOptions.fps)
    return replace(clip, name=f"{clip.name.partition(':')[2]} (retargeted)")


def _joint_kinds(character: Character) -> list[int]:
    """In the order in which a DeepMimic clip lists them."""
    model = character.model
    return [
        kind for body in character.body_ids for kind in model.jnt_type[model.jnt_bodyid == body]
    ]


def is_json(path: Path) -> bool:
    """Whether a file is to be read as a DeepMimic clip or a dataset, whatever it is called."""
    return path.suffix.lower() not in (*READERS, ".npz", CSV) and not is_capture(path)


def is_robot_clip(path: Path) -> bool:
    """Whether a file holds a robot's own poses, in one of the forms in which those are shared."""
    if path.suffix.lower() in _JSON_SUFFIXES:
        with suppress(InputError):
            return is_quadruped_json(read_json(path))
    return path.suffix.lower() in (CSV, ".npz") and not is_capture(path)


def parse_json_clip(document: dict[str, Any], character: Character, name: str) -> Clip:
    parse = parse_quadruped_json if is_quadruped_json(document) else parse_clip
    return parse(document, character, name)


def read_motion_json(path: Path) -> dict[str, Any]:
    try:
        return read_json(path)
    except InputError:
        if path.suffix.lower() in _JSON_SUFFIXES:
            raise
    raise InputError(
        f"{path}: not a kind of motion file that is read. Those are {CAPTURE_FORMATS} for motion "
        "capture, clips and datasets in JSON (.txt or .json), NumPy clips (.npz) and robots' "
        "poses (.csv). Convert the file to one of them."
    )


def read_clip(
    member: Member,
    character: Character,
    alone: bool = False,
    warn: bool = True,
    take: str | None = None,
    fps: float | None = None,
) -> Clip:
    """Logs what was detected in a capture file that is read `alone`, and its oddities if `warn`.

    `fps` is the frame rate of a file that does not state one.
    """
    if Path(member.name).suffix.lower() in READERS or is_capture(member.path()):
        return _imported_clip(member, character, alone, warn, ImportOptions(take, motion_fps=fps))
    with _reading(member) as path:
        if is_json(path):
            clip = parse_json_clip(read_motion_json(path), character, str(path))
        elif path.suffix.lower() == CSV:
            clip = read_csv_clip(path, character, fps)
        elif is_beyondmimic(path):
            clip = read_beyondmimic(path, character)
        else:
            clip = read_npz_clip(path, character)
    return replace(clip, name=member.name)


def _imported_clip(
    member: Member, character: Character, alone: bool, warn: bool, options: ImportOptions
) -> Clip:
    """From the cache, or else by retargeting."""
    given = [value for value in (options.take, options.motion_fps) if value is not None]
    key = cache.key_of(member.key(), character_key(character), *given)
    if (kept := cache.recall_arrays("clips", key)) is None:
        from handspring.motion.retarget import importer  # only some runs need so much code

        with _reading(member) as path:
            clip, report, warnings = importer.import_capture(path, character, options)
        notes = json.dumps([report, warnings])
        kept = {"times": clip.times, "qpos": clip.qpos, "notes": np.array(notes)}
        kept["loop"] = np.array([clip.loop, clip.carry_heading])
        cache.remember_arrays("clips", key, kept)
    report, warnings = json.loads(kept["notes"].item())
    if alone:
        log.info("%s: %s.", member.place, "; ".join(map(" ".join, report.items())))
    for warning in warnings if warn else []:
        log.warning("%s: %s", member.place, warning)
    loop, turns = map(bool, kept.get("loop", [False, False]))
    return Clip(member.name, kept["times"], kept["qpos"], loop, carry_heading=turns)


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
