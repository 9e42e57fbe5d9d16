"""How a checkpoint stores the clips that a scene imitates."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from handspring.base.cache import key_of
from handspring.base.errors import InputError
from handspring.motion.characters.character import Character
from handspring.motion.clips import editing
from handspring.motion.clips.cached import CachedClips
from handspring.motion.clips.clip import Clip
from handspring.motion.datasets.dataset import MIRRORED
from handspring.motion.datasets.mocap import MOCAP
from handspring.motion.datasets.named import named_clip
from handspring.motion.formats.deepmimic import MAX_SECONDS


def store_clips(clips: Sequence[Clip]) -> dict[str, Any]:
    """A large library stays in the cache, and only its hash is stored."""
    if isinstance(clips, CachedClips):
        return {"library": clips.sha256, "source": clips.source}
    return {str(index): _clip_state(clip) for index, clip in enumerate(clips)}


def restore_clips(stored: dict[str, Any], character: Character) -> Sequence[Clip]:
    """A large library that is not in the cache is reported only once its clips are needed."""
    if "library" in stored:
        return CachedClips(stored["library"], stored["source"])
    return [_restore_clip(stored[str(index)], character) for index in range(len(stored))]


def identify_clips(clips: Sequence[Clip]) -> list[dict[str, Any]]:
    """What `--resume` compares, to tell whether the clips are still the same."""
    if not isinstance(clips, CachedClips):
        return [{"sha256": clip.digest(), "weight": clip.weight} for clip in clips]
    each = [{"sha256": clip["sha256"], "weight": clip["weight"]} for clip in clips.records]
    # Hours of clips would swamp the other settings in config.json.
    return each if clips.seconds <= MAX_SECONDS else [{"sha256": key_of(each), "clips": len(each)}]


def _clip_state(clip: Clip) -> dict[str, Any]:
    """Others' named clips are stored by name and hash, so that a shared policy holds no copy."""
    if clip.name.startswith(MOCAP):
        state = {
            "name": clip.name,
            "weight": clip.weight,
            "sha256": clip.made_from or clip.digest(),
        }
        if not clip.made_from:
            return state
        leads = {"lead_in": clip.lead_in, "lead_out": clip.lead_out}
        return state | leads | {"times": clip.times, "leads": clip.qpos[~clip.own_frames]}
    return asdict(clip) | {"name": Path(clip.name).name}


def _restore_clip(state: dict[str, Any], character: Character) -> Clip:
    if "sha256" not in state:
        return Clip(**state)
    name = MOCAP + state["name"].removeprefix(MOCAP).removesuffix(MIRRORED)
    clip = named_clip(name, character)
    if state["name"].endswith(MIRRORED):
        clip = replace(editing.mirror(clip, character), name=name + MIRRORED)
    if clip.digest() != state["sha256"]:
        raise InputError(
            f"{name} differs from the clip that this checkpoint was trained on. Uninstall "
            "pybullet, so that the original is downloaded, or accept the difference with "
            f"--motion_file {name}."
        )
    clip = replace(clip, weight=state["weight"])
    return _between_leads(clip, state, character) if "leads" in state else clip


def _between_leads(clip: Clip, state: dict[str, Any], character: Character) -> Clip:
    qpos = clip.poses(character, np.maximum(state["times"] - state["lead_in"], 0))
    kept = {key: state[key] for key in ("times", "lead_in", "lead_out")}
    whole = replace(clip, qpos=qpos, loop=False, made_from=state["sha256"], **kept)
    qpos[~whole.own_frames] = state["leads"]
    return whole
