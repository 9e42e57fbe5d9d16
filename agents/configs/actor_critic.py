"""The keys of PG, PPO, AMP and ADD. Defaults are what DeepMimic's files mean by omitting a key."""

import math
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from handspring.agents.configs.base import (
    AgentConfig,
    Batch,
    Buffer,
    Count,
    Momentum,
    NonNegative,
    Positive,
    SequenceKeys,
    Share,
    dense_net,
)
from handspring.envs.protocols import EnvSpec
from handspring.nets.spec import JsonConfig, NetSpec

_DEFAULT_NET = dense_net(256, 128)
_MOST_GROWTH, _MOST_LENGTHENING = 16, 2
_STRIDE_POWER = 0.7  # a batch n times as large needs about n to this power times fewer iterations


class Exploration(JsonConfig):
    rate: float = Field(1, gt=0, le=1)
    """The chance that an action gets noise. Only such actions train the actor."""
    noise: Positive = 0.2
    """The standard deviation of that noise, in normalised action units."""


class ActorCriticConfig(AgentConfig):
    optimizer: Literal["momentum", "adam", "soap"] = "momentum"
    """The optimizer of every network. `soap` is a form of Adam that learns more from each sample,
    and takes longer over each step. With either, the momentum keys set the first decay rate."""
    adam_epsilon: Positive = 1e-7
    """A small number added to the denominator of Adam's step, for the actor and the critic."""
    mini_batch_size: Batch = 256
    """The number of samples in each gradient step, over all ranks."""
    init_samples: Count = 0
    """The number of samples to collect before the first update."""
    max_grad_norm: Positive | None = None
    """If set, the actor's gradient and the critic's are each scaled down to at most this norm."""

    actor_net: NetSpec = _DEFAULT_NET
    """The actor's network: a name from `args/nets/`, a path, or a description."""
    actor_stepsize: Positive = 1e-3
    """The actor's step size."""
    actor_momentum: Momentum = 0.9
    """The actor's momentum."""
    actor_weight_decay: NonNegative = 0
    """The actor's loss gains this times half its squared weights, not counting biases."""
    actor_init_output_scale: NonNegative = 0.01
    """The weights of the actor's output layer start uniformly within plus or minus this."""

    critic_net: NetSpec = _DEFAULT_NET
    """The critic's network: a name from `args/nets/`, a path, or a description."""
    critic_stepsize: Positive = 1e-2
    """The critic's step size."""
    critic_momentum: Momentum = 0.9
    """The critic's momentum."""
    critic_weight_decay: NonNegative = 0
    """The critic's loss gains this times half its squared weights, not counting biases."""
    critic_init_output_scale: NonNegative | None = None
    """The weights of the critic's output layer start uniformly within plus or minus this. By
    default, they use Glorot's range."""

    exp_params_beg: Exploration = Exploration.model_validate({})
    """The exploration noise at the start of training."""
    exp_params_end: Exploration | None = None
    """The exploration noise after `ExpAnnealSamples`. By default, it does not change."""
    exp_anneal_samples: Count = 0
    """The number of samples over which exploration moves linearly from its start to its end."""
    gentle_noise: Positive | None = None
    """If set, the first 10 iterations have this noise, to keep a good warm start. The noise of
    `ExpParamsBeg` then takes its place only as far as episodes failed in them: not at all under 1
    failure in 100 samples, and wholly from 2."""
    noise_memory: float = Field(0, ge=0, lt=1)
    """The correlation between the noise of one step and of the next, for continuous actions. It
    helps where an action has an effect only if it is kept up, as a skill does."""

    @property
    def uses_critic_inputs(self) -> bool:
        return True

    def image_nets(self) -> tuple[str, ...]:
        return "ActorNet", "CriticNet"

    @property
    def has_deepmimic_defaults(self) -> bool:
        return self.optimizer == "momentum" and "optimizer" not in self.model_fields_set


class PGConfig(ActorCriticConfig):
    iters_per_update: int = Field(1, ge=1, le=10_000)
    """The number of gradient steps in each iteration."""
    replay_buffer_size: Buffer = 50_000
    """The number of past transitions kept to learn from, over all ranks."""

    def misfit(self, env: EnvSpec) -> str | None:
        if env.discrete:
            return "PG needs continuous actions; use PPO for discrete ones"
        return super().misfit(env)


