"""Oracles for MetaPPO."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from handspring.agents.actor_critic.ppo import PPOAgent
from handspring.agents.common.returns import lambda_advantages
from handspring.solvers.steps import as_tensors
from tests.support import make_world, toy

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


@pytest.mark.slow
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


def test_the_task_has_a_discount_of_its_own():
    _, rollout, batch = prepared("Staggered", TaskDiscount=0, Discount=0.9)
    assert_allclose(batch["task_targets"][:, 0], rollout.rewards.ravel())
    assert not np.allclose(batch["targets"][:, 0], batch["old_rewards"].numpy().ravel(), atol=1e-3)
