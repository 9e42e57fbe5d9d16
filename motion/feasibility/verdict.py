"""Where a robot cannot do a clip and why, and how much slower the clip would have to be."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy

from handspring.motion import rotations
from handspring.motion.characters.actuators import Actuators, torque_range
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.clips.clip import Clip
from handspring.motion.clips.editing import slowed
from handspring.motion.feasibility.balance import CAUSES, straying
from handspring.motion.feasibility.demands import STEP, Demands
from handspring.motion.measures.check import FASTEST_MOTOR, overlaps, runs

SLOWDOWNS = 1.1, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0, 4.0
POSE_KINDS = {"range", "overlap", "lean"}
"""The obstacles that do not depend on the pace."""
_GREATEST_LEAN = 1.0  # rad, at which Unitree's program lets the robot go limp
_PAST_RANGE, _DEEPEST = 0.15, 0.06  # rad and m; a robot that misses by less still follows the clip
_STRAYING = 0.005  # m beyond the leeway
# A brief lack of torque or speed only rounds a move off. These are seconds, and the mean share of
# a motor's limit that may be lacking over them, up to which the optimiser stays close to a clip.
_OVERLOADS = (0.2, 0.6), (1.0, 0.25), (3.0, 0.15)
_OVERSPEEDS = (0.2, 0.2), (1.0, 0.05)
_PIECE, _CONTEXT = 200, 30  # frames that are judged at once, and that are seen on each side
_SAME_TROUBLE = 0.3  # s

_WHY = {
    "range": "{} would pass the end of its range by {:.2f} rad.",
    "overlap": "{} would be {:.2f} m inside each other.",
    "lean": "{} leans {:.0f} degrees, and Unitree's program lets the robot go limp past 57.",
    "speed": "{} would turn at {:.1f} times its motor's top speed.",
    "torque": "{} would need {:.1f} times its motor's torque.",
    "balance": "{}The weight is not over the feet, so the robot would topple.",
    "friction": "{}The body changes speed faster than the feet can grip.",
    "flight": "{}The body stays up, or comes down, in a way that gravity does not allow.",
}


@dataclass(frozen=True)
class Obstacle:
    kind: str
    """Range, overlap, lean, speed, torque, balance, friction or flight."""
    start: float
    end: float
    parts: list[str]
    """The joints or the bodies at fault, the worst first."""
    size: float
    """How bad it is at worst: the figure in `message`, or the metres strayed beyond the leeway."""

    @property
    def message(self) -> str:
        named = self.parts[: 2 if self.kind == "overlap" else 1]
        others = self.parts[len(named) :]
        also = f" The same goes for {', '.join(others[:4])}{' and more' * (len(others) > 4)}."
        return _WHY[self.kind].format(" and ".join(named), self.size) + also * bool(others)


@dataclass(frozen=True)
class Verdict:
    obstacles: list[Obstacle]
    slowdown: float | None
    """The least of `SLOWDOWNS` that removes all those that depend on the pace. It is 1 if there are
    none of them, and None if no slowdown does."""


def judge(clip: Clip, character: Character, actuators: Actuators) -> Verdict:
    paced = list(_of_pace(clip, character, actuators))
    obstacles = _joined([*_of_poses(clip, character), *paced])
    if not paced:
        return Verdict(obstacles, 1.0)
    trouble = max(paced, key=lambda obstacle: obstacle.end - obstacle.start).start
    for factor in SLOWDOWNS:
        if not any(
            _of_pace(slowed(clip, character, factor), character, actuators, factor * trouble)
        ):
            return Verdict(obstacles, factor)
    return Verdict(obstacles, None)


def _of_poses(clip: Clip, character: Character) -> Iterator[Obstacle]:
    model, times = character.model, clip.times
    low, high = np.where(model.jnt_limited[1:, None], model.jnt_range[1:], [-np.inf, np.inf]).T
    past = np.maximum(low - clip.qpos[:, 7:], clip.qpos[:, 7:] - high)
    yield from _stretches("range", times, past > _PAST_RANGE, past, character.joints)
    leans = np.arccos(np.clip(rotations.to_matrix(clip.qpos[:, 3:7])[:, 2, 2:], -1, 1))
    yield from _stretches("lean", times, leans > _GREATEST_LEAN, np.degrees(leans), ["The robot"])
    for frame, pair, depth in overlaps(clip, character):
        if depth > _DEEPEST:
            yield Obstacle("overlap", times[frame], times[frame], list(pair), depth)


def _of_pace(
    clip: Clip, character: Character, actuators: Actuators, first: float = 0.0
) -> Iterator[Obstacle]:
    """A piece at a time, starting with the one at `first` seconds."""
    rest = np.r_[character.model.qpos0[:7], actuators.values("default")]
    standing = forward_kinematics(character, rest[None])
    size = float(standing.com[0, 2] - standing.clearance.min())
    # A loop is judged in its second lap or later, with others on both sides.
    skipped = clip.duration * np.ceil(_CONTEXT * STEP / clip.duration) * clip.loop
    count, limits = max(int(clip.duration / STEP + 1e-6), 3) + 1, actuators.values("torque_limit")
    speed_limits = np.where(np.isinf(actuators.speed_limits), FASTEST_MOTOR, actuators.speed_limits)
    for start in sorted(
        range(0, count, _PIECE), key=lambda at: abs(at + _PIECE / 2 - first / STEP)
    ):
        frames = np.arange(start - _CONTEXT, min(start + _PIECE, count) + _CONTEXT)
        frames = frames if clip.loop else frames[(frames >= 0) & (frames < count)]
        own = ((frames >= start) & (frames < min(start + _PIECE, count)))[:, None]
        demands, times = Demands(clip, character, skipped + STEP * frames, size), STEP * frames

        speeds = np.abs(demands.qvel[:, 6:]) / speed_limits
        yield from _stretches(
            "speed", times, own & _lasts(speeds - 1, _OVERSPEEDS), speeds, character.joints
        )

        torques = demands.torques(limits)
        low, high = torque_range(limits, actuators.speed_limits, demands.qvel[:, 6:])
        lacking = np.abs(torques - np.clip(torques, low, high)) / limits
        overloaded = own & _lasts(lacking, _OVERLOADS)
        yield from _stretches("torque", times, overloaded, 1 + lacking, character.joints)

        beyond, causes = straying(demands)
        for a, b in runs(own[:, 0] & (beyond > _STRAYING)):
            worst = a + beyond[a:b].argmax()
            yield Obstacle(CAUSES[causes[worst]], times[a], times[b - 1], [], beyond[worst])


def _lasts(lacking: np.ndarray, allowed: tuple[tuple[float, float], ...]) -> np.ndarray:
    """[frames, joints] where something is lacking, and for longer than is allowed."""
    means = [
        scipy.ndimage.uniform_filter1d(np.maximum(lacking, 0), round(seconds / STEP), axis=0) / most
        for seconds, most in allowed
    ]
    return (lacking > 0) & (np.max(means, axis=0) > 1)


def _stretches(
    kind: str, times: np.ndarray, bad: np.ndarray, sizes: np.ndarray, names: list[str]
) -> Iterator[Obstacle]:
    """`bad` and `sizes` are [frames, names]."""
    for start, stop in runs(bad.sum(axis=1) > 0):
        worst = (sizes * bad)[start:stop].max(axis=0)
        parts = [names[index] for index in np.argsort(-worst) if worst[index]]
        yield Obstacle(kind, times[start], times[stop - 1], parts, worst.max())


def _joined(obstacles: list[Obstacle]) -> list[Obstacle]:
    """In order of time. Those of a kind that are close together become one."""
    joined: list[Obstacle] = []
    for later in sorted(obstacles, key=lambda own: (own.kind, own.start)):
        if (
            joined
            and joined[-1].kind == later.kind
            and later.start < joined[-1].end + _SAME_TROUBLE
        ):
            last = joined.pop()
            worse, other = sorted([last, later], key=lambda own: -own.size)
            parts = list(dict.fromkeys(worse.parts + other.parts))
            later = replace(worse, start=last.start, end=max(last.end, later.end), parts=parts)
        joined.append(later)
    return sorted(joined, key=lambda own: own.start)
