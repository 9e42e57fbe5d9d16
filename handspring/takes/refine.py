"""Trains a tracking policy further, on the one clip that it is about to follow."""

import time
from dataclasses import replace

import threadpoolctl

from handspring.base.progress import progress
from handspring.config.agent_file import parse_agent
from handspring.config.options import Limits
from handspring.evaluation.trained import Trained
from handspring.factories.scene import SceneFactory
from handspring.run.experiment import Experiment
from handspring.solvers.communicator import Communicator
from handspring.solvers.runtime import start_tensorflow

# One clip needs smaller batches than a library, and shows where it is hard in finer detail.
_SETTINGS = ["NumEnvs=256", "BatchSize=4096", "MiniBatchSize=512", "TestEpisodes=0"]
_EXPLORATION = ["ExpParamsBeg.Noise=0.1", "ExpParamsEnd=null"]
_HARD_START_BIN = 0.1


def refined(trained: Trained, minutes: float, seed: int) -> Trained:
    """The policy after `minutes` of training in this process, start-up included."""
    started, factory = time.monotonic(), trained.factory
    assert isinstance(factory, SceneFactory)
    agent = parse_agent(trained.tree["config"]["agent"], trained.name, _SETTINGS + _EXPLORATION)
    factory = factory.edited(hard_start_bin=_HARD_START_BIN)
    networks = trained.tree["agent"]["networks"]

    start_tensorflow()
    from handspring.run.world import World  # imports TensorFlow

    with (
        threadpoolctl.threadpool_limits(1),
        progress(None, "Refining", round(60 * minutes), "s") as bar,
    ):
        world = World(
            Experiment(factory, agent, seed, Limits.model_validate({}), None, networks),
            Communicator(),
        )
        world.begin()
        while not world.iteration or time.monotonic() - started < 60 * minutes:
            world.iterate()
            bar.update(min(round(time.monotonic() - started), round(60 * minutes)) - bar.n)
    return replace(trained, tree=trained.tree | {"agent": world.agent.shared_state()})
