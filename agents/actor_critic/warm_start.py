"""Fits an actor to the clips before any reinforcement learning."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from handspring.agents.agent import Context
from handspring.agents.common import losses
from handspring.agents.configs.actor_critic import PPOConfig
from handspring.envs.protocols import Demonstrating, as_vector
from handspring.nets.heads import Actor
from handspring.solvers.batching import epoch_rows
from handspring.solvers.gradient import GradientSolver, Parameters
from handspring.solvers.soap import optimizer_named
from handspring.solvers.steps import Mean, Tensors

_STEPS_AT_ONCE = 16  # SOAP finds its axes again only between such runs


class _Fit(NamedTuple):
    samples: int
    envs: int
    batch: int
    stepsizes: tuple[float, float]
    """The first and the last."""


_FITS = {"adam": _Fit(65_536, 256, 256, (1e-3, 1e-3)), "soap": _Fit(32_768, 1024, 512, (1e-2, 0))}


def warm_start(actor: Actor, context: Context, config: PPOConfig) -> None:
    """Regress the actor from states near the clips to the actions that the scene shows there."""
    if not (steps := config.warm_start_steps):
        return
    comm, rng, fit = context.comm, context.rng, _FITS[config.warm_start_optimizer]
    env = context.make_env(fit.envs)
    assert isinstance(env, Demonstrating)
    env.reset(seed=int(rng.integers(2**31)))
    rounds = -(-min(fit.samples, steps * fit.batch) // (fit.envs * comm.size))
    observations, actions = zip(*(env.demonstrate() for _ in range(rounds)), strict=True)
    inputs = np.concatenate([as_vector(observation) for observation in observations])
    actor.input_norm.update(inputs, comm)

    def objective(batch: Tensors, mask: tf.Tensor) -> dict[str, Mean]:
        target = actor.output_norm(batch["actions"])
        return {"loss": Mean.of(losses.half_squared_error(actor(batch["inputs"]), target), mask)}

    optimizer = optimizer_named(config.warm_start_optimizer, fit.stepsizes[0])
    solver = GradientSolver(
        comm, {"loss": Parameters(actor.network.trainable_variables, optimizer)}, objective
    )
    data = {"inputs": inputs, "actions": np.concatenate(actions, dtype=np.float32)}
    minibatches = len(inputs) * comm.size // fit.batch
    rows = epoch_rows(rng, len(inputs), minibatches, -(-steps // minibatches))[:steps]
    for done in range(0, steps, _STEPS_AT_ONCE):
        solver.set_stepsize("loss", float(np.interp(done, (0, steps), fit.stepsizes)))
        own = rows[done : done + _STEPS_AT_ONCE]
        places = np.where(own < 0, -1, np.arange(own.size).reshape(own.shape))
        solver.minimize({key: values[own.ravel()] for key, values in data.items()}, places)
