"""The keys of REINFORCE, NPG, TRPO and Hindsight TRPO."""

from typing import Literal, Self

from pydantic import Field, model_validator

from handspring.agents.configs.base import (
    NO_GOALS,
    AgentConfig,
    Batch,
    Count,
    Discount,
    NonNegative,
    Positive,
    SequenceKeys,
    Share,
    Steps,
    dense_net,
)
from handspring.envs.protocols import EnvSpec
from handspring.nets.spec import JsonConfig, NetSpec

MAX_QUADRATIC_INPUTS = 100


class StochasticActorKeys(JsonConfig):
    actor_net: NetSpec = dense_net(64, 64, activation="tanh")
    """The actor's network: a name from `args/nets/`, a path, or a description."""
    actor_init_output_scale: NonNegative = 0.01
    """The weights of the actor's output layer start uniformly within plus or minus this."""
    init_log_std: float = Field(0, ge=-20, le=5)
    """The logarithm of a continuous action's standard deviation at the start, in normalised
    units."""
    min_log_std: float = Field(-3, ge=-20, le=5)
    """The lowest that this logarithm may fall."""


class CurvatureKeys(JsonConfig):
    damping: NonNegative = 1e-4
    """A number added to the diagonal of the Fisher matrix, which keeps the solution stable."""
    linear_solver: Literal["cg", "minres"] = "cg"
    """The method that solves for the natural gradient: conjugate gradients or MINRES."""
    solver_iters: int = Field(10, ge=1, le=10_000)
    """The most iterations that this solver may take."""
    fisher_share: float = Field(1, gt=0, le=1)
    """The share of the batch on which the Fisher matrix is estimated."""


class PolicyGradientConfig(SequenceKeys, StochasticActorKeys, AgentConfig):
    takes_several_choices = True

    discount: Discount = 0.995
    td_lambda: Share | None = Field(0.97, alias="TDLambda")
    """The lambda of generalised advantage estimation. With 1 or `null`, an advantage is the return
    minus the baseline."""
    whiten_advantages: bool = True
    """Standardise the advantages over all ranks."""
    entropy_weight: NonNegative = 0
    """The weight of the bonus for entropy, which keeps the policy exploring."""
    stepsize_anneal_samples: Count = 0
    """The number of samples over which the policy's step falls linearly to nothing. With 0, it does
    not fall."""

    baseline: Literal["zero", "linear", "quadratic", "mlp"] = "mlp"
    """The kind of model that predicts the return from a state."""
    baseline_ridge: Positive | None = None
    """The regularisation of a `linear` or `quadratic` baseline. By default, it is 1e-5 and 1e-3
    respectively."""
    critic_net: NetSpec = dense_net(128, 128)
    """The network of the `mlp` baseline."""
    critic_stepsize: Positive = 1e-3
    """The step size of the `mlp` baseline, which uses Adam."""
    critic_batch_size: Batch = 64
    """The number of samples in each step of the `mlp` baseline, over all ranks."""
    critic_epochs: int = Field(1, ge=1, le=1000)
    """The number of passes that the `mlp` baseline makes over each batch."""
    critic_weight_decay: NonNegative = 0
    """The `mlp` baseline's loss gains this times half its squared weights, not counting biases."""

    @property
    def uses_critic_inputs(self) -> bool:
        return self.baseline != "zero"

    def memory_nets(self) -> tuple[str, ...]:
        return ("ActorNet",)

    def image_nets(self) -> tuple[str, ...]:
        return {"mlp": ("ActorNet", "CriticNet"), "zero": ("ActorNet",)}.get(self.baseline, ())

    def baseline_input_size(self, env: EnvSpec) -> int:
        own = env.critic_inputs if self.uses_critic_inputs else None
        return len((own or env.inputs).offset)

    def misfit(self, env: EnvSpec) -> str | None:
        if self.baseline == "quadratic" and self.baseline_input_size(env) > MAX_QUADRATIC_INPUTS:
            return f"the quadratic Baseline takes at most {MAX_QUADRATIC_INPUTS} inputs; use mlp"
        return super().misfit(env)


class ReinforceConfig(PolicyGradientConfig):
    actor_stepsize: Positive = 0.01
    """The policy's step is its gradient times this."""
    max_kl: Positive | None = Field(None, alias="MaxKL")
    """If set, the step is halved until the mean KL divergence is within this."""


class NPGConfig(CurvatureKeys, PolicyGradientConfig):
    normalized_stepsize: Positive = 0.01
    """The step's squared length in the Fisher metric, which is about twice its KL divergence."""
    target_kl: Positive | None = Field(None, alias="TargetKL")
    """If set, `NormalizedStepsize` is twice this."""
    actor_stepsize: Positive | None = None
    """If set, the step is the natural gradient times this, however long that makes it."""

    @model_validator(mode="after")
    def _one_step_rule(self) -> Self:
        if self.target_kl and self.actor_stepsize:
            raise ValueError("TargetKL and ActorStepsize each fix the step; keep one")
        return self


class TRPOConfig(CurvatureKeys, PolicyGradientConfig):
    max_kl: Positive = Field(0.01, alias="MaxKL")
    """The largest mean KL divergence from the old policy that a step may have."""


class HTRPOConfig(CurvatureKeys, StochasticActorKeys, AgentConfig):
    batch_episodes: int = Field(16, ge=1, le=100_000)
    """The number of whole episodes collected in each iteration, over all ranks."""
    discount: Discount = 0.98
    normalizer_clip: float = Field(5, gt=0, le=1e30)
    damping: NonNegative = 1e-3
    entropy_weight: NonNegative = 0
    """The weight of the bonus for entropy, which keeps the policy exploring."""
    goals: int | None = Field(10, ge=0, le=10_000)
    """The number of achieved goals with which each episode is paired. `null` takes all the distinct
    ones."""
    filter_goals: bool = True
    """Prefer goals that lie among the desired ones and far from one another. Otherwise they are
    picked at random."""
    weighted_importance: bool = True
    """Normalise importance weights over the episodes at each goal and step."""
    per_decision: bool = True
    """Compute a step's importance weight from the actions up to that step. Otherwise all the
    actions of its episode count."""
    quadratic_kl: bool = Field(True, alias="QuadraticKL")
    """Measure the policy's change by half the squared log-ratio of its probabilities. Otherwise the
    plain log-ratio is used."""
    use_real_goals: bool = False
    """Also learn from the episodes with their own goals, at weight 1."""
    use_env_reward: bool = False
    """Keep the environment's reward, in place of a bonus for succeeding early."""
    max_divergence: Positive = 2e-5
    """The largest change of the policy that a step may make, by that measure."""
    actor_stepsize: Positive | None = None
    """If set, one Adam step of this size replaces the trust region, which gives the hindsight
    policy gradient."""
    critic_net: NetSpec = dense_net(64, 64, activation="tanh")
    """The critic's network: a name from `args/nets/`, a path, or a description."""
    critic_stepsize: Positive = 5e-4
    """The critic's step size."""
    critic_steps: Steps = 20
    """The number of Adam steps that the critic takes on each whole batch."""

    def misfit(self, env: EnvSpec) -> str | None:
        if self.goals == 0 and not self.use_real_goals:
            return "with Goals 0 there is nothing to learn from; set UseRealGoals, or raise Goals"
        return None if env.relabels else f"HTRPO {NO_GOALS}"
