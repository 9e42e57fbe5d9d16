"""The terms that terrain adds."""

from typing import Annotated

import numpy as np
from pydantic import Field

from handspring.envs.scene.view import SceneView
from handspring.motion import rotations

Metres = Annotated[float, Field(ge=-100, le=100)]
Offsets = Annotated[tuple[Metres, ...], Field(min_length=1, max_length=128)]
_AHEAD = tuple(round(0.1 * step, 1) for step in range(-3, 16))
_MOST_RELIEF = 0.6


def height_map(
    scene: SceneView,
    ahead: Offsets = _AHEAD,
    left: Offsets = (-0.15, 0.15),
    bodies: list[str] | None = None,
) -> np.ndarray:
    """The ground's height at each of `Ahead` by each of `Left`, in metres from the root.

    Heights are from the ground's level under the root, and are cut off at 0.6 m. With `Bodies`,
    there is a grid around each of those instead, and its heights are from that body.
    """
    grid = np.stack(np.meshgrid(ahead, left, indexing="ij"), axis=-1).reshape(1, 1, -1, 2)
    if bodies:
        centres = scene.body_positions[:, scene.bodies(bodies)]
    else:
        centres = np.c_[scene.root_pos[:, :2], scene.root_level][:, None]
    offsets = rotations.turn(np.repeat(grid, scene.num_envs, axis=0), scene.heading)
    heights = scene.ground_height(centres[:, :, None, :2] + offsets) - centres[:, :, None, 2]
    return np.clip(heights, -_MOST_RELIEF, _MOST_RELIEF)


def off_terrain(scene: SceneView) -> np.ndarray:
    """The character has reached the terrain's edge."""
    if scene.terrain is None:
        return np.zeros(scene.num_envs, dtype=bool)
    return ~scene.terrain.contains(scene.root_pos)
