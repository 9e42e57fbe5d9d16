"""The keys of the agents that learn from demonstrations: BC, DAPG, GAIL and AIRL."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from handspring.agents.configs.actor_critic import DiscriminatorKeys, PPOConfig
from handspring.agents.configs.base import (
    AgentConfig,
    Batch,
    Buffer,
    Count,
    Envs,
    NonNegative,
    Positive,
    SequenceKeys,
    Share,
    Steps,
    dense_net,
)
from handspring.agents.configs.on_policy import (
    NPGConfig,
    ReinforceConfig,
    StochasticActorKeys,
    TRPOConfig,
)
from handspring.envs.protocols import EnvSpec
from handspring.nets.spec import JsonConfig, NetSpec


class CloningKeys(JsonConfig):
    clone_loss: Literal["mse", "mle"] = "mse"
    """The loss of behaviour cloning. `mse` is the squared error of the mean action. `mle` is the
    likelihood, which also trains the noise, and which discrete actions always use."""
    clone_batch_size: Batch = 64
    """The number of demonstration steps in each gradient step, over all ranks."""
    clone_stepsize: Positive = 1e-3
    """The step size of behaviour cloning."""
    clone_optimizer: Literal["adam", "momentum"] = "adam"
    """The optimizer of behaviour cloning."""
    fit_scaling: bool = False
    """Normalise inputs and actions by their means and standard deviations in the demonstrations."""


class BCConfig(SequenceKeys, CloningKeys, StochasticActorKeys, AgentConfig):
    takes_several_choices = True
    collects = has_critic = False

    num_envs: Envs = 1
    clone_epochs: int = Field(5, ge=1, le=10_000)
    """The number of passes over the demonstrations in each iteration."""

    @property
    def needs_demonstrations(self) -> bool:
        return True

    def memory_nets(self) -> tuple[str, ...]:
        return ("ActorNet",)

    def image_nets(self) -> tuple[str, ...]:
        return ("ActorNet",)

    def misfit(self, env: EnvSpec) -> str | None:
        return None


class DAPGConfig(CloningKeys, NPGConfig):
    fit_scaling: bool = True
    clone_epochs: int = Field(5, ge=0, le=10_000)
    """The number of passes of behaviour cloning before the first iteration."""
    demo_weight: NonNegative = 1
    """The weight of the demonstrations' likelihood in the policy's objective, at the start."""
    demo_decay: Share = 0.95
    """`DemoWeight` is multiplied by this after each iteration."""

    @property
    def needs_demonstrations(self) -> bool:
        return True


LEARNERS: dict[str, type[AgentConfig]] = {
    "PPO": PPOConfig,
    "REINFORCE": ReinforceConfig,
    "NPG": NPGConfig,
    "TRPO": TRPOConfig,
    "DAPG": DAPGConfig,
}


class AdversarialConfig(DiscriminatorKeys, AgentConfig):
    learners = tuple(LEARNERS)
    takes_several_choices = True

    learner: dict[str, Any] = Field({"AgentType": "PPO"})
    """The agent that learns from the reward: the `AgentType` and keys of PPO, REINFORCE, NPG, TRPO
    or DAPG. Write the keys that every agent has outside it."""
    learned_reward_weight: float = 1
    """The learned reward is multiplied by this."""
    use_task_reward: bool = False
    """Add the environment's reward to the learned one. Otherwise it is only logged."""
    train_reward: bool = True
    """Train the reward. With `false`, the reward from `--reward_files` is used unchanged."""
    state_only: bool = False
    """Let the learned reward see only the state, and not the action."""
    reward_inputs: list[Annotated[int, Field(ge=0)]] | None = Field(None, min_length=1)
    """If set, the reward sees only these positions of the observation."""
    normalize_rewards: bool = False
    """Standardise the learned reward over each batch."""
    score_episodes: bool = False
    """Let the discriminator judge whole episodes, by the sum over their steps, and pay the reward
    at the last step. This needs `BatchEpisodes`."""

    disc_net: NetSpec = dense_net(64, 64)
    disc_stepsize: Positive = 1e-3
    disc_init_output_scale: NonNegative = 0.1
    disc_grad_penalty: NonNegative = 0
    disc_batch_size: Batch = 128
    disc_fresh_share: Share = 1
    disc_agent_buffer_size: Buffer = 1
    disc_steps: Steps = 20
    """The most steps that the discriminator takes in each round of its training."""
    disc_stop_loss: NonNegative = 0.01
    """A round stops early once the discriminator's loss is below this."""
    schedule_samples: Count = 0
    """The number of samples that `DiscStepsizeDrops` and `FinalRoundIters` take as the length of
    training."""
    disc_stepsize_drops: list[Share] = Field([], max_length=16)
    """At each of these shares of `ScheduleSamples`, `DiscStepsize` falls to a tenth."""
    final_round_iters: Steps = 1
    """The number of the learner's iterations between the discriminator's rounds rises from 1 to
    this over `ScheduleSamples`."""

    @model_validator(mode="after")
    def _check_schedule(self) -> Any:
        if (self.disc_stepsize_drops or self.final_round_iters > 1) and not self.schedule_samples:
            raise ValueError("DiscStepsizeDrops and FinalRoundIters need ScheduleSamples above 0")
        return self

    @model_validator(mode="after")
    def _check_episodes(self) -> Any:
        fits = self.batch_episodes and self.disc_fresh_share == 1 and not self.compile
        if self.score_episodes and not fits:
            raise ValueError("ScoreEpisodes needs BatchEpisodes, DiscFreshShare 1 and no Compile")
        return self

    def shared_with_learner(self) -> dict[str, Any]:
        return self.model_dump(include=set(AgentConfig.model_fields) - {"agent_type"})

    def learner_config(self) -> Any:
        shared = self.shared_with_learner()
        return LEARNERS[self.learner["AgentType"]].model_validate(self.learner | shared)

    @property
    def needs_demonstrations(self) -> bool:
        return self.train_reward or self.learner_config().needs_demonstrations

    @property
    def uses_critic_inputs(self) -> bool:
        return self.learner_config().uses_critic_inputs

    @property
    def needs_given_reward(self) -> bool:
        return not self.train_reward

    def reward_settings(self) -> dict[str, Any]:
        keys = {"agent_type", "disc_net", "shaping_net", "state_only", "reward_inputs"}
        return self.model_dump(include=keys | {"normalizer_clip"})

    def policy_settings(self) -> dict[str, Any]:
        return self.learner_config().policy_settings()

    def misfit(self, env: EnvSpec) -> str | None:
        if self.reward_inputs and max(self.reward_inputs) >= env.input_size:
            return f"RewardInputs counts from 0, and this environment has {env.input_size} inputs"
        return self.learner_config().misfit(replace(env, has_task_reward=True))


class GAILConfig(AdversarialConfig):
    reward_form: Literal["survive", "hurry", "logit"] = "survive"
    """How the discriminator's output D becomes a reward. `survive` is -log(1 - D), which favours
    long episodes. `hurry` is log D, which favours short ones. `logit` is their sum."""

    def memory_nets(self) -> tuple[str, ...]:
        return tuple(f"Learner.{key}" for key in self.learner_config().memory_nets())


class AIRLConfig(AdversarialConfig):
    needs_transitions = True

    shaping_net: NetSpec = dense_net(48, 48)
    """The network of the shaping term h, in AIRL's score f = r + `Discount` h(s') - h(s)."""
    reward_form: Literal["reward", "logit"] = "reward"
    """What the learner is paid. `reward` is the learned reward r alone, and `logit` is f minus the
    action's log-probability."""
