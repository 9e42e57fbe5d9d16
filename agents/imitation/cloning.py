"""Behaviour cloning: as an agent, and as the start of DAPG."""

import math

import numpy as np
import tensorflow as tf

from handspring.agents.agent import Agent, Context
from handspring.agents.common.building import build_actor
from handspring.agents.common.sequences import Sequences, episode_memory
from handspring.agents.configs.imitation import BCConfig, DAPGConfig
from handspring.nets.heads import Actor
from handspring.nets.images import plain_values
from handspring.solvers.gradient import GradientSolver, Parameters
from handspring.solvers.natural import WholeBatch
from handspring.solvers.optimizers import Optimizer
from handspring.solvers.steps import Arrays, Mean, Tensors


class Cloner:
    def __init__(self, config: BCConfig | DAPGConfig, context: Context, actor: Actor) -> None:
        assert context.demonstrations
        self._config, self._context, self._actor = config, context, actor
        self._all, comm = context.demonstrations, context.comm
        self._own = self._all.share(comm.rank, comm.size, whole_episodes=bool(actor.spec.memory))
        valid = np.ones((len(self._own.last), 1), dtype=bool)
        self._sequences = Sequences.of(valid, actor.sequence_length, comm)
        self._whole: Tensors = {}
        self._mean_loss = WholeBatch(
            comm, actor.trainable, lambda data: tf.reduce_sum(data["share"] * self._losses(data))
        )
        parameters = Parameters(
            actor.trainable, Optimizer(config.clone_optimizer, config.clone_stepsize)
        )
        self.solver = GradientSolver(comm, {"loss": parameters}, self._objective, config.compile)

    def rows(self) -> Arrays:
        """This rank's steps. An actor with memory watches each episode from its start."""
        own, actor = self._own, self._actor
        rows = {"inputs": own.inputs, "actions": own.actions}
        if actor.spec.memory:
            rows["memory"] = episode_memory(actor.to_numpy(), own.inputs, own.last)
        return rows

    def whole(self) -> Tensors:
        """`rows`, with each one's `share` of a mean."""
        if self._actor.spec.memory or not self._whole:
            self._whole = self._sequences.whole(self.rows())
        return self._whole

    def fix_scaling(self) -> None:
        """Statistics that went on changing would undo the clone."""
        actor, actions = self._actor, self._all.actions
        inputs = plain_values(self._all.inputs, actor.images)
        if not self._config.fit_scaling:
            actor.input_norm.freeze(actor.input_norm.mean.numpy(), actor.input_norm.std.numpy())
            return
        actor.input_norm.freeze(inputs.mean(axis=0), inputs.std(axis=0))
        if not actor.discrete:
            actor.output_norm.freeze(actions.mean(axis=0), actions.std(axis=0))

    def train(self, epochs: int) -> dict[str, float]:
        config, context = self._config, self._context
        before = self._mean_loss.value(self.whole())
        rows = self._sequences.minibatches(context.rng, config.clone_batch_size, epochs)
        # What the actor remembers at the start of each sequence is found anew for each epoch.
        for part in np.split(rows, epochs if self._actor.spec.memory else 1):
            self.solver.minimize(self.rows(), part)
        self._actor.floor_log_std(config.min_log_std)
        return {"clone_loss_before": before, "clone_loss": self._mean_loss.value(self.whole())}

    def _losses(self, batch: Tensors) -> tf.Tensor:
        actor, memory = self._actor, batch.get("memory")
        if actor.discrete or self._config.clone_loss == "mle":
            return -actor.log_prob(batch["inputs"], batch["actions"], memory)
        errors = actor(batch["inputs"], memory=memory) - actor.output_norm(batch["actions"])
        return tf.reduce_mean(tf.square(errors), axis=1)

    def _objective(self, batch: Tensors, mask: tf.Tensor) -> dict[str, Mean]:
        return {"loss": Mean.of(self._losses(batch), mask)}


class CloningAgent(Agent):
    """Takes no step in the environment. Its samples are the demonstration steps it has seen."""

    def __init__(self, config: BCConfig, context: Context) -> None:
        super().__init__(context)
        self.config = config
        self.actor = self.networks["actor"] = build_actor(
            config, context, math.exp(config.init_log_std)
        )
        self.cloner = Cloner(config, context, self.actor)
        self.solvers["actor"] = self.cloner.solver

    def prepare(self) -> None:
        self.cloner.fix_scaling()

    def iterate(self) -> dict[str, float]:
        context, epochs = self.context, self.config.clone_epochs
        assert context.demonstrations
        context.collector.samples += epochs * len(context.demonstrations.inputs)
        return self.cloner.train(epochs)
