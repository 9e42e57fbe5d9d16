"""Demonstrations from a local Minari dataset."""

import importlib.util
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from handspring.base.errors import InputError
from handspring.base.files import read_json
from handspring.demos.episodes import GOAL_PARTS, MAX_VALUES, Episode

_METADATA = "metadata.json"


def find_minari(name: str, folders: Sequence[Path]) -> Path | None:
    """The `data` folder of a dataset, from its id, its folder or one of its files."""
    store = Path(os.environ.get("MINARI_DATASETS_PATH") or "~/.minari/datasets").expanduser()
    for folder in (*folders, store):
        path = folder / os.path.expanduser(name)  # noqa: PTH111, as it never raises
        inside = [path.parent] if path.suffix in (".hdf5", ".json") and os.path.isfile(path) else []  # noqa: PTH113
        for data in (path / "data", path, *inside):
            if os.path.isfile(data / _METADATA):  # noqa: PTH113, as it never raises
                return data
    return None


def read_minari(data: Path) -> Iterator[Episode]:
    if not importlib.util.find_spec("minari"):
        raise InputError(
            f"{data}: needs the minari extra. In the checkout: pip install '.[minari]'"
        )
    metadata = read_json(data / _METADATA)
    # Without them, Minari would import and run whatever environment the dataset names.
    if not {"observation_space", "action_space"} <= metadata.keys():
        raise InputError(
            f"{data / _METADATA}: lacks observation_space or action_space. Save the dataset again "
            "with a current Minari."
        )
    import minari

    try:
        dataset, layout = minari.MinariDataset(data), json.loads(metadata["observation_space"])
        observed, acted = dataset.observation_space, dataset.action_space
        first_action = acted.start if isinstance(acted, spaces.Discrete) else 0
        for episode in dataset.iterate_episodes():
            steps = {
                "observations": _observations(observed, layout, episode.observations),
                "actions": episode.actions - first_action if first_action else episode.actions,
            }
            yield steps | {"terminated": bool(episode.terminations[-1:].any())}
    except (OSError, LookupError, ValueError, AssertionError, TypeError, ImportError) as error:
        raise InputError(
            f"{data}: Minari cannot read it ({str(error)[:120]}). Get a fresh copy."
        ) from None


def _observations(space: spaces.Space, layout: dict[str, Any], values: Any) -> Any:
    if isinstance(space, spaces.Dict) and set(GOAL_PARTS) <= set(space):
        return {key: _rows(space[key], layout["subspaces"][key], values[key]) for key in GOAL_PARTS}
    return _rows(space, layout, values)


def _rows(space: Any, layout: dict[str, Any], values: Any) -> np.ndarray:
    """[T, size] flattened as an environment's observations are, so a discrete one is one-hot.

    `layout` is the space as Minari saved it. That keeps the order of a dictionary's keys, which
    Minari sorts when it loads them.
    """
    if parts := layout.get("subspaces"):  # of a Dict or a Tuple
        keyed = parts.items() if isinstance(parts, dict) else enumerate(parts)
        return np.hstack([_rows(space[key], part, values[key]) for key, part in keyed])
    if isinstance(space, spaces.Box):
        return np.reshape(values, (len(values), -1))
    if spaces.flatdim(space) * len(values) > MAX_VALUES:
        raise ValueError(f"an episode holds more than the limit of {MAX_VALUES:,} values")
    return np.array([spaces.flatten(space, value) for value in values])
