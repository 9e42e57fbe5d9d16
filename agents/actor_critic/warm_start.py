"""Fits an actor to the clips before any reinforcement learning."""

import numpy as np
import tensorflow as tf

from handspring.agents.agent import Context
from handspring.agents.common import losses
from handspring.envs.protocols import Demonstrating, as_vector
from handspring.nets.heads import Actor
from handspring.solvers.batching import epoch_rows
from handspring.solvers.gradient import GradientSolver, Parameters
from handspring.solvers.optimizers import Optimizer
from handspring.solvers.steps import Mean, Tensors

_SAMPLES, _ENVS, _BATCH, _STEPSIZE = 65_536, 256, 256, 1e-3


def warm_start(actor: Actor, context: Context, steps: int) -> None:
    """Regress the actor from states near the clips to the poses that follow them."""
    if not steps:
        return
    comm, rng, env = context.comm, context.rng, context.make_env(_ENVS)
    assert isinstance(env, Demonstrating)
    env.reset(seed=int(rng.integers(2**31)))
    rounds = -(-min(_SAMPLES, steps * _BATCH) // (_ENVS * comm.size))
    observations, actions = zip(*(env.demonstrate() for _ in range(rounds)), strict=True)
    inputs = np.concatenate([as_vector(observation) for observation in observations])
    actor.input_norm.update(inputs, comm)

    def objective(batch: Tensors, mask: tf.Tensor) -> dict[str, Mean]:
        target = actor.output_norm(batch["actions"])
        return {"loss": Mean.of(losses.half_squared_error(actor(batch["inputs"]), target), mask)}

    optimizer = Optimizer("adam", _STEPSIZE)
    solver = GradientSolver(
        comm, {"loss": Parameters(actor.network.trainable_variables, optimizer)}, objective
    )
    minibatches = len(inputs) * comm.size // _BATCH
    rows = epoch_rows(rng, len(inputs), minibatches, -(-steps // minibatches))[:steps]
    solver.minimize({"inputs": inputs, "actions": np.concatenate(actions, dtype=np.float32)}, rows)
