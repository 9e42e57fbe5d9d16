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
    """Samples of uniformly random actions before the first update."""
    replay_buffer_size: Buffer = 1_000_000
    """Transitions kept, over all ranks."""
    mini_batch_size: Batch = 256
    """Samples in each gradient step, over all ranks."""
    updates_per_sample: float = Field(1, gt=0, le=1000)
    """Critic steps for each sample collected."""
    reward_scale: Positive = 1
    """Multiplies rewards."""
    normalize_rewards: bool = False
    """Divide rewards by their running deviation, and clip them to 10, as they are sampled."""
    reward_range: list[float] | None = Field(None, min_length=2, max_length=2)
    """If set, targets are clipped to this over 1 - `Discount`, after any scaling."""
    optimizer: Literal["adam", "sgd"] = "adam"
    """For every network."""

    actor_net: NetSpec = dense_net(256, 256)
    """A name from `args/nets/`, a path, or a spec."""
    actor_stepsize: Positive = 3e-4
    """The actor's step size."""
    actor_weight_decay: NonNegative = 0
    """The weight of half the squared weights, biases aside."""
    actor_init_output_scale: NonNegative = 0.01
    """The output layer starts uniform within this."""
    action_penalty: NonNegative = 0
    """The weight of the action's mean square, in units of half its range."""
    policy_delay: Steps = 1
    """Critic steps for each step of the actor."""

    critic_net: NetSpec = dense_net(256, 256)
    """A name from `args/nets/`, a path, or a spec."""
    critic_stepsize: Positive = 3e-4
    """The critic's step size."""
    critic_weight_decay: NonNegative = 0
    """The weight of half the squared weights, biases aside."""
    critics: int = Field(2, ge=1, le=10)
    """How many. Targets use the least of their values."""
    target_tau: float = Field(0.005, gt=0, le=1)
    """The share of the way that target networks move towards the trained ones."""
    target_delay: Steps = 1
    """Critic steps between those moves."""

    @model_validator(mode="after")
    def _ordered_range(self) -> Self:
        if self.reward_range and self.reward_range[0] > self.reward_range[1]:
            raise ValueError("RewardRange is the least reward and then the greatest; swap them")
        return self

    def misfit(self, env: EnvSpec) -> str | None:
        if env.discrete:
            return f"{self.agent_type} needs continuous actions; use PPO or TRPO for discrete ones"
        if not np.isfinite([env.action_low, env.action_high]).all():
            return f"{self.agent_type} needs bounded actions; give the action space finite limits"
        return super().misfit(env)


class SACConfig(OffPolicyConfig):
    policy_kind = "soft"

    init_temperature: Positive = 1
    """The weight of entropy at the start."""
    temperature_stepsize: NonNegative = 3e-4
    """The step size of its logarithm. 0 holds it."""
    target_entropy: float | None = None
    """In units of half the action's range. Default: minus the number of action values."""


class TD3Config(OffPolicyConfig):
    policy_kind = "squashed"

    policy_delay: Steps = 2
    target_delay: Steps = 2
    target_noise: NonNegative = 0.2
    """The deviation of noise on the target's action, in units of half its range."""
    target_noise_clip: NonNegative = 0.5
    """That noise is clipped to this."""
    noise: NonNegative = 0.1
    """The deviation of exploration noise, in those units."""
    noise_memory: float = Field(0, ge=0, lt=1)
    """The share of the last step's noise that is kept. Above 0, it is Ornstein-Uhlenbeck's."""
    noise_decay: Share = 0
    """The share of `Noise` that each step of the actor takes off."""
    min_noise: NonNegative = 0
    """Where that decay stops."""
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
    """Whole episodes collected in each iteration, over all ranks."""
    hindsight_ratio: NonNegative = 4
    """Relabelled transitions for each one that keeps its goal."""
    hindsight_strategy: Literal["future", "final", "episode"] = "future"
    """Where in its episode a transition's new goal was achieved."""

    def misfit(self, env: EnvSpec) -> str | None:
        return super().misfit(env) if env.relabels else f"HER {NO_GOALS}"
