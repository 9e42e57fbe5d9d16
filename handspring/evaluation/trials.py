"""The new episodes in which a policy must show that it has learned its clip."""

import itertools
from collections.abc import Mapping

from handspring.agents.policy import Policy
from handspring.envs.scene.scene import EvalSettings
from handspring.evaluation.episodes import evaluate_policy
from handspring.evaluation.learned import REFINEMENT, Goal, is_confirmed
from handspring.factories.choosing import EnvFactory
from handspring.factories.scene import SceneFactory
from handspring.solvers.communicator import Communicator

_EPISODES, _FIRST_ROBOT_EPISODES = 64, 8
_STARTS, _START_SECONDS, _START_SURVIVAL = 128, 3.0, 0.975
_SAMPLES_FOR_A_ROUND = 1_000_000
_LONG_RUN_SAMPLES, _LONG_RUN_SLACK = 1_000_000, 2.0


class Trials:
    """Every rank must take part."""

    def __init__(self, factory: EnvFactory, policy: Policy, comm: Communicator, seed: int) -> None:
        assert isinstance(factory, SceneFactory)
        self._factory, self._policy, self._comm = factory, policy, comm
        self._seeds = itertools.count(seed)
        self._is_robot = factory.spec.entities.main.actuators.is_robot
        self.saw_falls = False

    def are_due(self, goal: Goal, report: Mapping[str, float], samples: int) -> bool:
        """Whether a scheduled evaluation's `report` is good enough to try.

        Its few short episodes overstate the speed error if one falls, or ends at another point of
        the clip's cycle. They also repeat their starts, of which two may be impossible. So a long
        run leaves both to the trials, unless they are a robot's, which do not measure the speed.
        """
        slack = _LONG_RUN_SLACK if samples >= _LONG_RUN_SAMPLES and not self._is_robot else 1.0
        eased = {
            "survival": 1 - (1 - report["survival"]) / slack,
            "speed_error_mps": report["speed_error_mps"] / slack,
        }
        return goal.is_worth_confirming({**report, **eased})

    def confirm(self, goal: Goal, samples: int) -> bool:
        """`samples` were trained on. Early in a run, training on is quicker than more rounds."""
        if self._is_robot:
            return self._gets_through(goal)
        # Most falls come soon after a start, so short episodes turn most policies away cheaply.
        starts = self._play(EvalSettings(_START_SECONDS, compared=False), _STARTS)
        if starts["survival"] < _START_SURVIVAL:
            return False
        rounds = 2 + samples // _SAMPLES_FOR_A_ROUND
        return is_confirmed(goal.is_met_by, lambda: self._round(goal), rounds)

    def _round(self, goal: Goal) -> dict[str, float]:
        """Half of its episodes have finer physics, and count only towards survival."""
        half = -(-_EPISODES // 2)
        plain = self._play(EvalSettings(), half)
        if not goal.is_worth_confirming(plain):
            return plain
        # They last as long as the others, as falls in finer physics come at any time.
        refined = self._play(EvalSettings(compared=False, refine=REFINEMENT), half)
        return plain | {"survival": (plain["survival"] + refined["survival"]) / 2}

    def _gets_through(self, goal: Goal) -> bool:
        """Whether a robot performs its whole clip, with every disturbance of its training."""
        longest = self._factory.spec.entities.main.library.durations.max()
        seconds, disturbances = max(EvalSettings.seconds, longest), self._factory.disturbances()
        trial = EvalSettings(seconds, disturbances=disturbances, from_start=True)
        # Its own physics is slow, so a few runs first turn away a policy that is far off.
        totals = min(_FIRST_ROBOT_EPISODES, _EPISODES), _EPISODES
        return all(goal.survives(self._play(trial, total)) for total in totals)

    def _play(self, settings: EvalSettings, total: int) -> dict[str, float]:
        episodes = self._comm.share(total)
        env = self._factory.make_env(episodes, settings) if episodes else None
        report = evaluate_policy(self._policy, env, self._comm, next(self._seeds), discount=1.0)
        self.saw_falls |= report["survival"] < 1
        return report
