"""A critic with observations of its own, and values where rewards are negative or unbounded."""

import json
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose

from handspring import InputError
from handspring.agents.actor_critic.amp import StyleReward
from handspring.agents.agent import Context
from handspring.agents.common.collector import Collector
from handspring.agents.policy import critic_value, policy_from_state
from handspring.agents.registry import build_agent
from handspring.config.agent_file import parse_agent
from handspring.envs.protocols import EnvSpec, RewardBounds, Scaling
from handspring.run.experiment import _check_fit
from handspring.solvers.communicator import Communicator
from handspring.solvers.runtime import start_tensorflow
from tests.support import make_world

LINEAR = {"Layers": []}
QUICK = {"Discount": 0.5, "BatchSize": 64, "ActorNet": LINEAR, "CriticNet": LINEAR}
PLAIN_STEPS = {"Optimizer": "momentum", "CriticMomentum": 0, "CriticStepsize": 0.5}
KEYS = {
    "PPO": PLAIN_STEPS,
    "PG": PLAIN_STEPS | {"ReplayBufferSize": 64},
    "MetaPPO": PLAIN_STEPS | {"Epochs": 1, "ValueClip": None, "MaxGradNorm": None},
    "NPG": {"Baseline": "linear"},
}


class Secret:
    """Episodes of one step, which pay -20 or 20. Only the critic sees which."""

    num_envs, single_action_space = 32, spaces.Box(-1, 1, (1,))
    single_observation_space = spaces.Dict(
        observation=spaces.Box(-1, 1, (1,)), critic_observation=spaces.Box(0, 9, (2,))
    )

    def __init__(self, succeeds=False, bounds=None):
        self.succeeds, self.reward_bounds = succeeds, bounds

    def observation_scaling(self):
        return Scaling.unit(1)

    action_scaling = observation_scaling

    def critic_scaling(self):
        return Scaling(np.full(2, 4.0), np.ones(2), np.zeros(2, dtype=int))

    @staticmethod
    def observe(signs):
        nothing = np.zeros((len(signs), 1), np.float32)
        return {"observation": nothing, "critic_observation": 5 + np.c_[signs, nothing]}

    def reset(self, seed):
        self.signs = np.resize([-1.0, 1.0], self.num_envs)
        return self.observe(self.signs), {}

    def step(self, actions):
        signs, self.signs, yes = self.signs, -self.signs, np.ones(self.num_envs, dtype=bool)
        info = {"final_obs": self.observe(signs), "success": yes & self.succeeds, "invalid": ~yes}
        return self.observe(self.signs), 20 * signs, yes, ~yes, info

    def close(self):
        pass


def trained(kind, env):
    start_tensorflow()
    comm, rng = Communicator(), np.random.default_rng(0)
    context = Context(EnvSpec.of(env), comm, Collector(env, comm, 0), None, rng, rng)
    agent = build_agent(parse_agent({"AgentType": kind} | QUICK | KEYS[kind], "test"), context)
    for _ in range(40):
        agent.iterate()
    return agent


def values_of(agent):
    observation = Secret.observe(np.array([-1.0, 1.0]))
    if agent.config.agent_type == "NPG":
        return agent.baseline.predict(observation["critic_observation"], np.zeros(2))
    return critic_value(agent.shared_state(), observation)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KEYS)
def test_the_critic_learns_from_what_only_it_sees_and_an_unbounded_success_bootstraps(kind):
    # The final observation is the first again, so a success is worth its reward for ever.
    agent = trained(kind, Secret(succeeds=True))
    assert_allclose(values_of(agent), [-40, 40], atol=0.5)
    observation = Secret.observe(np.ones(3))
    assert policy_from_state(agent.shared_state()).act(observation).shape == (3, 1)
    assert agent.networks["actor"].input_norm.mean.numpy().tolist() == [0]
    if kind != "NPG":
        assert_allclose(agent.networks["critic"].input_norm.mean, [5, 5])
        assert critic_value(agent.shared_state(), observation["observation"]) is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("succeeds", "bounds", "values"),
    [(False, None, [-20, 20]), (True, RewardBounds(-20, 20, -20, 10), [-10, 30])],
)
def test_other_terminations_pay_what_the_bounds_say_or_nothing(succeeds, bounds, values):
    assert_allclose(values_of(trained("PPO", Secret(succeeds, bounds))), values, atol=0.5)


@pytest.mark.slow
def test_amp_learns_in_a_scene_with_a_critics_term_and_an_unbounded_reward(tmp_path):
    (tmp_path / "tall.py").write_text("def tall(scene):\n    return scene.root_pos[:, 2]\n")
    rewards = {"tall": {"Term": "tall.py:tall"}}
    edits = {"Observations": {"Critic": {"contacts": {}}}, "Rewards": rewards}
    (tmp_path / "scene.json").write_text(json.dumps(edits))
    world = make_world("args/heading.txt", scene_file=tmp_path / "scene.json")
    world.begin()
    assert world.agent.reward.possible_bounds() is None and world.iterate()["critic_loss"] > 0
    actor, critic = (world.agent.networks[name] for name in ("actor", "critic"))
    assert critic.input_norm.mean.shape[0] > actor.input_norm.mean.shape[0]
    assert not critic.output_norm.is_fixed


def test_amp_has_bounds_only_if_the_task_that_it_mixes_in_has():
    def bounds(share, task):
        reward = StyleReward.__new__(StyleReward)
        reward.task_share, reward.config = share, SimpleNamespace(reward_scale=2)
        reward.context = SimpleNamespace(spec=replace(EnvSpec.of(Secret()), reward_bounds=task))
        return reward.possible_bounds()

    assert bounds(0.5, None) is None
    assert bounds(0, None) == (0, 2, 0, 0)
    assert bounds(0.5, RewardBounds(-4, 6, -2, 6)) == (-2, 4, -1, 4)


@pytest.mark.parametrize(
    ("kind", "refuses"),
    [("SAC", True), ("MBNPG", True), ("GAIL", False), ("PPO", False), ("BC", False)],
)
def test_an_agent_whose_critic_cannot_use_them_refuses(kind, refuses):
    factory = SimpleNamespace(make_env=lambda *_: Secret())
    with pytest.raises(InputError, match="critic observations") if refuses else nullcontext():
        _check_fit(parse_agent({"AgentType": kind}, "test"), factory, "test")
