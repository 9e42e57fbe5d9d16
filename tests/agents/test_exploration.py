"""The noise with which an on-policy agent explores."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from handspring.agents.actor_critic.exploration import ExplorationSchedule
from handspring.agents.common.building import sampling
from handspring.agents.configs.actor_critic import PPOConfig
from handspring.solvers.communicator import Communicator
from tests.support import make_world


@pytest.mark.parametrize("memory", [0, 0.8])
def test_noise_has_its_memory_and_the_actors_deviation_from_the_first_step(memory):
    actor = make_world("args/pg.txt").agent.parts.actor
    behaviour = sampling(actor, np.random.default_rng(0), noise_memory=memory)
    inputs, state, noises = np.zeros((20_000, 4), np.float32), behaviour.initial_state(20_000), []
    for _ in range(3):
        _, extras, state = behaviour.act(inputs, state)
        noises.append((extras["actions"] - extras["outputs"])[:, 0] / np.exp(actor.log_std[0]))
    apart = np.abs(np.subtract.outer(np.arange(3), np.arange(3)))
    assert_allclose(np.cov(noises), memory**apart, atol=0.04)


@pytest.mark.parametrize(("failures", "wanted"), [(1, 0.05), (3, 0.075), (9, 0.1)])
def test_a_gentle_start_widens_its_noise_as_far_as_episodes_fail(failures, wanted):
    keys = {"GentleNoise": 0.05, "ExpParamsBeg": {"Noise": 0.1}, "ExpParamsEnd": {"Noise": 0.04}}
    config = PPOConfig.model_validate(keys | {"AgentType": "PPO", "ExpAnnealSamples": 100})
    context = SimpleNamespace(comm=Communicator(), collector=SimpleNamespace(samples=0))
    schedule, samples = ExplorationSchedule(config, context, {}), np.arange(200)
    successes = 5
    rollout = SimpleNamespace(
        terminated=samples < successes + failures, success=samples < successes
    )
    noises = []
    for _ in range(13):
        noises.append(schedule.current()[1])
        schedule.observe(rollout)
    assert_allclose(noises, [0.05] * 10 + [wanted] * 3)
    context.collector.samples = 50
    assert schedule.current()[1] == pytest.approx((wanted + 0.04) / 2)


def test_noise_memory_keeps_a_value_for_each_action():
    actor = make_world("args/ppo.txt").agent.parts.actor
    state = sampling(actor, np.random.default_rng(0), noise_memory=0.5).initial_state(2)
    assert state["noise"].shape == (2, *actor.log_std.shape)