class PPOConfig(SequenceKeys, ActorCriticConfig):
    ignored: ClassVar[tuple[str, ...]] = ("iters_per_update", "replay_buffer_size")
    takes_several_choices = True

    batch_ranks: int | None = Field(None, ge=1)
    """If set, the most ranks that share `BatchSize`. With more, the batch grows in proportion to
    the ranks, up to 16 times, and the other sizes, the step sizes and the horizons grow with it."""
    epochs: int = Field(1, ge=1, le=1000)
    """The number of passes over each batch."""
    td_lambda: Share = Field(0.95, alias="TDLambda")
    """The lambda of the TD(lambda) returns. 0 trusts the critic after one step, and 1 uses all the
    rewards that were seen."""
    ratio_clip: float = Field(0.2, gt=0, lt=1)
    """The loss stops rewarding a change once an action's probability has changed by this share."""
    norm_adv_clip: Positive = 5
    """Standardised advantages are clipped to plus or minus this."""
    critic_units: Literal["raw", "normalized"] = "raw"
    """Whether the critic predicts in the reward's own units or in normalised ones. DeepMimic's step
    sizes assume `raw`."""
    value_clip: Positive | None = None
    """If set, the critic's loss stops rewarding a change once its output has moved by this much, in
    `CriticUnits`."""
    learn_noise: bool = False
    """Learn the size of the exploration noise, starting from `ExpParamsBeg`, in place of following
    the schedule."""
    entropy_weight: NonNegative = 0
    """The weight of the bonus for entropy, which keeps the policy exploring."""
    action_penalty: NonNegative = 0
    """The weight of a penalty on the squared mean action, in normalised units."""
    anchor_penalty: NonNegative = 0
    """The weight of a pull towards the warm-started actor's actions, or towards 0 if there was no
    warm start."""
    smoothness_penalty: NonNegative = 0
    """The weight of a penalty on the squared change of the mean action from one step to the next.
    It calms a policy far sooner than the same penalty in the reward does."""
    target_change_penalty: NonNegative = 0
    """The weight of a penalty on how far the mean action moves the servos' targets in one step,
    beyond what the clip moves, in squared normalised units. It spares a robot's motors, and takes
    less time than `SmoothnessPenalty`."""
    policy_averaging: float = Field(0, ge=0, lt=1)
    """If above 0, the policy that is evaluated and saved is a running average of the actor's
    weights, which keeps this share of itself in each iteration."""
    stepsize_schedule: Literal["constant", "linear", "adaptive"] = "constant"
    """How step sizes change. `linear` lowers the actor's and the critic's to 0, and `adaptive`
    adjusts the actor's to hold `TargetKL`."""
    stepsize_anneal_samples: Count = 0
    """The number of samples over which a `linear` schedule falls to 0."""
    target_kl: Positive = Field(0.02, alias="TargetKL")
    """The KL divergence from the old policy that the `adaptive` schedule aims for, as a mean over
    an iteration's steps."""
    mirror_symmetry: bool = False
    """Whether the actor and the critic are kept the same on the left as on the right, so that what
    one side learns serves both. It needs a symmetric character and symmetric observations."""
    share_critic: bool = False
    """Whether an exported policy keeps the critic, so that training from it starts with one."""
    warm_start_steps: int = Field(0, ge=0, le=10**6)
    """In a character scene, the number of gradient steps that fit the actor to the clips before
    training."""
    warm_start_optimizer: Literal["adam", "soap"] = "adam"
    """The optimizer of those steps. `soap` needs about a sixth as many."""
    iters_per_update: Count = 1
    """This has no effect, as in DeepMimic's PPO."""
    replay_buffer_size: Count = 0
    """This has no effect, because PPO keeps only one batch."""

    @model_validator(mode="after")
    def _check_schedule(self) -> Self:
        if self.stepsize_schedule == "linear" and not self.stepsize_anneal_samples:
            raise ValueError("a linear StepsizeSchedule needs StepsizeAnnealSamples above 0")
        return self

    def for_ranks(self, ranks: int) -> Self:
        growth = min(ranks / (self.batch_ranks or ranks), _MOST_GROWTH)
        return self.model_copy(update=self._grown(growth)) if growth > 1 else self

    def _grown(self, growth: float) -> dict[str, Any]:
        """The keys for a batch `growth` times as large. The powers were found by trial.

        Part of it goes into longer rollouts and horizons, which a larger batch can afford. With
        more environments alone, a run takes nearly as many iterations as before.
        """
        longer, stride = min(math.sqrt(growth), _MOST_LENGTHENING), growth**_STRIDE_POWER
        return {
            "batch_size": round(self.batch_size * growth),
            "num_envs": round(self.num_envs * growth / longer),
            "mini_batch_size": round(self.mini_batch_size * growth / longer),
            "td_lambda": 1 - (1 - self.td_lambda) / longer,
            "discount": 1 - (1 - self.discount) / longer**0.75,
            "target_kl": self.target_kl * math.sqrt(stride),
            "actor_stepsize": self.actor_stepsize * stride,
            "critic_stepsize": self.critic_stepsize * math.sqrt(longer),
            "policy_averaging": self.policy_averaging**stride,
            "exp_anneal_samples": round(self.exp_anneal_samples * growth / stride),
            "stepsize_anneal_samples": round(self.stepsize_anneal_samples * growth / stride),
            "output_iters": math.ceil(self.output_iters / stride),
        }

    def memory_nets(self) -> tuple[str, ...]:
        return "ActorNet", "CriticNet"

    def misfit(self, env: EnvSpec) -> str | None:
        if self.mirror_symmetry:
            if self.actor_net.memory or self.critic_net.memory:
                return "MirrorSymmetry cannot be kept in a net with Memory; set it to false"
            gated = env.goal_size and (self.actor_net.goal_gating or self.critic_net.goal_gating)
            if gated or not env.find_mirrors:
                return "MirrorSymmetry needs a character scene and no GoalGating; set it to false"
            env.find_mirrors()  # refuses a scene that has none
        if self.smoothness_penalty and (self.actor_net.memory or env.discrete):
            return "SmoothnessPenalty needs continuous actions and no Memory; set it to 0"
        if self.target_change_penalty and not env.has_servos:
            return "TargetChangePenalty needs a character scene; set it to 0"
        if self.warm_start_steps and not env.demonstrates:
            return "WarmStartSteps needs a character scene; set it to 0"
        return super().misfit(env)


