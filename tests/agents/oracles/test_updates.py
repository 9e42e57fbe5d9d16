"""Oracles: each agent's real update, on linear nets, against gradients derived by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from handspring.agents.common.building import build_actor
from handspring.agents.common.rollout import Rollout
from handspring.envs.protocols import RewardBounds
from tests.support import make_world, toy

LINEAR = {"Layers": []}
PLAIN_SGD = {
    "Optimizer": "momentum", "ActorNet": LINEAR, "CriticNet": LINEAR, "ActorStepsize": 0.01,
    "CriticStepsize": 0.1, "MaxGradNorm": None, "Discount": 0.5, "MiniBatchSize": 1000,
    "ExpParamsBeg": {"Noise": 0.5}, "ExpParamsEnd": None,
}  # fmt: skip
ONE_PPO_STEP = {
    "Epochs": 1,
    "StepsizeSchedule": "constant",
    "AnchorPenalty": 0,
    "CriticUnits": "raw",
    "RatioClip": 0.2,
}
X, NEXT = np.float32([0.5, -1, 2, 1]), np.float32([1, 3, -2, 0])
ACTIONS, REWARDS = np.float32([1, -1, 2.5, 0]), np.array([1, 0, 0.5, 0.25])
EXPLORED = np.array([True, True, True, False])
TERMINATED = np.array([False, True, False, False])


def set_line(head, slope):
    head.variables["output.kernel"].assign([[slope]])


def line(head):
    return [head.variables[f"output.{name}"].numpy().item() for name in ("kernel", "bias")]


def stepped(slope, stepsize, gradients, x):
    """A line after one step, given each sample's gradient with respect to its output."""
    return [slope - stepsize * np.mean(gradients * x), -stepsize * np.mean(gradients)]


def rollout():
    """One step of four environments, under the actor 0.75 x."""
    extras = {
        "outputs": 0.75 * X[None, :, None],
        "actions": ACTIONS[None, :, None],
        "explored": EXPLORED[None],
        "steps": np.zeros((1, 4), dtype=int),
    }
    no = np.zeros((1, 4), dtype=bool)
    return Rollout(
        X[None, :, None], NEXT[None, :, None], REWARDS[None], TERMINATED[None], no, no, ~no, extras
    )


def agent_of(recipe, settings):
    agent = make_world(recipe, settings=PLAIN_SGD | settings, env=toy("Echo")).agent
    set_line(agent.parts.actor, 0.75)
    set_line(agent.parts.critic, 2.0)
    return agent


def test_pg():
    agent = agent_of("args/pg.txt", {})
    agent.bounds = RewardBounds(-0.5, 0.5, -0.25, 0.5)
    agent.parts.critic.output_norm.std.assign([2.0])  # so a value is 4 x
    agent.solver.minimize(agent.transitions(rollout()), np.arange(4)[None])

    targets = np.clip(REWARDS + 0.5 * np.where(TERMINATED, -0.5, 4 * NEXT), -1, 1)
    advantages = (targets - 4 * X) / 2
    assert_allclose(line(agent.parts.critic), stepped(2, 0.1, -advantages, X), rtol=1e-5)
    gradients = (advantages * (0.75 * X - ACTIONS) + np.maximum(0.75 * X - 1, 0)) / 0.5
    assert_allclose(line(agent.parts.actor), stepped(0.75, 0.01, gradients[:3], X[:3]), rtol=1e-5)


@pytest.mark.slow
def test_ppo():
    settings = {"NormAdvClip": 1, "LearnNoise": True, "EntropyWeight": 0.3, "ActionPenalty": 0.1}
    agent = agent_of("args/ppo.txt", ONE_PPO_STEP | settings)
    report = agent.learn(rollout())

    errors = REWARDS + 0.5 * 2 * NEXT * ~TERMINATED - 2 * X
    assert_allclose(line(agent.parts.critic), stepped(2, 0.1, -errors, X), rtol=1e-5)
    x, errors, z = X[:3], errors[:3], ((ACTIONS - 0.75 * X) / 0.5)[:3]
    advantages = np.clip((errors - errors.mean()) / errors.std(), -1, 1)
    gradients = -advantages * z / 0.5 + 10 * np.maximum(0.75 * x - 1, 0) + 0.2 * 0.75 * x
    assert_allclose(line(agent.parts.actor), stepped(0.75, 0.01, gradients, x), rtol=1e-4)
    log_std = np.log(0.5) + 0.01 * (np.mean(advantages * (z**2 - 1)) + 0.3)
    assert agent.parts.actor.log_std.numpy().item() == pytest.approx(log_std, rel=1e-5)
    assert (report["kl"], report["clip_fraction"]) == (0, 0)


