"""One motion file, on disk or in an archive. A capture is retargeted once, and then cached."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from handspring.base import cache
from handspring.base.errors import InputError, log
from handspring.motion import formats
from handspring.motion.characters.character import Character, character_key
from handspring.motion.clips.clip import Clip
from handspring.motion.retarget.options import ImportOptions


def options_key(options: ImportOptions) -> str:
    """A hash of the options, and of the files that they name."""
    values = vars(options).values()
    return cache.key_of(*(cache.file_key(v) if isinstance(v, Path) else v for v in values))


@dataclass(frozen=True)
class ClipFile:
    name: str
    """In a folder, a glob or an archive, this is the path from there on."""
    place: str
    """Where the user would look for it."""
    key: Callable[[], str]
    """A hash of its content, and of any file that it needs beside it."""
    path: Callable[[], Path]
    """Where to read it. An archive is unpacked only when this is first called."""

    def read(
        self, character: Character, options: ImportOptions, alone: bool = False, warn: bool = True
    ) -> Clip:
        """Logs what was detected in a capture that is read `alone`, and its oddities if `warn`."""
        if Path(self.name).suffix.lower() not in formats.CAPTURE_SUFFIXES:
            with self._opened() as path:
                if not formats.is_capture(path):
                    clip = formats.read_clip(path, character, options.motion_fps)
                    return replace(clip, name=self.name)
        kept = self._retargeted(character, options)
        report, warnings, rate = json.loads(kept["notes"].item())
        if alone:
            log.info("%s: %s.", self.place, "; ".join(map(" ".join, report.items())))
        for warning in warnings if warn else []:
            log.warning("%s: %s", self.place, warning)
        loop, turns = map(bool, kept["loop"])
        return Clip(
            self.name, kept["times"], kept["qpos"], loop, carry_heading=turns, source_fps=rate
        )

    def _retargeted(self, character: Character, options: ImportOptions) -> dict[str, np.ndarray]:
        key = cache.key_of(self.key(), character_key(character), options_key(options))
        if (kept := cache.recall_arrays("clips", key)) is None:
            from handspring.motion.retarget import importer  # only some runs need so much code

            with self._opened() as path:
                clip, report, warnings = importer.import_capture(path, character, options)
            notes = json.dumps([report, warnings, float(clip.source_fps)])
            loop = np.array([clip.loop, clip.carry_heading])
            kept = {"times": clip.times, "qpos": clip.qpos, "notes": np.array(notes), "loop": loop}
            cache.remember_arrays("clips", key, kept)
        return kept

    @contextmanager
    def _opened(self) -> Iterator[Path]:
        """Messages name the file as the user knows it, and not a copy that was unpacked."""
        path = self.path()
        try:
            yield path
        except InputError as error:
            unpacked, known = (t.removesuffix(self.name) for t in (path.as_posix(), self.place))
            raise type(error)(str(error).replace(unpacked, known)) from None
