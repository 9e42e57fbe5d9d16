"""Oracles for DDPG, TD3, SAC and HER."""

import tracemalloc

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from handspring.agents.common.buffers import ReplayBuffer
from handspring.agents.common.losses import squashed_log_prob
from handspring.storage.checkpoint import write_checkpoint
from tests.support import make_world, refusal, toy

pytestmark = pytest.mark.usefixtures("float64")
LINEAR = {
    "ActorNet": {"Layers": []}, "CriticNet": {"Layers": []}, "Optimizer": "sgd", "Discount": 0.5,
    "ActorStepsize": 0.1, "CriticStepsize": 0.1, "TargetTau": 0.25, "RewardScale": 1,
}  # fmt: skip
X, NEXT, ACTIONS = np.array([[0.5, -1, 2], [1, 3, -2], [0.2, -0.9, 0.4]])
REWARDS, TERMINATED = np.array([1, 0, 0.5]), np.array([False, True, False])
NOISE = np.array([[0.5, -4, 4], [1, -1, 0.3]])
BATCH = {
    "inputs": X[:, None], "next_inputs": NEXT[:, None], "actions": ACTIONS[:, None],
    "rewards": REWARDS, "terminated": TERMINATED, "terminal_values": np.zeros(3),
    "noise": NOISE.T[..., None],
}  # fmt: skip
ONCE = np.arange(3)[None]


def linear(name, weights, **keys):
    """A critic's weights are for the action, the state and 1; an actor's, for the last two."""
    agent = make_world(f"args/{name}.txt", settings=LINEAR | keys, env=toy("Echo")).agent
    for network, values in weights.items():
        agent.networks[network].variables["output.kernel"].assign(np.c_[values[:-1]])
        agent.networks[network].variables["output.bias"].assign(values[-1:])
    return agent


def read(agent, network, layer="output"):
    state = agent.networks[network].get_state()
    return np.r_[state[f"{layer}.kernel"][:, 0], state[f"{layer}.bias"]]


def descend(weights, slopes, *inputs):
    return np.array(weights) - 0.1 * np.mean(slopes * np.array([*inputs, np.ones(3)]), axis=1)


@pytest.mark.slow
def test_ddpg_updates_the_critic_then_the_actor_then_the_targets():
    weights = {
        "q0": [1.0, 2, 0],
        "target_q0": [2.0, 1, 1],
        "actor": [0.3, 0],
        "target_actor": [0.1, 0.2],
    }
    keys = {"CriticWeightDecay": 0.5, "ActionPenalty": 0.25}
    agent = linear("ddpg", weights, TargetDelay=1, **keys)
    report = agent.learner.update(BATCH, ONCE)

    y = REWARDS + 0.5 * ~TERMINATED * (2 * np.tanh(0.1 * NEXT + 0.2) + NEXT + 1)
    errors = ACTIONS + 2 * X - y
    critic = descend([1, 2, 0], 2 * errors, ACTIONS, X) - 0.1 * 0.5 * np.array([1, 2, 0])
    mean = np.tanh(0.3 * X)
    actor = descend([0.3, 0], (0.5 * mean - critic[0]) * (1 - mean**2), X)
    for name, expected in {"q0": critic, "actor": actor}.items():
        assert_allclose(read(agent, name), expected)
        assert_allclose(
            read(agent, f"target_{name}"),
            0.75 * np.array(weights[f"target_{name}"]) + 0.25 * expected,
        )
    assert_allclose([report["target"], report["abs_error"]], [y.mean(), np.abs(errors).mean()])
    assert report["explained_variance"] == pytest.approx(1 - errors.var() / y.var())


@pytest.mark.slow
def test_td3_takes_the_lesser_target_and_waits_with_its_actor():
    agent = linear("td3", {"target_q0": [0.0, 0, 5], "target_q1": [0.0, 0, 3]})
    slow = ["actor", "target_actor", "target_q0", "target_q1"]
    before, critic = [read(agent, name) for name in slow], read(agent, "q1")
    report = agent.learner.update(BATCH, ONCE)
    assert report["target"] == pytest.approx(np.mean(REWARDS + 3 * 0.5 * ~TERMINATED))
    assert (read(agent, "q1") != critic).all()
    assert all((read(agent, name) == old).all() for name, old in zip(slow, before, strict=True))
    agent.learner.update(BATCH, ONCE)
    assert all((read(agent, name) != old).all() for name, old in zip(slow, before, strict=True))


