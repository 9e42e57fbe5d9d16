"""All that an agent may know about an environment.

An environment is a Gymnasium `VectorEnv` with same-step autoreset. Its observation is a vector, or
a Dict of `observation`, `desired_goal` and perhaps `achieved_goal`. A scene whose critic sees other
things than its actor adds `critic_observation`, the critic's whole input; its Dict has
`desired_goal` only if there is a goal. An observation with images is a row of bytes, which the
environment's `packing` describes. The `info` of each step holds dense arrays, taken before any
reset:

    final_obs   the observation that the step led to
    success     [N] a termination here is a success; any other is a failure
    invalid     [N] the simulation blew up, so the step means nothing
    absent      [N] in a game: this player was out, so the step means nothing
    features    [N, F] for a discriminator, from an `Imitable` or a `Comparing` environment
    metrics     in evaluation: name -> [N], set where an episode ends and NaN where it has none
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from handspring.envs.packing import Packing

Observation = np.ndarray | dict[str, np.ndarray]
FIXED, ALONE = -1, 0


class Scaling(NamedTuple):
    """Where a normalizer starts: it maps x to (x - offset) / scale."""

    offset: np.ndarray
    scale: np.ndarray
    groups: np.ndarray
    """Per feature: FIXED, ALONE, or a number above 0 that features sharing statistics have."""

    @classmethod
    def unit(cls, size: int, group: int = ALONE) -> "Scaling":
        return cls(np.zeros(size), np.ones(size), np.full(size, group))

    @classmethod
    def join(cls, *parts: "Scaling") -> "Scaling":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class RewardBounds(NamedTuple):
    low: float = 0.0
    high: float = 1.0
    failure: float = 0.0
    """Paid for ever after a failure; likewise `success`."""
    success: float = 1.0


class Mirror(NamedTuple):
    """What a vector becomes when left and right are swapped."""

    twins: np.ndarray
    signs: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return values[..., self.twins] * self.signs

    def unsigned(self) -> "Mirror":
        return Mirror(self.twins, np.abs(self.signs))


class Rules(NamedTuple):
    """What an environment can say of steps that it did not take. Each function takes batches.

    A Gymnasium environment states one by having a method of that name.
    """

    compute_reward: Callable[..., np.ndarray] | None = None
    """Of achieved goals, desired goals and an `info`, as in Gymnasium-Robotics."""
    compute_terminated: Callable[..., np.ndarray] | None = None
    model_reward: Callable[..., np.ndarray] | None = None
    """Of observations, actions and next observations."""
    model_terminated: Callable[..., np.ndarray] | None = None
    """Of next observations."""
    expert_action: Callable[..., np.ndarray] | None = None
    """Of observations."""

    @classmethod
    def of(cls, owner: object) -> "Rules":
        return cls(*(getattr(owner, name, None) for name in cls._fields))


class Family(NamedTuple):
    """Environments that differ in their dynamics. Those after the training ones are held out."""

    training: int
    total: int


@runtime_checkable
class Varied(Protocol):
    family: Family | None

    def set_members(self, members: np.ndarray) -> None:
        """[N] what each copy is from its next episode on. -1 draws a training one each time."""


@runtime_checkable
class Ruled(Protocol):
    rules: Rules


@runtime_checkable
class Scaled(Protocol):
    def observation_scaling(self) -> Scaling:
        """For the observation and then the goal, as one vector."""

    def action_scaling(self) -> Scaling: ...

    def critic_scaling(self) -> Scaling | None:
        """For `critic_observation`, if there is one."""


@runtime_checkable
class Bounded(Protocol):
    reward_bounds: RewardBounds | None


@runtime_checkable
class Imitable(Protocol):
    imitable: bool
    """Whether it describes steps to a discriminator, so that `expert_features` can be called."""
    has_task_reward: bool

    def expert_features(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """[count, F] what `info["features"]` would be for the expert."""


@runtime_checkable
class Comparing(Protocol):
    difference_size: int
    """If above 0, `info["features"]` holds this many differences from a reference."""


@runtime_checkable
class Demonstrating(Protocol):
    def demonstrate(self) -> tuple[Observation, np.ndarray]:
        """Start new episodes near the expert's states, and give the expert's actions there."""


@runtime_checkable
class Symmetric(Protocol):
    def mirrors(self) -> dict[str, Mirror]:
        """For the `inputs`, the `critic_inputs` and the `actions`."""


@runtime_checkable
class Scheduled(Protocol):
    def set_samples(self, samples: int) -> None:
        """Tell the environment how many samples the whole job has taken."""


@runtime_checkable
class Steady(Protocol):
    def steady_actions(self) -> np.ndarray:
        """[N, size] the actions that would now move each servo's target only as its clip moves."""


@runtime_checkable
class Pooled(Protocol):
    def set_first_index(self, index: int) -> None:
        """Tell the environment how many copies the lower ranks have between them."""

    def pool(self, total: Callable[[np.ndarray], np.ndarray]) -> dict[str, float]:
        """Share what was seen since the last call with the other ranks. Returns what to log.

        Every rank calls this after each iteration. `total` sums an array over the ranks.
        """


