"""A seeded course of slopes, stairs, rough ground and gaps, which runs along +X.

It is made of boxes, so that steps and gaps have upright sides, which a height field cannot have.
"""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from handspring.envs.terrain.ground import EDGE, STRIDE
from handspring.envs.terrain.keys import FLAT, TerrainKeys
from handspring.motion import rotations

_LOWEST, _HIGHEST = 1.0, 2.0  # a feature leads back between these, so that gaps are always deep
_FIRST_LANDING, _EASIEST, _EASING_LENGTH = 3.0, 0.1, 30.0
_LEVEL_SPACING = 0.05
_COLORS = {
    FLAT: (0.74, 0.77, 0.82),
    "slopes": (0.62, 0.75, 0.62),
    "stairs": (0.86, 0.74, 0.58),
    "rough": (0.72, 0.66, 0.62),
    "gaps": (0.62, 0.7, 0.84),
}
_SHADES = (1.0, 0.85)  # in turn, or steps would look like one surface from above


class Piece(NamedTuple):
    """A stretch of the course whose top is one plane."""

    length: float
    first: float
    """The heights of its two ends. Over a gap, they are those of the ground beside it."""
    last: float
    kind: str
    solid: bool = True


class Course:
    """Features drawn from `--terrain`, with a flat landing between each two.

    A course for training begins gently, for the curriculum. One that is `held_out` has another
    layout, and is at full difficulty throughout.
    """

    def __init__(self, keys: TerrainKeys, held_out: bool) -> None:
        self._keys, self._half_width = keys, keys.terrain_width / 2
        self._rng = np.random.default_rng([keys.terrain_seed, held_out])
        # Beyond the last start there is room for an episode at a run.
        last_start, length = (200.0, 300.0) if held_out else (100.0, 125.0)
        self.pieces = [Piece(_FIRST_LANDING, _LOWEST, _LOWEST, FLAT)]
        starts, reached = [], _FIRST_LANDING
        while reached < length:
            difficulty = 1.0 if held_out else min(_EASIEST + reached / _EASING_LENGTH, 1.0)
            if reached < last_start:
                starts.append((reached - 0.6, 0, difficulty))
            feature = list(self._feature(str(self._rng.choice(keys.terrain)), difficulty))
            height = feature[-1].last
            self.pieces += [*feature, Piece(self._rng.uniform(1.2, 2), height, height, FLAT)]
            reached = sum(piece.length for piece in self.pieces)
        self.starts, self.difficulties = np.array(starts)[:, :2], np.array(starts)[:, 2]

        lengths, firsts, lasts, _, solid = map(np.array, zip(*self.pieces, strict=True))
        self._begins, self._length = np.cumsum(lengths) - lengths, reached
        self._firsts, self._grades, self._solid = firsts, (lasts - firsts) / lengths, solid
        self._level_xs = np.arange(0, reached, _LEVEL_SPACING)
        reach = round(STRIDE / _LEVEL_SPACING / 2)
        bridged = np.pad(self._surface(self._level_xs)[0], reach, "edge")
        self._levels = np.convolve(bridged, np.full(2 * reach + 1, 1 / (2 * reach + 1)), "valid")

    def heights(self, points: np.ndarray) -> np.ndarray:
        heights, solid = self._surface(points[..., 0])
        return heights * (solid & self._within(points, 0))

    def levels(self, points: np.ndarray) -> np.ndarray:
        return np.interp(points[..., 0], self._level_xs, self._levels) * self._within(points, 0)

    def contains(self, points: np.ndarray) -> np.ndarray:
        return self._within(points, EDGE)

    def add_to(self, spec: mujoco.MjSpec) -> list[mujoco.MjsGeom]:
        return [
            self._add_box(spec, index) for index, piece in enumerate(self.pieces) if piece.solid
        ]

    def _feature(self, kind: str, difficulty: float) -> Iterator[Piece]:
        rng, keys, height = self._rng, self._keys, self.pieces[-1].last
        upward = 1 if height < rng.uniform(_LOWEST, _HIGHEST) else -1
        grade, step = np.tan(np.radians(difficulty * keys.terrain_slope)), keys.terrain_step
        room = height - _LOWEST / 2 if upward < 0 else np.inf
        if kind == "slopes":
            run = min(rng.uniform(1, 3), room / grade)
            yield Piece(run, height, height + upward * grade * run, kind)
        elif kind == "stairs":
            tread, rise = rng.uniform(0.3, 0.5), difficulty * step
            for count in range(1, int(min(int(rng.integers(2, 6)), room // rise)) + 1):
                top = height + upward * rise * count
                yield Piece(tread, top, top, kind)
        elif kind == "rough":
            for _ in range(rng.integers(4, 8)):
                run, offset = rng.uniform(0.3, 0.5), rng.uniform(-1, 1) * difficulty * step / 3
                tilt = rng.uniform(-1, 1) * grade * run / 4
                yield Piece(run, height + offset - tilt, height + offset + tilt, kind)
            yield Piece(0.3, height, height, kind)
        elif kind == "gaps":  # laid out as DeepMimic's dense gaps are
            for _ in range(rng.integers(1, 5)):
                run = rng.uniform(1 / 3, 1) * difficulty * keys.terrain_gap
                yield Piece(run, height, height, kind, solid=False)
                yield Piece(rng.uniform(0.2, 0.4), height, height, kind)
        else:
            yield Piece(rng.uniform(1, 3), height, height, kind)

    def _surface(self, xs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        index = np.maximum(np.searchsorted(self._begins, xs, side="right") - 1, 0)
        heights = self._firsts[index] + self._grades[index] * (xs - self._begins[index])
        return heights, self._solid[index]

    def _within(self, points: np.ndarray, margin: float) -> np.ndarray:
        along, across = points[..., 0], np.abs(points[..., 1])
        inside = (along >= margin) & (along <= self._length - margin)
        return inside & (across <= self._half_width - margin)

    def _add_box(self, spec: mujoco.MjSpec, index: int) -> mujoco.MjsGeom:
        piece, begin, shade = self.pieces[index], self._begins[index], _SHADES[index % 2]
        rise, middle = piece.last - piece.first, (piece.first + piece.last) / 2
        quat, depth = rotations.about(1, -np.arctan2(rise, piece.length)), middle / 2
        top = np.array([begin + piece.length / 2, 0, middle])
        return spec.worldbody.add_geom(
            name=f"{piece.kind} {index}",
            type=mujoco.mjtGeom.mjGEOM_BOX,
            size=[np.hypot(piece.length, rise) / 2, self._half_width, depth],
            pos=top - rotations.rotate(quat, np.array([0, 0, depth])),
            quat=quat,
            rgba=[*np.multiply(_COLORS[piece.kind], shade), 1],
        )
