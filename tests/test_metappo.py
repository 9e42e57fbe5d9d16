"""Oracles for MetaPPO, and the wrappers that delay and stack."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from agents.ppo import PPOAgent
from agents.returns import lambda_advantages
from envs.protocols import EnvSpec
from solvers.steps import as_tensors
from tests.support import make_scene, make_world, refusal, toy

pytestmark = pytest.mark.usefixtures("float64")
WHOLE = {"MiniBatchSize": 1000, "Epochs": 1, "ActorInitOutputScale": 0.3, "NormAdvClip": 99}


def prepared(env="Echo", **keys):
    agent = make_world("args/metappo.txt", settings=WHOLE | keys, env=toy(env)).agent
    rollout, _ = agent.parts.collect()
    data, whole, _ = agent.prepare_batch(rollout)
    return agent, rollout, as_tensors(data | whole)


@pytest.mark.parametrize(("env", "clip"), [("Echo", None), ("Choice", 0.01)])
def test_the_meta_gradient_matches_central_differences_through_a_real_step(env, clip):
    keys = {"Optimizer": "momentum", "ActorStepsize": 0.02, "MaxGradNorm": clip, "MetaStepsize": 0}
    agent, _, batch = prepared(env, TaskRewardWeight=0.3, IntrinsicRewardWeight=2, **keys)
    mask, start, actor = tf.ones(70, tf.float64), agent.shared_state(), agent.parts.actor
    with tf.GradientTape() as tape:
        loss = agent.objective(batch, mask)["meta_loss"].total
    gradients = tape.gradient(loss, agent.intrinsic.trainable)
    directions = [np.random.default_rng(0).normal(size=g.shape) for g in gradients]

    def outer_loss(shift):
        agent.set_shared_state(start)
        for variable, direction in zip(agent.intrinsic.trainable, directions, strict=True):
            variable.assign_add(shift * direction)
        before = actor.distribution(actor(batch["inputs"])).log_prob(batch["actions"])
        agent.solver.step(batch, mask)
        after = actor.distribution(actor(batch["inputs"])).log_prob(batch["actions"])
        ratio, gain = np.exp(after - before), batch["task_advantages"].numpy()
        gain = (gain - gain.mean()) / (gain.std() + 1e-6)
        return -np.minimum(ratio * gain, np.clip(ratio, 0.8, 1.2) * gain).sum()

    slope = sum(np.sum(g * d) for g, d in zip(gradients, directions, strict=True))
    assert abs(slope) > 1e-4
    assert slope == pytest.approx((outer_loss(1e-6) - outer_loss(-1e-6)) / 2e-6, rel=1e-4)


def test_advantages_follow_a_changed_reward_within_each_episode():
    agent, rollout, batch = prepared("Staggered", IntrinsicRewardWeight=2)
    agent.intrinsic.variables["output.bias"].assign([0.7])
    change = agent._intrinsic_rewards(batch).numpy().reshape(14, 5) - batch["old_rewards"].numpy()
    added = lambda_advantages(2 * change, 0, 0, rollout.ended, rollout.valid, 0.99, 0.95)
    assert_allclose(agent._mixed_advantages(batch), batch["advantages"] + added.ravel())


def test_with_only_the_task_reward_it_is_ppo():
    agent, rollout, _ = prepared(TaskRewardWeight=1, IntrinsicRewardWeight=0, Epochs=3)
    ppo = PPOAgent(agent.config, agent.context)
    ppo.parts.actor.set_state(agent.parts.actor.get_state())
    ppo.parts.critic.set_state(agent.parts.critic.get_state())
    ours, theirs = agent.learn(rollout), ppo.learn(rollout)
    assert ours["kl"] == pytest.approx(theirs["kl"]) and ours["kl"] > 0
    for head in ("actor", "critic"):
        for key, values in getattr(ppo.parts, head).get_state().items():
            assert_allclose(getattr(agent.parts, head).get_state()[key], values, atol=1e-9)


def test_frames_are_skipped_and_stacked_and_rewards_delayed():
    env = make_scene(f"--env '{toy('Echo')}' --frame_skip 2 --reward_delay 2 --frame_stack 3", 1)
    plain = make_scene(f"--env '{toy('Echo')}'", 1)
    steps = [plain.step(np.zeros((1, 1))) for _ in range(10)]
    cues, earned = [s[4]["final_obs"].item() for s in steps], [s[1].item() for s in steps]
    wrapped = [env.step(np.zeros((1, 1))) for _ in range(5)]
    paid = [0, sum(earned[:4]), 0, sum(earned[4:8]), sum(earned[8:])]
    assert_allclose([step[1].item() for step in wrapped], paid)
    assert_allclose(wrapped[-1][4]["final_obs"][0], cues[5::2])
    assert len(set(wrapped[-1][0][0])) == 1  # the new episode's first frame, three times


def test_stacking_keeps_goals_and_withdraws_rules_about_observations():
    spec = EnvSpec.of(make_scene("--env Handspring/PointMassGoal-v0 --frame_stack 3"))
    assert (spec.input_size, spec.goal_size, spec.relabels) == (14, 2, True)
    assert spec.rules.expert_action is None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--arg_file args/ppo.txt --frame_skip 2", "--frame_skip is for --env"),
        ("--arg_file args/htrpo.txt --env_kwargs bits=1", "bits must be"),
        ("--arg_file args/td3.txt --env_kwargs gravity=1", "gravity"),
        ("--arg_file args/td3.txt --env_kwargs g", "Key=Value"),
    ],
)
def test_bad_environment_options(words, message, capsys):
    assert message in refusal(capsys, "train", *words.split())
