"""Makes demonstrations by playing a policy or a scripted expert."""

from collections.abc import Callable

import numpy as np
from gymnasium.vector import VectorEnv

from handspring.agents.common.behaviour import Behaviour
from handspring.agents.common.collector import Collector
from handspring.agents.common.rollout import Rollout
from handspring.envs.protocols import EnvSpec
from handspring.solvers.communicator import Communicator

MOST_ENVS = 64
_DEMO_STREAM = 3


def play_episodes(
    env: VectorEnv,
    act: Callable[[np.ndarray], np.ndarray],
    episodes: int,
    seed: int,
    noise: float = 0.0,
    forget: Callable[[np.ndarray], None] = lambda ended: None,
) -> Rollout:
    """Play `episodes` episodes with the actions that `act` chooses, and then close `env`.

    `noise` is the standard deviation of noise on the actions, in normalised units. Before each
    step, `forget` is told which episodes have just begun, so that a policy can clear its memory.
    """
    rng, spec = np.random.default_rng([seed, _DEMO_STREAM]), EnvSpec.of(env)
    collector = Collector(env, Communicator(), int(rng.integers(2**31)))

    def choose(inputs: np.ndarray) -> np.ndarray:
        forget(collector.steps == 0)
        actions = act(inputs)
        if not spec.discrete:
            actions = actions + noise * spec.actions.scale * rng.standard_normal(actions.shape)
            actions = np.clip(actions, spec.action_low, spec.action_high).astype(np.float32)
        return actions

    rollout = collector.collect_episodes(Behaviour.stateless(choose), episodes)
    env.close()
    return rollout
