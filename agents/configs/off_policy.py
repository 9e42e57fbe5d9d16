"""The keys of DDPG, TD3, SAC and HER."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from handspring.agents.configs.base import (
    NO_GOALS,
    AgentConfig,
    Batch,
    Buffer,
    Count,
    Discount,
    Envs,
    NonNegative,
    Positive,
    Share,
    Steps,
    dense_net,
)
from handspring.envs.protocols import EnvSpec
from handspring.nets.spec import NetSpec


class OffPolicyConfig(AgentConfig):
    num_envs: Envs = 1
    batch_size: Batch = 50
    discount: Discount = 0.99
    init_samples: Count = 25_000
    """The number of samples with uniformly random actions before the first update."""
    replay_buffer_size: Buffer = 1_000_000
    """The number of past transitions kept to learn from, over all ranks."""
    mini_batch_size: Batch = 256
    """The number of samples in each gradient step, over all ranks."""
    updates_per_sample: float = Field(1, gt=0, le=1000)
    """The number of critic steps for each sample that is collected."""
    reward_scale: Positive = 1
    """Rewards are multiplied by this."""
    normalize_rewards: bool = False
    """Divide rewards by their running standard deviation, and clip them to plus or minus 10, as
    they are drawn from the buffer."""
    reward_range: list[float] | None = Field(None, min_length=2, max_length=2)
    """The lowest and the highest reward, after any scaling. If set, the critics' targets are
    clipped to these divided by 1 - `Discount`."""
    optimizer: Literal["adam", "sgd"] = "adam"
    """The optimizer of every network."""

    actor_net: NetSpec = dense_net(256, 256)
    """The actor's network: a name from `args/nets/`, a path, or a description."""
    actor_stepsize: Positive = 3e-4
    """The actor's step size."""
    actor_weight_decay: NonNegative = 0
    """The actor's loss gains this times half its squared weights, not counting biases."""
    actor_init_output_scale: NonNegative = 0.01
    """The weights of the actor's output layer start uniformly within plus or minus this."""
    action_penalty: NonNegative = 0
    """The weight of a penalty on the action's mean square, in units of half its range."""
    policy_delay: Steps = 1
    """The number of critic steps for each step of the actor."""

    critic_net: NetSpec = dense_net(256, 256)
    """The critic's network: a name from `args/nets/`, a path, or a description."""
    critic_stepsize: Positive = 3e-4
    """The critic's step size."""
    critic_weight_decay: NonNegative = 0
    """The critic's loss gains this times half its squared weights, not counting biases."""
    critics: int = Field(2, ge=1, le=10)
    """The number of critics. Their targets use the lowest of their values."""
    target_tau: float = Field(0.005, gt=0, le=1)
    """The share of the way that the target networks move towards the trained ones each time."""
    target_delay: Steps = 1
    """The number of critic steps between those moves."""

    @model_validator(mode="after")
    def _ordered_range(self) -> Self:
        if self.reward_range and self.reward_range[0] > self.reward_range[1]:
            raise ValueError("RewardRange is the least reward and then the greatest; swap them")
        return self

    def image_nets(self) -> tuple[str, ...]:
        return "ActorNet", "CriticNet"

    def misfit(self, env: EnvSpec) -> str | None:
        if env.discrete:
            return f"{self.agent_type} needs continuous actions; use PPO or TRPO for discrete ones"
        if not np.isfinite([env.action_low, env.action_high]).all():
            return f"{self.agent_type} needs bounded actions; give the action space finite limits"
        return super().misfit(env)


class SACConfig(OffPolicyConfig):
    policy_kind = "soft"

    init_temperature: Positive = 1
    """The temperature, which is the weight of the policy's entropy, at the start."""
    temperature_stepsize: NonNegative = 3e-4
    """The step size of the temperature's logarithm. 0 keeps the temperature fixed."""
    target_entropy: float | None = None
    """The entropy at which the temperature aims, for actions in units of half their range. By
    default, it is minus the number of action values."""


class TD3Config(OffPolicyConfig):
    policy_kind = "squashed"

    policy_delay: Steps = 2
    target_delay: Steps = 2
    target_noise: NonNegative = 0.2
    """The standard deviation of the noise added to the action in a critic's target, in units of
    half its range."""
    target_noise_clip: NonNegative = 0.5
    """That noise is clipped to plus or minus this."""
    noise: NonNegative = 0.1
    """The standard deviation of the exploration noise, in units of half the action's range."""
    noise_memory: float = Field(0, ge=0, lt=1)
    """The share of the last step's noise that is kept. Above 0, the noise is an Ornstein-Uhlenbeck
    process."""
    noise_decay: Share = 0
    """The share by which `Noise` shrinks at each step of the actor."""
    min_noise: NonNegative = 0
    """`Noise` shrinks no further than this."""
    random_action_rate: Share = 0
    """The chance of a uniformly random action."""


class DDPGConfig(TD3Config):
    init_samples: Count = 10_000
    mini_batch_size: Batch = 32
    actor_stepsize: Positive = 1e-4
    critic_stepsize: Positive = 1e-3
    critics: int = Field(1, ge=1, le=10)
    policy_delay: Steps = 1
    target_delay: Steps = 1
    target_tau: float = Field(0.001, gt=0, le=1)
    target_noise: NonNegative = 0
    noise: NonNegative = 0.3
    noise_memory: float = Field(0.85, ge=0, lt=1)


class HERConfig(DDPGConfig):
    batch_episodes: int = Field(16, ge=1, le=100_000)
    """The number of whole episodes collected in each iteration, over all ranks."""
    hindsight_ratio: NonNegative = 4
    """The number of transitions that get a new goal, for each one that keeps its own."""
    hindsight_strategy: Literal["future", "final", "episode"] = "future"
    """Where in its episode a transition's new goal was achieved."""

    def misfit(self, env: EnvSpec) -> str | None:
        return super().misfit(env) if env.relabels else f"HER {NO_GOALS}"
