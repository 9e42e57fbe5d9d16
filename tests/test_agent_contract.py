"""What every agent promises. Agents come from the registry, with their recipes shrunk."""

import shutil

import numpy as np
import pytest

import handspring
from agents.policy import policy_from_state
from agents.registry import AGENTS
from envs.protocols import as_vector
from handspring.cli import main
from handspring.failures import TrainingError
from handspring.logs import read_log
from handspring.run_folder import open_checkpoint
from tests.support import make_world, needs_mpi, run_worker, train_tiny, weights

every_agent = pytest.mark.parametrize("agent", AGENTS)
UNBATCHED = ("BC", "PDVF")


def recipe(agent):
    return f"args/{agent.lower()}.txt"


def untimed_log(run):
    rows = read_log(run / "log.csv")
    return [{k: v for k, v in row.items() if v and not k.endswith("_seconds")} for row in rows]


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


@pytest.fixture(scope="module")
def on_three_ranks(tiny_run, tmp_path_factory):
    """Saving also checks that the ranks agree, and 3 of them divide nothing here evenly."""
    folder = tmp_path_factory.mktemp("three")
    for agent in AGENTS:
        shutil.copytree(tiny_run(recipe(agent)), folder / agent / "run")
    run_worker(3, "contract", folder, "run:3")
    return folder


@needs_mpi
@every_agent
def test_a_run_resumes_on_other_numbers_of_ranks(agent, tiny_run, on_three_ranks):
    def buffered(run):
        ranks = open_checkpoint(str(run))["ranks"].values()
        buffers = [b["rows"] for rank in ranks for b in rank["agent"]["buffers"].values()]
        return len(ranks), sum(len(next(iter(rows.values()))) for rows in buffers if rows)

    run = on_three_ranks / agent / "run"
    (_, before), (ranks, spread) = buffered(tiny_run(recipe(agent))), buffered(run)
    train_tiny(recipe(agent), run, max_iters=4, resume=True)
    (ranks_after, after), samples = buffered(run), [int(row["samples"]) for row in untimed_log(run)]
    assert (ranks, ranks_after) == (3, 1)
    assert before <= spread <= after
    assert len(samples) == 4 and samples == sorted(samples)
    if not open_checkpoint(str(run))["config"]["agent"]["BatchEpisodes"] and agent not in UNBATCHED:
        assert samples == [70, 140, 210, 280]


@needs_mpi
@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_make_the_update_of_the_joined_batch_and_notice_if_they_drift(ranks):
    assert run_worker(ranks, "joined_batch").stdout.count("weights differ") == ranks


@every_agent
def test_the_seed_alone_decides_the_weights_even_with_evaluations(agent, tiny_run, tmp_path):
    again = train_tiny(recipe(agent), tmp_path / "0", set={"TestEpisodes": 2, "OutputIters": 1})
    other = train_tiny(recipe(agent), tmp_path / "1", seed=1)
    assert all(row["length_mean"] for row in untimed_log(again))
    assert weights(tiny_run(recipe(agent))) == weights(again) != weights(other)


@every_agent
def test_a_shared_policy_acts_as_the_live_one_and_replays(agent, tiny_run, tmp_path):
    run, world = tiny_run(recipe(agent)), make_world(recipe(agent))
    world.restore(open_checkpoint(str(run)))
    observation, _ = world.collector.env.reset(seed=0)
    live = policy_from_state(world.agent.shared_state()).act(observation)
    if actor := world.agent.networks.get("actor"):
        outputs, spec = actor(as_vector(observation)), world.agent.context.spec
        bounded = np.clip(
            actor.output_norm.restore_units(outputs), spec.action_low, spec.action_high
        )
        live = np.argmax(outputs, axis=1) if spec.discrete else bounded
    main(["export", str(run), "-o", str(light := tmp_path / "policy.safetensors")])
    np.testing.assert_allclose(handspring.load_policy(light).act(observation), live, atol=1e-5)
    assert handspring.evaluate(light, episodes=2)["length_mean"] > 1


@every_agent
def test_non_finite_values_stop_training_and_spare_the_last_checkpoint(agent, tiny_run, tmp_path):
    run = shutil.copytree(tiny_run(recipe(agent)), tmp_path / "run")
    good = weights(run)
    settings = open_checkpoint(str(run))["config"]["agent"]
    huge = {key: 1e30 for key, value in settings.items() if key.endswith("Stepsize") and value}
    huge |= {"MaxKL": None} if agent == "REINFORCE" else {}  # its line search would refuse
    keys = huge | {"OutputIters": 1000}
    with pytest.raises(TrainingError, match="not finite"):
        train_tiny(recipe(agent), tmp_path / "bad", model_files=run, set=keys, max_iters=50)
    assert weights(tmp_path / "bad") == good
