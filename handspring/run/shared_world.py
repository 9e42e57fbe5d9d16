"""Several agents in one game. Like the world of one agent, it knows no algorithm."""

import math

from handspring.agents.common.rollout import Rollout
from handspring.agents.policy import policy_from_state
from handspring.envs.gym.team_env import TeamEnv
from handspring.evaluation.teams import as_partner, joined_reports
from handspring.run.experiment import Experiment
from handspring.run.world import World
from handspring.solvers.communicator import Communicator
from handspring.storage.checkpoint import Tree


class SharedWorld:
    """The agents take turns: each collects and learns while the others play as they now are.

    So each can have its own algorithm and batch size. Every method is collective.
    """

    goal, learned = None, False

    def __init__(self, experiment: Experiment, comm: Communicator) -> None:
        self.experiment, self.best_score = experiment, -math.inf
        self._worlds = {
            team: World(own, comm, stream=index)
            for index, (team, own) in enumerate(experiment.by_team().items())
        }
        self.latest: Rollout | None = None

    @property
    def iteration(self) -> int:
        return next(iter(self._worlds.values())).iteration

    @property
    def samples(self) -> int:
        return sum(world.samples for world in self._worlds.values())

    @property
    def finished(self) -> bool:
        return any(world.finished for world in self._worlds.values())

    def begin(self) -> None:
        for world in self._worlds.values():
            world.begin()

    def restore(self, tree: Tree | None) -> None:
        for team, world in self._worlds.items():
            world.restore(tree and tree["teams"][team])
        best = world.comm.broadcast(tree["progress"]["best_score"] if tree else None)
        self.best_score = -math.inf if best is None else best

    def iterate(self) -> dict[str, float]:
        reports = {}
        for team, world in self._worlds.items():
            self._seat_partners(team, world.collector.env, exploring=True)
            reports[team] = world.iterate()
            del reports[team]["iteration"]
        return {"iteration": self.iteration, "samples": self.samples} | joined_reports(reports)

    def evaluate(self) -> tuple[dict[str, float], bool]:
        reports = {}
        for team, world in self._worlds.items():
            if world.test_env:
                self._seat_partners(team, world.test_env, exploring=False)
            reports[team], _ = world.evaluate()
        report = joined_reports({team: own for team, own in reports.items() if own})
        score = report.get("return_mean", -math.inf)
        is_best, self.best_score = score >= self.best_score, max(score, self.best_score)
        return report, is_best and math.isfinite(score)

    def snapshot(self, wall_seconds: float) -> Tree:
        teams = {team: world.snapshot(wall_seconds) for team, world in self._worlds.items()}
        environments = [tree.pop("environment") for tree in teams.values()]
        best = self.best_score if math.isfinite(self.best_score) else None
        progress = {"iteration": self.iteration, "samples": self.samples, "best_score": best}
        return {
            "config": self.experiment.config(),
            "environment": environments[0],
            "progress": progress | {"wall_seconds": wall_seconds},
            "teams": teams,
        }

    def close(self) -> None:
        for world in self._worlds.values():
            world.close()

    def _seat_partners(self, team: str, env: object, exploring: bool) -> None:
        assert isinstance(env, TeamEnv)
        env.partners = {
            other: as_partner(policy_from_state(world.agent.shared_state()), exploring)
            for other, world in self._worlds.items()
            if other != team
        }
