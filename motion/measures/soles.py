"""How far a hand or a foot slides along the floor."""

import itertools

import mujoco
import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.character import Character

TOUCHING = 0.01  # m
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


def grip(character: Character) -> float:
    """The best friction that the model states for a shape on the floor, or else the floor's."""
    floor = character.physics.get("floor", {}).get("friction", [1.0])
    stated = [contact["friction"][0] for contact in character.floor_contacts.values()]
    return float(max(stated, default=floor[0]))


class Sole:
    """A body's shapes as spheres in its own frame, one of which meets the floor first."""

    def __init__(self, model: mujoco.MjModel, body: int) -> None:
        centres, radii = [], []
        for geom in np.flatnonzero(model.geom_bodyid == body):
            size, kind = model.geom_size[geom], mujoco.mjtGeom(model.geom_type[geom])
            if kind == mujoco.mjtGeom.mjGEOM_SPHERE:
                points, radius = np.zeros((1, 3)), size[0]
            elif kind in (mujoco.mjtGeom.mjGEOM_CAPSULE, mujoco.mjtGeom.mjGEOM_CYLINDER):
                points, radius = np.outer([-1, 1], [0, 0, size[1]]), size[0]
            else:
                points, radius = _CORNERS * size, 0.0
            centres.append(model.geom_pos[geom] + rotations.rotate(model.geom_quat[geom], points))
            radii += [radius] * len(points)
        self.centres, self.radii = np.concatenate(centres), np.array(radii)

    def slips(self, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far it slides [N, 2] between two places, and its greater height [N] in the two.

        A place [N, 7] is a position and a quaternion. Of the body's points near the floor, the one
        that moves least counts, so rolling and pivoting do not.
        """
        axes = [rotations.to_matrix(place[:, 3:]) for place in (start, end)]
        local = self.centres - self.radii[:, None] * axes[0][:, None, 2]
        before = start[:, None, :3] + local @ axes[0].swapaxes(1, 2)
        after = end[:, None, :3] + local @ axes[1].swapaxes(1, 2)
        steps, heights = (after - before)[..., :2], before[..., 2] + after[..., 2]
        low = heights < heights.min(axis=1, keepdims=True) + 2 * TOUCHING
        stillest = np.where(low, rotations.length(steps), np.inf).argmin(axis=1)
        height = np.maximum(before[..., 2].min(axis=1), after[..., 2].min(axis=1))
        return steps[np.arange(len(steps)), stillest], height