@pytest.mark.slow
def test_td3_starts_with_copies_of_distinct_critics_and_clips_its_noise_and_targets():
    agent = linear("td3", {})
    assert (read(agent, "q0") != read(agent, "q1")).any()
    for name in ("q0", "q1", "actor"):
        assert_array_equal(read(agent, name), read(agent, f"target_{name}"))
    weights = {"target_q0": [1.0, 0, 0], "target_q1": [1.0, 0, 0], "target_actor": [0.0, 1]}
    agent = linear("td3", weights, RewardRange=[0.25, 9])
    smoothed = np.minimum(np.tanh(1) + np.array([0.1, -0.5, 0.5]), 1)
    expected = np.maximum(REWARDS + 0.5 * ~TERMINATED * smoothed, 0.5)
    assert agent.learner.update(BATCH, ONCE)["target"] == pytest.approx(expected.mean())


@pytest.mark.parametrize(("wanted", "direction"), [(5, 1), (-5, -1)])
def test_sac(wanted, direction):
    weights = {
        "q0": [1.0, 0, 0],
        "q1": [3.0, 0, 9],
        "target_q0": [0.0, 0, 5],
        "target_q1": [1.0, 0, 0],
    }
    keys = {"InitTemperature": 0.2, "TargetEntropy": wanted, "TemperatureStepsize": 0.1}
    agent = linear("sac", weights | {"actor": [0.3, 0.0]}, CriticStepsize=1e-12, **keys)
    agent.networks["actor"].variables["log_std.kernel"].assign([[0.0]])
    report = agent.learner.update(BATCH, ONCE)

    def sample(x, noise):
        action = np.tanh(0.3 * x + noise)
        return action, -(noise**2) / 2 - np.log(2 * np.pi) / 2 - np.log(1 - action**2)

    action, log_prob = sample(NEXT, NOISE[0])
    assert report["target"] == pytest.approx(
        np.mean(REWARDS + 0.5 * ~TERMINATED * (action - 0.2 * log_prob))
    )
    action, log_prob = sample(X, NOISE[1])
    slopes = 0.2 * 2 * action - (1 - action**2)
    assert_allclose(read(agent, "actor"), descend([0.3, 0], slopes, X))
    assert_allclose(read(agent, "actor", "log_std"), descend([0, 0], slopes * NOISE[1] - 0.2, X))
    change = agent.policy.log_temperature.numpy().item() - np.log(0.2)
    assert change == pytest.approx(0.1 * np.mean(log_prob + wanted)) and change * direction > 0


def test_the_squashed_density_integrates_to_1_and_stays_finite():
    unsquashed = np.linspace(-9, 9, 100_001)[:, None]
    log_std = np.full_like(unsquashed, -0.2)
    density = np.exp(squashed_log_prob(unsquashed, (unsquashed - 0.7) / np.exp(-0.2), log_std))
    assert np.trapezoid(density, np.tanh(unsquashed[:, 0])) == pytest.approx(1, abs=1e-5)
    assert np.isfinite(
        squashed_log_prob(tf.constant([[-1e4, 1e4]]), tf.ones((1, 2)), tf.zeros((1, 2)))
    )


@pytest.mark.slow
@pytest.mark.parametrize(("env", "value"), [("TimeLimited", 6), ("Terminating", 3)])
def test_q_bootstraps_a_time_limit_only(env, value):
    keys = LINEAR | {"UpdatesPerSample": 2, "RewardScale": 3, "ActorStepsize": 1e-9}
    world = make_world("args/ddpg.txt", settings=keys, env=toy(env))
    assert [world.iterate()["q"] for _ in range(4)][-1] == pytest.approx(value, abs=0.01)
    assert world.agent.solvers["critic"].get_state()["critic_loss"]["steps"] == 2 * 4 * 70


@pytest.mark.slow
def test_warm_up_is_uniform_and_ornstein_uhlenbeck_noise_restarts_with_each_episode():
    keys = {"InitSamples": 6000, "BatchSize": 6000, "NumEnvs": 20, "UpdatesPerSample": 1e-9}
    world = make_world(
        "args/ddpg.txt", settings=keys | {"ActorInitOutputScale": 0}, env=toy("Echo")
    )
    world.iterate()
    assert world.collector.latest.extras["actions"].std() == pytest.approx(3**-0.5, rel=0.03)
    world.iterate()
    noise = world.collector.latest.extras["actions"].reshape(-1, 10, 20).swapaxes(0, 1)
    assert_allclose(
        noise.std(axis=(1, 2)), 0.1 * np.cumsum(0.85 ** (2 * np.arange(10))) ** 0.5, rtol=0.12
    )


