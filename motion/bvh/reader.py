"""A strict BVH parser, in one pass."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from handspring.motion.bvh.capture import CHANNELS, Capture
from handspring.motion.clip_file import MAX_FRAMES
from handspring.motion.errors import InputError, suggest
from handspring.motion.files import read_text

MAX_BYTES = 128 * 2**20
MAX_BONES = 1024
MAX_DEPTH = 64
MAX_BONE_FRAMES = 10_000_000
_MAX_MAGNITUDE = 1e9

_COMMENT = re.compile(r"(?<!\S)(?:#|//).*")
_LINE = re.compile(r".*\n?")
_WORD = re.compile(r"[{}]|[^\s{}]+")
_NAME = re.compile(r"[^{}\n]*")
_LABEL_END = re.compile(r"(?i)\b(frames|time)[ \t]*+:")
_CHANNEL_INDEX = {name.lower(): index for index, name in enumerate(CHANNELS)}


def read_bvh(path: Path) -> Capture:
    return parse_bvh(read_text(path, MAX_BYTES), str(path))


def parse_bvh(text: str, source: str) -> Capture:
    return _Parser(text, source).parse()


class _Parser:
    def __init__(self, text: str, source: str) -> None:
        self.text = _LABEL_END.sub(r"\1 ", _COMMENT.sub("", text))
        self.source = source
        self.position = 0
        self.names: list[str] = []
        self.parents: list[int] = []
        self.offsets: list[list[float]] = []
        self.channels: list[list[int]] = []

    def parse(self) -> Capture:
        self._expect("HIERARCHY")
        self._expect("ROOT")
        self._bone(self._name(), parent=-1, depth=1)
        if self._expect("MOTION", "ROOT") == "ROOT":
            raise self._error("a second ROOT. Export one skeleton per file")
        if not any(self.channels):
            raise self._error("no bone has CHANNELS. Export the animation with the skeleton")
        self._expect("Frames")
        frames = self._count("the number of frames", 1, MAX_FRAMES)
        if frames * len(self.names) > MAX_BONE_FRAMES:
            raise self._error(
                f"frames times bones passes the limit of {MAX_BONE_FRAMES:,}. Split the file"
            )
        self._expect("Frame")
        self._expect("Time")
        frame_time = self._number(self._word())
        if frame_time <= 0:
            raise self._error("Frame Time must be above 0: the seconds from one frame to the next")
        values = self._frames(frames, sum(map(len, self.channels)))
        offsets = np.array(self.offsets)
        return Capture(
            self.source, self.names, self.parents, offsets, self.channels, values, frame_time
        )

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
                self._bone(f"{name}.End", bone, depth + 1, is_end=True)
            word = self._expect("JOINT", "End", "}")

    def _channels(self, channels: list[int]) -> None:
        for _ in range(self._count("the number of channels", 0, len(CHANNELS))):
            word = self._word()
            if word.lower() not in _CHANNEL_INDEX:
                raise self._error(
                    f"expected a channel, found {_quote(word)}. Check the count after CHANNELS. "
                    + suggest(word, CHANNELS)
                )
            if _CHANNEL_INDEX[word.lower()] in channels:
                raise self._error(f"the channel {word} appears twice. Keep one")
            channels.append(_CHANNEL_INDEX[word.lower()])

    def _frames(self, count: int, width: int) -> np.ndarray:
        rows: list[np.ndarray] = []
        for words in self._rows(width):
            if len(rows) == count:
                raise self._error(f"more frames than the {count} after Frames. Mend that number")
            try:
                row = np.array(words[:width], dtype=float)
            except ValueError:
                row = None
            if row is None or not np.abs(row).max() < _MAX_MAGNITUDE:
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
        raise self._error(f"expected {' or '.join(keywords)}, found {_quote(word)}. {fix}")

    def _number(self, word: str) -> float:
        try:
            if abs(value := float(word)) < _MAX_MAGNITUDE:
                return value
        except ValueError:
            pass
        fix = "Write decimal points, and spaces between numbers" if "," in word else "Mend it"
        raise self._error(
            f"expected a finite number under {_MAX_MAGNITUDE:.0e}, found {_quote(word)}. {fix}"
        )

    def _count(self, what: str, low: int, high: int) -> int:
        word = self._word()
        value = self._number(word)
        if not (low <= value <= high and value.is_integer()):
            raise self._error(f"{what} must be a whole number, {low} to {high:,}, not {word[:30]}")
        return int(value)

    def _error(self, problem: str) -> InputError:
        line = self.text.count("\n", 0, self.position) + 1
        return InputError(
            f"{self.source}, line {line}: {problem}" + "." * (problem[-1] not in ".?")
        )


def _quote(word: str) -> str:
    return repr(word[:30]) if word else "the end of the file"