class DiscriminatorKeys(JsonConfig):
    disc_net: NetSpec = _DEFAULT_NET
    """The discriminator's network: a name from `args/nets/`, a path, or a description."""
    disc_stepsize: Positive = 1e-5
    """The discriminator's step size."""
    disc_momentum: Momentum = 0.9
    """The discriminator's momentum."""
    disc_weight_decay: NonNegative = 0
    """The discriminator's loss gains this times half its squared weights, not counting biases."""
    disc_init_output_scale: NonNegative = 1
    """The weights of the discriminator's output layer start uniformly within plus or minus this."""
    disc_grad_penalty: NonNegative = 10
    """The weight of a penalty on half the squared gradient of the discriminator with respect to its
    input, at the expert's samples."""
    disc_batch_size: Batch = 256
    """The number of expert samples in each discriminator step, over all ranks. The step has as many
    of the agent's."""
    disc_fresh_share: Share = 0
    """The share of the agent's samples in a discriminator step that come from the newest batch,
    rather than from the buffer of past ones."""
    disc_agent_buffer_size: Buffer = 100_000
    """The number of the agent's past samples kept for the discriminator, over all ranks."""


class StyleKeys(DiscriminatorKeys):
    task_reward_lerp: Share = 0.5
    """The task's share of the reward, where there is a task. The style reward has the rest."""
    reward_scale: Positive = 1
    """The style reward is multiplied by this."""
    disc_logit_reg_weight: NonNegative = 0
    """The weight of a penalty on half the squared weights of the discriminator's output layer."""
    disc_steps_per_batch: float = Field(1, gt=0, le=100)
    """The number of discriminator steps in each iteration, as a multiple of `BatchSize /
    DiscBatchSize`."""

    def disc_steps(self, samples: int) -> int:
        return max(math.ceil(self.disc_steps_per_batch * samples / self.disc_batch_size), 1)


class AMPConfig(StyleKeys, PPOConfig):
    disc_expert_buffer_size: Buffer = 100_000
    """The number of samples drawn from the clips for the discriminator, over all ranks."""

    def _grown(self, growth: float) -> dict[str, Any]:
        grown = super()._grown(growth)
        wider = grown["mini_batch_size"] / self.mini_batch_size
        return grown | {
            "disc_batch_size": round(self.disc_batch_size * wider),
            "disc_stepsize": self.disc_stepsize * math.sqrt(wider),
            "disc_agent_buffer_size": round(self.disc_agent_buffer_size * growth),
            "disc_expert_buffer_size": round(self.disc_expert_buffer_size * growth),
        }

    def misfit(self, env: EnvSpec) -> str | None:
        if not env.imitable:
            return "AMP needs clips to imitate; use --scene imitate_amp or a task, or a PPO agent"
        return None


class ADDConfig(StyleKeys, PPOConfig):
    disc_grad_penalty: NonNegative = 2
    """The weight of a penalty on the squared gradient of the discriminator with respect to its
    input, averaged between the agent's differences and zero."""
    reward_scale: Positive = 2
    """The discriminator's reward is multiplied by this."""

    def misfit(self, env: EnvSpec) -> str | None:
        if not env.difference_size:
            return "ADD needs a clip to compare with; use --scene imitate_add, or a PPO agent"
        return super().misfit(replace(env, has_task_reward=True))  # it brings its own
