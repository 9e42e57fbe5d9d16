"""Normalizers and actors, as an agent file asks for them."""

from typing import Any

import numpy as np

from handspring.agents.agent import Context
from handspring.agents.behaviour import Behaviour, Extras, PolicyState
from handspring.agents.configs.base import AgentConfig
from handspring.agents.returns import value_range
from handspring.agents.rollout import Rollout
from handspring.envs.protocols import ALONE, FIXED, RewardBounds, Scaling
from handspring.nets.heads import Actor
from handspring.normalizers.running import Normalizer


def input_normalizer(scaling: Scaling, config: AgentConfig) -> Normalizer:
    limits = config.normalizer_min_std, config.normalizer_clip, config.normalizer_samples
    return Normalizer(*scaling, *limits, config.normalizer_memory)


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
    return Actor(
        config.actor_net,
        input_normalizer(spec.inputs, config),
        Normalizer(*spec.actions, min_std=1e-3),
        context.shared_rng,
        spec.goal_size,
        config.actor_init_output_scale,
        spec.discrete,
        noise,
        learn_noise,
    )


def sampling(actor: Actor, rng: np.random.Generator, rate: float = 1.0) -> Behaviour:
    """Draws from the actor as it is now, or with chance 1 - `rate` takes its likeliest action.

    Records `outputs`, `actions` in normalised units and unclipped, and `explored`.
    """
    net = actor.to_numpy()
    std = np.exp(net.weights["log_std"])

    def act(inputs: np.ndarray, state: PolicyState) -> tuple[np.ndarray, Extras, PolicyState]:
        outputs, state = net.step(inputs, state)
        explored = rng.random(len(inputs)) < rate
        if actor.discrete:
            gumbel = rng.gumbel(size=outputs.shape) * explored[:, None]
            applied = actions = (outputs + gumbel).argmax(axis=1)
        else:
            normal = rng.standard_normal(outputs.shape, dtype=np.float32) * explored[:, None]
            actions = outputs + std * normal
            applied = net.restore_units(actions)
        return applied, {"outputs": outputs, "actions": actions, "explored": explored}, state

    return Behaviour(act, net.initial_state)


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
    return columns
