"""Saves and restores the arrays that each part of a scene names in its `saved` attribute."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from handspring.base.errors import log

Arrays = dict[str, np.ndarray]


def save_parts(parts: Mapping[str, Any]) -> dict[str, Arrays]:
    return {
        name: {key: np.array(getattr(part, key)) for key in part.saved}
        for name, part in parts.items()
        if part.saved
    }


def restore_parts(parts: Mapping[str, Any], state: dict[str, Arrays]) -> None:
    for name, part in parts.items():
        for key in part.saved:
            if key in state.get(name, {}):
                setattr(part, key, state[name][key].copy())
            else:  # a user has added it to their term since
                log.warning(f"The checkpoint has no {key} for {name}, so that starts afresh.")


def copy_rows(parts: Mapping[str, Any], state: dict[str, Arrays], sources: np.ndarray) -> None:
    """Makes each character in `state` a copy of the one that `sources` [N] names."""
    for name, arrays in state.items():
        saved = parts[name].saved
        for key, axis in (saved if isinstance(saved, Mapping) else dict.fromkeys(saved, 0)).items():
            if axis is not None:
                arrays[key] = arrays[key].take(sources, axis)
