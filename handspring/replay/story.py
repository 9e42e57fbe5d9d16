"""What a replay tells its viewer beside the picture: measures, events and a verdict."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from handspring.base.outcome import Outcome
from handspring.envs.terms.term import Marker
from handspring.motion.measures.quality import LOST_DISTANCE

MOST_MEASURES = 3
"""How many a page or a caption shows."""
_ARROW_GAP, _SHORTEST_ARROW, _ARROW_RADIUS = 0.15, 0.2, 0.03  # in metres


class Measure(NamedTuple):
    """A quantity that is drawn as a curve over time."""

    name: str
    unit: str
    """A percentage is given as a share from 0 to 1."""
    meaning: str
    """A sentence for the page's key."""
    limit: float | None = None
    """The value at which the character fails, if this measure decides that."""
    least_top: float = 0.0
    """The scale reaches at least this, as one that fitted a small error would make it look big."""
    fails_below: bool = False
    digits: int = 3

    def shown(self, values: ArrayLike) -> np.ndarray:
        return np.multiply(values, 100 if self.unit.startswith("%") else 1)

    def scale(self, values: np.ndarray) -> tuple[float, float]:
        """The ends of a chart, as round numbers. A far larger error does not dwarf the limit."""
        top = max(values.max(), self.least_top)
        if self.limit and not self.fails_below:
            top = np.clip(top, 1.2 * self.limit, 2 * self.limit)
        low = 0 if self.fails_below else min(values.min(), 0)
        return -_round_up(-low), _round_up(max(top, self.limit or 0)) or 1

    def text(self, value: float) -> str:
        return f"{self.shown(value):.{self.digits}f} {self.unit}".strip()

    def bound(self) -> str:
        """Where failure begins, such as "above 0.5 m"."""
        side = "at" if not self.limit else "below" if self.fails_below else "above"
        return f"{side} {self.shown(self.limit or 0).round(self.digits):g} {self.unit}".strip()

    def rule(self) -> str:
        return "" if self.limit is None else f"fails {self.bound()}"


class Reading(NamedTuple):
    """A measure's value in one frame."""

    measure: Measure
    value: float
    asked: float | None = None
    """The value that was asked for, which is drawn beside it."""

    @property
    def fails(self) -> bool:
        limit, below = self.measure.limit, self.measure.fails_below
        return limit is not None and bool(self.value <= limit if below else self.value > limit)

    def text(self) -> str:
        asked = "" if self.asked is None else f"asked for {self.measure.text(self.asked)}"
        figure = f"{self.measure.name} {self.measure.text(self.value)}"
        return ", ".join(filter(None, [figure, asked, self.measure.rule()]))


class Kind(NamedTuple):
    """A sort of event, with its look on the timeline and its words in the key."""

    name: str
    symbol: str
    color: tuple[float, float, float]
    failed: bool = False


class Event(NamedTuple):
    """Something that happened. Equal events in consecutive frames are one, which lasts."""

    kind: Kind
    label: str
    """A few words, such as "Pushed at 2 m/s"."""
    cause: str = ""
    remedy: str = ""


class Verdict(NamedTuple):
    """The outcome of a whole replay."""

    summary: str
    """A few words, such as "6 falls, 1 finished"."""
    failed: bool
    reasons: Sequence[str] = ()
    """Whole sentences: the causes, and then what to do about them."""

    @classmethod
    def of(cls, outcome: Outcome, success: str) -> "Verdict":
        """A command's own account. Its first sentence, or else `success`, is the summary."""
        summary, *reasons = re.split(r"(?<=\.) (?=[A-Z])", outcome.failure or success)
        return cls(summary.rstrip("."), bool(outcome.failure), [*reasons, *outcome.warnings])


FALL = Kind("A fall", "\N{MULTIPLICATION SIGN}", (1.0, 0.15, 0.15), failed=True)
FAILURE = FALL._replace(name="A failure")
SUCCESS = Kind("A success", "●", (0.15, 0.7, 0.35))
PUSH = Kind("A push", "◆", (0.95, 0.75, 0.1))
ORDER = Kind("A new order", "▼", (0.2, 0.5, 1.0))
ASSIST = Kind("A helping force from outside", "▲", (0.7, 0.35, 1.0))
NOTE = Kind("A note", "■", (0.45, 0.55, 0.65))

POSE_ERROR = Measure(
    "Pose error",
    "m",
    "The mean distance from each joint to the ghost's, with the two figures' hips put together.",
    least_top=0.1,
)
WORLD_ERROR = Measure(
    "Distance from the clip",
    "m",
    "The mean distance from each joint to the ghost's, where they both stand.",
    limit=LOST_DISTANCE,
)
ASSIST_SHARE = Measure(
    "Helping force",
    "% of weight",
    "The force from outside that keeps the character on the clip, as a share of its weight. "
    "At 0 the character moves by its own strength alone.",
    least_top=0.1,
    digits=1,
)


def arrow_to(point: np.ndarray, vector: np.ndarray, kind: Kind) -> Marker:
    """An arrow along `vector`, in metres, that stops just short of the `point` that it acts on."""
    length = float(np.linalg.norm(vector))
    along = vector / length if length else np.array([0, 0, 1.0])
    tip = point - _ARROW_GAP * along
    tail = tip - max(length, _SHORTEST_ARROW) * along
    return Marker(tail, _ARROW_RADIUS, kind.color, tip, kind.name)


def _round_up(size: float) -> float:
    if size <= 0:
        return 0.0
    power = 10.0 ** np.floor(np.log10(size))
    return float(next(n * power for n in (1, 1.5, 2, 3, 4, 5, 6, 8, 10) if n * power > size - 1e-9))
