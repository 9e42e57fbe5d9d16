"""A simulated take of a clip: judging it and writing it."""

from pathlib import Path
from typing import Any

import numpy as np

from handspring.base.errors import InputError
from handspring.base.outcome import Outcome, tabulate
from handspring.base.outputs import writing
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.measures.quality import tracking_quality, world_errors
from handspring.replay.frames import Ending, Frame
from handspring.replay.outputs import Recording
from handspring.replay.story import (
    ASSIST,
    ASSIST_SHARE,
    FAILURE,
    NOTE,
    SUCCESS,
    WORLD_ERROR,
    Event,
    Reading,
    Verdict,
)
from handspring.takes.causes import Obstacle, find_obstacles
from handspring.takes.performance import Performance


class Take(Recording):
    """One unbroken physical trajectory that follows a clip, in the clip's own world frame.

    Attributes:
        reference: The clip's poses at the times of `qpos`.
        outcome: How well it went. The report, the messages and every file agree with this.
    """

    def __init__(self, performance: Performance) -> None:
        self.performance, self.looped = performance, performance.looped
        self.title, self.subtitle = performance.title, performance.subtitle
        self.character, self.model = performance.character, performance.model
        self.dt, self.reference = performance.dt, performance.reference
        self.qpos = performance.qpos[:, : self.character.model.nq]
        self.outcome = self._judge()
        super().__init__(self, self._frames())

    def report(self) -> dict[str, Any]:
        """The figures that `handspring simulate --json` prints."""
        return self.outcome.report()

    def write_states(self, path: str | Path) -> None:
        """Write what `--states` does: the model's text, and MuJoCo's state at every step."""
        if not (proof := self.performance.proof):
            raise InputError("A preview keeps no states. Simulate without --no_search.")
        with self.guard(), writing(path, "--states", (".npz",)) as draft:
            np.savez_compressed(draft, mjcf=proof.mjcf, states=proof.states)

    def verdict(self, frames: list[Frame]) -> Verdict:
        helped = self.outcome.figures["assisted_seconds"]
        how = f"with help for {helped:.1f} s" if helped else "by its own strength"
        return Verdict.of(self.outcome, f"The character followed the clip to its end, {how}.")

    def _judge(self) -> Outcome:
        quality = tracking_quality(self.character, self.qpos, self.reference, self.dt)
        seconds, assist = self.dt * (len(self.qpos) - 1), self.performance.assist
        figures: dict[str, Any] = {"seconds": seconds} | quality._asdict()
        figures |= {
            "assisted_seconds": seconds * float(np.mean(assist > 0)),
            "mean_assist": float(assist.mean()),
            "peak_assist": float(assist.max()),
            "loop_gap_m": self.performance.loop_gap,
            "edits": ["the loop's gap is spread over the cycle"] if self.looped else [],
        }
        obstacles = find_obstacles(self.character, self.reference, self.dt, quality.fell_at)
        causes, text = [obstacle.describe() for obstacle in obstacles], tabulate(figures)
        figures["obstacles"] = [obstacle._asdict() for obstacle in obstacles]
        if quality.fell_at is None:
            return Outcome(figures, warnings=causes, text=text)
        lost = f"The character lost the clip at {quality.fell_at:.1f} s."
        return Outcome(figures, " ".join([lost, *causes]), text=text)

    def _frames(self) -> list[Frame]:
        both = (forward_kinematics(self.character, qpos) for qpos in (self.qpos, self.reference))
        errors, fell_at = world_errors(*both), self.outcome.figures["fell_at"]
        lost, physics = fell_at is not None, self.performance.physics
        last = round(fell_at / self.dt) if lost else len(errors) - 1
        frames = [
            Frame(
                qpos,
                self.reference[index],
                readings=[Reading(WORLD_ERROR, errors[index])],
                begins_episode=not index,
                physics={name: rows[index] for name, rows in physics.items()},
                ending=Ending("lost" if lost else "clip_end", lost) if index == last else None,
            )
            for index, qpos in enumerate(self.performance.qpos)
        ]
        for obstacle in (Obstacle(**keys) for keys in self.outcome.figures["obstacles"]):
            if obstacle.end > obstacle.start:
                event = Event(NOTE, "The clip is not possible here", obstacle.describe())
                first, end = round(obstacle.start / self.dt), round(obstacle.end / self.dt) + 1
                for frame in frames[first:end]:
                    frame.events.append(event)
        for frame, share in zip(frames, physics.get("assist", ()), strict=False):
            frame.readings.append(Reading(ASSIST_SHARE, share))
            frame.events.extend([Event(ASSIST, "Helped")] if share else [])
        ending = Event(FAILURE, "Lost the clip") if lost else Event(SUCCESS, "The end")
        frames[last].events.append(ending)
        return frames
