"""Acclaim's skeleton files (ASF), which AMC files animate."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import TypeVar

import numpy as np

from handspring.base.errors import InputError, suggest
from handspring.motion import rotations
from handspring.motion.formats.source_motion import MAX_BONES, MAX_DEPTH
from handspring.motion.formats.text import line_error, number_fault, quote

AnyPath = TypeVar("AnyPath", bound=PurePath)
SKELETON_SUFFIX = ".asf"
ROOT = "root"
CHANNELS = ("tx", "ty", "tz", "rx", "ry", "rz", "l")
"""Translations, rotations, and a change in the bone's length."""
_SEPARATORS = str.maketrans("()", "  ")


@dataclass
class Bone:
    name: str = ""
    parent: str | None = None
    direction: np.ndarray = field(default_factory=lambda: np.zeros(3))
    """In world axes, with the skeleton at rest."""
    length: float = 0.0
    axis_angles: np.ndarray = field(default_factory=lambda: np.zeros(3))
    """With `axis_order`, the rotation of the frame that the bone's channels are written in."""
    axis_order: str = "xyz"
    channels: list[str] = field(default_factory=list)


@dataclass
class Skeleton:
    source: str
    bones: list[Bone]
    """The root first, and parents before their children."""
    radians_per_unit: float

    def axes(self, bone: Bone) -> np.ndarray:
        turn = rotations.IDENTITY
        for axis in map("xyz".index, bone.axis_order):
            step = rotations.about(axis, bone.axis_angles[axis] * self.radians_per_unit)
            turn = rotations.multiply(step, turn)
        return turn


def find_skeleton(motion: AnyPath, neighbours: Iterable[AnyPath]) -> AnyPath | None:
    """Which of the files in an AMC file's folder holds its skeleton.

    For 16_04.amc that is 16_04.asf, or else 16.asf, or else the folder's only .asf file.
    """
    if motion.suffix.lower() != ".amc":
        return None
    skeletons = {
        path.stem.lower(): path
        for path in neighbours
        if path.suffix.lower() == SKELETON_SUFFIX and not path.name.startswith(".")
    }
    stem = motion.stem.lower()
    subject = stem.partition("_")[0]
    for name in (stem, stem.rpartition("_")[0], subject):
        if name in skeletons:
            return skeletons[name]
    # Another numbered subject's skeleton would fit the file, and give the wrong proportions.
    if len(skeletons) == 1 and not (subject.isdecimal() and next(iter(skeletons)).isdecimal()):
        return next(iter(skeletons.values()))
    return None


def lines_of(text: str) -> Iterator[tuple[int, list[str]]]:
    """The number and the words of each line that holds more than a comment, in lower case."""
    for number, line in enumerate(text.lower().translate(_SEPARATORS).split("\n"), start=1):
        if words := line.partition("#")[0].split():
            yield number, words


def parse_asf(text: str, source: str) -> Skeleton:
    return _Parser(source).parse(text)


class _Parser:
    def __init__(self, source: str) -> None:
        self.source, self.line = source, 1
        self.bones = {ROOT: Bone(ROOT)}
        self.open_bone: Bone | None = None
        self.keys: set[str] = set()
        self.radians_per_unit = np.pi / 180

    def parse(self, text: str) -> Skeleton:
        sections = {
            ":units": self._units,
            ":root": self._root,
            ":bonedata": self._bone_data,
            ":hierarchy": self._hierarchy,
        }
        section = ""
        for self.line, (key, *values) in lines_of(text):
            if key.startswith(":"):
                section = key
            elif section in sections:
                sections[section](key, values)
        if len(self.bones) == 1 or not self.bones[ROOT].channels:
            raise InputError(
                f"{self.source}: an ASF skeleton needs a :root section with an order, and bones "
                "under :bonedata. Export it again."
            )
        return Skeleton(self.source, self._parents_first(), self.radians_per_unit)

    def _units(self, key: str, values: list[str]) -> None:
        # The unit of length is the same in the motion, so retargeting's own scaling covers it.
        if key == "angle":
            if not values or values[0][:3] not in ("deg", "rad"):
                raise self._error("the angle unit must be deg or rad")
            self.radians_per_unit = np.pi / 180 if values[0].startswith("deg") else 1.0

    def _root(self, key: str, values: list[str]) -> None:
        root = self.bones[ROOT]
        if key == "order":
            root.channels = self._channels(values)
        elif key == "axis":
            root.axis_order = self._order(values)
        elif key == "orientation":
            root.axis_angles = self._numbers(values, 3)

    def _bone_data(self, key: str, values: list[str]) -> None:
        bone = self.open_bone
        if (bone is None) != (key == "begin"):
            raise self._error(f"expected {'end' if bone else 'begin'}, found {quote(key)}")
        self.keys.add(key)
        if bone is None:
            self.open_bone, self.keys = Bone(), set()
        elif key == "name":
            bone.name = " ".join(values)[:200]
        elif key == "direction":
            bone.direction = self._numbers(values, 3)
        elif key == "length":
            (bone.length,) = self._numbers(values, 1)
        elif key == "axis":
            bone.axis_angles = self._numbers(values[:3], 3)
            bone.axis_order = self._order(values[3:])
        elif key == "dof":
            bone.channels = self._channels(values)
        elif key == "end":
            self._close(bone)

    def _close(self, bone: Bone) -> None:
        if missing := sorted({"name", "direction", "length", "axis"} - self.keys):
            raise self._error(f"the bone that ends here has no {missing[0]}. Add it")
        if bone.name in self.bones:
            raise self._error(f"a second bone is called {quote(bone.name)}. Rename one")
        if len(self.bones) == MAX_BONES:
            raise self._error(f"more bones than the limit of {MAX_BONES}. Export the body alone")
        self.bones[bone.name], self.open_bone = bone, None

    def _hierarchy(self, parent: str, children: list[str]) -> None:
        if parent in ("begin", "end") and not children:
            return
        for name in (parent, *children):
            if name not in self.bones:
                raise self._error(f"there is no bone {quote(name)}. {suggest(name, self.bones)}")
        for name in children:
            if name == ROOT or self.bones[name].parent is not None:
                raise self._error(f"{name} cannot hang from {parent} too. Give it one place")
            self.bones[name].parent = parent

    def _parents_first(self) -> list[Bone]:
        ordered, level = [], [self.bones[ROOT]]
        for _ in range(MAX_DEPTH):
            ordered += level
            names = {bone.name for bone in level}
            level = [bone for bone in self.bones.values() if bone.parent in names]
        if level:
            raise self._error(f"nested deeper than the limit of {MAX_DEPTH}. Export the body alone")
        if loose := sorted(self.bones.keys() - {bone.name for bone in ordered}):
            raise self._error(f"{loose[0]} does not hang from the root. Add it to :hierarchy")
        return ordered

    def _channels(self, words: list[str]) -> list[str]:
        for index, word in enumerate(words):
            if word not in CHANNELS or word in words[:index]:
                choices = ", ".join(CHANNELS)
                raise self._error(f"expected each of {choices} at most once, found {quote(word)}")
        return words

    def _order(self, words: list[str]) -> str:
        if sorted(order := "".join(words)) != ["x", "y", "z"]:
            raise self._error("expected an order of rotations, such as XYZ, to end the line")
        return order

    def _numbers(self, words: list[str], count: int) -> np.ndarray:
        if fault := number_fault(words):
            raise self._error(fault)
        if len(words) != count:
            raise self._error(f"expected {count} numbers, found {len(words)}. Mend the line")
        return np.array(words, dtype=float)

    def _error(self, problem: str) -> InputError:
        return line_error(self.source, self.line, problem)
