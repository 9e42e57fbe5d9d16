"""An environment's NaN is never hidden or blamed on the agent, even if nothing else catches it."""

import numpy as np
import pytest

import handspring
from handspring.envs.gym.small.batched import BatchedTask
from handspring.evaluation.episodes import score
from handspring.run.failures import TrainingError
from tests.support import make_world, refusal


def spoil(monkeypatch, field, value):
    """From now on, the first environment's fifth step gives `value` in that field."""
    step = BatchedTask.step

    def spoiled(self, actions):
        result = step(self, actions)
        if self.steps[0] == 5:
            result[field][0] = value
        return result

    monkeypatch.setattr(BatchedTask, "step", spoiled)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_evaluation_refuses_one_bad_reward(tiny_run, monkeypatch, capsys, value):
    run, world = tiny_run("args/mbnpg.txt"), make_world("args/mbnpg.txt", None, {"TestEpisodes": 3})
    spoil(monkeypatch, 1, value)
    assert f"PointMass-v0 gave a reward of {value}" in refusal(capsys, "eval", run)
    with pytest.raises(handspring.InputError, match=f"a reward of {value}"):
        world.evaluate()
    assert world.best_score == -np.inf


@pytest.mark.slow
@pytest.mark.parametrize(("field", "what"), [(0, "an observation"), (1, "a reward")])
def test_training_names_the_environment_and_not_the_step_sizes(monkeypatch, field, what):
    world = make_world("args/ppo.txt", env="Handspring/PointMass-v0")
    spoil(monkeypatch, field, np.nan)
    with pytest.raises(handspring.InputError, match=f"PointMass-v0 gave {what} of nan"):
        world.iterate()


@pytest.mark.slow
def test_a_diverged_policy_is_not_blamed_on_the_environment():
    world = make_world("args/ppo.txt", env="Handspring/PointMass-v0")
    world.agent.parts.actor.variables["output.bias"].assign([np.nan, np.nan])
    with pytest.raises(TrainingError, match="Lower the step sizes"):
        world.iterate()


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_faulty_report_has_the_lowest_score(value):
    tracked = {"survival": 1.0, "pose_error_m": 0.0}
    for report in ({}, tracked, {"task_return": 1.0}):
        assert score(report | {"return_mean": value}) == -np.inf
