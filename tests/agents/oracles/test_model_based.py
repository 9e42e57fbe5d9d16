"""Oracles for the dynamics ensemble, model-based NPG and MPPI."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from handspring.agents.common.behaviour import Behaviour, restarted
from handspring.agents.common.building import sampling
from handspring.agents.configs.model_based import PlannerKeys
from handspring.agents.model_based.ensemble import Ensemble
from handspring.agents.model_based.mbnpg import imagine
from handspring.agents.model_based.planner import Planner, smoothed
from tests.support import make_world

UNBOUNDED = np.array([[0.0], [1], [-np.inf], [np.inf]])


def never(states):
    return np.zeros(len(states), dtype=bool)


def point_mass(states, actions):
    velocity = 0.7 * states[:, 2:4] + 0.6 * actions
    return np.hstack([states[:, :2] + 0.1 * velocity, velocity, states[:, 4:]])


def test_true_dynamics_give_npgs_own_update(float64):
    keys = {"Horizon": 25, "Baseline": "linear", "SolverIters": 3}
    real, dreaming = (make_world("args/mbnpg.txt", settings=keys).agent for _ in range(2))
    spec, rng = real.context.spec, np.random.default_rng
    rollout = real.context.collector.batch(sampling(real.learner.actor, rng(0)), real.config)
    truth = Ensemble([point_mass], spec.rules.model_reward, never)
    dream = imagine(
        truth, sampling(dreaming.learner.actor, rng(0)), rollout.inputs[0], real.config, spec
    )
    assert_allclose(dream.rewards, rollout.rewards, atol=1e-5)
    real.learner.learn(rollout), dreaming.learner.learn(dream)
    for ours, theirs in zip(
        dreaming.learner.actor.trainable, real.learner.actor.trainable, strict=True
    ):
        assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-5)
    assert real.learner.actor.log_std.numpy()[0] != -0.5


def test_disagreement_and_the_users_rule_end_imagined_episodes():
    agent = make_world(
        "args/mbnpg.txt", settings={"DisagreementLimit": 4, "DisagreementReward": -7}
    ).agent
    members = [lambda s, a: s, lambda s, a: 2 * s]
    model = Ensemble(members, lambda s, a, n: np.ones(len(s)), lambda s: s[:, 0] < 0)
    starts = np.array([[1.5], [-1.0]]) * np.ones(6)
    still = Behaviour.stateless(lambda s: np.zeros((len(s), 2)))
    dream = imagine(model, still, starts, agent.config, agent.context.spec)
    assert dream.valid.sum(axis=0).tolist() == [3, 1, 2, 1]
    assert (dream.rewards * dream.valid).sum(axis=0).tolist() == [3, 1, -5, 1]
    assert (dream.terminated & dream.valid).sum(axis=0).tolist() == [0, 1, 1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("refresh", [False, True])
def test_members_fit_the_dynamics_differ_and_freeze_constants(refresh):
    keys = {"ModelMaxSteps": 600, "ModelEpochs": 999, "ModelStepsize": 0.01, "LearnReward": True}
    keys |= {"RefreshModels": refresh, "BatchEpisodes": 10, "InitSamples": 10**6, "MaxEpisodes": 6}
    world = make_world("args/mbnpg.txt", settings=keys | {"ModelNet": {"Layers": []}})
    world.iterate()
    fitter = world.agent.fitter
    report, rows, model = fitter.fit(), fitter.kept(), fitter.ensemble()
    assert len(rows["states"]) == 6 * 25 and report["model_reward_loss"] < 0.2
    first, second = (member(rows["states"], rows["actions"]) for member in model.members)
    assert_allclose(first, point_mass(rows["states"], rows["actions"]), atol=0.02)
    assert_array_equal(first[:, 4:], rows["states"][:, 4:])
    assert (first != second).any()
    errors = model.reward(rows["states"], rows["actions"], first) - rows["rewards"]
    assert 0 < errors.std() < 0.3 * rows["rewards"].std()
    assert world.iterate()["model0_new_loss"] < 0.01
    fitter.fit()
    assert world.agent.solvers["model"].get_state()["model0_loss"]["steps"] == 1200 - 600 * refresh


def test_half_the_starts_can_come_from_the_buffer():
    keys = {"StartStates": "buffer", "ImaginedEpisodes": 80, "InitSamples": 10**6}
    world = make_world("args/mbnpg.txt", settings=keys)
    world.iterate()
    moving = world.agent.start_states()[:, 2] != 0
    assert moving[:40].mean() > 0.8 and not moving[40:].any()


def planner(members, reward, **keys):
    keys = PlannerKeys.model_validate(keys)
    return Planner(Ensemble(members, reward, never), keys, UNBOUNDED, np.random.default_rng(0))


def test_one_step_mppi_has_its_closed_form():
    keys = {"Horizon": 1, "Candidates": 100_000, "Sharpness": 2, "PlanNoise": 0.5}
    mppi = planner([lambda s, a: s], lambda s, a, n: -((a[:, 0] - 0.8) ** 2), **keys)
    action, _ = mppi.step(np.zeros((1, 1)), mppi.initial_state(1))
    assert action.item() == pytest.approx(2 * 2 * 0.25 * 0.8 / (1 + 2 * 2 * 0.25), abs=0.005)


def test_scores_are_discounted_and_disagreement_is_by_candidate():
    members = [lambda s, a: s + a, lambda s, a: s + 3 * a]
    keys = {"Horizon": 2, "PlanDiscount": 0.5, "DisagreementWeight": 10}
    candidates = np.array([[1.0, 1], [0, 0], [0, -1]])[..., None]
    scores = planner(members, lambda s, a, n: n[:, 0], **keys).scores(np.zeros(1), candidates)
    assert_allclose(scores, [2 + 0.5 * 4 + 10 * (1 + 2), 0, 0.5 * -2 + 10 * 1])


def test_plans_are_smoothed_shifted_and_forgotten():
    assert_allclose(smoothed(np.array([[4.0, 0, 8]]), [0.5, 0.25, 0.25]), [[4, 2, 5.5]])
    keys = {"Horizon": 3, "PlanNoise": 1e-9, "DefaultAction": 9}
    mppi, states = planner([lambda s, a: s], lambda s, a, n: 0 * s[:, 0], **keys), np.zeros((2, 1))
    actions, memory = mppi.step(states, {"plans": np.tile([[1.0], [2], [3]], (2, 1, 1))})
    assert_allclose(actions, 1)
    memory = restarted(memory, mppi.initial_state(2), np.array([False, True]))
    assert_allclose(memory["plans"][..., 0], [[2, 3, 9], [9, 9, 9]])
