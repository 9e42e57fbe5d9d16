"""The ground of a scene: a floor, and any terrain that stands on it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import mujoco
import numpy as np

from handspring.envs.terrain.course import Course
from handspring.envs.terrain.ground import Terrain
from handspring.envs.terrain.height_field import HeightField
from handspring.envs.terrain.keys import TerrainKeys
from handspring.motion.characters.models.physics import CONTACT_KEYS

FLOOR_FRICTION = 0.9


@dataclass(frozen=True)
class GroundSpec:
    keys: TerrainKeys = field(default_factory=lambda: TerrainKeys.model_validate({}))
    height_map: np.ndarray | None = None
    """From the image that `--terrain` names."""
    held_out: bool = True
    """Whether a course is evaluation's, which training never sees."""

    @cached_property
    def terrain(self) -> Terrain | None:
        if self.height_map is not None:
            return HeightField(self.keys, self.height_map)
        return Course(self.keys, self.held_out) if self.keys.has_terrain else None

    def add_to(self, world: mujoco.MjSpec, contact: dict[str, Any] | None) -> None:
        """`contact` holds the settings that a robot's model has for its own floor."""
        _add_floor(world)
        floor = world.geom("floor")
        if contact is not None:
            plain = mujoco.MjSpec().worldbody.add_geom()
            for key in CONTACT_KEYS:
                setattr(floor, key, contact.get(key, getattr(plain, key)))
        for geom in self.terrain.add_to(world) if self.terrain else []:
            for key in CONTACT_KEYS:
                setattr(geom, key, getattr(floor, key))


def _add_floor(spec: mujoco.MjSpec) -> None:
    spec.add_texture(
        name="floor",
        type=mujoco.mjtTexture.mjTEXTURE_2D,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
        rgb1=[0.82, 0.84, 0.86],
        rgb2=[0.68, 0.71, 0.75],
        width=128,
        height=128,
    )
    material = spec.add_material(name="floor", texuniform=True, texrepeat=[1, 1], specular=0)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "floor"
    spec.add_texture(
        name="sky",
        type=mujoco.mjtTexture.mjTEXTURE_SKYBOX,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_GRADIENT,
        rgb1=[0.6, 0.75, 0.92],
        rgb2=[1, 1, 1],
        width=32,
        height=192,
    )
    spec.visual.headlight.ambient = [0.4, 0.4, 0.4]
    spec.visual.headlight.diffuse = [0.25, 0.25, 0.25]
    spec.stat.extent = 3
    spec.worldbody.add_light(
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
        pos=[0, 0, 4],
        dir=[-0.25, 0.35, -1],
        diffuse=[0.5, 0.5, 0.5],
    )
    spec.worldbody.add_geom(
        name="floor",
        type=mujoco.mjtGeom.mjGEOM_PLANE,
        size=[0, 0, 1],
        material="floor",
        friction=[FLOOR_FRICTION, 0, 0],
        priority=1,
    )
