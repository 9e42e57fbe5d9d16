"""The frames of a replay, which the page, the video, the window and the exports are made from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

import mujoco
import numpy as np

from handspring.envs.terms.term import Marker
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.replay.story import (
    FAILURE,
    FALL,
    NOTE,
    POSE_ERROR,
    SUCCESS,
    Event,
    Reading,
    Verdict,
)

EVENT_SHOWN_SECONDS = 1.0
_MOST_CAUSES = 3
_KINDS = {"fall": FALL, "stays_down": FALL, "off_terrain": NOTE}
_VERBS = {
    "fall": "fell",
    "stays_down": "fell",
    "off_terrain": "reached the edge of the terrain",
    "strayed": "strayed too far from the reference",
    "lost": "lost the reference",
    "wrong_height": "strayed too far from the reference's height",
    "root_turned": "turned too far from the reference",
    "anchor_turned": "turned too far from the reference",
    "off_style": "strayed too far from the clips",
    "too_far": "went too far from the target",
    "bumped": "bumped into the target",
    "struck": "struck the target",
    "ball_lost": "lost the ball",
    "delivered": "delivered the ball",
    "blown_up": "became numerically unstable",
    "clip_end": "finished the clip",
    "time_limit": "reached the time limit",
}


class Ending(NamedTuple):
    """Why an episode ended."""

    reason: str
    """The name of the termination that ended it, such as "fall" or "clip_end"."""
    failed: bool

    @property
    def verb(self) -> str:
        return _VERBS.get(self.reason, f"{'failed' if self.failed else 'finished'} ({self.reason})")

    def describe(self, seconds: float) -> str:
        """The words that follow "The episode", such as "fell after 1.7 s"."""
        return f"{self.verb} after {seconds:.1f} s"

    def event(self, episode: int, seconds: float) -> Event:
        usual = FAILURE if self.failed else SUCCESS
        kind = _KINDS.get(self.reason, usual)
        kind = kind if kind.failed == self.failed else usual
        return Event(kind, f"Episode {episode} {self.describe(seconds)}")


@dataclass(frozen=True)
class Frame:
    """One instant of a replay. Only `qpos` is required."""

    qpos: np.ndarray
    """The pose of the source's model: the main character, then any others and any props."""
    reference: np.ndarray | None = None
    """The pose that is wanted, drawn as a ghost: the start of a `qpos`. In every frame or none."""
    markers: list[Marker] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    """Of the same measures in every frame, first the one that decides failure. With a reference,
    the default is the pose error."""
    events: list[Event] = field(default_factory=list)
    """Those that hold now. An `ending` adds its own, unless one of these is an outcome."""
    begins_episode: bool = False
    physics: dict[str, np.ndarray] = field(default_factory=dict)
    """What only a simulation knows, by its name in an exported `.npz`."""
    ending: Ending | None = None
    """Set on the last frame of an episode, which shows the pose that it ended in."""
    is_following: bool = True
    """Whether the character still means to follow `reference`. If not, cameras let the ghost go."""


class Source(Protocol):
    """What a writer needs to know beside the frames themselves. Every player is a source."""

    title: str
    subtitle: str
    """A sentence or two on what was asked and what is shown, for someone who has only the page."""
    character: Character
    model: mujoco.MjModel
    """The character on its ground, with anything else that is in the scene."""
    dt: float
    """The seconds from one frame to the next."""


@runtime_checkable
class Judged(Protocol):
    """A source that has an account of its own outcome."""

    def verdict(self, frames: list[Frame]) -> Verdict: ...


@dataclass
class Stretch:
    """An event, with the first and the last frame in which it holds."""

    event: Event
    first: int
    last: int


class Timeline:
    """Gathers events as their frames go by."""

    def __init__(self, dt: float, frames: Sequence[Frame] = ()) -> None:
        self.stretches: list[Stretch] = []
        self._dt, self._index, self._episode, self._start = dt, -1, 0, 0
        self._open: dict[Event, Stretch] = {}
        for frame in frames:
            self.add(frame)

    def add(self, frame: Frame) -> None:
        self._index += 1
        if frame.begins_episode or not self._episode:
            self._episode, self._start = self._episode + 1, self._index
        events = list(frame.events)
        if frame.ending and not any(e.kind.failed or e.kind == SUCCESS for e in events):
            ended = frame.ending.event(self._episode, (self._index - self._start) * self._dt)
            events.append(ended)
        self._open = {e: self._open.get(e) or self._begin(e) for e in dict.fromkeys(events)}
        for stretch in self._open.values():
            stretch.last = self._index

    def _begin(self, event: Event) -> Stretch:
        self.stretches.append(Stretch(event, self._index, self._index))
        return self.stretches[-1]

    def news(self) -> list[Event]:
        """The events that hold now, or have just passed."""
        since = self._index - EVENT_SHOWN_SECONDS / self._dt
        return [stretch.event for stretch in self.stretches if stretch.last > since]

    def failures(self) -> list[Event]:
        return [stretch.event for stretch in self.stretches if stretch.event.kind.failed]

    def verdict(self, all_clear: str = "No falls") -> Verdict:
        """Counts the outcomes, and gives the commonest causes of failure with their remedies."""
        failures, kinds = self.failures(), Counter(one.event.kind for one in self.stretches)
        falls = kinds[FALL]
        counts = {"fall": falls, "other failure" if falls else "failure": len(failures) - falls}
        parts = [f"{count} {noun}{'s' * (count > 1)}" for noun, count in counts.items() if count]
        finished = [f"{kinds[SUCCESS]} finished"] if kinds[SUCCESS] else []
        causes = Counter(event.cause for event in failures if event.cause).most_common(_MOST_CAUSES)
        remedies = dict.fromkeys(event.remedy for event in failures if event.remedy)
        reasons = [*dict(causes), *remedies]
        return Verdict(", ".join((parts or [all_clear]) + finished), bool(failures), reasons)


def verdict_of(source: Source, frames: list[Frame]) -> Verdict | None:
    """The source's own account, or else a count. Motion that cannot fail has no verdict."""
    if isinstance(source, Judged):
        return source.verdict(frames)
    verdict, first = Timeline(source.dt, frames).verdict(), frames[0]
    return verdict if verdict.failed or first.physics or first.reference is not None else None


def readings_of(character: Character, frames: Sequence[Frame]) -> list[list[Reading]]:
    if frames[0].readings or frames[0].reference is None:
        return [frame.readings for frame in frames]
    return [[Reading(POSE_ERROR, error)] for error in pose_errors(character, frames)]


def first_episode(frames: list[Frame]) -> list[Frame]:
    """The frames up to the first fall, or whatever else ended the episode."""
    restarts = (index for index, frame in enumerate(frames) if index and frame.begins_episode)
    return frames[: next(restarts, len(frames))]


def pose_errors(character: Character, frames: Sequence[Frame]) -> np.ndarray:
    """For each frame, the mean distance in metres from the joints to the reference's joints.

    The two roots are put together first, so this judges the pose and not the place.
    """
    nq = character.model.nq
    poses = np.array([(frame.qpos[:nq], np.asarray(frame.reference)[:nq]) for frame in frames])
    joints = forward_kinematics(character, poses.reshape(-1, nq)).joint_pos
    offsets = joints - joints[:, :1]
    return np.linalg.norm(offsets[0::2] - offsets[1::2], axis=-1).mean(axis=1)