@pytest.mark.slow
@pytest.mark.parametrize("anchor", [None, 0.72])
def test_the_anchor_pulls_in_proportion_nearby_and_evenly_further_off(anchor):
    lines = []
    for weight in (1e-9, 4):
        agent = agent_of("args/ppo.txt", ONE_PPO_STEP | {"AnchorPenalty": weight})
        if anchor:
            agent.anchor.copy = build_actor(agent.config, agent.context, 1)
            set_line(agent.anchor.copy, anchor)
        agent.learn(rollout())
        lines.append(line(agent.parts.actor))
    pull = 4 * 2 * np.clip((0.75 - (anchor or 0)) * X[:3], -0.05, 0.05)
    assert_allclose(lines[1] - np.array(lines[0]), stepped(0, 0.01, pull, X[:3]), atol=2e-7)


@pytest.mark.slow
def test_the_smoothness_penalty_pulls_neighbouring_actions_together():
    lines = []
    for weight in (0, 4):
        agent = agent_of("args/ppo.txt", ONE_PPO_STEP | {"SmoothnessPenalty": weight})
        agent.learn(rollout())
        lines.append(line(agent.parts.actor))
    slope_gradient = np.mean(4 * 2 * 0.75 * (NEXT - X)[:3] ** 2)
    assert_allclose(lines[1] - np.array(lines[0]), [-0.01 * slope_gradient, 0], atol=2e-7)


@pytest.mark.slow
def test_the_target_change_penalty_descends_the_squared_jolts_within_episodes():
    """Here the four samples are steps of one environment, whose first episode has two."""
    steady, lines, one = np.array([0.3, -0.2, 0.1, 0.5]), [], rollout()
    extras = one.extras | {"steady": steady[None, :, None], "explored": np.ones((1, 4), bool)}
    fields = [values.swapaxes(0, 1) for values in list(vars(one).values())[:-1]]
    steps = Rollout(*fields, {key: values.swapaxes(0, 1) for key, values in extras.items()})
    for weight in (0, 4):
        agent = agent_of("args/ppo.txt", ONE_PPO_STEP)
        agent.config = agent.config.model_copy(update={"target_change_penalty": weight})
        agent.learn(steps)
        lines.append(line(agent.parts.actor))
    jolts = (0.75 * np.diff(X) - steady[1:] + ACTIONS[:-1]) * [1, 0, 1]
    slope_gradient = 4 * 2 * jolts @ np.diff(X) / 4
    assert_allclose(lines[1] - np.array(lines[0]), [-0.01 * slope_gradient, 0], atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["PPO", "MetaPPO"])
def test_the_anchor_is_the_actor_as_the_warm_start_left_it(agent):
    world = make_world("args/ppo.txt", settings={"AgentType": agent, "WarmStartSteps": 5})
    world.begin()
    first = world.agent.parts.actor.get_state()
    for _ in range(2):
        world.iterate()
    np.testing.assert_equal(world.agent.anchor.copy.get_state(), first)
    assert (world.agent.parts.actor.get_state()["output.bias"] != first["output.bias"]).all()


@pytest.mark.slow
def test_amps_discriminator_step():
    keys = {"Optimizer": "momentum", "DiscNet": LINEAR, "DiscStepsize": 0.1, "DiscGradPenalty": 3}
    keys |= {"DiscLogitRegWeight": 0.5, "DiscWeightDecay": 0.25}
    reward = make_world("args/amp.txt", settings=keys, amp_obs_joints="velocities").agent.reward
    reward.discriminator.input_norm.std.assign(np.full(210, 2.0))
    kernel = reward.discriminator.variables["output.kernel"]
    w = kernel.numpy()[:, 0]
    expert, agent = np.random.default_rng(0).normal(size=(2, 6, 210)).astype(np.float32)
    report = reward.solver.minimize({"expert": 2 * expert, "agent": 2 * agent}, np.arange(6)[None])

    fit = ((expert @ w - 1) @ expert + (agent @ w + 1) @ agent) / 6 / 2
    assert_allclose(kernel.numpy()[:, 0], w - 0.1 * (fit + (3 + 0.5 + 0.25) * w), atol=1e-6)
    assert report["disc_grad_penalty"] == pytest.approx(w @ w / 2, rel=1e-5)
    assert report["disc_expert_accuracy"] == pytest.approx(np.mean(expert @ w > 0))
    assert report["disc_agent_accuracy"] == pytest.approx(np.mean(agent @ w < 0))


def test_adds_discriminator_step():
    keys = {"Optimizer": "momentum", "DiscNet": LINEAR, "DiscStepsize": 0.1, "DiscGradPenalty": 3}
    reward = make_world("args/add.txt", settings=keys | {"DiscLogitRegWeight": 0.5}).agent.reward
    net = reward.discriminator
    differences = np.random.default_rng(0).normal(1, 2, (6, 137)).astype(np.float32)
    for part in (differences[:2], differences[2:]):
        net.input_norm.update(part, reward.context.comm)
    net.variables["output.bias"].assign([0.3])
    w = net.variables["output.kernel"].numpy()[:, 0]
    reward.solver.minimize({"agent": differences}, np.arange(6)[None])

    scaled = differences / np.abs(differences).mean(axis=0)
    chances, at_zero = expit(scaled @ w + 0.3), expit(0.3)
    slope = chances @ scaled / 6 / 2 + (2 * 3 + 0.5) * w
    assert_allclose(net.variables["output.kernel"].numpy()[:, 0], w - 0.1 * slope, atol=1e-6)
    bias = 0.3 - 0.1 * (chances.mean() + at_zero - 1) / 2
    assert net.variables["output.bias"].numpy() == pytest.approx(bias, abs=1e-6)


