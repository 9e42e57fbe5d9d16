"""Scene files: JSON that adds entities to a built-in scene, and edits its terms."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_pascal

from handspring.base.errors import InputError, suggest
from handspring.base.files import MAX_CONFIG_BYTES, read_json
from handspring.base.user_code import locate_code
from handspring.base.validation import validate
from handspring.envs.entities.physics import MAIN
from handspring.envs.entities.prop import Metres, PropSpec
from handspring.envs.terms.entries import KINDS, Entry, check_entry

MAX_TERMS, MAX_ENTITIES = 256, 64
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
    critic: Section | None = {}
    """What the critic sees besides the actor's terms, which it gets without their noise. With
    `null`, it sees just what the actor does."""
    discriminator: Section = {}
    """What AMP's discriminator compares with the clips."""


class CharacterKeys(_Part):
    character: str
    """Its file or built-in name, as for `--character_files`."""
    motion: str | None = None
    """Its clips, as for `--motion_file`. Without any, it starts in its rest pose."""
    motion_fps: float | None = Field(None, ge=1, le=2000)
    """The frames per second of a motion file that does not state them."""
    robot_file: str | None = None
    """Its motors, as for `--robot_file`. They act at the main character's control rate."""
    position: tuple[Metres, Metres]
    """Where on the ground it starts, from the place where the main character does."""


class SceneFile(_Part):
    base: str | None = None
    """The scene that this file edits. By default it is the one that `--scene` names."""
    entities: dict[str, dict[str, Any]] = Field({}, max_length=MAX_ENTITIES)
    """More characters, and props, by name."""
    actions: Section = {}
    """What turns the policy's outputs into the targets of the servos, in order."""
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


class SceneEdits(NamedTuple):
    base: str | None
    entities: dict[str, CharacterKeys | PropSpec]
    terms: Listing
    """The path of any code is absolute."""


def read_scene_file(path: Path, folders: Sequence[Path]) -> SceneEdits:
    document = validate(SceneFile, read_json(path, MAX_CONFIG_BYTES), str(path))
    written = document.model_dump(by_alias=True)
    written |= {f"Observations.{group}": part for group, part in written["Observations"].items()}
    if sum(len(written[section] or {}) for section in KINDS) > MAX_TERMS:
        raise InputError(f"{path}: has more than the limit of {MAX_TERMS} terms.")

    def named(section: str) -> Iterator[tuple[str, Any]]:
        for name, keys in (written[section] or {}).items():
            if not re.fullmatch(r"[A-Za-z]\w{0,63}", name.strip(), re.ASCII):
                raise InputError(
                    f"{path}: {section}: {name[:64]!r} cannot name a term or an entity. Start with "
                    "a letter, and use up to 64 letters, digits and underscores."
                )
            yield name.strip().lower(), keys

    entities: dict[str, Any] = {}
    for name, keys in named("Entities"):
        if name == MAIN:
            raise InputError(f"{path}: Entities: the flags describe {MAIN}. Choose another name.")
        kind: Any = CharacterKeys if "character" in (k.strip().lower() for k in keys) else PropSpec
        entities[name] = validate(kind, keys, str(path), f"Entities.{name}.")
    folders = [path.parent, *folders]
    terms = {
        section: {name: keys and _with_term_located(keys, folders) for name, keys in named(section)}
        for section in KINDS
        if written[section] != {}  # so an empty one stands for null
    }
    base = document.base and locate_code(document.base, folders)
    return SceneEdits(base if not base or ".py:" in base else base.strip().lower(), entities, terms)


def _with_term_located(keys: dict[str, Any], folders: Sequence[Path]) -> dict[str, Any]:
    located = {}
    for key, value in keys.items():
        if key.strip().lower() == "term":
            key, value = "Term", str(value).strip()
            value = locate_code(value, folders) if ".py:" in value else value.lower()
        elif key.strip().lower() == "entity":
            key, value = "Entity", str(value).strip().lower()
        located[key] = value
    return located


def user_code_in(listing: Listing) -> list[str]:
    terms = (keys.get("Term", "") for part in listing.values() for keys in part.values() if keys)
    return [term for term in terms if ".py:" in term]


def with_code(listing: Listing, rename: Callable[[str], str] = lambda t: Path(t).name) -> Listing:
    """With each `file.py:name` renamed. By default it loses its folder, as the file may move."""

    def renamed(keys: Any) -> Any:
        is_code = keys and ".py:" in keys.get("Term", "")
        return keys | {"Term": rename(keys["Term"])} if is_code else keys

    return {part: {n: renamed(k) for n, k in own.items()} for part, own in listing.items()}


def edited(terms: Listing, edits: Listing, source: str) -> Listing:
    """A new name adds an entry, a known one changes the keys that it gives, and None removes it."""
    listed: Listing = {}
    for section in KINDS:
        entries = {name: {"Term": name} | keys for name, keys in terms.get(section, {}).items()}
        for name, keys in edits.get(section, {}).items():
            if keys is not None:
                entries[name] = merged(entries.get(name, {"Term": name}), keys)
            elif entries.pop(name, None) is None:
                hint = suggest(name, entries) if entries else "Leave it out."
                raise InputError(f"{source}: {section}: there is no {name} to remove. {hint}")
        listed[section] = entries
    return listed


def merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Another term keeps none of the old one's keys."""
    if new.get("Term", old["Term"]) != old["Term"]:
        return new
    replaced = {key.strip().lower() for key in new}
    return {key: value for key, value in old.items() if key.lower() not in replaced} | new


def check_terms(terms: Listing, source: str) -> SceneEntries:
    return {
        section: {n: check_entry(section, n, k, source) for n, k in terms.get(section, {}).items()}
        for section in KINDS
    }
