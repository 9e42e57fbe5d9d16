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
    Share,
    Steps,
    dense_net,
)
from handspring.envs.protocols import EnvSpec
from handspring.nets.spec import JsonConfig, NetSpec

MAX_QUADRATIC_INPUTS = 100


class StochasticActorKeys(JsonConfig):
    actor_net: NetSpec = dense_net(64, 64, activation="tanh")
    """A name from `args/nets/`, a path, or a spec."""
    actor_init_output_scale: NonNegative = 0.01
    """The output layer starts uniform within this."""
    init_log_std: float = Field(0, ge=-20, le=5)
    """The log deviation of a continuous action at the start, in normalised units."""
    min_log_std: float = Field(-3, ge=-20, le=5)
    """The floor on it."""


class CurvatureKeys(JsonConfig):
    damping: NonNegative = 1e-4
    """Added to the Fisher matrix's diagonal."""
    linear_solver: Literal["cg", "minres"] = "cg"
    """What finds the natural gradient."""
    solver_iters: int = Field(10, ge=1, le=10_000)
    """Its Fisher-vector products, at most."""
    fisher_share: float = Field(1, gt=0, le=1)
    """The share of the batch on which the Fisher matrix is estimated."""


class PolicyGradientConfig(StochasticActorKeys, AgentConfig):
    discount: Discount = 0.995
    td_lambda: Share | None = Field(0.97, alias="TDLambda")
    """The lambda of the advantages. `null`, like 1, gives the return less the baseline."""
    whiten_advantages: bool = True
    """Standardise the advantages over all ranks."""
    entropy_weight: NonNegative = 0
    """The weight of the entropy bonus."""
    stepsize_anneal_samples: Count = 0
    """Samples over which the policy's step falls linearly to nothing. 0: it stays."""

    baseline: Literal["zero", "linear", "quadratic", "mlp"] = "mlp"
    """What predicts the return."""
    baseline_ridge: Positive | None = None
    """Default: 1e-5 for `linear`, and 1e-3 for `quadratic`."""
    critic_net: NetSpec = dense_net(128, 128)
    """Of the `mlp` baseline."""
    critic_stepsize: Positive = 1e-3
    """Its step size, for Adam."""
    critic_batch_size: Batch = 64
    """Samples in each of its steps, over all ranks."""
    critic_epochs: int = Field(1, ge=1, le=1000)
    """Its passes over each batch."""
    critic_weight_decay: NonNegative = 0
    """The weight of half the squared weights, biases aside."""

    @property
    def uses_critic_inputs(self) -> bool:
        return self.baseline != "zero"

    def baseline_input_size(self, env: EnvSpec) -> int:
        own = env.critic_inputs if self.uses_critic_inputs else None
        return len((own or env.inputs).offset)

    def misfit(self, env: EnvSpec) -> str | None:
        if self.baseline == "quadratic" and self.baseline_input_size(env) > MAX_QUADRATIC_INPUTS:
            return f"the quadratic Baseline takes at most {MAX_QUADRATIC_INPUTS} inputs; use mlp"
        return super().misfit(env)


class ReinforceConfig(PolicyGradientConfig):
    actor_stepsize: Positive = 0.01
    """Multiplies the gradient."""
    max_kl: Positive | None = Field(None, alias="MaxKL")
    """If set, the step is halved until the mean KL divergence is within this."""


class NPGConfig(CurvatureKeys, PolicyGradientConfig):
    normalized_stepsize: Positive = 0.01
    """The step's squared length in the Fisher metric, which is about twice its KL divergence."""
    target_kl: Positive | None = Field(None, alias="TargetKL")
    """If set, `NormalizedStepsize` is twice this."""
    actor_stepsize: Positive | None = None
    """If set, it multiplies the natural gradient, whatever the step's length."""

    @model_validator(mode="after")
    def _one_step_rule(self) -> Self:
        if self.target_kl and self.actor_stepsize:
            raise ValueError("TargetKL and ActorStepsize each fix the step; keep one")
        return self


class TRPOConfig(CurvatureKeys, PolicyGradientConfig):
    max_kl: Positive = Field(0.01, alias="MaxKL")
    """The bound on the mean KL divergence from the old policy."""


class HTRPOConfig(CurvatureKeys, StochasticActorKeys, AgentConfig):
    batch_episodes: int = Field(16, ge=1, le=100_000)
    """Whole episodes collected in each iteration, over all ranks."""
    discount: Discount = 0.98
    normalizer_clip: float = Field(5, gt=0, le=1e30)
    damping: NonNegative = 1e-3
    entropy_weight: NonNegative = 0
    """The weight of the entropy bonus."""
    goals: int | None = Field(10, ge=0, le=10_000)
    """Achieved goals that each episode is paired with. `null`: all that are distinct."""
    filter_goals: bool = True
    """Prefer goals among the desired ones, and far from one another. Otherwise pick at random."""
    weighted_importance: bool = True
    """Normalise importance weights over the episodes at each goal and step."""
    per_decision: bool = True
    """Weigh a step by the actions up to it. Otherwise by all of its episode's."""
    quadratic_kl: bool = Field(True, alias="QuadraticKL")
    """Constrain half the squared log-ratio. Otherwise the plain log-ratio."""
    use_real_goals: bool = False
    """Also learn from the episodes with their own goals, at weight 1."""
    use_env_reward: bool = False
    """Keep the environment's reward, in place of a bonus for succeeding early."""
    max_divergence: Positive = 2e-5
    """The bound on the constraint."""
    actor_stepsize: Positive | None = None
    """If set, one Adam step replaces the trust region: hindsight policy gradient."""
    critic_net: NetSpec = dense_net(64, 64, activation="tanh")
    """A name from `args/nets/`, a path, or a spec."""
    critic_stepsize: Positive = 5e-4
    """The critic's step size."""
    critic_steps: Steps = 20
    """The critic's Adam steps on each whole batch."""

    def misfit(self, env: EnvSpec) -> str | None:
        if self.goals == 0 and not self.use_real_goals:
            return "with Goals 0 there is nothing to learn from; set UseRealGoals, or raise Goals"
        return None if env.relabels else f"HTRPO {NO_GOALS}"
