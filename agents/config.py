"""The keys of agent files. Defaults are what DeepMimic's files mean by leaving a key out."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from envs.protocols import EnvSpec
from nets.spec import JsonConfig, NetSpec

MAX_ENVS = 16_384
MAX_BATCH = 2**22
MAX_BUFFER = 10**7

Batch = Annotated[int, Field(ge=1, le=MAX_BATCH)]
Buffer = Annotated[int, Field(ge=1, le=MAX_BUFFER)]
Count = Annotated[int, Field(ge=0, le=10**15)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Momentum = Annotated[float, Field(ge=0, lt=1)]

_DEFAULT_NET = NetSpec.model_validate({"Layers": [256, 128]})


class AgentConfig(JsonConfig):
    """What the world loop needs from every agent file."""

    ignored: ClassVar[tuple[str, ...]] = ()
    """Fields that DeepMimic's files set, and that have no effect on this agent."""

    agent_type: str
    """Which agent to train."""
    action_mode: Literal["absolute", "residual"] = "absolute"
    """Character scenes: whether an action is the servo target or an offset from a reference."""
    num_envs: int = Field(64, ge=1, le=MAX_ENVS)
    """Environments, over all ranks."""
    batch_size: Batch = 4096
    """Samples collected in each iteration, over all ranks."""
    discount: float = Field(0.95, ge=0, lt=1)
    """The weight of the next step's value."""
    normalizer_samples: Count = 10**15
    """Input normalizers freeze after this many samples."""
    normalizer_min_std: Positive = 0.05
    """The floor on a normalizer's deviation."""
    output_iters: int = Field(100, ge=1)
    """Iterations between evaluations, each of which also saves a checkpoint."""
    int_output_iters: Count = 200
    """Iterations between policies kept in `--int_output_path`. 0: none."""
    test_episodes: int = Field(32, ge=0, le=4096)
    """Episodes in each evaluation."""

    def misfit(self, env: EnvSpec) -> str | None:
        """Why this agent cannot train in `env`, if it cannot."""
        return None


class Exploration(JsonConfig):
    rate: float = Field(1, gt=0, le=1)
    """The chance that an action gets noise. Only such actions train the actor."""
    noise: Positive = 0.2
    """The deviation of that noise, in normalised action units."""


class ActorCriticConfig(AgentConfig):
    optimizer: Literal["momentum", "adam"] = "momentum"
    """For every network. The momentum keys give Adam's first decay rate."""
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

    exp_params_beg: Exploration = Exploration.model_validate({})
    """Exploration at the start."""
    exp_params_end: Exploration | None = None
    """Exploration after `ExpAnnealSamples`. Default: no change."""
    exp_anneal_samples: Count = 0
    """Samples over which exploration changes linearly."""


class PGConfig(ActorCriticConfig):
    iters_per_update: int = Field(1, ge=1, le=10_000)
    """Gradient steps in each iteration."""
    replay_buffer_size: Buffer = 50_000
    """Transitions kept, over all ranks."""

    def misfit(self, env: EnvSpec) -> str | None:
        return "PG needs continuous actions; use PPO for discrete ones" if env.discrete else None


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
    learn_noise: bool = False
    """Train the noise, from `ExpParamsBeg`'s, in place of annealing it."""
    entropy_weight: NonNegative = 0
    """The weight of the entropy bonus."""
    action_penalty: NonNegative = 0
    """The weight of the squared mean action, in normalised units."""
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
        if not env.has_task_reward:
            return "this scene has no reward of its own; use an AMP agent, or --scene imitate"
        if self.warm_start_steps and not env.demonstrates:
            return "WarmStartSteps needs a character scene; set it to 0"
        return None


class AMPConfig(PPOConfig):
    task_reward_lerp: Share = 0.5
    """The task's share of the reward, where there is a task."""
    reward_scale: Positive = 1
    """Multiplies the style reward."""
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
    disc_logit_reg_weight: NonNegative = 0
    """The weight of half the output layer's squared weights."""
    disc_grad_penalty: NonNegative = 10
    """The weight of half the squared input gradient on expert samples."""
    disc_batch_size: Batch = 256
    """Expert samples, and as many of the agent's, in each step, over all ranks."""
    disc_steps_per_batch: float = Field(1, gt=0, le=100)
    """Steps in each iteration, as a multiple of `BatchSize / DiscBatchSize`."""
    disc_fresh_share: Share = 0
    """The share of the agent's samples that come from the newest batch and not the buffer."""
    disc_expert_buffer_size: Buffer = 100_000
    """Expert samples kept, over all ranks."""
    disc_agent_buffer_size: Buffer = 100_000
    """The agent's past samples kept, over all ranks."""

    def misfit(self, env: EnvSpec) -> str | None:
        if not env.imitable:
            return "AMP needs clips to imitate; use --scene imitate_amp or a task, or a PPO agent"
        return None
