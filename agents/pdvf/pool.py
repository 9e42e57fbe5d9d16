"""The training policies: PPO, once for each seed in each training environment."""

from dataclasses import replace
from typing import Any

import numpy as np

from handspring.agents.actor_critic.ppo import PPOAgent
from handspring.agents.agent import Context
from handspring.agents.common.collector import Collector
from handspring.agents.configs.adaptive import PDVFConfig
from handspring.envs.protocols import Varied
from handspring.nets.numpy_net import NumpyNet
from handspring.solvers.communicator import Communicator


class PolicyPool:
    """Each policy is trained on one rank, from its own seed, whatever the number of ranks."""

    def __init__(self, config: PDVFConfig, context: Context) -> None:
        assert context.spec.family
        self._config, self._context, self._members = config, context, context.spec.family.training
        self.size = config.policies_per_env * self._members
        self.policies: list[NumpyNet] = []
        self._seed = int(context.shared_rng.integers(2**63))
        alone, learner = Communicator(), config.learner_config()
        collector = Collector(context.make_env(learner.num_envs), alone, 0)
        own = replace(context, comm=alone, collector=collector, rng=np.random.default_rng(0))
        # One learner is used again and again, as each new one would have to trace its graphs.
        self.learner = PPOAgent(learner, own)
        self._untrained = self.learner.shared_state()

    def train_some(self) -> dict[str, float]:
        comm, first = self._context.comm, len(self.policies)
        wanted = range(first, min(first + self._config.policies_per_iter, self.size))
        own = {index: self._train(index) for index in wanted[comm.rank :: comm.size]}
        trained = {index: result for part in comm.all_gather(own) for index, result in part.items()}
        policies, samples = zip(*(trained[index] for index in wanted), strict=True)
        self.policies += policies
        self._context.collector.samples += sum(samples)
        return {"policies": len(self.policies)}

    def member_of(self, index: int) -> int:
        """Seed by seed, so that any first part of the pool covers the environments evenly."""
        return index % self._members

    def get_state(self) -> dict[str, Any]:
        return {str(index): policy.get_state() for index, policy in enumerate(self.policies)}

    def set_state(self, state: dict[str, Any]) -> None:
        self.policies = [NumpyNet.from_state(state[str(index)]) for index in range(len(state))]

    def _train(self, index: int) -> tuple[NumpyNet, int]:
        learner, collector = self.learner, self.learner.context.collector
        rng = learner.context.rng
        rng.bit_generator.state = np.random.default_rng([self._seed, index]).bit_generator.state
        learner.set_shared_state(self._untrained)
        for network in (learner.parts.actor, learner.parts.critic):
            network.reinitialize(rng)
        assert isinstance(collector.env, Varied)
        collector.env.set_members(np.full(collector.env.num_envs, self.member_of(index)))
        collector.samples = 0
        collector.restart(int(rng.integers(2**31)))
        while collector.samples < self._config.policy_samples:
            learner.iterate()
            collector.episode_report()
        return learner.parts.actor.to_numpy(), collector.samples
