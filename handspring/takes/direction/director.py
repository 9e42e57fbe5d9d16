"""Applies a script to each stage of a performance: its clip, its model, its solving and its end."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import threadpoolctl

from handspring.envs.entities.physics import Entities
from handspring.motion.clips.clip import Clip
from handspring.optimiser.cycles import Cycle
from handspring.optimiser.problem import Problem
from handspring.optimiser.trajectory import optimise
from handspring.takes.direction.cues import Cues, loading_of
from handspring.takes.direction.pacing import repace
from handspring.takes.direction.script import Script
from handspring.takes.direction.staging import Staged, Staging
from handspring.takes.performance import Directed, Struck


class Director:
    """For `seconds` of the clip, or all of it."""

    def __init__(
        self, script: Script, entities: Entities, clip: Clip, seconds: float | None
    ) -> None:
        self._script, self._character = script, entities.main.character
        direction = script.direction
        self._is_loaded = bool(direction.gravity or direction.mass or direction.strength)
        # A clip cannot be carried away from what it must meet.
        self._anchored = script.is_part or any(not prop.holder for prop in entities.set)
        self.loading = loading_of(script, seconds or clip.duration) if self._is_loaded else None
        self.paced = repace(clip, self._character, script, seconds, self._anchored)

    def optimise(
        self,
        problem: Problem,
        times: np.ndarray,
        helped: bool,
        cycle: Cycle | None,
        cores: int,
        tell: Callable[[float], object],
    ) -> np.ndarray:
        """As the optimiser's own function. `times` is the take's second at each step."""
        self._times = self._shown = times
        if self.paced:
            self._shown = np.interp(times, self.paced.clip.times, self.paced.times)
        self._cues = cues = Cues(self._script, problem, self.loading, self._shown, helped)
        if cycle:
            steady = replace(problem, conditions=cues.known_at(0))
            states = optimise(steady, helped, cycle, cores, tell)
            self._staged = Staged(states, np.zeros((len(times), 2)), None)
        else:
            with threadpoolctl.threadpool_limits(1):
                self._staged = Staging(problem, self._anchored, cores, tell).play(cues)
        return self._staged.states

    def account(self, aim: np.ndarray, qpos: np.ndarray, steps: slice) -> Directed:
        """Once it is optimised. `aim` and `qpos` are the reference and the take at `steps`."""
        character, (_, drift, downfall) = self._character, self._staged
        nq, nv = character.model.nq, character.model.nv
        aim, limpness = aim[:, :nq].copy(), self._cues.limpness()[steps, :nv]
        aim[:, :2] += drift[steps]
        if (hanging := limpness > limpness[:, 6:].min(axis=1, keepdims=True)).any():
            aim = character.displace(aim, hanging * character.difference(aim, qpos[:, :nq]))

        fell = downfall.step if downfall and downfall.cause != "lost" else None
        is_limp = bool(downfall and downfall.cause == "limp")
        starts = [push.steps.start for push in self._cues.pushes]
        # A fall is blamed on the last hit before it, and a body that is down recovers from none.
        felling = np.inf if fell is None else fell
        if fell is not None and not is_limp:
            felling = max(start for start in starts if start <= fell)
        hits = [
            Struck(float(self._times[start]), *blow[1:], start < felling)
            for start, blow in zip(starts, self._script.blows, strict=True)
        ]
        fell_at = None if fell is None else float(self._times[fell])
        shown = self._shown[steps] if self.paced else None
        return Directed(aim, hits, fell_at, is_limp, self._is_loaded, shown)
