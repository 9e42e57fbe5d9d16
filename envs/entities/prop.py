"""A simple object in a scene, which is either loose or fixed to the ground."""

from typing import Annotated, Literal, Self

import mujoco
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_pascal

Metres = Annotated[float, Field(ge=-1000, le=1000)]
_Share = Annotated[float, Field(ge=0, le=1)]
_SIZES = {"box": 3, "sphere": 1, "cylinder": 2, "capsule": 2}


class PropSpec(BaseModel):
    model_config = ConfigDict(alias_generator=to_pascal, extra="forbid", frozen=True)

    shape: Literal["box", "sphere", "cylinder", "capsule"]
    """What kind of object it is. A cylinder or a capsule stands upright."""
    size: list[Annotated[float, Field(ge=0.001, le=1000)]]
    """In metres, as MuJoCo has it: half of a box's three sides, a sphere's radius, or the radius
    and half the length of the other shapes."""
    position: tuple[Metres, Metres, Metres]
    """Where its centre is when an episode starts."""
    mass: float | None = Field(None, ge=0.001, le=1e6)
    """In kilograms. With a mass it is loose. Without one it is fixed, and counts as ground."""
    friction: float = Field(0.9, ge=0, le=10)
    """Its sliding friction against the ground and the characters."""
    decay: float = Field(0, ge=0, le=100)
    """The rate at which it slows by itself, per second. This stops a ball from rolling for ever."""
    color: tuple[_Share, _Share, _Share] = (0.8, 0.6, 0.35)
    """Red, green and blue, each from 0 to 1."""

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if len(self.size) != _SIZES[self.shape]:
            raise ValueError(f"the Size of a {self.shape} has {_SIZES[self.shape]} number(s)")
        return self

    def add_to(self, world: mujoco.MjSpec, name: str) -> None:
        body, place = world.worldbody, self.position
        if self.mass:
            body, place = body.add_body(name=name, pos=place), (0, 0, 0)
            # A free joint has one damping for all six axes; a rolling ball has 1.4 times its mass.
            damping = self.decay * 1.4 * self.mass / (1 + self.size[0] ** -2)
            body.add_joint(type=mujoco.mjtJoint.mjJNT_FREE, damping=damping)
        body.add_geom(
            name=name,
            type=getattr(mujoco.mjtGeom, f"mjGEOM_{self.shape.upper()}"),
            size=np.pad(self.size, (0, 3 - len(self.size))),
            pos=place,
            mass=self.mass or 0,
            friction=[self.friction, 0, 0],
            priority=2,
            rgba=[*self.color, 1],
        )
