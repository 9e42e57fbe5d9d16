"""What every agent promises across processes and ranks."""

import shutil

import pytest

import handspring
from handspring.agents.registry import AGENTS
from handspring.storage.folder import open_checkpoint
from tests.support import (
    evaluated_run,
    every_agent,
    needs_mpi,
    recipe_of,
    run_worker,
    train_tiny,
    untimed_log,
    weights,
)

UNBATCHED = ("BC", "PDVF")
STOPPED = {"PG", "PPO", "AMP"}


def assert_same_run(whole, resumed):
    assert weights(resumed) == weights(whole) != weights(whole / "checkpoints/00000004.safetensors")
    assert [row["iteration"] for row in untimed_log(resumed)] == list("123456")


@pytest.fixture(scope="module")
def on_one_rank(tiny_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    for agent in AGENTS:
        run = shutil.copytree(tiny_run(recipe_of(agent)), folder / agent / "resumed")
        if agent in STOPPED:
            train_tiny(recipe_of(agent), run, max_iters=3, resume=True)
    run_worker(1, "contract", folder, "resumed:6")
    return folder


@pytest.mark.slow
@every_agent
def test_resuming_in_a_new_process_equals_an_unbroken_run(agent, tiny_run, on_one_rank):
    """The unbroken run was evaluated on the way, which must change nothing but its log."""
    whole, resumed = evaluated_run(tiny_run, agent), on_one_rank / agent / "resumed"
    assert_same_run(whole, resumed)
    evaluation = handspring.evaluate(resumed, episodes=2).keys() - {"episodes"}
    unevaluated = [{k: row[k] for k in row.keys() - evaluation} for row in untimed_log(whole)]
    assert untimed_log(resumed) == unevaluated


@pytest.fixture(scope="module")
def on_two_ranks(tiny_run, tmp_path_factory):
    """Saving also checks that the ranks agree, though their shares of 5 environments differ."""
    folder = tmp_path_factory.mktemp("together")
    run_worker(2, "contract", folder, "whole:6", *(f"resumed:3:{agent}" for agent in STOPPED))
    for agent in AGENTS.keys() - STOPPED:  # as if killed, which spares a launch
        run = shutil.copytree(folder / agent / "whole", folder / agent / "resumed")
        for iteration in (4, 6):
            (run / f"checkpoints/{iteration:08d}.safetensors").unlink()
    for agent in AGENTS:
        shutil.copytree(tiny_run(recipe_of(agent)), folder / agent / "run")
    run_worker(2, "contract", folder, "resumed:6", "run:3")
    return folder


@pytest.mark.slow
@needs_mpi
@every_agent
def test_resuming_on_two_ranks_equals_an_unbroken_run(agent, on_two_ranks):
    whole, resumed = on_two_ranks / agent / "whole", on_two_ranks / agent / "resumed"
    assert_same_run(whole, resumed)
    assert untimed_log(resumed) == untimed_log(whole)


@pytest.mark.slow
@needs_mpi
@every_agent
def test_a_run_resumes_on_other_numbers_of_ranks(agent, tiny_run, on_two_ranks):
    def buffered(run):
        ranks = open_checkpoint(str(run))["ranks"].values()
        buffers = [b["rows"] for rank in ranks for b in rank["agent"]["buffers"].values()]
        return len(ranks), sum(len(next(iter(rows.values()))) for rows in buffers if rows)

    run = on_two_ranks / agent / "run"
    (_, before), (ranks, spread) = buffered(tiny_run(recipe_of(agent))), buffered(run)
    train_tiny(recipe_of(agent), run, max_iters=4, resume=True)
    (ranks_after, after), samples = buffered(run), [int(row["samples"]) for row in untimed_log(run)]
    assert (ranks, ranks_after) == (2, 1)
    assert before <= spread <= after
    assert len(samples) == 4 and samples == sorted(samples)
    if not open_checkpoint(str(run))["config"]["agent"]["BatchEpisodes"] and agent not in UNBATCHED:
        assert samples == [70, 140, 210, 280]


@pytest.mark.slow
@needs_mpi
@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_make_the_update_of_the_joined_batch_and_notice_if_they_drift(ranks):
    assert run_worker(ranks, "joined_batch").stdout.count("weights differ") == ranks
