"""Normalizers and actors, as an agent file asks for them."""

from typing import Any

import numpy as np

from handspring.agents.agent import Context
from handspring.agents.common.behaviour import Behaviour, Extras, PolicyState, with_noise
from handspring.agents.common.returns import value_range
from handspring.agents.common.rollout import Rollout
from handspring.agents.common.sequences import memory_column
from handspring.agents.configs.base import AgentConfig
from handspring.envs.protocols import ALONE, FIXED, EnvSpec, RewardBounds, Scaling
from handspring.nets.choices import best_options
from handspring.nets.heads import Actor
from handspring.nets.image_normalizer import ImageNormalizer
from handspring.nets.images import Image
from handspring.nets.recurrent import STATE
from handspring.nets.spec import NetSpec
from handspring.normalizers.running import Normalizer


def images_of(spec: EnvSpec) -> tuple[Image, ...]:
    parts = spec.packing.images if spec.packing else []
    return tuple(Image(*part.frames(), part.dtype) for part in parts)


def normalizer_for(images: tuple[Image, ...], *arguments: Any) -> Normalizer:
    return ImageNormalizer(images, *arguments) if images else Normalizer(*arguments)


def input_normalizer(
    scaling: Scaling, config: AgentConfig, images: tuple[Image, ...] = ()
) -> Normalizer:
    limits = config.normalizer_min_std, config.normalizer_clip, config.normalizer_samples
    return normalizer_for(images, *scaling, *limits, config.normalizer_memory)


def sequence_length(config: Any, context: Context) -> int:
    """The steps in each sequence that the agent learns from, or 0 if no net has memory."""
    if not any(isinstance(net, NetSpec) and net.memory for net in vars(config).values()):
        return 0
    if config.batch_episodes or not config.collects:
        return config.sequence_length
    return min(config.sequence_length, context.collector.steps_for(config.batch_size))


def fixed_normalizer(size: int) -> Normalizer:
    return Normalizer(*Scaling.unit(size, FIXED))


def value_normalizer(bounds: RewardBounds | None, config: AgentConfig) -> Normalizer:
    """Maps the range of values to [-1, 1], or learns their statistics if there is none."""
    if bounds is None:
        return Normalizer(*Scaling.unit(1, ALONE), min_std=config.value_min_std)
    low, high = value_range(bounds, config.discount)
    half_range = (high - low) / 2 or 1.0  # a reward can be constant
    return Normalizer(np.array([high + low]) / 2, np.array([half_range]), np.array([FIXED]))


def build_actor(config: Any, context: Context, noise: float, learn_noise: bool = True) -> Actor:
    """`config` is an agent's that has `ActorNet` and `ActorInitOutputScale`."""
    spec = context.spec
    actor = Actor(
        config.actor_net,
        input_normalizer(spec.inputs, config, images_of(spec)),
        Normalizer(*spec.actions, min_std=1e-3),
        context.shared_rng,
        spec.goal_size,
        config.actor_init_output_scale,
        spec.discrete,
        noise,
        learn_noise,
        spec.choices,
    )
    actor.sequence_length = sequence_length(config, context)
    return actor


def sampling(
    actor: Actor, rng: np.random.Generator, rate: float = 1.0, noise_memory: float = 0.0
) -> Behaviour:
    """Draws from the actor as it is now, or with chance 1 - `rate` takes its likeliest action.

    Records `outputs`, `actions` in normalised units and unclipped, and `explored`.

    Args:
        noise_memory: The correlation of a continuous action's noise with that of the step before.
    """
    net = actor.to_numpy()
    std = np.exp(net.weights["log_std"])[None]

    def act(inputs: np.ndarray, state: PolicyState) -> tuple[np.ndarray, Extras, PolicyState]:
        noise = state.get("noise")
        outputs, state = net.step(inputs, state)
        explored = rng.random(len(inputs)) < rate
        if actor.discrete:
            applied = actions = best_options(
                with_noise(outputs, None, explored, rng), actor.choices
            )
        else:
            fresh: np.ndarray = rng.standard_normal(outputs.shape, np.float32)
            if noise is not None:
                kept = noise_memory * noise.any(axis=1, keepdims=True).astype(np.float32)
                fresh = kept * noise + np.sqrt(1 - kept**2) * fresh
                state = state | {"noise": fresh}
            actions = outputs + std * (fresh if rate == 1 else fresh * explored[:, None])
            applied = net.restore_units(actions)
        return applied, {"outputs": outputs, "actions": actions, "explored": explored}, state

    def initial_state(count: int) -> PolicyState:
        noise = {"noise": np.zeros((count, std.size), np.float32)} if noise_memory else {}
        return net.initial_state(count) | noise

    return Behaviour(act, initial_state)


def behaviour_columns(rollout: Rollout, actor: Actor) -> dict[str, np.ndarray]:
    """What an on-policy loss needs of a `rollout` that `sampling` gathered from `actor`."""
    extras = rollout.extras
    columns = {
        "inputs": rollout.inputs,
        "actions": extras["actions"],
        "old_outputs": extras["outputs"],
        "old_log_std": np.broadcast_to(actor.log_std.numpy(), extras["outputs"].shape),
        "explored": extras["explored"].astype(np.float32),
    }
    if "critic_inputs" in extras:
        columns["critic_inputs"] = extras["critic_inputs"]
    if actor.spec.memory:
        columns["memory"] = memory_column(extras[f"policy.{STATE}"], extras["steps"] == 0)
    return columns
