"""A motion clip, and its pose at any time."""

import hashlib
from dataclasses import dataclass

import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.character import Character


@dataclass(frozen=True, eq=False)
class Clip:
    name: str
    times: np.ndarray
    """[F] seconds, rising from 0."""
    qpos: np.ndarray
    """[F, nq] with unit quaternions. In a loop, the last frame repeats the first."""
    loop: bool
    weight: float = 1.0
    """How often it is drawn, relative to the other clips of its dataset."""
    carry_position: bool = True
    """Whether each cycle of a loop starts at the place on the floor where the last one ended."""
    carry_heading: bool = False
    """Whether each cycle starts facing the way that the last one ended."""
    carry_height: bool = False
    """Whether each cycle starts at the height where the last one ended, as on stairs."""
    velocity_cutoff: float = -1.0
    """The cutoff in Hz of a low-pass filter on velocities. At 0 or less there is no filter."""
    source_fps: float = 0.0
    """The frame rate of the capture that it was imported from, or 0 if that is not known."""
    lead_in: float = 0.0
    """The seconds at its start that were added to bring a robot from its stand."""
    lead_out: float = 0.0
    """The seconds at its end that were added to bring the robot back to its stand."""
    made_from: str = ""
    """The `digest` of the clip to which those were added. It is empty for a clip as it was read."""

    @property
    def duration(self) -> float:
        return float(self.times[-1])

    @property
    def own_frames(self) -> np.ndarray:
        """[F] whether each frame lies between the lead-in and the lead-out."""
        start, end = self.lead_in, self.duration - self.lead_out
        return (self.times > start - 1e-6) & (self.times < end + 1e-6)

    def digest(self) -> str:
        """A hash of the motion. It is of rounded values, as last bits differ between machines."""
        values = np.round(np.r_[self.times, self.qpos.ravel(), self.loop] * 1e4).astype("<i8")
        return hashlib.sha256(values.tobytes()).hexdigest()

    def cycle(self) -> tuple[np.ndarray, float]:
        """One cycle moves a point p to shift + p turned about Z. Returns (shift, turn)."""
        first, last = self.qpos[0], self.qpos[-1]
        turn = rotations.heading(last[3:7]) - rotations.heading(first[3:7])
        turn = np.array([turn if self.carry_heading else 0.0])
        shift = last[:3] - rotations.turn(first[None, :3], turn)[0]
        carried = [self.carry_position, self.carry_position, self.carry_height]
        return shift * carried, float(turn[0])

    def poses_within(self, character: Character, times: np.ndarray) -> np.ndarray:
        """[N, nq] poses within one cycle. Times outside it give the first or the last pose."""
        position = np.interp(times, self.times, np.arange(len(self.times)))
        before = np.minimum(position.astype(int), len(self.times) - 2)
        delta = character.difference(self.qpos[before], self.qpos[before + 1])
        return character.displace(self.qpos[before], delta * (position - before)[:, None])

    def poses(self, character: Character, times: np.ndarray) -> np.ndarray:
        """[N, nq] poses at times from 0 on, through as many cycles as they span."""
        if not self.loop:
            return self.poses_within(character, times)
        cycles, within = np.divmod(times, self.duration)
        cycles = cycles.astype(int)
        shift, turn = self.cycle()
        turns = turn * np.arange(cycles.max() + 1)
        shifts = rotations.turn(np.tile(shift, (len(turns), 1)), turns)
        origins = np.cumsum(shifts, axis=0) - shifts
        return place(self.poses_within(character, within), origins[cycles], turns[cycles])


def place(qpos: np.ndarray, origin: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """Poses [N, nq] turned about Z by `turn` [N], then shifted by `origin` [N, 3]."""
    placed = qpos.copy()
    placed[:, :3] = rotations.turn(qpos[:, :3], turn) + origin
    placed[:, 3:7] = rotations.multiply(rotations.about(2, turn), qpos[:, 3:7])
    return placed
