"""The functions of the public API. Keyword options are the keys of `handspring train`."""

import json
import os
from pathlib import Path
from typing import Any

import gymnasium

from handspring.agents.policy import Policy, policy_from_state
from handspring.config.agent_file import load_agent
from handspring.config.options import Options, parse_options
from handspring.envs.single import SingleEnv
from handspring.evaluation.trained import open_trained
from handspring.motion.errors import InputError
from handspring.run.env_factory import load_factory
from handspring.run.failures import reporting
from handspring.run.folder import open_checkpoint
from handspring.run.gym_factory import GymFactory
from handspring.run.training import run_training
from handspring.solvers.communicator import join

PathLike = str | os.PathLike[str]


def train(arg_file: PathLike | None = None, **options: Any) -> Path:
    """Train, as `handspring train` does, and return the run folder.

    `set` takes a dict of agent keys. Under `mpiexec`, call this on every rank; an error there ends
    the whole job, as it does on the command line.
    """
    comm = join()
    if comm.size == 1:
        return run_training(_parse(arg_file, options), comm)
    with reporting(comm):
        return run_training(comm.on_root(lambda: _parse(arg_file, options), (InputError,)), comm)


def load_policy(checkpoint: PathLike) -> Policy:
    """The policy of a checkpoint or a run folder. It runs without TensorFlow."""
    return policy_from_state(open_checkpoint(os.fspath(checkpoint))["agent"])


def evaluate(
    checkpoint: PathLike, episodes: int = 32, seed: int = 0, **options: Any
) -> dict[str, float]:
    """What `handspring eval --json` prints; NaN stands for its null."""
    return open_trained(os.fspath(checkpoint), _parse(None, options)).evaluate(episodes, seed)


def make_env(arg_file: PathLike | None = None, **options: Any) -> gymnasium.Env:
    """One environment as training would see it. The agent file, if any, gives `ActionMode`."""
    parsed = _parse(arg_file, options)
    run, factory = parsed.run, load_factory(parsed)
    if isinstance(factory, GymFactory):
        return factory.make()
    agent = load_agent(run.agent_files, run.set, parsed.folders) if run.agent_files else None
    return SingleEnv(factory.make_env(1, agent.action_mode if agent else "absolute"))


def _parse(arg_file: PathLike | None, options: dict[str, Any]) -> Options:
    words = []
    for key, value in ({"arg_file": arg_file} | options).items():
        if isinstance(value, dict):
            value = [f"{name}={json.dumps(setting)}" for name, setting in value.items()]
        if value is not None:
            words += [f"--{key}", *map(str, value if isinstance(value, (list, tuple)) else [value])]
    return parse_options(words)
