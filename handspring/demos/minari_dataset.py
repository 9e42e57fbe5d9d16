"""Demonstrations from a local Minari dataset."""

import importlib.util
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from handspring.demos.episodes import Episode
from handspring.motion.errors import InputError
from handspring.motion.files import read_json

_METADATA = "metadata.json"


def find_minari(name: str, folders: Sequence[Path]) -> Path | None:
    """The `data` folder of the dataset with this id, or of which this names any part."""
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
    # Without them, Minari would import and run whatever environment the dataset names.
    if not {"observation_space", "action_space"} <= read_json(data / _METADATA).keys():
        raise InputError(
            f"{data / _METADATA}: lacks observation_space or action_space. Save the dataset again "
            "with a current Minari."
        )
    import minari

    try:
        for episode in minari.MinariDataset(data).iterate_episodes():
            steps = {"observations": episode.observations, "actions": episode.actions}
            yield steps | {"terminated": bool(episode.terminations[-1:].any())}
    except (OSError, KeyError, ValueError, AssertionError, TypeError, ImportError) as error:
        raise InputError(
            f"{data}: Minari cannot read it ({str(error)[:120]}). Get a fresh copy."
        ) from None
