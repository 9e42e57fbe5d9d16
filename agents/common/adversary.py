"""What AMP, ADD, GAIL and AIRL share: a discriminator, and the samples that it tells apart."""

from typing import Any

import numpy as np

from handspring.agents.agent import Context
from handspring.agents.common.buffers import ReplayBuffer, Rows
from handspring.agents.common.building import fixed_normalizer, input_normalizer
from handspring.agents.configs.actor_critic import DiscriminatorKeys
from handspring.envs.protocols import Scaling
from handspring.nets.heads import Discriminator
from handspring.nets.spec import NetSpec
from handspring.solvers.gradient import GradientSolver, Parameters
from handspring.solvers.soap import optimizer_named


def build_discriminator(spec: NetSpec, size: int, config: Any, context: Context) -> Discriminator:
    """`config` is an agent's that has the `DiscriminatorKeys`."""
    norms = input_normalizer(Scaling.unit(size), config), fixed_normalizer(1)
    return Discriminator(
        spec, *norms, context.shared_rng, output_scale=config.disc_init_output_scale
    )


def discriminator_solver(
    discriminator: Discriminator, objective: Any, config: Any, context: Context
) -> GradientSolver:
    optimizer = optimizer_named(config.optimizer, config.disc_stepsize, config.disc_momentum)
    parameters = Parameters(discriminator.trainable, optimizer, config.disc_weight_decay)
    return GradientSolver(context.comm, {"disc_loss": parameters}, objective, config.compile)


class DiscriminatorBatches:
    """Equal numbers of the expert's samples and the agent's, new or from a buffer."""

    def __init__(self, expert: Rows, config: DiscriminatorKeys, context: Context) -> None:
        self._expert, self._fresh_share, self._rng = expert, config.disc_fresh_share, context.rng
        capacity = context.comm.share(config.disc_agent_buffer_size)
        self.past = ReplayBuffer(capacity, context.rng, scramble=True)
        self.width = max(context.comm.share(config.disc_batch_size), 1)
        """This rank's part of each class in one step."""

    def draw(self, fresh: Rows, steps: int) -> tuple[Rows, Rows]:
        """The expert's rows and the agent's, for `steps` steps. `fresh` joins the buffer."""
        count, rng = steps * self.width, self._rng
        self.past.add(fresh)
        expert, agent = _drawn(self._expert, count, rng), self.past.sample(count)
        if len(next(iter(fresh.values()))):
            newest = rng.random(count) < self._fresh_share
            for key, values in _drawn(fresh, int(newest.sum()), rng).items():
                agent[key][newest] = values
        return expert, agent


def _drawn(rows: Rows, count: int, rng: np.random.Generator) -> Rows:
    slots = rng.integers(len(next(iter(rows.values()))), size=count)
    return {key: values[slots] for key, values in rows.items()}
