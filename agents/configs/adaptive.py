"""The keys of MetaPPO and PD-VF."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from handspring.agents.configs.actor_critic import PPOConfig
from handspring.agents.configs.base import (
    MAX_BUFFER,
    AgentConfig,
    Batch,
    Envs,
    NonNegative,
    Positive,
    Share,
    Steps,
    dense_net,
)
from handspring.envs.protocols import EnvSpec
from handspring.nets.spec import NetSpec

_TANH_NET = dense_net(64, 64, activation="tanh")
MAX_STORED_VALUES = 2**29


class MetaPPOConfig(PPOConfig):
    batch_size: Batch = 2048
    num_envs: Envs = 16
    discount: float = Field(0.99, ge=0, lt=1)
    optimizer: Literal["momentum", "adam"] = "adam"
    adam_epsilon: Positive = 1e-5
    mini_batch_size: Batch = 64
    epochs: int = Field(10, ge=1, le=1000)
    max_grad_norm: Positive | None = 0.5
    actor_net: NetSpec = _TANH_NET
    actor_stepsize: Positive = 3e-4
    critic_net: NetSpec = _TANH_NET
    critic_stepsize: Positive = 3e-4
    critic_units: Literal["raw", "normalized"] = "normalized"
    value_clip: Positive | None = 0.2
    learn_noise: bool = True
    task_reward_weight: float = 0
    """The weight of the environment's reward in what the policy learns from."""
    intrinsic_reward_weight: float = 1
    """The weight of the learned reward there."""
    intrinsic_net: NetSpec = _TANH_NET
    """Of the learned reward, whose output passes through tanh."""
    meta_stepsize: NonNegative = 1e-4
    """Its step size. 0 freezes it."""


class PDVFConfig(AgentConfig):
    policy_kind = "adaptive"
    learners = ("PPO",)

    num_envs: Envs = 1
    """No effect: each stage makes its own."""
    learner: dict[str, Any] = Field({"AgentType": "PPO"})
    """The keys of the PPO agent that trains each policy, on one rank."""
    policies_per_env: int = Field(5, ge=1, le=100)
    """Policies trained in each training environment."""
    policy_samples: int = Field(100_000, ge=1, le=10**9)
    """Samples for each."""
    policies_per_iter: int = Field(16, ge=1, le=10_000)
    """Policies trained in each iteration, over all ranks."""
    episodes_per_pair: int = Field(100, ge=1, le=1000)
    """Episodes of each policy in each training environment."""

    probe_steps: int = Field(1, ge=1, le=100)
    """Transitions from which the dynamics are recognised."""
    set_size: int = Field(50, ge=1, le=1000)
    """Steps kept of each episode, from which the policy is recognised."""
    policy_embedding_size: int = Field(8, ge=1, le=64)
    """The size of a policy's embedding."""
    dynamics_embedding_size: int = Field(8, ge=1, le=64)
    """The size of the dynamics' embedding."""
    encoder_units: int = Field(64, ge=1, le=1024)
    """The width of both encoders."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """The share of their attention's output that training drops."""
    policy_decoder_net: NetSpec = _TANH_NET
    """From a state and a policy's embedding to its action."""
    dynamics_decoder_net: NetSpec = dense_net(32, 32)
    """From a state, an action and the dynamics' embedding to the change of state."""
    policy_embedding_stepsize: Positive = 0.01
    """For the policy's encoder and decoder."""
    dynamics_embedding_stepsize: Positive = 1e-3
    """For the dynamics' encoder and decoder."""
    policy_embedding_batch_size: Batch = 2048
    """Episodes in each step of the former, over all ranks."""
    dynamics_embedding_batch_size: Batch = 32
    """Episodes in each step of the latter."""
    embedding_epochs: Steps = 200
    """Passes over the episodes, one in each iteration. The best on fresh episodes is kept."""

    value_net: NetSpec = dense_net(128, 128, activation="tanh")
    """From the first state and the dynamics' embedding to the matrix B."""
    return_range: list[float] | None = Field(None, min_length=2, max_length=2)
    """The returns that become 0 and 1. Default: the least and the greatest in the experience."""
    value_stepsize: Positive = 0.005
    """The value function's step size."""
    trace_penalty: NonNegative = 0
    """The weight of trace(BB') in its loss, which makes untried embeddings look worthless."""
    value_batch_size: Batch = 128
    """Episodes in each of its steps, over all ranks."""
    value_steps: Steps = 200
    """Its steps in phase 1."""
    stages: int = Field(20, ge=0, le=10_000)
    """Stages in phase 2, one in each iteration."""
    stage_probes: int | None = Field(None, ge=1)
    """Policies that probe each training environment in a stage. Default: all."""
    stage_steps: Steps = 100
    """The value function's steps in each stage."""
    stage_fresh_share: Share = 0.75
    """The share of their episodes that comes from phase 2."""
    learn_from_opposite: bool = True
    """Phase 2 also regresses on -z*. As W(z) = W(-z), W then predicts the mean of both returns."""
    tune_decoder: bool = False
    """Also train the policy's decoder on those episodes, in both phases."""

    @model_validator(mode="after")
    def _ordered_range(self) -> Self:
        if self.return_range and self.return_range[0] >= self.return_range[1]:
            raise ValueError("ReturnRange is the least return and then a greater one")
        return self

    def learner_config(self) -> PPOConfig:
        return PPOConfig.model_validate(self.learner)

    def policy_settings(self) -> dict[str, Any]:
        return {}

    def misfit(self, env: EnvSpec) -> str | None:
        if not env.family:
            return "PDVF needs a family of environments; try --env Handspring/Spaceship-v0"
        if env.discrete:
            return "PDVF needs continuous actions"
        episodes = (
            env.family.training**2
            * self.policies_per_env
            * max(self.episodes_per_pair, 2 * self.stages)
        )
        values = episodes * self.set_size * (2 * env.input_size + env.action_size)
        if episodes > MAX_BUFFER or values > MAX_STORED_VALUES:
            return f"its episodes may hold {MAX_STORED_VALUES:,} values; lower EpisodesPerPair"
        return self.learner_config().misfit(env)
