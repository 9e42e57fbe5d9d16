"""Trains PD-VF, and prints its held-out return beside those of its baselines, for each seed."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

import handspring
from benchmarks.jobs import EVALUATION_SEED
from handspring.agents.pdvf.policy import AdaptivePolicy
from handspring.agents.policy import ActorPolicy, Policy
from handspring.config.options import parse_options
from handspring.envs.protocols import EnvSpec, Rules
from handspring.envs.scene.scene import EvalSettings
from handspring.evaluation.episodes import play_round
from handspring.evaluation.trained import Trained, open_trained
from handspring.solvers.communicator import Communicator


class ShuffledPolicy(AdaptivePolicy):
    """Gives each episode of a batch the dynamics' embedding of a random one."""

    def embed_dynamics(self, probes: np.ndarray) -> np.ndarray:
        return np.random.default_rng(EVALUATION_SEED).permutation(super().embed_dynamics(probes))


class StillPolicy(ActorPolicy):
    def act(self, observation: Any) -> np.ndarray:
        return 0 * super().act(observation)


def held_out_returns(
    trained: Trained, policy: Policy, episodes: int, among_all: bool = False
) -> np.ndarray:
    """[environments, episodes] from one batch of them, or of the whole family `among_all`."""
    family = EnvSpec.of(trained.make_env(1, EvalSettings())).family
    assert family
    members = np.repeat(np.arange(0 if among_all else family.training, family.total), episodes)
    env = trained.make_env(len(members), EvalSettings())
    env.set_members(members)
    played = play_round(policy, env, Communicator(), EVALUATION_SEED, 1)
    returns = np.array([episode["return_mean"] for episode in played])
    return returns[members >= family.training].reshape(-1, episodes)


def compare(run: Path, episodes: int) -> dict[str, float]:
    trained = open_trained(str(run), parse_options([]))
    agent, rules = trained.tree["agent"], Rules()
    actors = [agent | {"networks": {"actor": actor}} for actor in agent["solvers"]["pool"].values()]
    pool = np.array([held_out_returns(trained, ActorPolicy(a, rules), episodes) for a in actors])
    returns = {
        "pdvf": held_out_returns(trained, AdaptivePolicy(agent, rules), episodes),
        "shuffled": held_out_returns(trained, ShuffledPolicy(agent, rules), episodes, True),
        "zero_actions": held_out_returns(trained, StillPolicy(actors[0], rules), episodes),
        "average_training_policy": pool,
        "oracle_for_each_environment": pool.mean(axis=2).max(axis=0),
        "oracle_for_each_episode": pool.max(axis=0),
    }
    return {name: float(values.mean()) for name, values in returns.items()}


def one_policy_for_all(run: Path, episodes: int) -> float:
    """PD-VF's own PPO, on all training environments, with the samples of all its policies."""
    trained, folder = open_trained(str(run), parse_options([])), run.with_name(f"{run.name}_ppo")
    config = trained.tree["config"]
    samples = len(trained.tree["agent"]["solvers"]["pool"]) * config["agent"]["PolicySamples"]
    learner: dict[str, Any] = config["agent"]["Learner"] | {
        "ExpAnnealSamples": samples,
        "StepsizeAnnealSamples": samples,
    }
    agent_file = folder.with_suffix(".json")
    agent_file.write_text(json.dumps(learner | {"TestEpisodes": 0}))
    options = {
        "env": trained.tree["environment"]["env"],
        **{key: value for key, value in trained.tree["environment"]["options"].items() if value},
        "seed": config["seed"],
        "max_samples": samples,
    }
    handspring.train(agent_files=agent_file, output_path=folder, resume=folder.exists(), **options)
    return float(held_out_returns(trained, handspring.load_policy(folder), episodes).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=["pdvf", "pdvf_swimmer", "pdvf_ant"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--episodes", type=int, default=100, help="in each environment")
    parser.add_argument("--ppo", action="store_true", help="also train one PPO policy for all")
    parser.add_argument("--folder", type=Path, default=Path("output/benchmarks"))
    arguments = parser.parse_args()
    for seed in arguments.seeds:
        run = arguments.folder / f"{arguments.recipe}_{seed}"
        recipe = f"args/{arguments.recipe}.txt"
        handspring.train(recipe, seed=seed, output_path=run, resume=run.exists())
        progress = open_trained(str(run), parse_options([])).tree["progress"]
        result = {"seed": seed, "samples": progress["samples"], "seconds": progress["wall_seconds"]}
        result |= compare(run, arguments.episodes)
        if arguments.ppo:
            result["one_policy_for_all"] = one_policy_for_all(run, arguments.episodes)
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
