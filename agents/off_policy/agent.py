"""The loop of the off-policy agents: act, store, and learn from what was stored."""

import numpy as np

from handspring.agents.agent import Agent, Context
from handspring.agents.common import returns
from handspring.agents.configs.off_policy import HERConfig, OffPolicyConfig, SACConfig, TD3Config
from handspring.agents.off_policy.learner import QLearner
from handspring.agents.off_policy.policies import DeterministicPolicy, OffPolicy, SoftPolicy
from handspring.agents.off_policy.replay import HindsightReplay, Replay
from handspring.envs.protocols import Scaling
from handspring.normalizers.running import Normalizer

_REWARD_CLIP = 10.0


def build_td3(config: TD3Config, context: Context) -> "OffPolicyAgent":
    return OffPolicyAgent(config, context, DeterministicPolicy(config, context))


def build_sac(config: SACConfig, context: Context) -> "OffPolicyAgent":
    return OffPolicyAgent(config, context, SoftPolicy(config, context))


def build_her(config: HERConfig, context: Context) -> "OffPolicyAgent":
    policy = DeterministicPolicy(config, context)
    return OffPolicyAgent(config, context, policy, HindsightReplay(config, context))


class OffPolicyAgent(Agent):
    def __init__(
        self,
        config: OffPolicyConfig,
        context: Context,
        policy: OffPolicy,
        replay: Replay | None = None,
    ) -> None:
        super().__init__(context)
        self.config, self.policy, self.replay = config, policy, replay or Replay(config, context)
        self.learner = QLearner(config, context, policy)
        self.buffers["replay"] = self.replay.buffer
        self._reward_norm = self.solvers["rewards"] = Normalizer(*Scaling.unit(1), min_std=1e-8)
        self.schedules["updates_owed"] = 0.0
        policy.attach(self)
        self.learner.attach(self)

    def iterate(self) -> dict[str, float]:
        config, collector, comm = self.config, self.context.collector, self.context.comm
        before, actor = collector.samples, self.policy.actor
        behaviour, report = self.policy.behaviour(random=before < config.init_samples)
        rollout = collector.batch(behaviour, config)
        self.replay.add(rollout)
        actor.input_norm.update(self.replay.typical_inputs(rollout), comm)
        if config.normalize_rewards:
            self._reward_norm.update(rollout.rewards[rollout.valid][:, None], comm)

        counted = max(collector.samples - max(before, config.init_samples), 0)
        owed = self.schedules["updates_owed"] + counted * config.updates_per_sample
        steps = int(owed + 1e-9)
        self.schedules["updates_owed"] = owed - steps
        if steps and not comm.max(int(not self.replay.buffer.size)):
            report |= self.learner.learn(self._draw, steps)
        return report

    def _draw(self, count: int) -> dict[str, np.ndarray]:
        config, rows = self.config, self.replay.sample(count)
        if config.normalize_rewards:
            scaled = rows["rewards"] / self._reward_norm.std.numpy()
            rows["rewards"] = np.clip(scaled, -_REWARD_CLIP, _REWARD_CLIP)
        bounds = self.context.spec.reward_bounds
        terminal = returns.terminal_values(rows.pop("success"), bounds, config.discount)
        rows["rewards"] = config.reward_scale * rows["rewards"]
        return rows | {"terminal_values": config.reward_scale * terminal}
