"""Shares out among the ranks the optimiser's work for `--optimise_warm_start`."""

from dataclasses import replace

from handspring.base.errors import log
from handspring.envs.scene.demonstrating import Guide
from handspring.factories.choosing import EnvFactory
from handspring.factories.scene import SceneFactory
from handspring.optimiser.guiding import guide_through, pieces_of
from handspring.solvers.communicator import Communicator

_MOST_SECONDS = 60


def guided(factory: EnvFactory, comm: Communicator) -> EnvFactory:
    """`factory`, whose scenes demonstrate what the optimiser finds, if its flags ask for that."""
    if not (isinstance(factory, SceneFactory) and factory.config.optimise_warm_start):
        return factory
    entities = factory.spec.entities
    durations = entities.main.library.durations
    alone = len(entities.characters) == 1 and not (entities.props or entities.ground.terrain)
    if not alone or durations.sum() > _MOST_SECONDS:
        log.info(
            f"The optimiser guides one character on a bare floor, through up to {_MOST_SECONDS} s "
            "of clips. So this warm start is from the clips' own poses."
        )
        return factory
    pieces = list(enumerate(pieces_of(durations)))[comm.rank :: comm.size]
    rate = factory.config.physics_rate
    shares = comm.all_gather({i: guide_through(entities, rate, piece) for i, piece in pieces})
    solved = [guide for _, guide in sorted(item for own in shares for item in own.items()) if guide]
    return SceneFactory(replace(factory.spec, guide=Guide.join(solved))) if solved else factory
