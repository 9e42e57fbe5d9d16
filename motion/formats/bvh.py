"""BVH files: a tree of bones, and then a row of channel values for each frame."""

import itertools
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from handspring.base.errors import InputError, suggest
from handspring.base.files import read_text
from handspring.motion import rotations
from handspring.motion.formats.animations import one_of
from handspring.motion.formats.deepmimic import MAX_FRAMES
from handspring.motion.formats.source_motion import (
    END,
    MAX_BONES,
    MAX_DEPTH,
    Channels,
    Performer,
    Poses,
    SourceMotion,
    check_length,
    unposed,
)
from handspring.motion.formats.text import (
    MAX_BYTES,
    MAX_MAGNITUDE,
    line_error,
    number_fault,
    quote,
    reading,
)

CHANNELS = ("Xposition", "Yposition", "Zposition", "Xrotation", "Yrotation", "Zrotation")

_COMMENT = re.compile(r"(?<!\S)(?:#|//).*")
_LINE = re.compile(r".*\n?")
_WORD = re.compile(r"[{}]|[^\s{}:]+")
_NAME = re.compile(r"[^{}\n]*")
_CHANNEL_INDEX = {name.lower(): index for index, name in enumerate(CHANNELS)}


def read(path: Path) -> SourceMotion:
    return parse_bvh(read_text(path, MAX_BYTES), str(path))


def parse_bvh(text: str, source: str) -> SourceMotion:
    return _Parser(text, source).parse()


