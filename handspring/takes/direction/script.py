"""A direction, in the terms of one character and one clip."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from handspring.base.errors import InputError, suggest
from handspring.config.direction import Direction, Hit, Limp
from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.clips.clip import Clip
from handspring.takes.original import Original

EARTH = 9.81


class Blow(NamedTuple):
    time: float
    seconds: float
    body: str
    impulse: np.ndarray
    """In the simulation's axes."""


class Slackening(NamedTuple):
    time: float
    seconds: float
    bodies: Sequence[str]
    """Empty for the whole body."""
    amount: float


@dataclass(frozen=True)
class Script:
    """Its times are seconds from the start of what is simulated."""

    direction: Direction
    start: float
    """The second of the direction at which that is."""
    blows: Sequence[Blow]
    slackenings: Sequence[Slackening]
    is_part: bool
    """Whether the take will be blended into the rest of its clip."""

    @classmethod
    def of(
        cls,
        direction: Direction,
        character: Character,
        clip: Clip,
        original: Original | None = None,
        span: tuple[float, float] = (0.0, np.inf),
        is_part: bool = False,
    ) -> Self:
        """`span` holds the seconds of `clip` that are simulated. `original` is the clip's file."""
        start, end = span
        if not (clip.loop or any(not limp.bodies for limp in direction.limp)):
            end = min(end, clip.duration)
        names = _Names(character, clip, original)
        events: list[Hit | Limp] = [*direction.hits, *direction.limp]
        for event in events:
            if not start <= event.time < end:
                what = "A hit" if isinstance(event, Hit) else "Going limp"
                raise InputError(
                    f"{what} at {event.time:g} s is outside the {start:.3g} to {end:.3g} s of "
                    f"{clip.name} that are simulated. Choose another time, or repeat a clip that "
                    "loops with --seconds."
                )
        blows = [
            Blow(hit.time - start, hit.seconds, names.body(hit.body), names.impulse(hit))
            for hit in sorted(direction.hits, key=lambda hit: hit.time)
        ]
        slackenings = [
            Slackening(
                limp.time - start, limp.seconds, [*map(names.body, limp.bodies)], limp.amount
            )
            for limp in sorted(direction.limp, key=lambda limp: limp.time)
        ]
        return cls(direction, start, blows, slackenings, is_part)

    def strength(self, times: np.ndarray) -> np.ndarray:
        return self._track(self.direction.strength, times, 1.0)

    def mass(self, times: np.ndarray) -> np.ndarray:
        return self._track(self.direction.mass, times, 1.0)

    def gravity(self, times: np.ndarray) -> np.ndarray:
        return self._track(self.direction.gravity, times, EARTH)

    def helped(self, times: np.ndarray) -> np.ndarray:
        """Unless it is asked for, the assist would only undo a weakness."""
        helped = self.strength(times) >= 1
        for time, is_on in self.direction.assist:
            helped[self.start + times >= time] = is_on
        return helped

    def _track(
        self, keys: list[tuple[float, float]], times: np.ndarray, usual: float
    ) -> np.ndarray:
        return np.interp(self.start + times, *np.transpose(keys or [(0, usual)]))


@dataclass(frozen=True)
class _Names:
    """Finds what the bones and the axes of the user's file are to the character."""

    character: Character
    clip: Clip
    original: Original | None

    def body(self, name: str) -> str:
        bodies = self.character.bodies
        if name in bodies:
            return name
        known = self._carriers | {body: body for body in bodies}
        folded = {key.lower(): body for key, body in known.items()}
        if not (found := known.get(name) or folded.get(name.lower())):
            raise InputError(
                f"{self.clip.name}: has no body or bone {name[:80]} to direct. "
                f"{suggest(name, known)}"
            )
        return found

    def impulse(self, hit: Hit) -> np.ndarray:
        if hit.axes != "file":
            return rotations.from_y_up(np.array(hit.impulse))
        if not self.original:
            raise InputError(
                f'{self.clip.name}: "Axes": "file" needs a capture file that is not for a robot. '
                "Leave that key out, and give the hits in the take's axes."
            )
        return rotations.rotate(self.original.turn_into(self.clip), np.array(hit.impulse))

    @cached_property
    def _carriers(self) -> dict[str, str]:
        return self.original.carriers() if self.original else {}
