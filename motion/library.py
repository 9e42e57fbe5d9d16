"""Clips resampled into one table, so that a batch of reference states is one look-up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from handspring.motion import rotations
from handspring.motion.character import Character
from handspring.motion.clip import Clip, place
from handspring.motion.kinematics import forward_kinematics

_ROWS_PER_SECOND = 120
# Velocities are central differences over 1/30 s, which is all that a controller can follow.
_VELOCITY_HALF_ROWS = 2


class State(NamedTuple):
    """N characters at one instant, simulated or from a clip."""

    qpos: np.ndarray
    """[N, nq]"""
    qvel: np.ndarray
    """[N, nv]; the root's linear velocity is in world axes, every angular one in its body's."""
    offsets: np.ndarray
    """[N, bodies, 3] joint positions relative to the root, in world axes."""
    com_vel: np.ndarray
    """[N, 3]"""

    def placed(self, origin: np.ndarray, turn: np.ndarray) -> "State":
        """Turned about Z by `turn` [N], then shifted by `origin` [N, 3]."""
        if not turn.any():
            return self._replace(qpos=np.hstack([self.qpos[:, :3] + origin, self.qpos[:, 3:]]))
        return State(
            place(self.qpos, origin, turn),
            np.hstack([rotations.turn(self.qvel[:, :3], turn), self.qvel[:, 3:]]),
            rotations.turn(self.offsets, turn),
            rotations.turn(self.com_vel, turn),
        )


class MotionLibrary:
    """A weighted set of clips. A pose that would cut the floor is lifted onto it."""

    def __init__(self, character: Character, clips: Sequence[Clip]) -> None:
        self.character, self.clips = character, clips
        self.durations = np.array([clip.duration for clip in clips])
        self.loops = np.array([clip.loop for clip in clips])
        self.cycle_shifts = np.array([clip.cycle()[0] for clip in clips])
        self.cycle_turns = np.array([clip.cycle()[1] for clip in clips])
        self._chances = np.array([clip.weight for clip in clips]) / sum(c.weight for c in clips)
        self.steps = np.maximum(np.round(self.durations * _ROWS_PER_SECOND), 1).astype(int)
        self.first_rows = np.cumsum(self.steps + 1) - (self.steps + 1)
        tables = [self._tabulate(*pair) for pair in zip(clips, self.steps, strict=True)]
        self.table = np.concatenate([table for table, _ in tables])
        """A `State` in each row. Clip i has `steps[i] + 1` even rows, from `first_rows[i]`."""
        self.clearance = np.array([clearance for _, clearance in tables])
        """[clips, bodies] how near each body comes to being the one that bears the weight."""

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Random clip indices, by weight, and a uniform time in each, on a row of the table."""
        clips = rng.choice(len(self.clips), size=count, p=self._chances)
        return clips, rng.integers(self.steps[clips]) / self.steps[clips] * self.durations[clips]

    def states(self, clips: np.ndarray, times: np.ndarray) -> State:
        """States in each clip's own frame. Times wrap in a loop, and else stop at the ends."""
        phase = times / self.durations[clips]
        phase = np.where(self.loops[clips], phase % 1, np.clip(phase, 0, 1))
        position = phase * self.steps[clips]
        step = np.minimum(position.astype(int), self.steps[clips] - 1)
        rows = self.table[self.first_rows[clips] + step]
        rows += (self.table[self.first_rows[clips] + step + 1] - rows) * (position - step)[:, None]
        nq, nv = self.character.model.nq, self.character.model.nv
        offsets = rows[:, nq + nv : -3].reshape(len(rows), -1, 3)
        quats = self.character.quat_columns
        rows[:, quats] = rotations.normalize(rows[:, quats])
        return State(rows[:, :nq], rows[:, nq : nq + nv], offsets, rows[:, -3:])

    def mean_pose(self) -> np.ndarray:
        """[nq] the average pose, by the clips' weights."""
        weights = np.repeat(self._chances / (self.steps + 1), self.steps + 1)
        pose = weights @ self.table[:, : self.character.model.nq]
        for columns in self.character.quat_columns:
            quats = self.table[:, columns]
            pose[columns] = np.linalg.eigh((quats.T * weights) @ quats)[1][:, -1]
        return pose

    def _tabulate(self, clip: Clip, steps: int) -> tuple[np.ndarray, np.ndarray]:
        character = self.character
        times = np.linspace(0, clip.duration, steps + 1)
        qpos = clip.poses_within(character, times)
        qpos[:, character.quat_columns] = rotations.keep_sign(qpos[:, character.quat_columns])
        placement = forward_kinematics(character, qpos)
        offsets = placement.joint_pos - placement.joint_pos[:, :1]

        changes = np.hstack(
            [character.difference(qpos[:-1], qpos[1:]), np.diff(placement.com, axis=0)]
        )
        velocity = _smooth(changes / times[1], clip, 1 / times[1])
        lowest = np.nan_to_num(placement.clearance.min(axis=1), posinf=0)
        qpos[:, 2] -= np.minimum(lowest, 0)
        columns = [qpos, velocity[:, :-3], offsets.reshape(len(qpos), -1), velocity[:, -3:]]
        # Heights are measured from the lowest body of frames near the floor, as clips may hover.
        grounded = lowest < max(lowest.min(), 0) + 0.1
        clearance = (placement.clearance - lowest[:, None])[grounded].min(axis=0)
        return np.hstack(columns), clearance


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
