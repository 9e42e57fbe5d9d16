"""A gait as a smooth function of the command and the phase, which is cheap in NumPy and in ONNX."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from handspring.base import cache
from handspring.motion import rotations
from handspring.motion.characters.character import Character, character_key
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip, place
from handspring.motion.clips.library import State
from handspring.motion.gaits.legs import Legs
from handspring.motion.gaits.strides import stride_poses, travelled
from handspring.motion.gaits.style import FRAMES, PHASES, Style, style_of

_SAMPLES = 5, 3, 3  # of each part of the command, across its range
_FIRST, _SECOND = np.triu_indices(4)
"""The products of these entries of (1, command) are the terms of a quadratic."""
_ORDERS = 2 * np.pi * np.r_[0:7, 1:7]
_LAGS = np.pi / 2 * (np.arange(len(_ORDERS)) > 6)  # which make sines of the later cosines


class Series(NamedTuple):
    """Numbers that are each a quadratic in the command, times a Fourier series in the phase."""

    standing: np.ndarray
    weights: np.ndarray

    @classmethod
    def fit(cls, commands: np.ndarray, rows: np.ndarray, standing: np.ndarray) -> "Series":
        """To `rows`, which hold a cycle of `FRAMES` for each of `commands`."""
        terms = _terms(*_cycles(commands)).astype(float)
        weights = np.linalg.lstsq(terms, rows - standing, rcond=1e-6)[0]
        return cls(standing, weights.astype(np.float32))

    def __call__(self, commands: np.ndarray, phases: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """At `shares` [N] of the way from the stand to the gait. A phase goes from 0 to 1."""
        return self.standing + _terms(commands, phases, shares) @ self.weights

    def in_onnx(self, graph: Any, commands: str, phases: str, shares: str) -> str:
        """`phases` is [N, 1]. The others are [N, 3] and [N, 1], or have one row for all."""
        padded = graph("Gemm", commands, np.eye(4)[1:], np.eye(4)[0])
        powers = graph("Mul", *(graph("Gather", padded, c, axis=1) for c in (_FIRST, _SECOND)))
        waves = graph("Mul", graph("Cos", graph("Gemm", phases, _ORDERS[None], -_LAGS)), shares)
        terms = graph("Mul", graph("Unsqueeze", powers, [2]), graph("Unsqueeze", waves, [1]))
        return graph("Gemm", graph("Flatten", terms), self.weights, self.standing)


class SteeredGait:
    """A robot that walks in a clip's style, as seen from a place that keeps pace with it.

    Its states are a `Series`, which is fitted to strides that inverse kinematics finds.

    Args:
        stand: [nq] the pose at rest, to which the gait fades.
        ranges: [3, 2] the least and the greatest of each part of the command.
        changes: Values that replace those of the clip's `Style`, such as its `period`.
    """

    def __init__(
        self,
        character: Character,
        clip: Clip,
        stand: np.ndarray,
        ranges: np.ndarray,
        **changes: Any,
    ) -> None:
        axes = map(np.linspace, ranges[:, 0], ranges[:, 1], _SAMPLES)
        self._commands, model = np.array(list(itertools.product(*axes))), character.model
        self._splits = np.cumsum([model.nq, model.nv, 3 * len(character.bodies)])
        made_from = clip.digest(), stand.tolist(), ranges.tolist(), changes
        key = cache.key_of(character_key(character), *made_from)
        if (kept := cache.recall_arrays("gaits", key)) is None:
            style = style_of(clip, legs := Legs(character))
            style = replace(style, **{name: value for name, value in changes.items() if value})
            rows = _striding(legs, style, stand, self._commands)
            series = Series.fit(self._commands, rows, _standing(character, stand))
            kept = series._asdict() | {"period": np.array(style.period)}
            cache.remember_arrays("gaits", key, kept)
        self.period, self._series = float(kept.pop("period")), Series(**kept)

    def states(self, commands: np.ndarray, phases: np.ndarray, shares: np.ndarray) -> State:
        rows = self._series(commands, phases, shares)
        qpos, qvel, offsets, com_vel = np.split(rows, self._splits, axis=1)
        qpos[:, 3:7] = rotations.normalize(qpos[:, 3:7])
        return State(qpos, qvel, offsets.reshape(len(rows), -1, 3), com_vel)

    def series(self, measure: Callable[[State], np.ndarray]) -> Series:
        """Of anything that gives a row for each state."""
        (standing,) = measure(self.states(np.zeros((1, 3)), np.zeros(1), np.zeros(1)))
        return Series.fit(self._commands, measure(self.states(*_cycles(self._commands))), standing)


def _cycles(commands: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    phases = np.tile(PHASES, len(commands))
    return np.repeat(commands, FRAMES, axis=0), phases, np.ones(len(phases))


def _terms(commands: np.ndarray, phases: np.ndarray, shares: np.ndarray) -> np.ndarray:
    padded = np.c_[np.ones(len(commands)), commands].astype(np.float32)
    waves = np.cos((phases[:, None] * _ORDERS - _LAGS).astype(np.float32))
    waves *= shares[:, None]
    terms = np.einsum("np,nw->npw", padded[:, _FIRST] * padded[:, _SECOND], waves)
    return terms.reshape(len(commands), -1)


def _striding(legs: Legs, style: Style, stand: np.ndarray, commands: np.ndarray) -> np.ndarray:
    """[commands * FRAMES] rows, each the fields of a `State`."""
    character, step = legs.character, style.period / FRAMES
    poses = stride_poses(legs, style, stand, commands).reshape(len(commands) * FRAMES, -1)
    poses[:, 3:7] *= np.sign(poses[:, 3:4])
    placement, steady = forward_kinematics(character, poses), np.repeat(commands, FRAMES, axis=0)

    def frame(shift: int) -> tuple[np.ndarray, np.ndarray]:
        """The poses and centres of mass `shift` frames later, as they are seen from here."""
        rows = np.roll(np.arange(len(poses)).reshape(-1, FRAMES), -shift, axis=1).ravel()
        origin, turn = travelled(steady, np.full(len(poses), shift * step))
        return place(poses[rows], origin, turn), origin + rotations.turn(placement.com[rows], turn)

    (before, com_before), (after, com_after) = frame(-1), frame(1)
    offsets = (placement.joint_pos - placement.joint_pos[:, :1]).reshape(len(poses), -1)
    qvel, com_vel = character.difference(before, after), com_after - com_before
    return np.hstack([poses, qvel / (2 * step), offsets, com_vel / (2 * step)])


def _standing(character: Character, stand: np.ndarray) -> np.ndarray:
    placement = forward_kinematics(character, stand[None])
    on_floor = np.r_[0, 0, stand[2] - placement.clearance.min(), stand[3:]]
    offsets = placement.joint_pos[0] - placement.joint_pos[0, 0]
    return np.r_[on_floor, np.zeros(character.model.nv), offsets.ravel(), np.zeros(3)]
