"""What every agent promises. Agents come from the registry, with their recipes shrunk."""

import re
import shutil

import numpy as np
import pytest

import handspring
from agents.registry import AGENTS
from envs.protocols import as_vector
from handspring.failures import TrainingError
from handspring.logs import read_log
from handspring.run_folder import open_checkpoint
from tests.support import make_world, needs_mpi, run_worker, train_tiny, weights

every_agent = pytest.mark.parametrize("agent", AGENTS)


def recipe(agent):
    return f"args/{agent.lower()}.txt"


def untimed_log(run):
    return [row | {"wall_seconds": None} for row in read_log(run / "log.csv")]


@pytest.fixture(
    scope="module", params=[1, pytest.param(2, marks=needs_mpi)], ids=["1 rank", "2 ranks"]
)
def runs(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("contract")
    run_worker(request.param, "contract", folder, "whole:6", "resumed:3")
    run_worker(request.param, "contract", folder, "resumed:6")
    return folder


@every_agent
def test_resuming_in_a_new_process_equals_an_unbroken_run(agent, runs):
    whole, resumed = runs / agent / "whole", runs / agent / "resumed"
    assert weights(resumed) == weights(whole) != weights(whole / "checkpoints/00000004.safetensors")
    assert [row["iteration"] for row in untimed_log(resumed)] == list("123456")
    assert untimed_log(resumed) == untimed_log(whole)


@needs_mpi
def test_a_run_resumes_on_other_numbers_of_ranks(tmp_path):
    """Saving also checks that the ranks agree, and 3 of them divide nothing here evenly."""

    def buffered(agent):
        ranks = open_checkpoint(str(tmp_path / agent / "run"))["ranks"].values()
        buffers = [buffer for rank in ranks for buffer in rank["agent"]["buffers"].values()]
        return len(ranks), sum(len(next(iter(buffer["rows"].values()))) for buffer in buffers)

    for agent in AGENTS:
        train_tiny(recipe(agent), tmp_path / agent / "run", max_iters=3)
    before = {agent: buffered(agent)[1] for agent in AGENTS}
    run_worker(3, "contract", tmp_path, "run:4")
    for agent in AGENTS:
        assert buffered(agent) == (3, before[agent])
        run = train_tiny(recipe(agent), tmp_path / agent / "run", max_iters=5, resume=True)
        assert buffered(agent) == (1, before[agent])
        assert [int(row["samples"]) for row in untimed_log(run)] == [70, 140, 210, 280, 350]


@needs_mpi
@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_make_the_update_of_the_joined_batch_and_notice_if_they_drift(ranks):
    assert run_worker(ranks, "joined_batch").stdout.count("weights differ") == ranks


@every_agent
def test_the_seed_decides_the_weights(agent, tiny_run, tmp_path):
    again, other = (train_tiny(recipe(agent), tmp_path / str(seed), seed=seed) for seed in (0, 1))
    assert weights(tiny_run(recipe(agent))) == weights(again) != weights(other)


@every_agent
def test_evaluating_does_not_disturb_training(agent, tiny_run, tmp_path):
    run = train_tiny(recipe(agent), tmp_path, set={"TestEpisodes": 2, "OutputIters": 1})
    assert all(row["length_mean"] for row in untimed_log(run))
    assert weights(run) == weights(tiny_run(recipe(agent)))


@every_agent
def test_a_saved_policy_acts_as_the_live_one_and_replays(agent, tiny_run):
    run, world = tiny_run(recipe(agent)), make_world(recipe(agent))
    world.begin()
    for _ in range(2):
        world.iterate()
    observation, _ = world.collector.env.reset(seed=0)
    actor = world.agent.networks["actor"]
    live = actor.output_norm.restore_units(actor(as_vector(observation)))
    np.testing.assert_allclose(handspring.load_policy(run).act(observation), live, atol=1e-5)
    assert handspring.evaluate(run, episodes=2)["length_mean"] > 1


@every_agent
def test_non_finite_values_stop_training_and_spare_the_last_checkpoint(agent, tiny_run, tmp_path):
    run = shutil.copytree(tiny_run(recipe(agent)), tmp_path / "run")
    good = weights(run)
    huge = {
        key: 1e30
        for key in open_checkpoint(str(run))["config"]["agent"]
        if re.search("Stepsize$", key)
    }
    keys = huge | {"OutputIters": 1000}
    with pytest.raises(TrainingError, match="not finite"):
        train_tiny(recipe(agent), tmp_path / "bad", model_files=run, set=keys, max_iters=50)
    assert weights(tmp_path / "bad") == good