@pytest.mark.slow
def test_rewards_are_stored_raw_and_normalised_when_drawn():
    world = make_world("args/td3.txt", settings={"NormalizeRewards": True}, env=toy("Echo"))
    world.iterate()
    raw = world.collector.latest.rewards.ravel()
    assert_allclose(world.agent.replay.buffer.get_state()["rows"]["rewards"], raw, rtol=1e-6)
    drawn = world.agent._draw(2000)["rewards"]
    assert_allclose(
        [drawn.min(), drawn.max()], 0.1 * np.array([raw.min(), raw.max()]) / raw.std(), rtol=1e-5
    )


@pytest.mark.parametrize("strategy", ["future", "final", "episode"])
@pytest.mark.parametrize("moved", [False, True], ids=["in place", "from other ranks"])
def test_her_takes_goals_from_the_same_episode_of_a_wrapped_buffer(strategy, moved):
    keys = {"HindsightStrategy": strategy, "InitSamples": 10**6, "ReplayBufferSize": 190}
    world, seen = make_world("args/her.txt", settings=keys), {}
    for iteration in range(3):
        world.iterate()
        rollout = world.collector.latest
        for (step, env), _ in np.ndenumerate(rollout.rewards):
            seen[rollout.extras["next_achieved"][step, env].tobytes()] = (iteration, env), step
    replay = world.agent.replay
    if moved:
        state, replay.buffer = (
            replay.buffer.get_state(),
            ReplayBuffer(190, np.random.default_rng(0)),
        )
        replay.buffer.take_share([state], 0, 2)
    rows = replay.sample(4000)
    assert_array_equal(rows["inputs"][:, 4:], rows["next_inputs"][:, 4:])
    reached, goals = rows["next_inputs"][:, :2], rows["inputs"][:, 4:]
    assert_array_equal(rows["rewards"], (np.linalg.norm(reached - goals, axis=1) < 0.1) - 1)
    pairs = [
        (seen[a.tobytes()], seen[g.tobytes()])
        for a, g in zip(reached, goals, strict=True)
        if g.tobytes() in seen
    ]
    assert len(pairs) / 4000 == pytest.approx(0.8, abs=0.02)
    assert all(own[0] == source[0] for own, source in pairs)
    ahead = {np.sign(source[1] - own[1]) for own, source in pairs}
    assert ahead == ({-1, 0, 1} if strategy == "episode" else {0, 1})
    assert (len({source[1] for _, source in pairs}) == 1 + moved) == (strategy == "final")


def test_her_recomputes_an_ending_that_depends_on_the_goal():
    world = make_world("args/her.txt", settings={"InitSamples": 10**6, "HindsightRatio": 1e9})
    replay = world.agent.replay
    rules = replay._spec.rules
    ending = rules._replace(compute_terminated=lambda *goals: rules.compute_reward(*goals) == 0)
    object.__setattr__(replay._spec, "rules", ending)
    world.iterate()
    rows = replay.sample(500)
    assert_array_equal(rows["terminated"], rows["rewards"] == 0)
    assert 0 < rows["terminated"].mean() < 1


def test_a_million_transitions_take_little_more_than_their_arrays_even_while_saved(tmp_path):
    world = make_world("args/td3.txt", settings={"ReplayBufferSize": 10**6, "InitSamples": 10**7})
    tracemalloc.start()
    world.iterate()
    buffer = world.agent.replay.buffer
    block = buffer.sample(10_000)
    for _ in range(110):
        buffer.add(block)
    write_checkpoint(world.snapshot(0), tmp_path / "full.safetensors")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    raw = 10**6 * (4 * (3 + 1 + 1 + 3) + 1)  # two states, an action, a reward and a flag
    assert buffer.size == 10**6 and raw < peak < 1.3 * raw


@pytest.mark.parametrize(
    ("agent", "env", "message"),
    [
        ("ddpg", "CartPole-v1", "DDPG needs continuous actions"),
        ("sac", toy("Target"), "SAC needs bounded actions"),
        ("her", "Pendulum-v1", "HER needs a goal environment"),
        ("her", toy("Goal"), "compute_reward"),
        ("her", "Handspring/BitFlip-v0", "HER needs continuous actions"),
        ("htrpo", "CartPole-v1", "HTRPO needs a goal environment"),
        ("mppi", "CartPole-v1", "MPPI needs continuous actions"),
        ("pdvf", "Pendulum-v1", "needs a family"),
        ("bc", "Pendulum-v1", "no scripted expert"),
    ],
)
def test_an_agent_that_does_not_fit_says_why(agent, env, message, capsys, tmp_path):
    words = ["--arg_file", f"args/{agent}.txt", "--env", env, "--output_path", tmp_path / "run"]
    assert message in refusal(capsys, "train", *words)
    assert not list(tmp_path.iterdir())
