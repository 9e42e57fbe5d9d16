"""Compiles a scene's terms. Each of these overrides the one before it:

1. the preset, or the terms that a checkpoint has stored;
2. the flags of an arg file;
3. the scene file;
4. the flags that were typed.
"""

from collections.abc import Collection

from handspring.envs.scene.scene_file import ACTOR, CRITIC, Listing, edited, merged
from handspring.envs.tasks.configs import SceneKeys
from handspring.envs.tasks.presets import Preset, flags_of
from handspring.envs.terms.entries import check_entry
from handspring.motion.characters.controller import Sensing


def compile_terms(
    preset: Preset, keys: SceneKeys, sensing: Sensing, edits: Listing, typed: Collection[str] = ()
) -> Listing:
    """This runs no code of the user's."""
    terms = preset.terms(keys, sensing)
    source = keys.scene_file or keys.scene
    if edits.get(CRITIC) == {}:
        terms[CRITIC] = {}
    elif terms[CRITIC] or CRITIC in edits:
        actor = edited(terms, {ACTOR: edits.get(ACTOR, {})}, source)[ACTOR]
        clean = {name: merged(entry, {"Noise": 0}) for name, entry in actor.items()}
        spared = set(preset.hidden_from_critic) - set(edits.get(CRITIC, {}))
        terms[CRITIC] = {n: e for n, e in clean.items() if n not in spared} | terms[CRITIC]
    return with_flags(edited(terms, edits, source), keys, typed, edits)


def with_flags(terms: Listing, keys: SceneKeys, names: Collection[str], edits: Listing) -> Listing:
    """`terms` once the flags `names` have their values in `keys`."""
    terms = edited(terms, {}, "")
    for flag in flags_of(keys.scene):
        if set(flag.names.split()) & set(names):
            flag.apply(terms, keys, spared=edits.get(flag.section, {}))
    return pinned(terms, keys.scene_file or keys.scene)


def pinned(terms: Listing, source: str) -> Listing:
    """With every key of the built-in terms written out, so that no later default changes them."""

    def whole(section: str, name: str, entry: Listing) -> Listing:
        if ".py:" in entry["Term"]:
            return entry
        return check_entry(section, name, entry, source).keys.model_dump(mode="json", by_alias=True)

    return {part: {n: whole(part, n, e) for n, e in own.items()} for part, own in terms.items()}
