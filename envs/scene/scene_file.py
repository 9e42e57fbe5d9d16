"""Scene files: JSON that adds, changes and removes the terms of a built-in scene."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_pascal

from handspring.base.errors import InputError, suggest
from handspring.base.files import MAX_CONFIG_BYTES, read_json
from handspring.base.user_code import locate_code
from handspring.base.validation import validate
from handspring.envs.terms.entries import KINDS, Entry, check_entry

MAX_TERMS = 256
ACTOR, CRITIC = "Observations.Actor", "Observations.Critic"
DISCRIMINATOR = "Observations.Discriminator"

Section = dict[str, dict[str, Any] | None]
Listing = dict[str, Any]
"""By section and then by name, each entry's keys as JSON. In edits, None removes an entry."""
SceneEntries = dict[str, dict[str, Entry]]


class _Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_pascal, extra="forbid")


class Observations(_Part):
    actor: Section = {}
    """What the policy sees."""
    critic: Section = {}
    """What the critic sees besides the actor's terms, which it gets without their noise."""
    discriminator: Section = {}
    """What AMP's discriminator compares with the clips."""


class SceneFile(_Part):
    base: str | None = None
    """The scene that this file edits. By default it is the one that `--scene` names."""
    commands: Section = {}
    """What the character is asked to do."""
    observations: Observations = Observations()
    """What each network sees."""
    rewards: Section = {}
    """The reward is the weighted sum of these."""
    terminations: Section = {}
    """What ends an episode, besides its time limit."""
    events: Section = {}
    """What is done to the character."""


def read_scene_file(path: Path, folders: Sequence[Path]) -> tuple[str | None, Listing]:
    """The scene that the file is based on, and its edits with any code's path made absolute."""
    document = validate(SceneFile, read_json(path, MAX_CONFIG_BYTES), str(path))
    written = document.model_dump(by_alias=True)
    written |= {f"Observations.{group}": part for group, part in written["Observations"].items()}
    if sum(len(written[section]) for section in KINDS) > MAX_TERMS:
        raise InputError(f"{path}: has more than the limit of {MAX_TERMS} terms.")
    folders = [path.parent, *folders]
    edits: Listing = {section: {} for section in KINDS if written[section]}
    for section, entries in edits.items():
        for name, keys in written[section].items():
            if not re.fullmatch(r"[A-Za-z]\w{0,63}", name.strip(), re.ASCII):
                raise InputError(
                    f"{path}: {section}: {name[:64]!r} cannot name a term. Start with a letter, "
                    "and use up to 64 letters, digits and underscores."
                )
            entries[name.strip().lower()] = keys and _with_term_located(keys, folders)
    base = document.base and locate_code(document.base, folders)
    return base if not base or ".py:" in base else base.strip().lower(), edits


def _with_term_located(keys: dict[str, Any], folders: Sequence[Path]) -> dict[str, Any]:
    located = {}
    for key, value in keys.items():
        if key.strip().lower() == "term":
            key, value = "Term", str(value).strip()
            value = locate_code(value, folders) if ".py:" in value else value.lower()
        located[key] = value
    return located


def user_code_in(edits: Listing) -> list[str]:
    terms = (keys.get("Term", "") for part in edits.values() for keys in part.values() if keys)
    return [term for term in terms if ".py:" in term]


def resolve(preset: Listing, edits: Listing, source: str) -> SceneEntries:
    """Every section's checked entries. The critic's is empty unless one is listed."""
    listed: Listing = {}
    for section in KINDS:
        base = preset.get(section, {})
        if section == CRITIC and (base or CRITIC in edits):
            actor = listed[ACTOR].items()
            base = {name: _merged(keys, {"Noise": 0}) for name, keys in actor} | base
        entries = {name: {"Term": name} | keys for name, keys in base.items()}
        for name, keys in edits.get(section, {}).items():
            if keys is not None:
                entries[name] = _merged(entries.get(name, {"Term": name}), keys)
            elif entries.pop(name, None) is None:
                hint = suggest(name, entries) if entries else "Leave it out."
                raise InputError(f"{source}: {section}: there is no {name} to remove. {hint}")
        listed[section] = entries
    return {
        section: {name: check_entry(section, name, keys, source) for name, keys in part.items()}
        for section, part in listed.items()
    }


def _merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Another term keeps none of the old one's keys."""
    if new.get("Term", old["Term"]) != old["Term"]:
        return new
    replaced = {key.strip().lower() for key in new}
    return {key: value for key, value in old.items() if key.lower() not in replaced} | new


def describe(entries: SceneEntries) -> Listing:
    """Every entry with all its keys. A user's file is given by name alone, so it may move."""

    def keys_of(entry: Entry) -> dict[str, Any]:
        keys = entry.keys.model_dump(mode="json", by_alias=True, fallback=repr)
        return keys | {"Term": Path(keys["Term"]).name}

    return {
        section: {name: keys_of(entry) for name, entry in part.items()}
        for section, part in entries.items()
        if part
    }
