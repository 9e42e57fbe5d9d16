"""The keys that every agent file has."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from handspring.envs.protocols import EnvSpec
from handspring.nets.spec import JsonConfig, NetSpec

MAX_ENVS = 16_384
MAX_BATCH = 2**22
MAX_BUFFER = 10**7

Batch = Annotated[int, Field(ge=1, le=MAX_BATCH)]
Envs = Annotated[int, Field(ge=1, le=MAX_ENVS)]
Buffer = Annotated[int, Field(ge=1, le=MAX_BUFFER)]
Count = Annotated[int, Field(ge=0, le=10**15)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Momentum = Annotated[float, Field(ge=0, lt=1)]
Steps = Annotated[int, Field(ge=1, le=10**6)]
Discount = Annotated[float, Field(ge=0, lt=1)]

NO_REWARD = "this scene has no reward of its own; use an AMP agent, or --scene imitate"
NO_GOALS = (
    "needs a goal environment, which observes achieved_goal and desired_goal and has "
    "compute_reward; try --env Handspring/PointMassGoal-v0"
)


def dense_net(*layers: int, activation: str = "relu") -> NetSpec:
    return NetSpec.model_validate({"Layers": list(layers), "Activation": activation})


class SequenceKeys(JsonConfig):
    sequence_length: int = Field(16, ge=1, le=256)
    """For nets with `Memory`: the number of consecutive steps through which a gradient flows back.
    The memory itself lasts for the whole episode."""


class AgentConfig(JsonConfig):
    """What the world loop needs from every agent file."""

    ignored: ClassVar[tuple[str, ...]] = ()
    """Fields that DeepMimic's files set, and that have no effect on this agent."""
    policy_kind: ClassVar[str] = "gaussian"
    """Weights pass only between agents of one kind."""
    needs_transitions: ClassVar[bool] = False
    """It can use a demonstration's step only together with what followed."""
    learners: ClassVar[tuple[str, ...]] = ()
    """For an agent with a `Learner` key: the types that it may name, the default first."""
    takes_several_choices: ClassVar[bool] = False
    """It can learn `MultiDiscrete` and `MultiBinary` actions."""
    has_critic: ClassVar[bool] = True
    """It learns what states or actions are worth."""
    collects: ClassVar[bool] = True
    """It learns from batches of `BatchSize` samples that it collects."""
    own_class: ClassVar[Any] = None
    """The agent's class, if it was loaded from a user's file."""

    agent_type: str
    """Which agent to train: a built-in one's name, or `file.py:ClassName` for your own."""
    action_mode: Literal["absolute", "residual", "relative"] = "absolute"
    """In a character scene, whether an action is the joints' target pose itself (`absolute`), an
    offset from a reference pose (`residual`), or one from the present pose (`relative`)."""
    num_envs: Envs = 64
    """The number of environments that are stepped together, over all ranks."""
    batch_size: Batch = 4096
    """The number of samples collected in each iteration, over all ranks."""
    batch_episodes: int | None = Field(None, ge=1, le=100_000)
    """Collect this many whole episodes in each iteration, in place of `BatchSize` samples."""
    discount: Discount = 0.95
    """How much a reward counts for each step that it lies in the future."""
    normalizer_samples: Count = 10**15
    """The statistics that normalise inputs stop changing after this many samples."""
    normalizer_min_std: Positive = 0.05
    """The smallest standard deviation by which an input is divided."""
    normalizer_clip: float = Field(10, gt=0, le=1e30)
    """Normalised inputs are clipped to plus or minus this."""
    normalizer_memory: Share | None = None
    """If set, the share of their old statistics that input normalizers keep at each update."""
    value_min_std: Positive = 0.01
    """The smallest standard deviation by which a critic's targets are divided. Lower it if the
    rewards are tiny."""
    compile: bool = False
    """Compile the gradient steps with XLA. Small networks gain most, and each launch takes some
    seconds longer. Convolutions become many times slower."""
    output_iters: int = Field(100, ge=1)
    """The number of iterations between evaluations. Each evaluation also saves a checkpoint."""
    int_output_iters: Count = 200
    """The number of iterations between the policies kept in `--int_output_path`. 0 keeps none."""
    test_episodes: int = Field(32, ge=0, le=4096)
    """The number of episodes in each evaluation. 0 turns evaluation off."""
    test_seconds: float = Field(20, ge=1, le=600)
    """In a character scene, the length of those episodes."""

    def for_ranks(self, ranks: int) -> Self:
        """The keys with which a job of that many ranks trains."""
        return self

    @property
    def needs_demonstrations(self) -> bool:
        return False

    @property
    def uses_critic_inputs(self) -> bool:
        """Whether its critic reads the observations that a scene gives to the critic alone."""
        return False

    @property
    def has_deepmimic_defaults(self) -> bool:
        """Whether the file seems to be DeepMimic's, whose settings are made for hours of work."""
        return False

    @property
    def has_convolutions(self) -> bool:
        return any(isinstance(net, NetSpec) and net.convolutions for net in vars(self).values())

    @property
    def needs_given_reward(self) -> bool:
        """Whether it uses a learned reward that it does not train."""
        return False

    def memory_nets(self) -> tuple[str, ...]:
        """The keys of the nets that may have `Memory`."""
        return ()

    def image_nets(self) -> tuple[str, ...]:
        """The keys of the nets that read images. Empty if the agent cannot learn from them."""
        return ()

    def reward_settings(self) -> dict[str, Any]:
        """The keys without which a learned reward's weights would mean something else.

        Empty if the agent has no reward that `--reward_files` can supply. The names of such a
        reward's networks start with `reward`.
        """
        return {}

    def shared_with_learner(self) -> dict[str, Any]:
        """The keys that a `Learner` takes from outside itself."""
        return {}

    def policy_settings(self) -> dict[str, Any]:
        """The keys without which the policy's weights would mean something else."""
        return self.model_dump(include={"actor_net", "normalizer_clip"})

    def misfit(self, env: EnvSpec) -> str | None:
        """Why this agent cannot train in `env`, if it cannot."""
        return None if env.has_task_reward else NO_REWARD
