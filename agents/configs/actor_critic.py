"""The keys of PG, PPO and AMP. Defaults are what DeepMimic's files mean by leaving a key out."""

from typing import Literal, Self

from pydantic import Field, model_validator

from handspring.agents.configs.base import (
    AgentConfig,
    Batch,
    Buffer,
    Count,
    Momentum,
    NonNegative,
    Positive,
    Share,
    dense_net,
)
from handspring.envs.protocols import EnvSpec
from handspring.nets.spec import JsonConfig, NetSpec

_DEFAULT_NET = dense_net(256, 128)


class Exploration(JsonConfig):
    rate: float = Field(1, gt=0, le=1)
    """The chance that an action gets noise. Only such actions train the actor."""
    noise: Positive = 0.2
    """The deviation of that noise, in normalised action units."""


class ActorCriticConfig(AgentConfig):
    optimizer: Literal["momentum", "adam"] = "momentum"
    """For every network. The momentum keys give Adam's first decay rate."""
    adam_epsilon: Positive = 1e-7
    """Added to the root of Adam's second moment, for the actor and the critic."""
    mini_batch_size: Batch = 256
    """Samples in each gradient step, over all ranks."""
    init_samples: Count = 0
    """Samples to collect before the first update."""
    max_grad_norm: Positive | None = None
    """Clips the actor's and the critic's gradient, each to this norm."""

    actor_net: NetSpec = _DEFAULT_NET
    """A name from `args/nets/`, a path, or a spec."""
    actor_stepsize: Positive = 1e-3
    """The actor's step size."""
    actor_momentum: Momentum = 0.9
    """The actor's momentum."""
    actor_weight_decay: NonNegative = 0
    """The weight of half the squared weights, biases aside."""
    actor_init_output_scale: NonNegative = 0.01
    """The output layer starts uniform within this."""

    critic_net: NetSpec = _DEFAULT_NET
    """A name from `args/nets/`, a path, or a spec."""
    critic_stepsize: Positive = 1e-2
    """The critic's step size."""
    critic_momentum: Momentum = 0.9
    """The critic's momentum."""
    critic_weight_decay: NonNegative = 0
    """The weight of half the squared weights, biases aside."""
    critic_init_output_scale: NonNegative | None = None
    """The output layer starts uniform within this. Default: Xavier's range."""

    exp_params_beg: Exploration = Exploration.model_validate({})
    """Exploration at the start."""
    exp_params_end: Exploration | None = None
    """Exploration after `ExpAnnealSamples`. Default: no change."""
    exp_anneal_samples: Count = 0
    """Samples over which exploration changes linearly."""

    @property
    def uses_critic_inputs(self) -> bool:
        return True

    @property
    def has_deepmimic_defaults(self) -> bool:
        return self.optimizer == "momentum" and "optimizer" not in self.model_fields_set


class PGConfig(ActorCriticConfig):
    iters_per_update: int = Field(1, ge=1, le=10_000)
    """Gradient steps in each iteration."""
    replay_buffer_size: Buffer = 50_000
    """Transitions kept, over all ranks."""

    def misfit(self, env: EnvSpec) -> str | None:
        if env.discrete:
            return "PG needs continuous actions; use PPO for discrete ones"
        return super().misfit(env)


class PPOConfig(ActorCriticConfig):
    ignored = ("iters_per_update", "replay_buffer_size")

    epochs: int = Field(1, ge=1, le=1000)
    """Passes over each batch."""
    td_lambda: Share = Field(0.95, alias="TDLambda")
    """The lambda of the TD(lambda) targets."""
    ratio_clip: float = Field(0.2, gt=0, lt=1)
    """The change in likelihood ratio beyond which improvement stops counting."""
    norm_adv_clip: Positive = 5
    """Whitened advantages are clipped to this."""
    critic_units: Literal["raw", "normalized"] = "raw"
    """The units in which the critic predicts and is fitted. DeepMimic's step sizes assume raw."""
    value_clip: Positive | None = None
    """A change in the critic's output, in those units, beyond which improvement stops counting."""
    learn_noise: bool = False
    """Train the noise, from `ExpParamsBeg`'s, in place of annealing it."""
    entropy_weight: NonNegative = 0
    """The weight of the entropy bonus."""
    action_penalty: NonNegative = 0
    """The weight of the squared mean action, in normalised units."""
    anchor_penalty: NonNegative = 0
    """The weight of the pull towards the warm-started actor's actions or, with none, towards 0."""
    stepsize_schedule: Literal["constant", "linear", "adaptive"] = "constant"
    """`linear` takes both step sizes to 0; `adaptive` moves the actor's to hold `TargetKL`."""
    stepsize_anneal_samples: Count = 0
    """Samples over which a `linear` schedule falls."""
    target_kl: Positive = Field(0.02, alias="TargetKL")
    """The mean KL divergence from the old policy, over an iteration's steps, for `adaptive`."""
    warm_start_steps: int = Field(0, ge=0, le=10**6)
    """Character scenes: steps of fitting the actor to the clips before training."""
    iters_per_update: Count = 1
    """No effect, as in DeepMimic's PPO."""
    replay_buffer_size: Count = 0
    """No effect: PPO keeps one batch."""

    @model_validator(mode="after")
    def _check_schedule(self) -> Self:
        if self.stepsize_schedule == "linear" and not self.stepsize_anneal_samples:
            raise ValueError("a linear StepsizeSchedule needs StepsizeAnnealSamples above 0")
        return self

    def misfit(self, env: EnvSpec) -> str | None:
        if self.warm_start_steps and not env.demonstrates:
            return "WarmStartSteps needs a character scene; set it to 0"
        return super().misfit(env)


class DiscriminatorKeys(JsonConfig):
    disc_net: NetSpec = _DEFAULT_NET
    """A name from `args/nets/`, a path, or a spec."""
    disc_stepsize: Positive = 1e-5
    """The discriminator's step size."""
    disc_momentum: Momentum = 0.9
    """The discriminator's momentum."""
    disc_weight_decay: NonNegative = 0
    """The weight of half the squared weights, biases aside."""
    disc_init_output_scale: NonNegative = 1
    """The output layer starts uniform within this."""
    disc_grad_penalty: NonNegative = 10
    """The weight of half the squared input gradient on expert samples."""
    disc_batch_size: Batch = 256
    """Expert samples, and as many of the agent's, in each step, over all ranks."""
    disc_fresh_share: Share = 0
    """The share of the agent's samples that come from the newest batch and not the buffer."""
    disc_agent_buffer_size: Buffer = 100_000
    """The agent's past samples kept, over all ranks."""


class AMPConfig(DiscriminatorKeys, PPOConfig):
    task_reward_lerp: Share = 0.5
    """The task's share of the reward, where there is a task."""
    reward_scale: Positive = 1
    """Multiplies the style reward."""
    disc_logit_reg_weight: NonNegative = 0
    """The weight of half the output layer's squared weights."""
    disc_steps_per_batch: float = Field(1, gt=0, le=100)
    """Steps in each iteration, as a multiple of `BatchSize / DiscBatchSize`."""
    disc_expert_buffer_size: Buffer = 100_000
    """Expert samples kept, over all ranks."""

    def misfit(self, env: EnvSpec) -> str | None:
        if not env.imitable:
            return "AMP needs clips to imitate; use --scene imitate_amp or a task, or a PPO agent"
        return None
