"""The frames of a replay, which the page, the video, the window and the exports are made from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import mujoco
import numpy as np

from handspring.envs.terms.term import Marker
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics

ENDING_SHOWN_SECONDS = 1.0
_VERBS = {
    "fall": "fell",
    "stays_down": "fell",
    "off_terrain": "reached the edge of the terrain",
    "strayed": "strayed too far from the reference",
    "lost": "lost the reference",
    "wrong_height": "strayed too far from the reference's height",
    "root_turned": "turned too far from the reference",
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

    def describe(self, seconds: float) -> str:
        """The words that follow "The episode", such as "fell after 1.7 s"."""
        other = f"{'failed' if self.failed else 'finished'} ({self.reason})"
        return f"{_VERBS.get(self.reason, other)} after {seconds:.1f} s"


@dataclass(frozen=True)
class Frame:
    """One instant of a replay. Only `qpos` is required."""

    qpos: np.ndarray
    """The pose of the source's model: the character, then any ball."""
    reference: np.ndarray | None = None
    """The pose that the character should have, drawn as a ghost. Give it in every frame or none."""
    markers: list[Marker] = field(default_factory=list)
    value: float | None = None
    """The critic's estimate of the reward to come. Give it in every frame or none."""
    begins_episode: bool = False
    physics: dict[str, np.ndarray] = field(default_factory=dict)
    """What only a simulation knows, by its name in an exported `.npz`."""
    ending: Ending | None = None
    """Set on the last frame of an episode, which shows the pose that it ended in."""


class Source(Protocol):
    """What a writer needs to know beside the frames themselves. Every player is a source."""

    title: str
    subtitle: str
    character: Character
    model: mujoco.MjModel
    """The character on its floor, with any ball."""
    dt: float
    """The seconds from one frame to the next."""


class Episodes:
    """Counts episodes as their frames go by, and says how the latest to end did so."""

    def __init__(self, dt: float) -> None:
        self.failures = 0
        self._dt, self._number, self._steps = dt, 0, 0
        self._news, self._news_age = "", 0.0

    def add(self, frame: Frame) -> None:
        self._steps += 1
        self._news_age += self._dt
        if frame.begins_episode or not self._number:
            self._number, self._steps = self._number + 1, 0
        if frame.ending:
            self.failures += frame.ending.failed
            self._news = f"Episode {self._number} {frame.ending.describe(self._steps * self._dt)}"
            self._news_age = 0.0

    @property
    def news(self) -> str:
        """A sentence about an episode that has just ended, or else nothing."""
        return self._news if self._news_age < ENDING_SHOWN_SECONDS else ""


def endings(frames: Sequence[Frame], dt: float) -> Iterator[tuple[int, Ending, str]]:
    """For each episode that ends: the index of its last frame, why it ended, and that in words."""
    episodes = Episodes(dt)
    for index, frame in enumerate(frames):
        episodes.add(frame)
        if frame.ending:
            yield index, frame.ending, episodes.news


def outcome(frames: Sequence[Frame]) -> str:
    """How the episodes went, in a few words, such as "6 falls, 1 finished"."""
    ended = [frame.ending for frame in frames if frame.ending]
    failures = [ending.reason for ending in ended if ending.failed]
    falls = failures.count("fall") + failures.count("stays_down")
    counts = {"fall": falls, "other failure" if falls else "failure": len(failures) - falls}
    parts = [f"{count} {noun}{'s' * (count > 1)}" for noun, count in counts.items() if count]
    finished = len(ended) - len(failures)
    return ", ".join((parts or ["No falls"]) + ([f"{finished} finished"] if finished else []))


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
