"""The keys of model-based NPG and MPPI."""

from typing import Any, Literal

from pydantic import Field

from handspring.agents.configs.base import (
    AgentConfig,
    Batch,
    Buffer,
    Count,
    NonNegative,
    Positive,
    Steps,
    dense_net,
)
from handspring.agents.configs.on_policy import NPGConfig
from handspring.envs.protocols import EnvSpec
from handspring.nets.spec import JsonConfig, NetSpec

MAX_IMAGINED_VALUES = 2**28


class ModelKeys(JsonConfig):
    init_samples: Count = 1000
    """The number of real samples to collect before the model is first fitted."""
    replay_buffer_size: Buffer = 10_000
    """The number of real transitions kept, over all ranks."""
    max_episodes: Buffer | None = None
    """If set, the model is fitted to only this many of the newest episodes."""
    models: int = Field(3, ge=1, le=32)
    """The number of networks in the ensemble that predicts the dynamics."""
    model_net: NetSpec = dense_net(256, 256)
    """The network of each member of the ensemble."""
    reward_net: NetSpec = dense_net(100, 100)
    """The network of the learned reward."""
    learn_reward: bool = False
    """Use the learned reward even where the environment has `model_reward`."""
    model_stepsize: Positive = 1e-3
    """The step size of the ensemble and of the learned reward, which use Adam."""
    model_weight_decay: NonNegative = 1e-5
    """Each of those networks' losses gains this times half its squared weights, not counting
    biases."""
    model_batch_size: Batch = 16
    """The number of transitions in each step of a fit, over all ranks."""
    model_epochs: int = Field(25, ge=1, le=10_000)
    """The number of passes over the kept transitions in each fit."""
    model_max_steps: Steps = 10_000
    """A fit stops after this many steps."""
    refresh_models: bool = False
    """Start each fit from new random weights."""


class MBNPGConfig(ModelKeys, NPGConfig):
    takes_several_choices = False

    batch_size: Batch = 100
    inner_steps: Steps = 10
    """The number of NPG steps on imagined episodes in each iteration."""
    imagined_episodes: int = Field(250, ge=1, le=100_000)
    """The number of start states for each of those steps, over all ranks. Every member of the
    ensemble plays from all of them."""
    horizon: int = Field(25, ge=1, le=10_000)
    """The number of steps in an imagined episode."""
    start_states: Literal["init", "buffer"] = "init"
    """Where imagined episodes start. `init` uses the environment's own start states, and `buffer`
    takes half of them from the real transitions."""
    disagreement_limit: Positive | None = None
    """If set, an imagined episode ends when any member's prediction differs from its next state by
    more than this mean square."""
    disagreement_reward: float = 0
    """This is added to the reward of a step that ends for that reason."""

    @property
    def uses_critic_inputs(self) -> bool:
        return False  # the model imagines only what the actor observes

    def memory_nets(self) -> tuple[str, ...]:
        return ()

    def image_nets(self) -> tuple[str, ...]:
        return ()

    def misfit(self, env: EnvSpec) -> str | None:
        if (
            self.models * self.imagined_episodes * self.horizon * env.input_size
            > MAX_IMAGINED_VALUES
        ):
            return (
                f"an imagined batch may hold {MAX_IMAGINED_VALUES:,} values; lower ImaginedEpisodes"
            )
        return super().misfit(env)


class PlannerKeys(JsonConfig):
    candidates: int = Field(200, ge=1, le=100_000)
    """The number of action sequences tried at each step."""
    horizon: int = Field(10, ge=1, le=1000)
    """The number of steps in each of those sequences."""
    plan_noise: Positive = 0.5
    """The standard deviation of the noise that makes the candidates, in normalised units."""
    smoothing: list[float] = Field([1, 0, 0], min_length=3, max_length=3)
    """A candidate's action is a weighted sum of its own noisy value and of the two smoothed actions
    before it. These are the three weights."""
    sharpness: Positive = 2
    """Candidates are averaged with the weights softmax(this times their score)."""
    plan_discount: float = Field(1, ge=0, le=1)
    """The discount of the rewards within a plan."""
    disagreement_weight: float = 0
    """The weight of the members' disagreement in a candidate's score. Above 0, the planner seeks
    out what the model does not know."""
    default_action: float = 0
    """The action with which a new plan is filled and an old one is extended, in normalised
    units."""


class MPPIConfig(PlannerKeys, ModelKeys, AgentConfig):
    policy_kind = "planner"
    has_critic = False

    batch_episodes: int = Field(4, ge=1, le=100_000)
    """The number of whole episodes collected in each iteration, over all ranks."""

    def policy_settings(self) -> dict[str, Any]:
        return self.model_dump(include={"models", "model_net", "reward_net"})

    def misfit(self, env: EnvSpec) -> str | None:
        if env.discrete:
            return "MPPI needs continuous actions; use MBNPG for discrete ones"
        if self.models * self.candidates * self.horizon * env.input_size > MAX_IMAGINED_VALUES:
            return f"a plan may hold {MAX_IMAGINED_VALUES:,} values; lower Candidates or Horizon"
        return super().misfit(env)
