"""A checkpoint, opened for use: its policy on its stage. Needs no TensorFlow."""

from dataclasses import dataclass
from typing import Any

import threadpoolctl

from agents.policy import Policy, policy_from_state
from envs.protocols import EnvSpec
from envs.scene import Trial
from handspring.checkpoint import Tree
from handspring.evaluation import evaluate_policy
from handspring.experiment import check_policy_fits
from handspring.options import Options
from handspring.run_folder import open_checkpoint
from handspring.stage import Stage, load_stage
from solvers.communicator import Communicator


@dataclass(frozen=True)
class Trained:
    name: str
    tree: Tree
    stage: Stage
    policy: Policy

    def make_env(self, count: int, trial: Trial) -> Any:
        env = self.stage.make_env(count, self.tree["config"]["agent"]["ActionMode"], trial)
        check_policy_fits(self.tree, EnvSpec.of(env), self.name)
        return env

    def evaluate(self, episodes: int, seed: int, refine: int = 1) -> dict[str, float]:
        env = self.make_env(episodes, Trial(refine=refine))
        with threadpoolctl.threadpool_limits(1):
            report = evaluate_policy(self.policy, env, Communicator(), seed)
        env.close()
        return report


def open_trained(name: str, options: Options) -> Trained:
    """Scene keys among `options` replace the checkpoint's own."""
    tree = open_checkpoint(name, options.folders)
    return Trained(name, tree, load_stage(options, tree["stage"]), policy_from_state(tree["agent"]))