@runtime_checkable
class Resumable(Protocol):
    def get_state(self) -> dict[str, Any]:
        """Arrays and JSON values, nested in dicts."""

    def set_state(self, state: dict[str, Any]) -> Observation: ...


def as_vector(observation: Observation) -> np.ndarray:
    """What an actor is given: the observation, then the goal."""
    if isinstance(observation, dict):
        parts = [observation[key] for key in ("observation", "desired_goal") if key in observation]
        observation = np.concatenate(parts, -1)
    values = np.asarray(observation)
    return values if values.dtype == np.uint8 else values.astype(np.float32, copy=False)


@dataclass(frozen=True)
class EnvSpec:
    """An environment's shapes and scales, with defaults for what it does not state."""

    inputs: Scaling
    goal_size: int
    actions: Scaling
    """One entry per action value, or per option if `discrete`."""
    action_low: np.ndarray
    action_high: np.ndarray
    discrete: bool
    reward_bounds: RewardBounds | None
    imitable: bool
    has_task_reward: bool
    demonstrates: bool
    rules: Rules
    relabels: bool
    """It observes achieved goals, and computes the reward for any goal."""
    family: Family | None
    critic_inputs: Scaling | None = None
    """For `critic_observation`, which also ends with the goal. None: the critic sees `inputs`."""
    find_mirrors: Callable[[], dict[str, Mirror]] | None = None
    choices: tuple[int, ...] = ()
    """If an action is several discrete choices, the number of options in each."""
    packing: Packing | None = None
    """If there are images. `inputs` then covers only the plain values."""
    difference_size: int = 0
    has_servos: bool = False

    @property
    def input_size(self) -> int:
        return len(self.inputs.offset)

    @property
    def action_size(self) -> int:
        return len(self.actions.offset)

    def encode_actions(self, actions: np.ndarray) -> np.ndarray:
        """[..., action_size] as the environment applies them: normalised, or one-hot."""
        if self.choices:
            firsts = np.cumsum(self.choices) - self.choices
            return np.eye(self.action_size, dtype=np.float32)[actions + firsts].sum(axis=-2)
        if self.discrete:
            return np.eye(self.action_size, dtype=np.float32)[actions]
        applied = np.clip(actions, self.action_low, self.action_high)
        return ((applied - self.actions.offset) / self.actions.scale).astype(np.float32)

    @classmethod
    def of(cls, env: VectorEnv) -> "EnvSpec":
        observed, acted = env.single_observation_space, env.single_action_space
        if packing := getattr(env, "packing", None):
            goal_size, input_size = 0, packing.plain_size
        elif isinstance(observed, spaces.Dict):
            goal = observed.spaces.get("desired_goal")
            goal_size = 0 if goal is None else spaces.flatdim(goal)
            input_size = spaces.flatdim(observed["observation"]) + goal_size
        else:
            goal_size, input_size = 0, spaces.flatdim(observed)
        actions = Scaling.unit(spaces.flatdim(acted), FIXED)
        low, high = np.full((2, len(actions.offset)), [[-np.inf], [np.inf]])
        if isinstance(acted, spaces.Box):
            low, high = acted.low.astype(float), acted.high.astype(float)
            bounded = np.isfinite(low) & np.isfinite(high) & (low < high)
            actions.offset[bounded] = (high[bounded] + low[bounded]) / 2
            actions.scale[bounded] = (high[bounded] - low[bounded]) / 2
        inputs = Scaling.unit(input_size)
        if isinstance(env, Scaled):
            inputs, actions = env.observation_scaling(), env.action_scaling()
        rules = env.rules if isinstance(env, Ruled) else Rules()
        achieves = isinstance(observed, spaces.Dict) and "achieved_goal" in observed.spaces
        return cls(
            inputs,
            goal_size,
            actions,
            low,
            high,
            discrete=isinstance(acted, (spaces.Discrete, spaces.MultiDiscrete)),
            reward_bounds=env.reward_bounds if isinstance(env, Bounded) else None,
            imitable=isinstance(env, Imitable) and env.imitable,
            has_task_reward=env.has_task_reward if isinstance(env, Imitable) else True,
            demonstrates=isinstance(env, Demonstrating),
            rules=rules,
            relabels=achieves and rules.compute_reward is not None,
            family=env.family if isinstance(env, Varied) else None,
            critic_inputs=env.critic_scaling() if isinstance(env, Scaled) else None,
            find_mirrors=env.mirrors if isinstance(env, Symmetric) else None,
            choices=tuple(acted.nvec.tolist()) if isinstance(acted, spaces.MultiDiscrete) else (),
            packing=packing,
            difference_size=env.difference_size if isinstance(env, Comparing) else 0,
            has_servos=isinstance(env, Steady),
        )
