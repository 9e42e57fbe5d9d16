"""Oracles for BC, GAIL and AIRL, and the reuse of what they learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import handspring
from handspring.agents.common.building import sampling
from handspring.agents.imitation.adversarial import gail_reward
from handspring.solvers.steps import as_tensors
from handspring.storage.folder import open_checkpoint
from tests.support import make_world, refusal, set_words, tiny_settings, toy, train_tiny

LINEAR = {"Layers": []}


def shown(tmp_path, observations, actions):
    np.savez(tmp_path / "shown.npz", observations=observations, actions=actions)
    return {"env": toy("Target"), "demo_file": tmp_path / "shown.npz"}


@pytest.mark.parametrize(("loss", "scaled"), [("mse", True), ("mle", False), ("mle", True)])
def test_a_linear_clone_reaches_least_squares(tmp_path, float64, loss, scaled):
    x, noise = np.random.default_rng(0).normal(size=(2, 40))
    actions = 2 * x + 1 + 0.3 * noise
    keys = {"ActorNet": LINEAR, "CloneLoss": loss, "FitScaling": scaled, "CloneStepsize": 0.02}
    world = make_world(
        "args/bc.txt", settings=keys | {"CloneEpochs": 800}, **shown(tmp_path, x, actions)
    )
    world.begin()
    report, net = world.iterate(), world.agent.actor.to_numpy()
    line = np.polyval(np.polyfit(x, actions, 1), x)
    assert_allclose(net.restore_units(net(x[:, None]))[:, 0], line, atol=0.01)
    std = np.exp(net.weights["log_std"]) * net.weights["output_norm.std"]
    assert std == pytest.approx((actions - line if loss == "mle" else actions).std(), rel=0.01)
    assert report["clone_loss"] < report["clone_loss_before"] and report["samples"] == 800 * 40


def test_constant_features_and_actions_are_not_divided_by_zero(tmp_path):
    world = make_world("args/bc.txt", **shown(tmp_path, np.ones(4), np.ones(4)))
    world.begin()
    assert world.iterate()["clone_loss"] < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["ppo", "reinforce", "trpo", "gail", "metappo", "mbnpg"])
def test_a_clone_carries_into_an_on_policy_agent_and_keeps_its_scaling(agent, tiny_run, tmp_path):
    clone, options = tiny_run("args/bc.txt"), {"env": "Handspring/PointMass-v0"}
    run = train_tiny(f"args/{agent}.txt", tmp_path, model_files=clone, max_iters=1, **options)
    inputs = np.linspace(-1, 1, 6)
    start = handspring.load_policy(run / "checkpoints/00000000.safetensors")
    assert_array_equal(start.act(inputs), handspring.load_policy(clone).act(inputs))
    theirs, ours = (
        open_checkpoint(str(r))["agent"]["networks"]["actor"]["weights"] for r in (clone, run)
    )
    assert_array_equal(ours["input_norm.std"], theirs["input_norm.std"])


@pytest.mark.slow
def test_gail_learns_the_log_density_ratio(tmp_path, float64):
    expert, agent = np.random.default_rng(0).normal([[1], [0]], 1, (2, 20_000))
    keys = {"DiscNet": LINEAR, "StateOnly": True, "DiscSteps": 400, "DiscStepsize": 0.01}
    keys |= {"DiscBatchSize": 1024, "DiscGradPenalty": 0, "DiscStopLoss": 0}
    reward = make_world(
        "args/gail.txt", settings=keys, **shown(tmp_path, expert, expert)
    ).agent.reward
    reward._train({"features": agent[:, None]})
    x = np.linspace(-1, 2, 4)
    assert_allclose(reward.logit(as_tensors({"features": x[:, None]})), x - 0.5, atol=0.08)


@pytest.mark.slow
def test_an_episodes_logit_is_the_log_density_ratio_of_all_its_steps(tmp_path, float64):
    expert, agent = np.random.default_rng(0).normal([[1], [0]], 1, (2, 12_000))
    last = np.arange(12_000) % 3 == 2
    np.savez(tmp_path / "shown.npz", observations=expert, actions=expert, truncations=last)
    keys = {"DiscNet": LINEAR, "StateOnly": True, "DiscSteps": 400, "DiscStepsize": 0.01}
    keys |= {"DiscBatchSize": 512, "DiscGradPenalty": 0, "DiscStopLoss": 0, "ScoreEpisodes": True}
    files = {"env": toy("Target"), "demo_file": tmp_path / "shown.npz"}
    reward = make_world("args/gail.txt", settings=keys, **files).agent.reward
    report = reward._train({"features": agent[:, None], "last": last})
    x = np.linspace(-1, 2, 4)
    assert_allclose(reward.logit(as_tensors({"features": x[:, None]})), x - 0.5, atol=0.1)
    # One step cannot be told apart with a loss under 0.58; three together can, down to 0.42.
    assert report["disc_cross_entropy"] < 0.5


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gail", "airl"])
def test_an_episodes_reward_comes_at_its_last_step(name):
    agent, rollout = episodes(name, ScoreEpisodes=True, NumEnvs=2, DiscGradPenalty=0.1)
    rewards, reward = agent.reward.relabel(rollout)[0], agent.reward
    steps = rollout.inputs, rollout.extras["applied"], rollout.next_inputs, rollout.terminated
    second = reward.scorer.to_numpy()(reward.describe(*steps)["features"][25:50, 0]).sum()
    assert rewards[49, 0] == pytest.approx(
        gail_reward(second, "survive") if name == "gail" else second, rel=1e-4
    )
    assert_array_equal(rewards != 0, rollout.ended & rollout.valid)


def test_gails_reward_forms():
    logit = np.array([-900, 0, np.log(3), 900])
    assert_allclose(gail_reward(logit, "survive"), [0, np.log(2), np.log(4), 900])
    assert_allclose(gail_reward(logit, "hurry"), [-900, np.log(0.5), np.log(0.75), 0])


def episodes(name, **keys):
    agent = make_world(f"args/{name}.txt", settings=keys).agent
    behaviour = sampling(agent.actor, agent.context.rng)
    return agent, agent.context.collector.batch(behaviour, agent.config)


@pytest.mark.parametrize("terminated", [False, True])
def test_airls_shaping_telescopes_and_its_logit_subtracts_the_likelihood(float64, terminated):
    agent, rollout = episodes("airl", Discount=0.8)
    reward, states, applied = agent.reward, rollout.inputs[:, 0], rollout.extras["applied"][:, 0]
    ends = (np.arange(25) == 24) & terminated
    rows = as_tensors(reward.describe(states, applied, rollout.next_inputs[:, 0], ends))
    h = reward.networks["reward_shaping"].to_numpy()
    expected = (not terminated) * 0.8**25 * h(rollout.next_inputs[-1, 0]) - h(states[0])
    assert 0.8 ** np.arange(25) @ reward.shaping(rows).numpy() == pytest.approx(expected.item())
    z = (np.clip(applied, -1, 1) - rollout.extras["outputs"][:, 0]) / np.exp(-0.5)
    log_prob = np.sum(-(z**2) / 2 + 0.5 - np.log(2 * np.pi) / 2, axis=1)
    f = reward.scorer(rows["features"])[:, 0] + reward.shaping(rows)
    assert_allclose(reward.logit(rows), f - log_prob, atol=1e-6)
    assert agent.config.discount == 0.8


@pytest.mark.slow
def test_the_task_reward_is_hidden_unless_asked_for_and_never_overwritten():
    keys = {"RewardInputs": [0, 4], "StateOnly": True, "NormalizeRewards": True}
    hidden, rollout = episodes("gail", **keys)
    mixed, _ = episodes("gail", UseTaskReward=True, LearnedRewardWeight=2, **keys)
    task = rollout.rewards.copy()
    learned = hidden.reward.relabel(rollout)[0]
    assert_allclose(mixed.reward.relabel(rollout)[0], task + 2 * learned, atol=1e-5)
    assert_array_equal(rollout.rewards, task)
    assert_allclose([learned.mean(), learned.std()], [0, 1], atol=1e-3)
    assert hidden.reward.scorer.input_norm.mean.shape == (2,)


@pytest.mark.slow
def test_rounds_lengthen_and_the_stepsize_drops():
    keys = {"ScheduleSamples": 500, "FinalRoundIters": 3, "DiscStepsizeDrops": [0.2, 0.9]}
    world = make_world("args/gail.txt", settings=keys | {"DiscStepsize": 1e-2})
    stepsizes = [world.iterate().get("disc_stepsize", 0) for _ in range(7)]
    assert_allclose(stepsizes, [1e-3, 1e-3, 0, 1e-4, 0, 0, 1e-4])


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["PPO", "REINFORCE", "DAPG"])
def test_a_saved_reward_is_reused_frozen_under_any_learner(learner, tiny_run, tmp_path):
    source = tiny_run("args/airl.txt")
    keys = {k: v for k, v in tiny_settings("args/airl.txt").items() if "." not in k}
    keys |= {"TrainReward": False, "RewardForm": "logit", "Learner": {"agenttype": learner.lower()}}
    run = handspring.train(
        "args/airl.txt", output_path=tmp_path, set=keys, reward_files=source, max_iters=1
    )
    theirs, ours = (open_checkpoint(str(folder))["agent"]["networks"] for folder in (source, run))
    for name in ("reward", "reward_shaping"):
        for key, values in theirs[name]["weights"].items():
            assert_array_equal(ours[name]["weights"][key], values)


@pytest.mark.slow
def test_mistakes_with_learners_rewards_and_weights_are_named(tiny_run, tmp_path, capsys):
    def message(agent, *words):
        tiny = set_words(tiny_settings(f"args/{agent}.txt"))
        start = ["train", "--arg_file", f"args/{agent}.txt", "--output_path", tmp_path / "run"]
        return refusal(capsys, *start, *tiny, *words)

    assert "--reward_files" in message("gail", "--set", "TrainReward=false")
    assert "AgentType AIRL" in message("gail", "--reward_files", tiny_run("args/airl.txt"))
    assert "holds no learned reward" in message("gail", "--reward_files", tiny_run("args/bc.txt"))
    assert "Learner.Discount: set this key outside" in message(
        "gail", "--set", "Learner.Discount=0"
    )
    assert "Learner.AgentType" in message("gail", "--set", "Learner.AgentType=TD3")
    assert "unknown key Learner.MaxKK" in message("gail", "--set", "Learner.MaxKK=1")
    assert "RewardInputs" in message("gail", "--set", "RewardInputs=[6]")
    assert "needs BatchEpisodes" in message("gail", "--set", "ScoreEpisodes=true", "Compile=true")
    assert "uses none" in message("npg", "--demo_file", "x.npz")
    assert "another kind" in message("td3", "--model_files", tiny_run("args/sac.txt"))
