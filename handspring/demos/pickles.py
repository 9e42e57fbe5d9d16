"""mjrl's demonstrations: a pickled list of episodes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from handspring.base.errors import InputError
from handspring.base.files import MAX_DATA_BYTES, read_bytes
from handspring.base.pickles import ArrayNote, array_of, unpickle
from handspring.demos.episodes import GOAL_PARTS, Episode

_SUFFIXES = (".pkl", ".pickle", ".p")
_REMEDY = "Save its observations and actions as a .npz."


def read_pickle(path: Path) -> Iterator[Episode]:
    if path.stat().st_size > MAX_DATA_BYTES:
        raise InputError(f"{path}: is over the limit of {MAX_DATA_BYTES // 2**20} MB. Split it.")
    try:
        episodes = unpickle(read_bytes(path), str(path), _REMEDY)
        if not isinstance(episodes, (list, tuple)):
            raise InputError(f"{path}: must hold a list of episodes, each of which is a dict.")
        for episode in episodes:
            keys = ("observations", "actions", "terminated")
            is_dict = isinstance(episode, dict)
            yield (
                {key: _real(episode[key], 2) for key in keys if key in episode}
                if is_dict
                else episode
            )
    except InputError:
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        if path.suffix.lower() in _SUFFIXES:
            problem = f"is damaged, or not a pickle of arrays ({str(error)[:80]}). Get a fresh copy"
        else:
            problem = (
                "is in no format that is read. Demonstrations are a NumPy archive (.npz), a "
                "pickled list of episodes, or a Minari dataset's folder"
            )
        raise InputError(f"{path}: {problem}.") from None


def _real(value: Any, depth: int) -> Any:
    """`value` with arrays in place of notes, as far down as a dict or list of arrays."""
    if isinstance(value, dict) and depth:
        return {key: _real(value[key], depth - 1) for key in GOAL_PARTS if key in value}
    if isinstance(value, (list, tuple)) and value and isinstance(value[0], ArrayNote):
        return [_real(item, 0) for item in value]
    return array_of(value) if isinstance(value, ArrayNote) else value