class _Parser:
    def __init__(self, text: str, source: str) -> None:
        self.text = _COMMENT.sub("", text) if "#" in text or "//" in text else text
        self.source = source
        self.position = 0
        self.names: list[str] = []
        self.parents: list[int] = []
        self.offsets: list[list[float]] = []
        self.channels: list[list[int]] = []

    def parse(self) -> SourceMotion:
        self._expect("HIERARCHY")
        self._expect("ROOT")
        self._bone(self._name(), parent=-1, depth=1)
        while self._expect("MOTION", "ROOT") == "ROOT":
            self._bone(self._name(), parent=-1, depth=1)
        if not any(self.channels):
            raise self._error("no bone has CHANNELS. Export the animation with the skeleton")
        self._expect("Frames")
        stated = self._count("the number of frames", 0, MAX_FRAMES)
        check_length(self.source, stated, len(self.names))
        self._expect("Frame")
        self._expect("Time")
        frame_time = self._number(self._word())
        if frame_time <= 0:
            raise self._error("Frame Time must be above 0: the seconds from one frame to the next")
        values = self._frames(stated, sum(map(len, self.channels)))
        # Some exporters, such as Rokoko's, write the last frame's index in place of the count.
        miscount = f"says Frames: {stated}, but has {len(values)} rows. All of them are used."
        warnings = (miscount,) if len(values) > stated else ()
        roots = [bone for bone, parent in enumerate(self.parents) if parent < 0]
        performers = [
            Performer(
                self.names[a], partial(self._motion, slice(a, b), values, frame_time, warnings)
            )
            for a, b in itertools.pairwise([*roots, len(self.names)])
        ]
        return one_of(performers, 0)

    def _motion(
        self, bones: slice, values: np.ndarray, frame_time: float, warnings: tuple[str, ...]
    ) -> SourceMotion:
        """Of the `bones` of one ROOT."""
        parents = [max(parent - bones.start, -1) for parent in self.parents[bones]]
        origins = np.zeros((len(parents), 3))
        shifts, turns = unposed(len(values), origins)
        columns = iter(values.T[sum(map(len, self.channels[: bones.start])) :])
        for bone, channels in enumerate(self.channels[bones]):
            for channel in channels:
                if channel < 3:
                    shifts[:, bone, channel] = next(columns)
                else:
                    step = rotations.about(channel - 3, np.radians(next(columns)))
                    turns[:, bone] = rotations.multiply(turns[:, bone], step)
            origins[bone] = self._fixed_offset(bones.start + bone, shifts[:, bone])
            shifts[:, bone] += origins[bone]
        return SourceMotion(
            self.source,
            self.names[bones],
            parents,
            Poses.from_offsets(parents, np.array(self.offsets[bones])),
            Poses.from_local(parents, shifts, turns),
            frame_time,
            warnings,
            channels=Channels(self.channels[bones], origins),
        )

    def _fixed_offset(self, bone: int, shift: np.ndarray) -> np.ndarray:
        """Position channels replace the OFFSET, except from exporters that leave them near 0."""
        offset = np.array(self.offsets[bone])
        unmoved = offset * [axis not in self.channels[bone] for axis in range(3)]
        is_relative = np.median(rotations.length(shift)) < rotations.length(offset - unmoved) / 10
        return offset if is_relative else unmoved

    def _bone(self, name: str, parent: int, depth: int, is_end: bool = False) -> None:
        if len(self.names) == MAX_BONES:
            raise self._error(f"more bones than the limit of {MAX_BONES}. Export the body alone")
        if depth > MAX_DEPTH:
            raise self._error(f"nested deeper than the limit of {MAX_DEPTH}. Export the body alone")
        bone = len(self.names)
        self.names.append(name)
        self.parents.append(parent)
        self.channels.append([])
        self._expect("{")
        self._expect("OFFSET")
        self.offsets.append([self._number(self._word()) for _ in range(3)])
        word = self._expect("}") if is_end else self._expect("CHANNELS", "JOINT", "End", "}")
        while word != "}":
            if word == "CHANNELS":
                self._channels(self.channels[bone])
            elif word == "JOINT":
                self._bone(self._name(), bone, depth + 1)
            else:
                self._name()  # "Site", or whatever the exporter calls it
                self._bone(name + END, bone, depth + 1, is_end=True)
            word = self._expect("JOINT", "End", "}")

    def _channels(self, channels: list[int]) -> None:
        for _ in range(self._count("the number of channels", 0, len(CHANNELS))):
            word = self._word()
            if word.lower() not in _CHANNEL_INDEX:
                raise self._error(
                    f"expected a channel, found {quote(word)}. Check the count after CHANNELS. "
                    + suggest(word, CHANNELS)
                )
            if _CHANNEL_INDEX[word.lower()] in channels:
                raise self._error(f"the channel {word} appears twice. Keep one")
            channels.append(_CHANNEL_INDEX[word.lower()])

    def _frames(self, count: int, width: int) -> np.ndarray:
        rows: list[np.ndarray] = []
        for words in reading(self._rows(width), self.source, count, "frame"):
            check_length(self.source, len(rows) + 1, len(self.names))
            try:
                row = np.array(words[:width], dtype=float)
            except ValueError:
                row = None
            if row is None or not np.abs(row).max() < MAX_MAGNITUDE:
                row = np.array([self._number(word) for word in words[:width]])
            if len(words) != width:
                raise self._error(
                    f"frame {len(rows)} has {'too many' if words[width:] else len(words)} values, "
                    f"but the bones have {width} channels. Write one whole frame on each line"
                )
            rows.append(row)
        if len(rows) < count:
            raise self._error(
                f"the file ends after {len(rows)} of its {count} frames. Export it again, or mend "
                "the number after Frames"
            )
        if not rows:
            raise self._error("the file has no frames. Export the animation with the skeleton")
        return np.array(rows)

    def _rows(self, width: int) -> Iterator[list[str]]:
        for line in _LINE.finditer(self.text, self.position):
            if words := line[0].split(maxsplit=width):
                self.position = line.start()
                yield words

    def _word(self) -> str:
        match = _WORD.search(self.text, self.position)
        if match is None:
            return ""
        self.position = match.end()
        return match[0]

    def _name(self) -> str:
        """The rest of the line, as names may hold spaces."""
        match = _NAME.match(self.text, self.position)
        assert match is not None
        self.position = match.end()
        return match[0].strip().strip('"')[:200]

    def _expect(self, *keywords: str) -> str:
        word = self._word()
        for keyword in keywords:
            if word.lower() == keyword.lower():
                return keyword
        fix = "Mend the line, or export the file again as BVH"
        raise self._error(f"expected {' or '.join(keywords)}, found {quote(word)}. {fix}")

    def _number(self, word: str) -> float:
        if fault := number_fault([word]):
            raise self._error(fault)
        return float(word)

    def _count(self, what: str, low: int, high: int) -> int:
        word = self._word()
        value = self._number(word)
        if not (low <= value <= high and value.is_integer()):
            raise self._error(f"{what} must be a whole number, {low} to {high:,}, not {word[:30]}")
        return int(value)

    def _error(self, problem: str) -> InputError:
        return line_error(self.source, self.text.count("\n", 0, self.position) + 1, problem)
