"""Demonstrations as a NumPy archive, with one row for each step."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from handspring.agents.common.rollout import Rollout
from handspring.base.errors import InputError
from handspring.base.npz import read_npz
from handspring.demos.episodes import Episode

_HOW = "Write it with numpy.savez(name, observations=..., actions=..., truncations=...)."
# Minari's names, then D4RL's, then those of Gymnasium's step. `dones` does not say how an episode
# ended, so it counts as a truncation, which assumes nothing about what would have followed.
_TERMINATIONS = ("terminations", "terminals", "terminated")
_TRUNCATIONS = ("truncations", "timeouts", "truncated", "dones", "done")
_STARTS = "episode_starts"  # Stable-Baselines3's
_FLAGS = (*_TERMINATIONS, *_TRUNCATIONS, _STARTS)


def read_demo_npz(path: Path) -> Iterator[Episode]:
    optional = ["next_observations", *_FLAGS]
    arrays = read_npz(path, ["observations", "actions"], optional, _HOW, images=True)
    arrays = {key: np.atleast_1d(values) for key, values in arrays.items()}
    count = len(arrays["actions"])
    for key in _FLAGS:
        if key in arrays and arrays[key].size != count:
            raise InputError(
                f"{path}: {key} has shape {arrays[key].shape}, for {count} actions. Give it one "
                "value for each step."
            )
    if count and len(arrays["observations"]) == count + 1:  # one episode, with its last observation
        whole, ends = arrays["observations"], _ends(arrays)
        if not np.any(ends, axis=0)[:-1].any():
            yield {"observations": whole, "actions": arrays["actions"], "terminated": ends[0, -1]}
            return
    for key, values in arrays.items():
        if len(values) != count:
            raise InputError(
                f"{path}: {key} has shape {values.shape}, for {count} actions. Give each array one "
                "row for each step."
            )
    if (
        "next_observations" in arrays
        and arrays["next_observations"].shape != arrays["observations"].shape
    ):
        raise InputError(f"{path}: next_observations must have the shape of observations.")
    yield from split_episodes(arrays)


def _ends(arrays: dict[str, np.ndarray]) -> np.ndarray:
    """[2, T] the steps at which an episode terminated, and those at which one was truncated."""
    ends = np.zeros((2, len(arrays["actions"])), dtype=bool)
    for row, keys in zip(ends, (_TERMINATIONS, _TRUNCATIONS), strict=True):
        for key in arrays.keys() & keys:
            row |= arrays[key].ravel() != 0
    if _STARTS in arrays:
        ends[1, :-1] |= arrays[_STARTS].ravel()[1:] != 0
    return ends


def split_episodes(arrays: dict[str, np.ndarray]) -> Iterator[Episode]:
    count = len(arrays["actions"])
    terminated, truncated = _ends(arrays)
    ends = np.flatnonzero(terminated | truncated | (np.arange(count) == count - 1)) + 1
    for start, end in zip(np.r_[0, ends], ends, strict=False):
        observations = arrays["observations"][start:end]
        if "next_observations" in arrays:
            observations = np.concatenate(
                [observations, arrays["next_observations"][end - 1 : end]]
            )
        steps = {"observations": observations, "actions": arrays["actions"][start:end]}
        yield steps | {"terminated": terminated[end - 1]}


def demo_arrays(rollout: Rollout) -> dict[str, np.ndarray]:
    """The arrays to save for a rollout. An episode that the batch cut short counts as truncated."""
    arrays = rollout.by_episode(
        {
            "observations": rollout.inputs,
            "actions": rollout.extras["applied"],
            "rewards": rollout.rewards,
            "next_observations": rollout.next_inputs,
            "terminations": rollout.terminated,
        }
    )
    last = arrays.pop("last")
    return arrays | {"truncations": last & ~arrays["terminations"]}


def write_demo_npz(parts: list[dict[str, np.ndarray]], path: Path) -> None:
    joined = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    np.savez(path, allow_pickle=False, **joined)