@pytest.mark.slow
def test_add_pays_for_differences_that_pass_for_zero():
    agent = make_world("args/add.txt").agent
    scene = agent.context.collector.env
    scene.reset(seed=0)
    assert np.abs(scene.features.step()).max() < 0.02  # it starts on its reference
    batch, _ = agent.parts.collect()
    rewards, _ = agent.reward.relabel(batch)
    logits = agent.reward.discriminator(batch.extras["features"].reshape(70, -1)).numpy()
    assert_allclose(rewards.ravel(), -2 * np.log(1 - expit(logits[:, 0])), rtol=1e-4)
    assert not batch.rewards.any()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scene", "style_share", "scene_share"), [("imitate_amp", 1, 1), ("heading_amp", 0.3, 0.7)]
)
def test_amp_mixes_style_and_task_and_bounds_values_by_what_it_saw(scene, style_share, scene_share):
    keys = {"RewardScale": 2, "TaskRewardLerp": 0.7, "DiscStepsPerBatch": 2}
    agent = make_world("args/amp.txt", settings=keys, scene=scene).agent
    if pace := agent.context.collector.env.rewards.terms.get("pace"):
        pace.prices[:] = 0.1
    batch, _ = agent.parts.collect()
    task = batch.rewards.copy()
    assert task.any()
    rewards, _ = agent.reward.relabel(batch)
    score = (
        agent.reward.discriminator(batch.extras["features"].reshape(70, -1)).numpy().reshape(14, 5)
    )
    style = 2 * np.maximum(0, 1 - (1 - score) ** 2 / 4)
    assert_allclose(rewards, style_share * style + scene_share * task, atol=1e-5)
    assert_allclose(batch.rewards, task)
    assert agent.reward.bounds()[:2] == (rewards.min(), rewards.max())
    assert agent.reward.solver.parameters["disc_loss"].optimizer.steps == np.ceil(2 * 70 / 17)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["args/pg.txt", "args/ppo.txt"])
@pytest.mark.parametrize(("env", "value"), [("TimeLimited", 5), ("Terminating", 1)])
def test_a_time_limit_bootstraps_and_a_termination_does_not(recipe, env, value):
    keys = {"Discount": 0.8, "Optimizer": "momentum", "CriticMomentum": 0, "CriticStepsize": 0.5}
    world = make_world(recipe, settings=keys | {"CriticNet": LINEAR}, env=toy(env))
    for _ in range(60):
        world.iterate()
    assert world.agent.parts.critic.value(np.zeros((1, 1))).numpy() == pytest.approx(
        value, abs=0.02
    )


@pytest.mark.slow
def test_exploration_anneals_and_only_flagged_actions_are_noisy():
    ends = {"ExpParamsBeg": {"Rate": 1, "Noise": 0.4}, "ExpParamsEnd": {"Rate": 0.2, "Noise": 0.2}}
    keys = ends | {"ExpAnnealSamples": 6000, "BatchSize": 3000}
    parts = make_world("args/pg.txt", settings=keys, env=toy("Echo")).agent.parts
    for rate, noise in [(1, 0.4), (0.6, 0.3), (0.2, 0.2), (0.2, 0.2)]:
        extras = parts.collect()[0].extras
        deviations, explored = extras["actions"] - extras["outputs"], extras["explored"]
        assert explored.mean() == pytest.approx(rate, abs=0.03)
        assert deviations[explored].std() == pytest.approx(noise, rel=0.1)
        assert not deviations[~explored].any()


@pytest.mark.slow
def test_stepsize_schedules():
    def stepsizes(**keys):
        world = make_world("args/ppo.txt", settings={"ActorStepsize": 0.01} | keys, env=toy("Echo"))
        return [world.iterate()["actor_stepsize"] for _ in range(3)]

    assert_allclose(
        stepsizes(StepsizeSchedule="linear", StepsizeAnnealSamples=175), [0.006, 0.002, 0]
    )
    assert_allclose(stepsizes(TargetKL=1e-9), 0.01 / 1.2 ** np.arange(3))
    assert_allclose(stepsizes(TargetKL=1e9), 0.01 * 1.2 ** np.arange(3))


@pytest.mark.slow
def test_nothing_is_learned_before_init_samples():
    for recipe in ("args/pg.txt", "args/ppo.txt"):
        world = make_world(recipe, settings={"InitSamples": 100}, env=toy("Echo"))
        assert ["actor_loss" in world.iterate() for _ in range(2)] == [False, True]
