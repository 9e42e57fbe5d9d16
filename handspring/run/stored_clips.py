"""How a checkpoint stores the clips that a scene imitates."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from handspring.motion.character import Character
from handspring.motion.clip import Clip
from handspring.motion.errors import InputError
from handspring.motion.mocap import MOCAP
from handspring.motion.sources import load_clips


def store_clips(clips: Sequence[Clip]) -> dict[str, Any]:
    return {str(index): _clip_state(clip) for index, clip in enumerate(clips)}


def restore_clips(stored: dict[str, Any], character: Character) -> list[Clip]:
    return [_restore_clip(stored[str(index)], character) for index in range(len(stored))]


def identify_clips(clips: Sequence[Clip]) -> list[dict[str, Any]]:
    """What `--resume` compares, to tell whether the clips are still the same."""
    return [{"sha256": _clip_digest(clip), "weight": clip.weight} for clip in clips]


def _clip_digest(clip: Clip) -> str:
    # Rounded, because the last bits of a conversion may differ between machines.
    values = np.round(np.r_[clip.times, clip.qpos.ravel(), clip.loop] * 1e4).astype("<i8")
    return hashlib.sha256(values.tobytes()).hexdigest()


def _clip_state(clip: Clip) -> dict[str, Any]:
    """Others' named clips are stored by name and hash, so that a shared policy holds no copy."""
    if clip.name.startswith(MOCAP):
        return {"name": clip.name, "weight": clip.weight, "sha256": _clip_digest(clip)}
    return asdict(clip) | {"name": Path(clip.name).name}


def _restore_clip(state: dict[str, Any], character: Character) -> Clip:
    if "sha256" not in state:
        return Clip(**state)
    (clip,) = load_clips(MOCAP + state["name"].removeprefix(MOCAP), character, [])
    if _clip_digest(clip) != state["sha256"]:
        raise InputError(
            f"{clip.name} differs from the clip that this checkpoint was trained on. Install "
            f"pybullet 3.2.7, or accept the difference with --motion_file {clip.name}."
        )
    return replace(clip, weight=state["weight"])
