"""A checkpoint, opened for use: its policy in its environment. Needs no TensorFlow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import threadpoolctl

from handspring.agents.policy import Policy, TwoSided, policy_from_state
from handspring.base.errors import InputError
from handspring.config.options import Options
from handspring.envs.gym.team_env import TeamEnv
from handspring.envs.protocols import EnvSpec
from handspring.envs.scene.scene import CharacterScene, EvalSettings
from handspring.evaluation.clips import report_on_clips
from handspring.evaluation.episodes import evaluate_policy, play_round, require_finite_returns
from handspring.evaluation.teams import as_partner, joined_reports
from handspring.factories.choosing import EnvFactory, environment_name, load_factory
from handspring.factories.gym import GymFactory
from handspring.factories.matching import matched
from handspring.factories.pretrained import check_policy_fits
from handspring.factories.scene import SceneFactory
from handspring.motion.measures.motors import MotorMeter
from handspring.solvers.communicator import Communicator
from handspring.storage.checkpoint import Tree, team_of
from handspring.storage.folder import open_checkpoint


@dataclass(frozen=True)
class Trained:
    name: str
    tree: Tree
    factory: EnvFactory
    whole: Tree | None = None
    """The checkpoint, if it has several agents and none was named. `tree` is the first one's."""

    def policy_for(self, env: Any) -> Policy:
        spec = EnvSpec.of(env)
        check_policy_fits(self.tree, spec, self.name)
        if isinstance(env, TeamEnv):
            env.partners = {
                team: as_partner(policy_from_state(agent), exploring=False)
                for team, agent in self.tree.get("partners", {}).items()
            }
        return policy_from_state(self.tree["agent"], spec.rules)

    def make_env(self, count: int, evaluation: EvalSettings) -> Any:
        return self.factory.make_env(count, evaluation)

    def evaluate(
        self, episodes: int, seed: int, refine: int = 1, disturb: Sequence[str] = ()
    ) -> dict[str, Any]:
        settings = EvalSettings(refine=refine, disturbances=self._disturbances(disturb))
        if self.whole:
            reports = {team: own.evaluate(episodes, seed) for team, own in self._each_agent()}
            return {"episodes": episodes} | joined_reports(reports)
        env = self.make_env(episodes, settings)
        with threadpoolctl.threadpool_limits(1):
            discount = self.tree["config"]["agent"]["Discount"]
            policy, family = self.policy_for(env), EnvSpec.of(env).family
            meter = watch_motors(env)
            report: dict[str, Any] = evaluate_policy(
                policy, env, Communicator(), seed, discount, family
            )
            if isinstance(env, CharacterScene) and env.follows_clip:
                report |= report_on_clips(self, env.library, seed, settings, episodes)
        env.close()
        require_finite_returns(report, environment_name(self.factory))
        return report | ({"motors": meter.rows()} if meter else {})

    def best_of_two(self, episodes: int, seed: int) -> dict[str, float]:
        """For a policy that has an opposite: the better of the two in each held-out episode."""
        env = self.make_env(episodes, EvalSettings())
        policy, family = self.policy_for(env), EnvSpec.of(env).family
        if not (isinstance(policy, TwoSided) and family):
            raise InputError(
                "--best_of_two needs a policy that has an opposite, and held-out environments to "
                f"try both in. {self.name} lacks that, so leave the flag out."
            )
        returns = []
        for side in (policy, policy.opposite()):
            members = range(family.training, family.total)
            rounds = [play_round(side, env, Communicator(), seed, 1, m) for m in members]
            returns.append([episode["return_mean"] for part in rounds for episode in part])
        env.close()
        return {"held_out_best_of_two_return_mean": float(np.max(returns, axis=0).mean())}

    def _disturbances(self, names: Sequence[str]) -> list[str]:
        if not names:
            return []
        if not isinstance(self.factory, SceneFactory):
            raise InputError("--disturb is for a character scene. Leave it out.")
        known = self.factory.disturbances()
        if unknown := [name for name in names if name not in (*known, "all")]:
            raise InputError(
                f"--disturb {unknown[0][:60]}: this scene has only {', '.join(known)}."
            )
        return known if "all" in names else list(names)

    def _each_agent(self) -> Iterator[tuple[str, "Trained"]]:
        assert self.whole and isinstance(self.factory, GymFactory)
        for team in self.whole["teams"]:
            tree = team_of(self.whole, team, self.name)
            yield team, Trained(self.name, tree, replace(self.factory, team=team))


def watch_motors(env: Any) -> MotorMeter | None:
    """A meter that is given every physics step, if the main character is a real robot."""
    if not (isinstance(env, CharacterScene) and (robot := env.actuators).is_robot):
        return None
    meter = MotorMeter(env.character.joints, robot.values("torque_limit"), robot.speed_limits)
    own = env.entity.servo_ids
    env.sim.watcher = lambda torques, speeds: meter.add(torques[:, own], speeds[:, own])
    return meter


def open_trained(name: str, options: Options) -> Trained:
    """Scene keys among `options` replace the checkpoint's own."""
    tree = open_checkpoint(name, options.folders)
    factory = load_factory(options, tree["environment"], tree["config"]["agent"]["ActionMode"])
    if isinstance(factory, SceneFactory):
        tree = matched(tree, factory.make_env(1), name)
    if "teams" not in tree:
        return Trained(name, tree, factory)
    return Trained(name, team_of(tree, next(iter(tree["teams"])), name), factory, whole=tree)
