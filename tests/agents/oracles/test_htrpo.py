"""Oracles for Hindsight TRPO."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from handspring.agents.common.building import sampling
from handspring.agents.htrpo import hindsight
from handspring.solvers.communicator import Communicator
from handspring.solvers.steps import as_tensors
from tests.support import make_world

ALONE = Communicator()


@pytest.mark.parametrize("per_decision", [True, False])
def test_weights_turn_expectations_under_one_goal_into_those_under_another(per_decision):
    rng = np.random.default_rng(0)
    policies = softmax(rng.normal(size=(2, 8, 3)), axis=2)  # by goal, state and flipped bit
    actions = np.array(list(itertools.product(range(3), repeat=3)))
    after = np.bitwise_xor.accumulate(1 << actions, axis=1)
    real, other = policies[:, after ^ (1 << actions), actions]
    logs = hindsight.log_weights(np.log(other / real), np.ones((27, 3), bool), per_decision)
    scores = rng.normal(size=(8, 3))[after, actions]
    assert_allclose(real.prod(axis=1) @ (np.exp(logs) * scores), other.prod(axis=1) @ scores)


@given(st.integers(0, 10**6))
def test_normalised_weights_sum_to_1_wherever_any_episode_is_active(seed):
    rng = np.random.default_rng(seed)
    active = np.arange(5) < rng.integers(5, size=(3, 4, 1))
    logs = hindsight.log_weights(rng.normal(0, 500, active.shape), active, True)
    weights = hindsight.normalized_weights(logs, ALONE)
    assert_allclose(weights.sum(axis=0), active.any(axis=0))
    assert not weights[~active].any()


def test_a_pair_ends_at_its_first_success_and_is_dropped_if_that_is_at_once():
    success = np.array([[0, 1, 0, 1], [1, 0, 0, 0], [0, 0, 0, 1]], dtype=bool)
    present = np.array([[1, 1, 1, 1], [1, 1, 1, 1], [1, 1, 1, 0]], dtype=bool)
    assert hindsight.until_first_success(success, present).sum(axis=1).tolist() == [2, 0, 3]


def test_goal_filtering_spreads_inside_the_box_and_then_takes_the_nearest_outsiders():
    desired = np.array([[0, 5], [1, 5.0]])
    candidates = np.array([[9, 5], [-7, 5], [0, 6], [0.05, 6], [1, 6], [2, 5], [0.5, 6.0]])

    def picked(count, seed):
        return hindsight.filter_goals(candidates, desired, count, np.random.default_rng(seed))[:, 0]

    assert sorted(picked(5, 0)) == [0, 0.05, 0.5, 1, 2]
    for seed in range(8):
        assert np.diff(np.sort(picked(3, seed))).min() >= 0.45


def batch(**keys):
    keys = {"ActorNet": {"Layers": []}, "ActorInitOutputScale": 0.5, "BatchEpisodes": 12} | keys
    agent = make_world("args/htrpo.txt", settings=keys, env_kwargs="bits=3").agent
    rollout = agent.context.collector.batch(sampling(agent.actor, agent.context.rng), agent.config)
    return agent, rollout


def test_pairs_equal_those_worked_one_by_one(float64):
    agent, rollout = batch(Goals=None, WeightedImportance=False)
    (rows, pairs, _), net, expected = agent.transitions(rollout), agent.actor.to_numpy(), []
    steps = rollout.by_episode({"inputs": rollout.inputs, **rollout.extras})
    goals = np.unique(steps["next_achieved"], axis=0)
    for episode in np.split(np.arange(len(steps["last"])), np.flatnonzero(steps["last"])[:-1] + 1):
        for goal in goals:
            weight = 1
            for t, row in enumerate(episode):
                hit = (steps["next_achieved"][row] == goal).all()
                inputs = np.array([np.r_[steps["achieved"][row], goal], steps["inputs"][row]])
                weight *= np.divide(*softmax(net(inputs), axis=1)[:, steps["actions"][row]])
                if t or not hit:
                    expected.append([*inputs[0], weight, hit * (3 - t), hit, t])
                if hit:
                    break
    got = np.c_[rows["inputs"], rows["weights"], rows["rewards"], rows["terminated"], rows["steps"]]
    assert_allclose(got, expected)
    assert pairs == 12 * len(goals)


@pytest.mark.slow
def test_the_constraint_starts_at_0_with_the_weighted_fisher_matrix_and_bounds_the_step(float64):
    agent, rollout = batch(Goals=None, Damping=1e-9, SolverIters=200, MaxDivergence=1e-6)
    rows, pairs, _ = agent.transitions(rollout)
    share = 0.9 ** rows["steps"] * rows["weights"] / pairs
    data = as_tensors({key: rows[key] for key in ("inputs", "actions", "old_log_prob")})
    data |= as_tensors({"share": share, "advantages": 0 * share})
    errors = np.eye(3)[rows["actions"]] - softmax(agent.actor.to_numpy()(rows["inputs"]), axis=1)
    scores = np.einsum("ni,na->nia", np.c_[rows["inputs"], np.ones(len(share))], errors).reshape(
        -1, 21
    )
    hessian, vector = 0.1 * scores.T @ (share[:, None] * scores), np.arange(21.0)
    assert agent.solver.divergence.value(data) == 0
    assert_allclose(
        agent.solver.divergence.hessian_product(data, vector), hessian @ vector, atol=1e-12
    )

    def weights():
        return np.concatenate([variable.numpy().ravel() for variable in agent.actor.trainable])

    value = agent.critic.numpy_value()
    deltas = (
        rows["rewards"]
        + 0.9 * ~rows["terminated"] * value(rows["next_inputs"])
        - value(rows["inputs"])
    )
    gradient, before = (share * (deltas - deltas.mean()) / deltas.std()) @ scores, weights()
    report, change = agent.learn(rollout), weights() - before
    assert change @ hessian @ change / 2 == pytest.approx(1e-6, rel=1e-3)
    assert_allclose(hessian @ change / 2e-6, gradient / (gradient @ change), atol=0.05)
    assert report["surrogate_improvement"] == pytest.approx(
        report["predicted_improvement"], rel=0.05
    )


@pytest.mark.slow
def test_no_goals_and_real_episodes_give_the_plain_batch():
    agent, rollout = batch(Goals=0, UseRealGoals=True, UseEnvReward=True, ActorStepsize=0.01)
    rows, pairs, _ = agent.transitions(rollout)
    real = rollout.by_episode({"inputs": rollout.inputs, "rewards": rollout.rewards})
    assert pairs == 12 and (rows["weights"] == 1).all()
    assert_array_equal(
        np.c_[rows["inputs"], rows["rewards"]], np.c_[real["inputs"], real["rewards"]]
    )
    assert agent.learn(rollout)["divergence"] > 0


def test_a_batch_in_which_nothing_moved_is_skipped():
    agent, rollout = batch()
    rollout.extras["next_achieved"][:] = rollout.extras["achieved"][:] = 0
    assert agent.learn(rollout) == {"valid_episode_share": 0, "goals": 0}
