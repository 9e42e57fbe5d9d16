"""A simulated take of a clip, and the story that its page tells."""

from pathlib import Path
from typing import Any

import numpy as np

from handspring.base.errors import InputError
from handspring.base.files import user_path
from handspring.base.outputs import writing
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip
from handspring.motion.measures.quality import world_errors
from handspring.replay import story
from handspring.replay.frames import Ending, Frame
from handspring.replay.outputs import Recording
from handspring.replay.story import Event, Reading, Verdict
from handspring.takes.account import judge, reason
from handspring.takes.causes import Cause
from handspring.takes.original import compare
from handspring.takes.parts import Excerpt
from handspring.takes.performance import Performance, Struck
from handspring.takes.spaces import Axes
from handspring.takes.stage import Stage

_ARROW_METRES, _LONGEST_ARROW = 0.8, 1.5  # for one body weight, and in body weights
_HIT_SHOWN_SECONDS = 0.25


class Take(Recording):
    """One unbroken physical trajectory that follows a clip, in the clip's own world frame.

    If only a part was simulated, the poses are those of the whole clip and the figures the part's.

    Attributes:
        reference: The clip's poses at the times of `qpos`.
        stage: Its set, whose `props` have a `name` and convex `pieces`.
        outcome: How well it went. The report, the messages and every file agree with this.
    """

    def __init__(
        self,
        performance: Performance,
        filed: Clip | None = None,
        excerpt: Excerpt | None = None,
        stage: Stage | None = None,
    ) -> None:
        """`filed` is what was performed, as the user's own file has it."""
        self.title, self.subtitle = performance.title, performance.subtitle
        self.character, self.model, self.dt = (
            performance.character,
            performance.model,
            performance.dt,
        )
        poses = performance.qpos[:, : self.character.model.nq]
        directed = performance.directed
        if is_paced := bool(directed and directed.times is not None):
            filed = None  # its frames are no longer the take's
        more: dict[str, Any] = compare(self.character, poses, performance.reference, self.dt, filed)
        more["edits"] = ["the loop's gap is spread over the cycle"] if performance.looped else []
        more["edits"] += [excerpt.describe()] if excerpt else []
        more["edits"] += ["the clip is retimed to suit the direction"] * is_paced
        self.stage = stage or Stage()
        more |= self.stage.figures(performance)
        self.account = judge(performance, excerpt.part.start if excerpt else 0.0, more)
        self.outcome, self._excerpt = self.account.outcome(), excerpt
        self.performance = excerpt.blend(performance) if excerpt else performance
        self.reference, self.looped = self.performance.reference, self.performance.looped
        super().__init__(self, self._frames(performance))

    def report(self) -> dict[str, Any]:
        """The figures that `handspring simulate --json` prints."""
        return self.outcome.report()

    def write(self, path: str | Path, flag: str = "-o") -> None:
        """Write a page (.html), a video (.mp4, .gif) or a motion (.glb, .fbx, .bvh, .txt, .npz)."""
        super().write(path, flag)
        if (glb := user_path(path)).suffix.lower() == ".glb" and self.stage.props:
            self.stage.add_to(glb, self.performance, self.rig, self.clip, self.frames)

    def write_props(self, path: str | Path, axes: Axes | None = None) -> None:
        """Write what `--save_props` does: the set, as a .glb or .obj that `--props` reads back."""
        with self.guard():
            self.stage.write(self.performance, user_path(path), axes)

    def write_states(self, path: str | Path) -> None:
        """Write what `--states` does: the model's text, and MuJoCo's state at every step."""
        if not (proof := self.performance.proof):
            raise InputError("A preview keeps no states. Simulate without --no_search.")
        with self.guard(), writing(path, "--states", (".npz",)) as draft:
            np.savez_compressed(draft, mjcf=proof.mjcf, states=proof.states)

    def verdict(self, frames: list[Frame]) -> Verdict:
        edits = [f"{edit[0].upper()}{edit[1:]}." for edit in self.outcome.figures["edits"]]
        return Verdict.of(self.outcome, " ".join([self.account.summary, *edits]))

    def _frames(self, simulated: Performance) -> list[Frame]:
        figures, whole, nq = self.outcome.figures, self.performance, self.character.model.nq
        first, errors = round(figures["start"] / self.dt), np.zeros(len(whole.qpos))
        both = simulated.qpos[:, :nq], simulated.aim
        errors[first:][: len(simulated.qpos)] = world_errors(
            *(forward_kinematics(self.character, qpos) for qpos in both)
        )
        lost = self.account.loss is not None
        last = round(figures["fell_at"] / self.dt) if lost else len(errors) - 1
        down_at = np.inf if figures.get("down_at") is None else figures["down_at"]
        frames = [
            Frame(
                qpos,
                self.reference[index],
                readings=[Reading(story.WORLD_ERROR, errors[index])],
                begins_episode=not index,
                physics={name: rows[index] for name, rows in whole.physics.items()},
                ending=Ending("lost" if lost else "clip_end", lost) if index == last else None,
                is_following=index * self.dt < down_at,
            )
            for index, qpos in enumerate(whole.scene_poses)
        ]
        if "assist" in whole.physics:
            self._show_assist(frames)
        for hit in simulated.directed.hits if simulated.directed else ():
            self._show_hit(frames[first + round(hit.time / self.dt) :], hit)
        for start, end, event in self._events():
            for frame in frames[round(start / self.dt) : round(end / self.dt) + 1]:
                frame.events.append(event)
        if not lost:
            frames[last].events.append(Event(story.SUCCESS, "The end"))
        return frames

    def _show_assist(self, frames: list[Frame]) -> None:
        """The arrow has the force's direction, and a length that counts the torque too."""
        for frame in frames:
            share, force = frame.physics["assist"], frame.physics["assist_force"]
            frame.readings.append(Reading(story.ASSIST_SHARE, float(share)))
            if size := np.linalg.norm(force):
                arrow = force / size * min(share, _LONGEST_ARROW) * _ARROW_METRES
                frame.markers.append(story.arrow_to(frame.qpos[:3], arrow, story.ASSIST))

    def _show_hit(self, frames: list[Frame], hit: Struck) -> None:
        """From the first of `frames` on. The arrow's length is the speed that the hit gives."""
        size, body = np.linalg.norm(hit.impulse), self.character.bodies.index(hit.body)
        arrow = hit.impulse / max(self.character.model.body_mass.sum(), size / _LONGEST_ARROW)
        for frame in frames[: round(max(hit.seconds, _HIT_SHOWN_SECONDS) / self.dt)]:
            pose = frame.qpos[None, : self.character.model.nq]
            place = forward_kinematics(self.character, pose).joint_pos[0, body]
            frame.markers.append(story.arrow_to(place, arrow * _ARROW_METRES, story.PUSH))
            frame.events.append(Event(story.PUSH, f"Hit on the {hit.body} with {size:.3g} N s"))

    def _events(self) -> list[tuple[float, float, Event]]:
        def event(kind: story.Kind, label: str, cause: Cause) -> Event:
            return Event(kind, f"{label}: {cause.label}", reason(cause), cause.remedy)

        account, fell_at = self.account, self.outcome.figures["fell_at"]
        events = [
            (one.start, one.end, event(story.ASSIST, "Helped", one.cause))
            for one in account.assists
        ]
        helped = {assist.cause.kind for assist in account.assists}
        events += [
            (start, end, Event(story.NOTE, f"Not possible: {cause.label}"))
            for start, end, cause in account.obstacles
            if end > start and cause.kind not in helped
        ]
        if account.loss:
            lost = Event(story.FAILURE, f"Lost the clip: {account.loss.cause.label}")
            events.append((fell_at, fell_at, lost))
        if account.directed and (down_at := account.figures["down_at"]) is not None:
            label = "Limp" if account.directed.is_limp else "Knocked down"
            events.append((down_at, down_at, Event(story.NOTE, label)))
        if part := self._excerpt and self._excerpt.part:
            events += [(*span, Event(story.NOTE, "Blended")) for span in part.blends()]
            whole = part.start + part.blend_in, part.end - part.blend_out
            events.append((*whole, Event(story.NOTE, "Simulated")))
        return events
