"""Demonstrations as a NumPy archive, with one row for each step."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from handspring.agents.rollout import Rollout
from handspring.demos.episodes import Episode
from handspring.motion.errors import InputError
from handspring.motion.npz import read_npz

_HOW = "Write it with numpy.savez(name, observations=..., actions=..., truncations=...)."
# D4RL's names come second.
_TERMINATIONS, _TRUNCATIONS = ("terminations", "terminals"), ("truncations", "timeouts")


def read_demo_npz(path: Path) -> Iterator[Episode]:
    optional = ["next_observations", *_TERMINATIONS, *_TRUNCATIONS]
    arrays = read_npz(path, ["observations", "actions"], optional, _HOW)
    arrays = {key: np.atleast_1d(values) for key, values in arrays.items()}
    count = len(arrays["actions"])
    flags = arrays.keys() & {*_TERMINATIONS, *_TRUNCATIONS}
    if not flags and len(arrays["observations"]) == count + 1:
        yield arrays
        return
    for key, values in arrays.items():
        if len(values) != count or (key in flags and values.size != count):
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


def split_episodes(arrays: dict[str, np.ndarray]) -> Iterator[Episode]:
    count = len(arrays["actions"])
    terminated, truncated = (
        np.any([np.zeros(count), *(arrays[key].ravel() for key in keys if key in arrays)], axis=0)
        for keys in (_TERMINATIONS, _TRUNCATIONS)
    )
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
    """What the archive holds. An episode that the batch cut short counts as truncated."""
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
