"""Keeps a run of an earlier `args/ppo.txt` or `args/amp.txt` opening with today's file."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

_SCENE_KEYS = ("keep_pace", "look_ahead")
_AGENT_FILES = ("ppo.json", "amp.json")
RETUNED_AGENT_KEYS = (
    *("Optimizer", "MiniBatchSize", "TDLambda", "RatioClip", "TargetKL", "CriticStepsize"),
    *("ExpParamsEnd", "ExpAnnealSamples", "OutputIters", "TestEpisodes", "PolicyAveraging"),
)


def kept_scene_keys(stored: dict[str, Any], typed: Collection[str]) -> dict[str, bool]:
    """What an arg file may not turn on for a checkpoint that was trained without it."""
    return {key: False for key in _SCENE_KEYS if not stored.get(key) and key not in typed}


def kept_agent_keys(agent_file: str, was: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    """The run's own values of the keys that were tuned again when those recipes took up SOAP."""
    optimizers = was.get("Optimizer"), now.get("Optimizer")
    is_earlier = Path(agent_file).name in _AGENT_FILES and optimizers == ("adam", "soap")
    return {key: was[key] for key in RETUNED_AGENT_KEYS if is_earlier and key in was}
