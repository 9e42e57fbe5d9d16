"""Simulating a part of a clip, and blending it into the rest."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from handspring.base.errors import InputError
from handspring.motion.characters.character import Character
from handspring.motion.clips import editing
from handspring.motion.clips.clip import Clip
from handspring.motion.clips.part import Part
from handspring.takes.optimised import count_frames
from handspring.takes.performance import Performance

_BLEND_SECONDS = 0.25
_FEWEST_FRAMES = 3


class Excerpt(NamedTuple):
    """A part of a clip, which starts and ends on frames of the take."""

    whole: Clip
    part: Part
    fps: float

    @classmethod
    def of(cls, clip: Clip, character: Character, start: float, end: float | None) -> Self | None:
        """None if that is all of the clip."""
        end = start + editing.trim(clip, character, start, end).duration
        frames, fps = count_frames(clip)
        first, last = round(start * fps), min(round(end * fps), frames)
        if (first, last) == (0, frames):
            return None
        if last - first < _FEWEST_FRAMES:
            raise InputError(
                f"{clip.name}: {start:g} to {end:g} s is under {_FEWEST_FRAMES} frames. Move "
                "--start and --end further apart."
            )
        blend = min(round(_BLEND_SECONDS * fps), (last - first) // 3) / fps
        # The ends of a loop meet each other, so they are kept too.
        blends = (blend * (inner or clip.loop) for inner in (first > 0, last < frames))
        return cls(clip, Part(first / fps, last / fps, *blends), fps)

    def cut(self, clip: Clip, character: Character) -> Clip:
        return editing.trim(clip, character, self.part.start, self.part.end)

    def blend(self, performance: Performance) -> Performance:
        """The whole clip, with `performance` of the part in it."""
        character, dt, first = performance.character, performance.dt, self.part.start * self.fps
        times = dt * np.arange(count_frames(self.whole)[0] + 1)
        inside = slice(round(first), round(first) + len(performance.qpos))
        qpos, shares = _frames_of(self.whole, character, times), np.zeros(len(times))
        reference, shares[inside] = qpos.copy(), self.part.shares(times[inside])
        reference[inside] = performance.reference
        apart = character.difference(qpos[inside], performance.qpos)
        mixed = character.displace(qpos[inside], shares[inside, None] * apart)
        qpos[inside] = np.where(shares[inside, None] > 0, mixed, qpos[inside])

        physics = {"simulated": shares}
        for name, rows in performance.physics.items():
            physics[name] = np.zeros((len(times), *rows.shape[1:]), rows.dtype)
            physics[name][inside] = rows
        speeds = character.difference(qpos[:-1], qpos[1:]) / dt
        physics["qvel"][shares < 1] = np.r_[speeds[:1], speeds][shares < 1]
        looped = self.whole if self.whole.loop else None
        if performance.loose is not None:  # props wait before the part, and stay put after it
            around = inside.start, len(times) - inside.stop
            loose = np.pad(performance.loose, (around, (0, 0)), "edge")
            performance = replace(performance, loose=loose)
        return replace(performance, qpos=qpos, reference=reference, physics=physics, looped=looped)

    def describe(self) -> str:
        start, end, *_ = self.part
        blends = " and ".join(f"{first:.2f} to {last:.2f} s" for first, last in self.part.blends())
        return (
            f"only {start:.2f} to {end:.2f} s is simulated and blended into the rest over {blends}"
        )


def _frames_of(clip: Clip, character: Character, times: np.ndarray) -> np.ndarray:
    """A time that is one of the clip's frames, but for rounding, gets that very frame."""
    poses = clip.poses_within(character, times)
    position = np.interp(times, clip.times, np.arange(len(clip.times)))
    own = np.abs(position - position.round()) < 0.01
    poses[own] = clip.qpos[position[own].round().astype(int)]
    return poses
