"""When a clip counts as learned, which is where `--stop_when_learned` ends a run."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from handspring.motion import rotations
from handspring.motion.clips.library import MotionLibrary

_SURVIVAL, _PROMISING, _HALFWAY = 0.95, 0.9, 0.5
# The survival that confirms a clip after one round, two rounds and so on. With 64 episodes in a
# round, a policy that truly survives 0.93 of the time passes about once in 60 tries.
_CONVINCING = (1.0, 0.98, 0.975, 0.97)
_SPEED_ERROR, _SPEED_ERROR_SHARE = 0.1, 0.1
_LEAST_POSE_ERROR, _SWING_SHARE = 0.02, 0.1
_SAMPLED_CLIPS, _SAMPLED_POSES = 64, 64
REFINEMENT = 4
"""A policy must also survive with each physics step split in this many."""


class Goal(NamedTuple):
    pose_error: float
    room: float = 0.0
    """The share by which each error must be better than it has to be."""

    def survives(self, report: Mapping[str, float]) -> bool:
        return report["survival"] >= _SURVIVAL

    def is_met_by(self, report: Mapping[str, float]) -> bool:
        speed_error = max(_SPEED_ERROR, _SPEED_ERROR_SHARE * report["clip_speed_mps"])
        return (
            self.survives(report)
            and report["pose_error_m"] <= self.pose_error * (1 - self.room)
            and report["speed_error_mps"] <= speed_error * (1 - self.room)
        )

    def is_worth_confirming(self, report: Mapping[str, float]) -> bool:
        """Scheduled evaluations repeat their few starts, and one of those may be impossible."""
        return report["survival"] >= _PROMISING and self.is_met_by({**report, "survival": 1})

    def lacks_only_survival(self, report: Mapping[str, float]) -> bool:
        """Falls spoil the speed too, so that is not looked at."""
        is_close = report["pose_error_m"] <= self.pose_error
        return is_close and _HALFWAY <= report["survival"] < _PROMISING


def is_confirmed(
    holds: Callable[[Mapping[str, float]], bool],
    play: Callable[[], Mapping[str, float]],
    most_rounds: int = len(_CONVINCING),
) -> bool:
    """Whether new episodes, pooled over as many rounds as it takes, hold by more than luck.

    Some clips have starts that no policy can survive, so a few falls must not rule a policy out.
    """
    rounds, bars = [], _CONVINCING[:most_rounds]
    for convincing in bars:
        rounds.append(play())
        pooled = {key: float(np.mean([report[key] for report in rounds])) for key in rounds[0]}
        at_best = 1 - (1 - pooled["survival"]) * len(rounds) / len(bars)
        if not holds(pooled) or at_best < bars[-1]:
            return False
        if pooled["survival"] >= convincing:
            return True
    return False


def fair_pose_error(library: MotionLibrary) -> float:
    """A goal that grows with how far the joints swing from their mean places in each clip."""
    clips = np.random.default_rng(0).choice(len(library.clips), _SAMPLED_CLIPS, p=library.chances)
    times = library.durations[clips, None] * np.linspace(0, 1, _SAMPLED_POSES, endpoint=False)
    offsets = library.states(np.repeat(clips, _SAMPLED_POSES), times.ravel()).offsets
    offsets = offsets.reshape(*times.shape, -1, 3)
    swing = rotations.length(offsets - offsets.mean(axis=1, keepdims=True)).mean()
    return float(_LEAST_POSE_ERROR + _SWING_SHARE * swing)
