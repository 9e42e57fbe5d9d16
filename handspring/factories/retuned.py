"""Keeps a run of an earlier `args/ppo.txt` or `args/amp.txt` opening with today's file."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from handspring.config.agent_file import parse_assignment

_SCENE_KEYS = ("keep_pace", "hard_start_share", "hard_start_bin", "time_lim_min", "time_lim_max")
_AGENT_FILES = ("ppo.json", "amp.json")
RETUNED_AGENT_KEYS = (
    *("Optimizer", "MiniBatchSize", "TDLambda", "RatioClip", "TargetKL", "CriticStepsize"),
    *("ExpParamsEnd", "ExpAnnealSamples", "OutputIters", "TestEpisodes", "PolicyAveraging"),
)


def without_retuned(
    given: dict[str, Any], stored: dict[str, Any], typed: Collection[str]
) -> dict[str, Any]:
    """The `given` scene keys, less those that a recipe has changed since the `stored` ones."""
    if stored.get("keep_pace") or not given.get("keep_pace"):
        return given
    return {key: value for key, value in given.items() if key in typed or key not in _SCENE_KEYS}


def kept_agent_keys(
    agent_file: str, overrides: Sequence[str], was: dict[str, Any], now: dict[str, Any]
) -> dict[str, Any]:
    """The run's own values of the keys that were tuned again when those recipes took up SOAP.

    A key in `overrides` is left out, as there it is the user who asks for the change.
    """
    asked = {parse_assignment(word, "--set")[0].partition(".")[0].lower() for word in overrides}
    keys = [key for key in RETUNED_AGENT_KEYS if key in was and key.lower() not in asked]
    optimizers = was.get("Optimizer"), now.get("Optimizer")
    is_earlier = Path(agent_file).name in _AGENT_FILES and optimizers == ("adam", "soap")
    return {key: was[key] for key in keys if is_earlier}
