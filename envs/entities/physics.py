"""Builds the MuJoCo model of a scene from its entities alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import mujoco

from handspring.envs.entities.character import CharacterSpec
from handspring.envs.entities.ground import GroundSpec
from handspring.envs.entities.prop import PropSpec
from handspring.envs.entities.stage import add_set
from handspring.motion.characters.actuators import Actuators, default_actuators
from handspring.motion.characters.character import Character
from handspring.motion.characters.models.physics import OPTIONS
from handspring.motion.sets.props import Prop

MAIN = "character"
"""The name of the character that the flags describe, and that terms read by default."""

_SIMPLIFIED_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Entities:
    characters: dict[str, CharacterSpec]
    """`MAIN` comes first. Its actuators set the control rate, and its model the solver."""
    props: dict[str, PropSpec] = field(default_factory=dict)
    ground: GroundSpec = field(default_factory=GroundSpec)
    set: Sequence[Prop] = ()
    """The props of a take. The loose ones come last in `qpos`."""

    @classmethod
    def alone(cls, character: Character, actuators: Actuators | None = None) -> Self:
        """One character on a flat floor."""
        return cls({MAIN: CharacterSpec(character, actuators or default_actuators(character))})

    @property
    def main(self) -> CharacterSpec:
        return self.characters[MAIN]

    def with_main(self, main: CharacterSpec) -> Self:
        return replace(self, characters=self.characters | {MAIN: main})


def prefix_of(name: str) -> str:
    """What the names of an entity's bodies, joints and shapes start with in the model."""
    return "" if name == MAIN else f"{name}/"


def build_spec(
    entities: Entities, substeps: int, drawn: bool = False, simplified: bool = False
) -> mujoco.MjSpec:
    """The scene, which takes `substeps` physics steps for each control step.

    The characters come first in `qpos`, in order, and then the loose props. `ctrl` holds the pose
    that each character's servos aim for, laid out as its `qpos[7:]`. Each of their bodies has a
    sensor, which is above 0 while it touches the ground.

    Args:
        drawn: Whether to add the shapes that are only there to be seen.
        simplified: Whether robots get cheaper collisions and a looser solver, for speed.
    """
    main, step = entities.main, 1 / (entities.main.actuators.rate * substeps)
    world = main.mjcf(step, simplified, drawn)
    own = main.character.physics if main.actuators.is_robot else None
    # The implicit integrators add to a servo's torque after clamping it: up to 85% on a landing.
    world.option.integrator = mujoco.mjtIntegrator.mjINT_EULER
    for key, value in (own or {}).get("options", {}).items():
        if key in OPTIONS:
            setattr(world.option, key, value)
    if simplified and any(spec.actuators.is_robot for spec in entities.characters.values()):
        # With steps this long, an explicit servo would be unstable on the lightest links.
        world.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        world.option.tolerance = max(world.option.tolerance, _SIMPLIFIED_TOLERANCE)
    # So few bodies gain nothing from islands, and the search for them takes 4% of a step.
    world.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND
    world.option.timestep = step
    entities.ground.add_to(world, None if own is None else own.get("floor", {}))
    for name, spec in entities.characters.items():
        if name != MAIN:
            frame = world.worldbody.add_frame(pos=[*spec.position, 0])
            world.attach(spec.mjcf(step, simplified, drawn), prefix=prefix_of(name), frame=frame)
        spec.meet_ground(world, prefix_of(name), bool(entities.ground.terrain))
    for name, prop in entities.props.items():
        prop.add_to(world, prefix_of(name))
    add_set(world, entities.set, drawn)
    # MuJoCo softens contacts and limits to two steps anyway. Stated, it holds when a step is split.
    softened = [part.solref for part in (*world.geoms, *world.pairs)]
    for solref in softened + [joint.solref_limit for joint in world.joints]:
        if 0 < solref[0] < 2 * step:
            solref[0] = 2 * step
    return world


def build_model(
    entities: Entities, substeps: int, drawn: bool = False, simplified: bool = False
) -> mujoco.MjModel:
    return build_spec(entities, substeps, drawn, simplified).compile()
