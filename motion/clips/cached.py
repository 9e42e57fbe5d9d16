"""The clips of a large library, which stay on disk and are memory-mapped.

A library is a folder of the cache, named by the hash of its `index.json`. That file describes the
clips, and `frames.bin` holds their times and poses. For each character there is also a table,
with a summary of it.
"""

import hashlib
import json
import re
import shutil
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np

from handspring.base import cache
from handspring.base.errors import InputError
from handspring.base.progress import progress
from handspring.motion.characters.character import Character, character_key
from handspring.motion.clips.clip import Clip
from handspring.motion.clips.table import Summary, mean_pose, tabulate
from handspring.motion.measures.check import serious_findings

_KIND, _INDEX, _FRAMES = "libraries", "index.json", "frames.bin"
_FRAME_TYPE, _TABLE_TYPE = np.dtype("<f8"), np.dtype("<f4")
_SETTINGS = [key.name for key in fields(Clip) if key.name not in ("times", "qpos", "source_fps")]


class Tables(NamedTuple):
    """All that a launch would otherwise have to work out from every pose."""

    table: np.ndarray
    summary: Summary
    mean_pose: np.ndarray
    warnings: list[str]


class CachedClips(Sequence[Clip]):
    """Opens its files on first use, and is pickled as its hash alone."""

    def __init__(self, sha256: str, source: str) -> None:
        if not re.fullmatch("[0-9a-f]{64}", sha256):
            raise InputError(f"{source}: {sha256[:70]!r} is not the hash of a motion library.")
        self.sha256, self.source = sha256, source

    def __reduce__(self) -> tuple[Any, ...]:
        return CachedClips, (self.sha256, self.source)

    @classmethod
    def write(cls, clips: Iterable[Clip], source: str) -> "CachedClips":
        """Puts `clips` in the cache, with only one of them in memory at a time."""
        draft = cache.cache_folder() / _KIND / f".{uuid.uuid4().hex}.partial"
        try:
            records = []
            with cache.new_entry(draft / _FRAMES) as file:
                for clip in clips:
                    file.write(np.c_[clip.times, clip.qpos].astype(_FRAME_TYPE).tobytes())
                    record = {"frames": len(clip.times), "sha256": clip.digest()}
                    records.append(record | {key: getattr(clip, key) for key in _SETTINGS})
            index = json.dumps({"nq": clip.qpos.shape[1], "clips": records}).encode()
            written = cls(hashlib.sha256(index).hexdigest(), source)
            with cache.new_entry(written._folder / _INDEX) as file:
                file.write(index)
            (draft / _FRAMES).replace(written._folder / _FRAMES)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return written

    def __len__(self) -> int:
        return len(self.records)

    @overload
    def __getitem__(self, index: int) -> Clip: ...
    @overload
    def __getitem__(self, index: slice) -> list[Clip]: ...
    def __getitem__(self, index: int | slice) -> Clip | list[Clip]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        record, (_, frames, ends) = self.records[index], self._opened
        own = frames[ends[index] - record["frames"] : ends[index]]
        settings = {key: record[key] for key in _SETTINGS if key in record}
        return Clip(times=own[:, 0], qpos=own[:, 1:], **settings)

    @property
    def records(self) -> list[dict[str, Any]]:
        """Each clip's name, weight and other settings, and the hash of its poses."""
        return self._opened[0]

    @property
    def seconds(self) -> float:
        _, frames, ends = self._opened
        return float(frames[ends - 1, 0].sum())

    def is_present(self) -> bool:
        try:
            return bool(self.records)
        except InputError:
            return False

    def tables(self, character: Character) -> Tables:
        """They are worked out the first time that this character asks, and then kept."""
        key = character_key(character)
        kind, path = f"{_KIND}/{self.sha256}", self._folder / f"{key}.bin"
        kept = cache.recall_arrays(kind, key)
        if kept is None or not path.is_file() or path.stat().st_size != kept["bytes"]:
            kept = self._tabulate(character, path)
            cache.remember_arrays(kind, key, kept)
        summary = Summary(*(kept[name] for name in Summary._fields))
        return Tables(_map_table(path, summary), summary, kept["mean"], kept["warnings"].tolist())

    def _tabulate(self, character: Character, path: Path) -> dict[str, Any]:
        summaries, warnings = [], []
        clips = progress(self, f"Preparing {self.source}", unit="clip")
        with cache.new_entry(path) as file:
            for clip in clips:
                rows, summary = tabulate(clip, character)
                file.write(rows.astype(_TABLE_TYPE).tobytes())
                summaries.append(summary)
                warnings += serious_findings(clip, character)
        summary = Summary.join(summaries)
        table = _map_table(path, summary)
        mean = mean_pose(table, summary, character)
        extras = {"mean": mean, "warnings": np.array(warnings, dtype=str), "bytes": table.nbytes}
        return summary._asdict() | extras

    @property
    def _folder(self) -> Path:
        return cache.cache_folder() / _KIND / self.sha256

    @cached_property
    def _opened(self) -> tuple[list[dict[str, Any]], np.ndarray, np.ndarray]:
        """The records, all the frames, and where each clip's frames end."""
        try:
            index = json.loads((self._folder / _INDEX).read_bytes())
            ends = np.cumsum([record["frames"] for record in index["clips"]])
            shape = ends[-1], 1 + index["nq"]
            frames = np.memmap(self._folder / _FRAMES, _FRAME_TYPE, "r", shape=shape)
        except (OSError, ValueError):
            raise InputError(
                f"The motion library {self.source} ({self.sha256[:12]}) is too large to travel "
                f"with a checkpoint or a job, and the cache {cache.cache_folder()} does not have "
                "it. Name its files, or other clips, with --motion_file. If a job spans several "
                f"hosts, set the environment variable {cache.VARIABLE} to a folder that they share."
            ) from None
        return index["clips"], np.asarray(frames), ends


def _map_table(path: Path, summary: Summary) -> np.ndarray:
    # As a plain array, which is quicker to index than a memmap.
    return np.asarray(np.memmap(path, _TABLE_TYPE, "r")).reshape(np.sum(summary.steps + 1), -1)
