"""Clips resampled at an even rate, with the velocities and joint positions that scenes ask for."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip

_ROWS_PER_SECOND = 120
# Velocities are central differences over 1/30 s, which is all that a controller can follow.
_VELOCITY_HALF_ROWS = 2
_ROWS_AT_ONCE = 2**19


class Summary(NamedTuple):
    """What a library knows of each clip, besides its rows. The first axis runs over the clips."""

    durations: np.ndarray
    loops: np.ndarray
    weights: np.ndarray
    cycle_shifts: np.ndarray
    cycle_turns: np.ndarray
    steps: np.ndarray
    clearance: np.ndarray

    @classmethod
    def join(cls, summaries: Sequence["Summary"]) -> "Summary":
        return cls(*map(np.concatenate, zip(*summaries, strict=True)))

    @property
    def chances(self) -> np.ndarray:
        return self.weights / sum(self.weights.tolist())


def tabulate(clip: Clip, character: Character) -> tuple[np.ndarray, Summary]:
    """The clip's rows, each a `State`. A pose that would cut the floor is lifted onto it."""
    steps = max(round(clip.duration * _ROWS_PER_SECOND), 1)
    times = np.linspace(0, clip.duration, steps + 1)
    qpos = clip.poses_within(character, times)
    qpos[:, character.quat_columns] = rotations.keep_sign(qpos[:, character.quat_columns])
    placement = forward_kinematics(character, qpos)
    offsets = placement.joint_pos - placement.joint_pos[:, :1]

    changes = np.hstack([character.difference(qpos[:-1], qpos[1:]), np.diff(placement.com, axis=0)])
    velocity = _smooth(changes / times[1], clip, 1 / times[1])
    lowest = np.nan_to_num(placement.clearance.min(axis=1), posinf=0)
    qpos[:, 2] -= np.minimum(lowest, 0)
    columns = [qpos, velocity[:, :-3], offsets.reshape(len(qpos), -1), velocity[:, -3:]]
    # Heights are measured from the lowest body of frames near the floor, as clips may hover.
    grounded = lowest < max(lowest.min(), 0) + 0.1
    clearance = (placement.clearance - lowest[:, None])[grounded].min(axis=0)
    facts = clip.duration, clip.loop, clip.weight, *clip.cycle(), steps, clearance
    return np.hstack(columns), Summary(*(np.array([fact]) for fact in facts))


def mean_pose(table: np.ndarray, summary: Summary, character: Character) -> np.ndarray:
    """[nq] the average pose, by the clips' weights."""
    all_weights = np.repeat(summary.chances / (summary.steps + 1), summary.steps + 1)
    pose, spreads = np.zeros(character.model.nq), np.zeros((len(character.quat_columns), 4, 4))
    for start in range(0, len(table), _ROWS_AT_ONCE):
        rows, weights = (values[start : start + _ROWS_AT_ONCE] for values in (table, all_weights))
        pose += weights @ rows[:, : character.model.nq]
        for spread, columns in zip(spreads, character.quat_columns, strict=True):
            quats = rows[:, columns]
            spread += (quats.T * weights) @ quats
    for spread, columns in zip(spreads, character.quat_columns, strict=True):
        pose[columns] = np.linalg.eigh(spread)[1][:, -1]
    return pose


def _smooth(rates: np.ndarray, clip: Clip, rows_per_second: float) -> np.ndarray:
    """Velocities at the rows, from the rates between them. A loop's seam adds no spike."""
    half = _VELOCITY_HALF_ROWS
    padded = np.pad(rates, ((half, half), (0, 0)), mode="wrap" if clip.loop else "edge")
    velocity = np.lib.stride_tricks.sliding_window_view(padded, 2 * half, axis=0).mean(axis=-1)
    if 0 < clip.velocity_cutoff < rows_per_second / 2:
        from scipy import signal  # slow to import, and few clips ask for the filter

        low_pass = signal.butter(2, clip.velocity_cutoff, fs=rows_per_second, output="sos")
        velocity = signal.sosfiltfilt(low_pass, velocity, axis=0, padlen=0)
    return velocity
