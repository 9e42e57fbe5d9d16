"""Acclaim's motion files (AMC), the format of CMU's motion capture database."""

from array import array
from pathlib import Path

import numpy as np

from handspring.base.errors import InputError
from handspring.base.files import MAX_CONFIG_BYTES, read_text
from handspring.motion import rotations
from handspring.motion.formats.acclaim.asf import (
    CHANNELS,
    Skeleton,
    find_skeleton,
    lines_of,
    parse_asf,
)
from handspring.motion.formats.deepmimic import MAX_FRAMES
from handspring.motion.formats.source_motion import (
    END,
    MAX_BONE_FRAMES,
    Poses,
    SourceMotion,
    unposed,
)
from handspring.motion.formats.text import MAX_BYTES, line_error, number_fault, quote, reading

# Few files state their rate, and this is that of nearly all of CMU's.
_USUAL_FPS = 120.0
_RADIANS_PER_UNIT = {":degrees": np.pi / 180, ":radians": 1.0}


def read(path: Path) -> SourceMotion:
    if (found := find_skeleton(path, path.parent.iterdir())) is None:
        raise InputError(
            f"{path}: an AMC file needs its skeleton. Put the .asf file in the same folder, and "
            f"call it {path.stem.partition('_')[0]}.asf."
        )
    skeleton = parse_asf(read_text(found, MAX_CONFIG_BYTES), str(found))
    return parse_amc(read_text(path, MAX_BYTES), skeleton, str(path))


def parse_amc(text: str, skeleton: Skeleton, source: str) -> SourceMotion:
    return _Parser(skeleton, source).parse(text)


class _Parser:
    def __init__(self, skeleton: Skeleton, source: str) -> None:
        self.skeleton, self.source, self.line = skeleton, source, 1
        self.widths = {bone.name: len(bone.channels) for bone in skeleton.bones if bone.channels}
        self.values = {name: array("d") for name in self.widths}
        self.frames, self.frame_number = 0, 0
        self.awaited: set[str] = set()
        """The bones that the current frame has yet to list."""
        self.fps, self.radians_per_unit = np.nan, skeleton.radians_per_unit

    def parse(self, text: str) -> SourceMotion:
        lines = reading(lines_of(text), self.source, text.count("\n"), "line")
        for self.line, (key, *words) in lines:
            if key in self.awaited:
                self._bone(key, words)
            elif key.startswith(":"):
                self._keyword(key, words)
            elif key.isdecimal() and len(key) < 10 and not words:
                self._begin_frame(int(key))
            elif not self.frames:
                raise self._error(f"expected a frame's number, found {quote(key)}. Mend the line")
            elif key in self.widths:
                raise self._error(f"{key} appears twice in frame {self.frame_number}. Keep one")
            elif words or all(bone.name != key for bone in self.skeleton.bones):
                raise self._error(
                    f"{self.skeleton.source} has no moving bone {quote(key)}. Use the skeleton "
                    "that this motion was captured with"
                )
        self._end_frame()
        if not self.frames:
            raise self._error("the file has no frames. Export it again")
        return self._motion()

    def _keyword(self, key: str, words: list[str]) -> None:
        self.radians_per_unit = _RADIANS_PER_UNIT.get(key, self.radians_per_unit)
        if key == ":samples-per-second":
            if len(words) != 1 or number_fault(words) or float(words[0]) <= 0:
                raise self._error("SAMPLES-PER-SECOND must be followed by one number above 0")
            self.fps = float(words[0])

    def _begin_frame(self, number: int) -> None:
        self._end_frame()
        if self.frames and number != self.frame_number + 1:
            raise self._error(
                f"frame {number} follows frame {self.frame_number}. Number the frames in order, "
                "or split the file here"
            )
        self.frames, self.frame_number, self.awaited = self.frames + 1, number, set(self.widths)
        if self.frames > min(MAX_FRAMES, MAX_BONE_FRAMES // len(self.skeleton.bones)):
            raise self._error(
                f"passes the limit of {MAX_FRAMES:,} frames, or of {MAX_BONE_FRAMES:,} frames "
                "times bones. Split the file"
            )

    def _end_frame(self) -> None:
        if self.awaited:
            raise self._error(
                f"frame {self.frame_number} has no line for {min(self.awaited)}. Export the file "
                "again, or remove that frame if it is the last"
            )

    def _bone(self, name: str, words: list[str]) -> None:
        if fault := number_fault(words):
            raise self._error(fault)
        if len(words) != self.widths[name]:
            raise self._error(
                f"{name} has {len(words)} values, but {self.widths[name]} channels in "
                f"{self.skeleton.source}. Mend the line, or use the motion's own skeleton"
            )
        self.values[name].extend(map(float, words))
        self.awaited.remove(name)

    def _motion(self) -> SourceMotion:
        bones = self.skeleton.bones
        carriers = {bone.parent for bone in bones}
        tips = [index for index, bone in enumerate(bones) if bone.name not in carriers]
        names = [bone.name for bone in bones] + [bones[tip].name + END for tip in tips]
        parents = [-1, *(names.index(str(bone.parent)) for bone in bones[1:]), *tips]
        # A bone starts where its parent ends.
        offsets = np.array([bones[p].direction * bones[p].length * (p >= 0) for p in parents])

        shifts, turns = unposed(self.frames, offsets)
        for index, bone in enumerate(bones):
            if not bone.channels:
                continue
            axes, turn = self.skeleton.axes(bone), rotations.IDENTITY
            columns = np.reshape(self.values[bone.name], (self.frames, -1)).T
            for channel, column in zip(map(CHANNELS.index, bone.channels), columns, strict=True):
                if channel < 3:
                    along = np.eye(3)[channel]
                    along = rotations.rotate(axes, along) if index else along
                    shifts[:, index] += np.outer(column, along)
                elif channel < 6:
                    step = rotations.about(channel - 3, column * self.radians_per_unit)
                    turn = rotations.multiply(step, turn)
                else:
                    shifts[:, np.equal(parents, index)] += np.outer(column, bone.direction)[:, None]
            turns[:, index] = rotations.multiply(
                rotations.multiply(axes, turn), rotations.inverse(axes)
            )
        rest, poses = Poses.from_offsets(parents, offsets), Poses.from_local(parents, shifts, turns)
        return SourceMotion(
            self.source, names, parents, rest, poses, 1 / self.fps, assumed_fps=_USUAL_FPS
        )

    def _error(self, problem: str) -> InputError:
        return line_error(self.source, self.line, problem)
