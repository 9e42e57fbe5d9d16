"""Oracles for REINFORCE, NPG, TRPO, DAPG, their baselines and sampling by episodes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from handspring.agents.common.building import sampling
from handspring.agents.policy_gradient.baselines import RidgeBaseline
from handspring.agents.policy_gradient.steps import natural_gradient, natural_step
from handspring.solvers.communicator import Communicator
from handspring.solvers.natural import weighted
from tests.support import make_world, toy

pytestmark = pytest.mark.usefixtures("float64")
MEAN, STD = 0.5, 0.8
BARE = {
    "ActorNet": {"Layers": []}, "Baseline": "zero", "WhitenAdvantages": False,
    "StepsizeAnnealSamples": 0, "InitLogStd": np.log(STD), "BatchSize": 200,
}  # fmt: skip
EXACT = {"Damping": 0}


def bandit(name, **keys):
    """The policy is a Gaussian with two parameters that matter, as its one input is 0."""
    agent = make_world(f"args/{name}.txt", settings=BARE | keys, env=toy("Target")).agent
    agent.actor.variables["output.bias"].assign([MEAN])
    return agent


def gaussian(agent):
    return np.array([agent.actor.variables[k].numpy().item() for k in ("output.bias", "log_std")])


def collect(agent):
    return agent.context.collector.batch(sampling(agent.actor, agent.context.rng), agent.config)


def plain_gradient(rollout):
    z, rewards = (rollout.extras["actions"].ravel() - MEAN) / STD, rollout.rewards.ravel()
    return np.array([np.mean(rewards * z / STD), np.mean(rewards * (z**2 - 1))])


def step_on(agent, rollout):
    before, report = gaussian(agent), agent.learn(rollout)
    return gaussian(agent) - before, report


def test_reinforce_follows_the_expected_gradient():
    agent = bandit("reinforce", BatchSize=20_000, ActorStepsize=0.01, MaxKL=None, EntropyWeight=0.5)
    rollout = collect(agent)
    change, _ = step_on(agent, rollout)
    assert_allclose(change, 0.01 * (plain_gradient(rollout) + np.array([0, 0.5])), rtol=1e-9)
    assert_allclose(change / 0.01, [-2 * (MEAN - 2), -2 * STD**2 + 0.5], atol=0.2)


def test_reinforce_halves_until_the_kl_fits_and_logs_the_step_that_it_took():
    agent = bandit("reinforce", ActorStepsize=1, MaxKL=0.01)
    rollout = collect(agent)
    change, report = step_on(agent, rollout)
    assert_allclose(change, report["actor_stepsize"] * plain_gradient(rollout), rtol=1e-9)
    assert np.log2(report["actor_stepsize"]) in range(-9, -1) and 0.002 < report["kl"] <= 0.01


@pytest.mark.slow
def test_reinforce_stays_put_when_no_step_fits():
    agent = bandit("reinforce", ActorStepsize=1e40, MaxKL=0.01)
    change, report = step_on(agent, collect(agent))
    assert not change.any() and report["actor_stepsize"] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "length"),
    [({"NormalizedStepsize": 0.01}, 0.01), ({"TargetKL": 0.01, "LinearSolver": "minres"}, 0.02)],
)
def test_npg_steps_a_set_length_in_the_fisher_metric(keys, length):
    agent = bandit("npg", **EXACT | keys)
    rollout, fisher = collect(agent), np.array([1 / STD**2, 2])
    change, report = step_on(agent, rollout)
    assert change @ (fisher * change) == pytest.approx(length, rel=1e-6)
    assert_allclose(change, report["actor_stepsize"] * plain_gradient(rollout) / fisher, rtol=1e-6)
    assert report["kl"] == pytest.approx(length / 2, rel=0.1)


@pytest.mark.slow
def test_npg_with_damping_a_fixed_step_a_subsample_and_a_floor():
    agent = bandit("npg", Damping=1, ActorStepsize=0.1, FisherShare=0.3, MinLogStd=np.log(STD))
    rollout = collect(agent)
    gradient, (change, report) = plain_gradient(rollout), step_on(agent, rollout)
    direction = gradient / [1 / STD**2 + 1, 3]
    assert direction[1] < 0
    assert_allclose(change, [0.1 * direction[0], 0], atol=1e-9)
    assert report["normalized_stepsize"] == pytest.approx(0.01 * gradient @ direction)


@pytest.mark.slow
def test_trpo_keeps_within_its_bound_and_refuses_a_reversed_direction():
    agent = bandit("trpo", MaxKL=0.3, **EXACT)
    rollout, before = collect(agent), gaussian(agent)
    extras = {key: rollout.extras[key].reshape(-1, 1) for key in ("actions", "outputs")}
    rows = {"inputs": rollout.inputs.reshape(-1, 1), "advantages": rollout.rewards.ravel()}
    rows |= {"actions": extras["actions"], "old_outputs": extras["outputs"]}
    rows |= {"explored": np.ones(200)}
    data = weighted(rows | {"old_log_std": np.full((200, 1), np.log(STD))}, Communicator())
    solver, config = agent.solver, agent.config
    direction, ascent = natural_gradient(solver, solver.gain.gradient(data), data, config)
    assert natural_step(solver, -direction, ascent, data, config, 0.03)["actor_stepsize"] == 0
    assert_array_equal(gaussian(agent), before)

    report = agent.learn(rollout)
    tries = np.log(report["actor_stepsize"] / np.sqrt(0.6 / ascent)) / np.log(0.9)
    assert tries == pytest.approx(round(tries), abs=1e-6) and tries > 0.5
    assert 0.2 < report["kl"] <= 0.3 and report["surrogate_improvement"] > 0


def test_a_batch_with_nothing_to_gain_is_skipped():
    agent = bandit("npg")
    rollout = collect(agent)
    rollout.rewards[:] = 0
    assert not step_on(agent, rollout)[0].any()


@pytest.mark.parametrize("quadratic", [False, True])
def test_a_ridge_baseline_has_its_closed_form(quadratic):
    rng = np.random.default_rng(0)
    inputs, steps, returns = rng.normal(0, 8, (50, 2)), rng.integers(1000, size=50), rng.random(50)
    baseline = RidgeBaseline(2, quadratic, 0.1, Communicator())
    assert not baseline.predict(inputs, steps).any()
    baseline.fit(inputs, steps, returns)
    (a, b), u = np.clip(inputs, -10, 10).T / 10, steps / 1000
    x = np.array([a, b, u**0, u, u**2, u**3, u**4, *([a * a, a * b, b * b] * quadratic)]).T
    expected = x @ np.linalg.solve(x.T @ x + 0.1 * np.eye(x.shape[1]), x.T @ returns)
    assert_allclose(baseline.predict(inputs, steps), expected)


@pytest.mark.slow
@pytest.mark.parametrize("baseline", ["linear", "mlp"])
@pytest.mark.parametrize(("env", "value"), [("TimeLimited", 5), ("Terminating", 1)])
def test_a_baseline_bootstraps_a_time_limit_only(baseline, env, value):
    keys = {"Discount": 0.8, "Baseline": baseline, "BaselineRidge": 0.01, "CriticBatchSize": 500}
    keys |= {"ValueMinStd": 1}  # these returns never vary
    keys |= {"CriticStepsize": 0.1, "CriticEpochs": 8, "CriticNet": {"Layers": []}, "MaxKL": None}
    world = make_world("args/reinforce.txt", settings=keys, env=toy(env))
    for _ in range(60):
        world.iterate()
    assert world.agent.baseline.predict(np.zeros((1, 1)), np.zeros(1)) == pytest.approx(
        value, abs=0.05
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["npg", "ppo"])
@pytest.mark.parametrize("episodes", [3, 12])
def test_sampling_by_episodes_gives_that_many_whole_ones(name, episodes):
    world = make_world(
        f"args/{name}.txt", settings={"BatchEpisodes": episodes}, env=toy("Staggered")
    )
    samples = 0
    for _ in range(3):
        report, rollout = world.iterate(), world.collector.latest
        rows = rollout.by_episode({"inputs": rollout.inputs, "terminated": rollout.terminated})
        lengths = np.diff(np.flatnonzero(rows["last"]), prepend=-1)
        samples += lengths.sum()
        assert_array_equal(rows["last"], rows["terminated"])
        assert_array_equal(rows["inputs"][:, 0], np.concatenate([*map(np.arange, lengths)]))
        assert (report["episodes"], len(lengths), report["samples"]) == (
            episodes,
            episodes,
            samples,
        )
        logged = [report[f"train_return{end}"] for end in ("", "_std", "_min", "_max")]
        assert_allclose(logged, [f(lengths) for f in (np.mean, np.std, np.min, np.max)])


def dapg(tmp_path, **keys):
    np.savez(tmp_path / "shown.npz", observations=np.zeros((3, 1)), actions=[[1.0], [3.0], [-1.0]])
    keys = (
        BARE | EXACT | {"BatchEpisodes": None, "CloneEpochs": 0, "NormalizedStepsize": 0.04} | keys
    )
    options = {"env": toy("Target"), "demo_file": tmp_path / "shown.npz"}
    agent = make_world("args/dapg.txt", settings=keys, **options).agent
    agent.actor.variables["output.bias"].assign([MEAN])
    return agent


@pytest.mark.slow
def test_dapg_without_demonstrations_is_npg(tmp_path):
    agent = dapg(tmp_path, DemoWeight=0)
    rollout = collect(agent)
    npg = bandit("npg", NormalizedStepsize=0.04, **EXACT)
    assert_array_equal(step_on(agent, rollout)[0], step_on(npg, rollout)[0])


@pytest.mark.parametrize("reward_scale", [0, 1])
def test_dapg_adds_the_demonstrations_likelihood_over_the_rollouts_count(tmp_path, reward_scale):
    agent = dapg(tmp_path, DemoWeight=30, DemoDecay=0.5, ActorStepsize=0.1)
    rollout, z = collect(agent), (np.array([1, 3, -1]) - MEAN) / STD
    rollout.rewards[:] *= reward_scale
    gradient = plain_gradient(rollout) + 30 / 200 * np.array([np.sum(z / STD), np.sum(z**2 - 1)])
    assert_allclose(step_on(agent, rollout)[0], 0.1 * gradient / [1 / STD**2, 2], rtol=1e-6)
    loaded = dapg(tmp_path, DemoWeight=30, DemoDecay=0.5)
    loaded.set_shared_state(agent.shared_state())
    assert [loaded.iterate()["demo_weight"] for _ in range(2)] == [15, 7.5]
