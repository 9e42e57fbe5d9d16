"""The one account of how a take went, which its message, JSON, files and exit status all give."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from handspring.base.outcome import Outcome, tabulate
from handspring.motion.measures.check import runs
from handspring.motion.measures.quality import tracking_quality
from handspring.takes.causes import LOADED, UNKNOWN, Cause, Obstacle, find_obstacles
from handspring.takes.performance import WIDEST_GAP, Directed, Performance

CLOSE_ERROR = 0.06
"""The greatest local error, in metres, of a take that counts as close."""
_PAUSE_SECONDS = 0.35  # help that returns sooner than this is the same stretch
_NEAR_SECONDS = 0.6  # a jump needs help before it leaves the floor, and after it lands
_FALLING_SECONDS = 2.0
_MOST_SPANS = 4


class Assist(NamedTuple):
    """A stretch in which the character is helped. Sizes are shares of its weight."""

    start: float
    end: float
    mean: float
    peak: float
    cause: Cause


@dataclass(frozen=True)
class Account:
    """Times are seconds of the clip."""

    figures: dict[str, Any]
    assists: list[Assist]
    obstacles: list[Obstacle]
    """What is impossible in the clip, wherever that made a difference."""
    loss: Obstacle | None
    """The likely cause, if the take was lost."""
    remedy: str
    """What would keep such a take from being lost, whatever the cause."""
    directed: Directed | None = None
    scale: float = 1.0
    """The character's, by which the tolerances are multiplied."""

    @property
    def summary(self) -> str:
        figures, directed = self.figures, self.directed
        if directed and directed.fell_at is not None:
            what = "went limp" if directed.is_limp else "was knocked down"
            return f"The character {what} at {figures['down_at']:.1f} s."
        if not figures["followed"]:
            return f"The character lost the clip at {figures['fell_at']:.1f} s."
        how = "by its own strength"
        if self.assists:
            how = "with help for {assisted_seconds:.2f} s of its {seconds:.2f} s".format(**figures)
        if hits := len(directed.hits) if directed else 0:
            how += ", and recovered from " + ("the hit" if hits == 1 else f"all {hits} hits")
        return f"The character followed the clip{' loosely' * (not figures['close'])}, {how}."

    @property
    def cause(self) -> Cause | None:
        """What lost the take, or else what most of the help went to."""
        most = max(self.assists, key=lambda one: one.mean * (one.end - one.start), default=None)
        chief = self.loss or most
        return chief.cause if chief else None

    def outcome(self) -> Outcome:
        table = [_row(assist) | {"cause": assist.cause.label} for assist in self.assists]
        shown = {key: value for key, value in self.figures.items() if value not in (None, [])}
        text = tabulate(shown | {"assists": table} if table else shown)
        figures = self.figures | {
            "assists": [_row(assist) | _why(assist.cause) for assist in self.assists],
            "obstacles": [_row(obstacle) | _why(obstacle.cause) for obstacle in self.obstacles],
        }
        warnings = list(_told_assists(self.assists))
        told = {one.cause.kind for one in [*self.assists, self.loss] if one}
        warnings += _told(one for one in self.obstacles if one.cause.kind not in told)
        if self.loss:
            failure = " ".join([self.summary, *_told([self.loss]), self.remedy]).strip()
            return Outcome(figures, failure, warnings, text)
        if not figures["close"] and figures.get("down_at") is None:
            warnings.append(
                f"The joints are {figures['local_error_m']:.2g} m from the clip's on average, and "
                f"a close take has at most {CLOSE_ERROR * self.scale:.2g} m."
            )
        if (self.figures["loop_gap_m"] or 0) > WIDEST_GAP * self.scale:
            warnings.append(
                f"The cycle ends {figures['loop_gap_m']:.2f} m from how it began, so the take is "
                "not a loop. Choose another cycle with --loop, --start and --end."
            )
        return Outcome(figures, warnings=warnings, text=f"{self.summary}\n{text}")


def judge(
    performance: Performance, start: float = 0.0, more: dict[str, Any] | None = None
) -> Account:
    """`start` is the second of the clip at which the performance begins. `more` are figures."""
    character, dt, shares = performance.character, performance.dt, performance.assist
    poses, reference = performance.qpos[:, : character.model.nq], performance.aim
    quality = tracking_quality(character, poses, reference, dt, performance.model)
    seconds = dt * (len(poses) - 1)
    fell_at = None if quality.fell_at is None else start + quality.fell_at
    close = fell_at is None and quality.local_error_m <= CLOSE_ERROR * character.scale
    figures = {
        "followed": fell_at is None,
        "close": close,
        "unaided": close and not shares.any(),
        "start": start,
        "seconds": seconds,
        "fps": 1 / dt,
        **quality._replace(fell_at=fell_at)._asdict(),
        "assisted_seconds": seconds * float(np.mean(shares > 0)),
        "mean_assist": float(shares.mean()),
        "peak_assist": float(shares.max()),
        "loop_gap_m": performance.loop_gap,
        **(_told_direction(directed, start) if (directed := performance.directed) else {}),
        **(more or {}),
    }
    down_at = figures.get("down_at")
    # What a clip shows to be impossible, it shows only at its own pace and on the Earth.
    found = find_obstacles(
        character, performance.reference, dt, performance.source_fps, performance.model
    )
    if directed and directed.is_loaded:
        found = [*(found if directed.times is None else []), Obstacle(0, seconds, LOADED)]
    obstacles = [
        Obstacle(start + first, start + last, cause)
        for first, last, cause in found
        if down_at is None or start + first < down_at
    ]
    assists = list(_assists(shares, start + np.linspace(0, seconds, len(shares) + 1), obstacles))
    loss = None
    if fell_at is not None and down_at is None:
        before = (o for o in obstacles if o.start - dt <= fell_at <= o.end + _FALLING_SECONDS)
        loss = next(before, Obstacle(fell_at, fell_at, UNKNOWN))
    # A take that got past an obstacle closely and unaided has shown that it is none.
    felt = [
        obstacle
        for obstacle in obstacles
        if any(one.cause == obstacle.cause and _are_near(one, obstacle) for one in assists)
        or (
            not close
            and down_at is None
            and obstacle.cause.kind != "abrupt"
            and obstacle is not loss
        )
    ]
    felt = sorted([*felt, loss] if loss else felt)
    return Account(figures, assists, felt, loss, performance.remedy, directed, character.scale)


