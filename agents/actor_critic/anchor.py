"""Holds an actor's mean near where it began, so that it moves only where the reward asks."""

import numpy as np
import tensorflow as tf

from handspring.agents.agent import Agent
from handspring.agents.common import losses
from handspring.agents.common.building import build_actor
from handspring.agents.configs.actor_critic import PPOConfig
from handspring.nets.heads import Actor
from handspring.solvers.steps import Arrays, Tensors

# Past this offset the anchor pulls no harder, so that a jump can still get the push that it needs.
_REACH = 0.05


class Anchor:
    """A frozen copy of the warm-started actor. With no warm start, the anchor is at 0."""

    def __init__(self, config: PPOConfig, agent: Agent, actor: Actor) -> None:
        self._actor, self._collector = actor, agent.context.collector
        self.copy: Actor | None = None
        if config.anchor_penalty and config.warm_start_steps:
            self.copy = agent.networks["anchor"] = build_actor(config, agent.context, noise=1)

    def fix_at_start(self) -> None:
        """Call before each iteration: a run from given weights has no warm start to follow."""
        if self.copy and not self._collector.samples:
            self.copy.set_state(self._actor.get_state())

    def columns(self, inputs: np.ndarray) -> Arrays:
        return {"anchors": self.copy.to_numpy()(inputs)} if self.copy else {}


def anchor_loss(outputs: tf.Tensor, batch: Tensors) -> tf.Tensor:
    return losses.huber(outputs - batch.get("anchors", 0.0), _REACH)
