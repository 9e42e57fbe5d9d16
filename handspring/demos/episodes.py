"""Checks episodes from any source against an environment, and joins them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from handspring.agents.common.demonstrations import Demonstrations
from handspring.base.errors import InputError
from handspring.envs.protocols import EnvSpec, Packing

MAX_VALUES = 2**26
MAX_EPISODES = 100_000
GOAL_PARTS = ("observation", "desired_goal")
_MAX_MAGNITUDE = 1e30

Episode = dict[str, Any]
"""An episode of T steps has T rows of `actions`, and T rows of `observations`, or T + 1 with the
final one. Any goal comes last in each observation. It may also say whether it `terminated`."""


def check_episodes(episodes: Iterable[Any], spec: EnvSpec, source: str) -> list[Episode]:
    checked, values = [], 0
    for number, episode in enumerate(episodes):
        checked.append(_checked(episode, spec, f"{source}, episode {number}"))
        values += checked[-1]["observations"].size + checked[-1]["actions"].size
        if values > MAX_VALUES or number >= MAX_EPISODES:
            raise InputError(
                f"{source}: holds more than the limit of {MAX_VALUES:,} values or "
                f"{MAX_EPISODES:,} episodes. Take the first few with --demo_episodes."
            )
    if not checked:
        raise InputError(f"{source}: holds no episode. Make some with handspring record.")
    return checked


def join_episodes(episodes: list[Episode]) -> Demonstrations:
    def columns(episode: Episode) -> tuple[np.ndarray, ...]:
        observations, steps = episode["observations"], np.arange(len(episode["actions"]))
        following = observations[np.minimum(steps + 1, len(observations) - 1)]
        has_next, last = steps + 1 < len(observations), steps == steps[-1]
        ends = has_next, last & episode["terminated"], last
        return observations[steps], episode["actions"], following, *ends

    return Demonstrations(*map(np.concatenate, zip(*map(columns, episodes), strict=True)))


def _checked(episode: Any, spec: EnvSpec, place: str) -> Episode:
    if not (isinstance(episode, Mapping) and {"observations", "actions"} <= episode.keys()):
        raise InputError(f"{place}: must be a dict with observations and actions.")
    observations = episode["observations"]
    if spec.packing:
        observations = _packed(observations, spec.packing, place)
    elif isinstance(observations, Mapping):
        if not set(GOAL_PARTS) <= observations.keys():
            raise InputError(f"{place}: a dict of observations needs observation and desired_goal.")
        parts = [_table(observations[key], key, place) for key in GOAL_PARTS]
        if len(parts[0]) != len(parts[1]):
            raise InputError(f"{place}: needs one desired_goal for each observation.")
        observations = np.hstack(parts)
    if not spec.packing:
        observations = _table(observations, "observations", place)
    actions = _table(episode["actions"], "actions", place)
    widths = {
        "observations": spec.packing.row_size if spec.packing else spec.input_size,
        "actions": len(spec.choices) or (1 if spec.discrete else spec.action_size),
    }
    for (key, width), table in zip(widths.items(), (observations, actions), strict=True):
        if table.shape[1] != width:
            raise InputError(
                f"{place}: its {key} have {table.shape[1]} values, and this environment's have "
                f"{width}. Use demonstrations of the same environment."
            )
    if len(observations) - len(actions) not in (0, 1):
        raise InputError(
            f"{place}: has {len(observations)} observations and {len(actions)} actions. Give one "
            "observation for each action, and perhaps a final one."
        )
    if spec.discrete:
        highest = np.array(spec.choices or [spec.action_size]) - 1
        if (actions != np.clip(np.rint(actions), 0, highest)).any():
            limits = ", ".join(map(str, highest))
            raise InputError(f"{place}: actions must be whole numbers from 0 to {limits}.")
        actions = (actions if spec.choices else actions[:, 0]).astype(np.int64)
    else:  # as the environment applied them
        actions = np.clip(actions, spec.action_low, spec.action_high).astype(np.float32)
    terminated = isinstance(flag := episode.get("terminated"), (bool, np.bool_)) and bool(flag)
    return {"observations": observations, "actions": actions, "terminated": terminated}


def _packed(observations: Any, packing: Packing, place: str) -> np.ndarray:
    arrays = observations.values() if isinstance(observations, Mapping) else [observations]
    try:
        if not all(isinstance(values, np.ndarray) for values in arrays):
            raise ValueError("give them as NumPy arrays")
        return packing.pack(observations).reshape(-1, packing.row_size)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{place}: its observations do not fit the environment: {error}."
        ) from None


def _table(values: Any, key: str, place: str) -> np.ndarray:
    if isinstance(values, (list, tuple)):
        values = _from_lists(values)
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf" or not values.ndim:
        raise InputError(f"{place}: {key} must be an array of numbers, with one row for each step.")
    if not values.size:
        raise InputError(f"{place}: has no {key}. Remove that episode.")
    table = values.reshape(len(values), -1)
    if len(bad := np.argwhere(~(np.abs(table.astype(float)) < _MAX_MAGNITUDE))):
        step, column = bad[0]
        raise InputError(
            f"{place}, step {step}: {key} has {table[step, column]} in column {column}. Remove "
            "that episode, or record it again."
        )
    return table.astype(np.float32)


def _from_lists(rows: Any) -> np.ndarray | None:
    """A list of numbers or of rows as an array, or None if it is neither or is too large.

    The size is checked first, because a small pickle can name one long row many times.
    """
    sizes = [
        row.size
        if isinstance(row, np.ndarray)
        else len(row)
        if isinstance(row, (list, tuple))
        else 1
        for row in rows
    ]
    if sum(sizes) > MAX_VALUES:
        return None
    cells = (cell for row in rows if isinstance(row, (list, tuple)) for cell in row)
    if not all(isinstance(cell, (int, float, np.number)) for cell in cells):
        return None
    try:
        return np.array(rows)
    except ValueError:
        return None