def _told_direction(directed: Directed, start: float) -> dict[str, Any]:
    hits = [
        {
            "time": round(start + hit.time, 3),
            "body": hit.body,
            "impulse_ns": float(np.linalg.norm(hit.impulse)),
            "recovered": hit.recovered,
        }
        for hit in directed.hits
    ]
    return {"down_at": None if directed.fell_at is None else start + directed.fell_at, "hits": hits}


def _assists(shares: np.ndarray, times: np.ndarray, obstacles: list[Obstacle]) -> Iterator[Assist]:
    """From the size of the assist in each step, and the times that the steps lie between."""
    helped = shares > 0
    joined = helped.copy()
    for first, last in runs(~helped):
        if first and last < len(helped) and times[last] - times[first] < _PAUSE_SECONDS:
            joined[first:last] = True
    causes = [*dict.fromkeys(obstacle.cause for obstacle in obstacles), UNKNOWN]
    blamed = np.full(len(shares), -1)
    for obstacle in reversed(obstacles):
        near = np.searchsorted(
            times, [obstacle.start - _NEAR_SECONDS, obstacle.end + _NEAR_SECONDS]
        )
        blamed[slice(*near)] = causes.index(obstacle.cause)
    for first, last in runs(joined):
        steps = first + np.flatnonzero(helped[first:last])
        if len(known := steps[blamed[steps] >= 0]):  # the rest of the stretch goes with these
            nearest = np.interp(steps, known, np.arange(len(known))).round().astype(int)
            blamed[steps] = blamed[known[nearest]]
        for index, group in groupby(steps, blamed.__getitem__):
            begin, end = (own := list(group))[0], own[-1] + 1
            sizes = float(shares[begin:end].mean()), float(shares[begin:end].max())
            yield Assist(float(times[begin]), float(times[end]), *sizes, causes[index])


def _are_near(assist: Assist, obstacle: Obstacle) -> bool:
    return max(assist.start - obstacle.end, obstacle.start - assist.end) <= _NEAR_SECONDS


def _row(stretch: Assist | Obstacle) -> dict[str, Any]:
    row = {"start": round(stretch.start, 3), "end": round(stretch.end, 3)}
    if isinstance(stretch, Assist):
        row |= {"mean_assist": stretch.mean, "peak_assist": stretch.peak}
    return row


def _why(cause: Cause) -> dict[str, str]:
    return {"kind": cause.kind, "cause": cause.text, "remedy": cause.remedy}


def _told_assists(assists: list[Assist]) -> Iterator[str]:
    for group in _by_kind(assists):
        seconds = [assist.end - assist.start for assist in group]
        mean = np.average([assist.mean for assist in group], weights=seconds)
        cause = group[0].cause
        yield (
            f"At {_spans(group)}, a force from outside helps with {mean:.0%} of the body's weight "
            f"({max(assist.peak for assist in group):.0%} at most). {reason(cause)} {cause.remedy}"
        )


def _told(obstacles: Iterable[Obstacle]) -> list[str]:
    return [
        f"At {_spans(group)}, {group[0].cause.text}. {group[0].cause.remedy}"
        for group in _by_kind(obstacles)
    ]


def reason(cause: Cause) -> str:
    """The cause as a sentence of its own."""
    return f"{cause.text[0].upper()}{cause.text[1:]}."


def _by_kind(stretches: Iterable[Any]) -> Iterable[list[Any]]:
    groups = defaultdict(list)
    for stretch in stretches:
        groups[stretch.cause.kind].append(stretch)
    return groups.values()


def _spans(stretches: Sequence[Assist | Obstacle]) -> str:
    spans = [
        " to ".join(dict.fromkeys(f"{moment:.1f}" for moment in stretch[:2])) + " s"
        for stretch in stretches[:_MOST_SPANS]
    ]
    if len(stretches) > _MOST_SPANS:
        spans.append(f"{len(stretches) - _MOST_SPANS} more")
    return " and ".join(filter(None, [", ".join(spans[:-1]), spans[-1]]))
