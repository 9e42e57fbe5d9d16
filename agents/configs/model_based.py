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
    """Real samples to collect before the first fit."""
    replay_buffer_size: Buffer = 10_000
    """Real transitions kept, over all ranks."""
    max_episodes: Buffer | None = None
    """If set, only this many of the newest episodes are fitted."""
    models: int = Field(3, ge=1, le=32)
    """Members of the dynamics ensemble."""
    model_net: NetSpec = dense_net(256, 256)
    """Of each member."""
    reward_net: NetSpec = dense_net(100, 100)
    """Of the learned reward."""
    learn_reward: bool = False
    """Use the learned reward even where the environment has `model_reward`."""
    model_stepsize: Positive = 1e-3
    """The step size of both, for Adam."""
    model_weight_decay: NonNegative = 1e-5
    """The weight of half the squared weights, biases aside."""
    model_batch_size: Batch = 16
    """Transitions in each of their steps, over all ranks."""
    model_epochs: int = Field(25, ge=1, le=10_000)
    """Passes over the buffer in each fit."""
    model_max_steps: Steps = 10_000
    """A fit stops after this many steps."""
    refresh_models: bool = False
    """Start each fit from new random weights."""


class MBNPGConfig(ModelKeys, NPGConfig):
    batch_size: Batch = 100
    inner_steps: Steps = 10
    """NPG steps on imagined data in each iteration."""
    imagined_episodes: int = Field(250, ge=1, le=100_000)
    """Start states of each such step, over all ranks. Every member plays them all."""
    horizon: int = Field(25, ge=1, le=10_000)
    """Steps in an imagined episode."""
    start_states: Literal["init", "buffer"] = "init"
    """The environment's own starts, or half of those and half from the buffer."""
    disagreement_limit: Positive | None = None
    """An imagined episode ends once a member's mean squared deviation from it passes this."""
    disagreement_reward: float = 0
    """Added to the reward of such a step."""

    @property
    def uses_critic_inputs(self) -> bool:
        return False  # the model imagines only what the actor observes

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
    """Action sequences tried at each step."""
    horizon: int = Field(10, ge=1, le=1000)
    """Steps in each."""
    plan_noise: Positive = 0.5
    """The deviation of their noise, in normalised units."""
    smoothing: list[float] = Field([1, 0, 0], min_length=3, max_length=3)
    """The weights of a step's own perturbed action, and of the two smoothed ones before it."""
    sharpness: Positive = 2
    """Candidates are averaged with weights softmax(this x score)."""
    plan_discount: float = Field(1, ge=0, le=1)
    """The discount within a plan."""
    disagreement_weight: float = 0
    """Multiplies the members' disagreement in the score. Above 0, it seeks the unknown."""
    default_action: float = 0
    """What a plan starts from and is extended with, in normalised units."""


class MPPIConfig(PlannerKeys, ModelKeys, AgentConfig):
    policy_kind = "planner"

    batch_episodes: int = Field(4, ge=1, le=100_000)
    """Whole episodes collected in each iteration, over all ranks."""

    def policy_settings(self) -> dict[str, Any]:
        return self.model_dump(include={"models", "model_net", "reward_net"})

    def misfit(self, env: EnvSpec) -> str | None:
        if env.discrete:
            return "MPPI needs continuous actions; use MBNPG for discrete ones"
        if self.models * self.candidates * self.horizon * env.input_size > MAX_IMAGINED_VALUES:
            return f"a plan may hold {MAX_IMAGINED_VALUES:,} values; lower Candidates or Horizon"
        return super().misfit(env)
