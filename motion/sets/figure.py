"""A character's motion as a cloud of small spheres, from which its set is worked out."""

import itertools

import mujoco
import numpy as np

from handspring.motion import rotations
from handspring.motion.characters.character import Character
from handspring.motion.characters.kinematics import forward_kinematics

_GEOM, _ALL = mujoco.mjtGeom, slice(None)
_HUMAN_ROOT = 0.88  # m above the floor, in a stand
_SPACING, _BUTTOCKS, _ANKLE = 0.035, 0.12, 0.2  # m
_DIRECTIONS = np.array([way for way in itertools.product((-1, 0, 1), repeat=3) if any(way)])


class Figure:
    """Lengths are scaled to a person's, so that the same limits serve for any character.

    Attributes:
        size: What a metre here is on the character.
        points: [frames, spheres, 3] the spheres' centres.
        span: The furthest that any is from the root.
        feet, hands: For each, the numbers of its spheres.
        legs, pelvis: Those of all that is below the waist, and those that can be sat on.
    """

    def __init__(self, character: Character, poses: np.ndarray, dt: float) -> None:
        model, self.dt = character.model, dt
        rest = forward_kinematics(character, model.qpos0[None])
        floor = rest.clearance.min()
        self.size = max(float(rest.joint_pos[0, 0, 2] - floor), 0.1) / _HUMAN_ROOT
        solid = np.flatnonzero(model.geom_contype | model.geom_conaffinity).tolist()
        shapes = [spheres_of(model, geom, _SPACING * self.size) for geom in solid]
        counts = [len(centres) for centres, _ in shapes]
        ids = np.repeat(model.geom_bodyid[solid], counts)
        bodies = np.argsort(character.body_ids)[np.searchsorted(np.sort(character.body_ids), ids)]
        local = np.vstack([centres for centres, _ in shapes])
        self.radii = np.repeat([radius for _, radius in shapes], counts) / self.size

        placement = forward_kinematics(character, np.vstack([model.qpos0, poses]))
        points = np.empty((len(poses) + 1, len(local), 3), np.float32)
        for body in np.unique(bodies):
            turned = local[bodies == body] @ rotations.to_matrix(placement.body_quat[:, body]).mT
            points[:, bodies == body] = (placement.joint_pos[:, body, None] + turned) / self.size
        self.points, self.centre = points[1:], placement.com[1:] / self.size
        self.root = placement.joint_pos[1:, 0] / self.size
        self.turns = placement.body_quat[1:]
        self.bodies = bodies
        self.span = float(rotations.length(self.points - self.root[:, None]).max())

        ends = [end for end in character.end_indices if end in bodies]
        feet = [end for end in ends if rest.clearance[0, end] < floor + _ANKLE * self.size]
        self.feet = [np.flatnonzero(bodies == end) for end in feet]
        self.hands = [np.flatnonzero(bodies == end) for end in ends if end not in feet]
        legs = {body for end in feet for body in _lineage(model, character.body_ids[end])}
        near = rotations.length(points[0] - rest.joint_pos[0, 0] / self.size) < _BUTTOCKS
        self.legs = np.flatnonzero(np.isin(ids, list(legs)))
        self.pelvis = np.flatnonzero(near & np.isin(ids, list(legs)) | (bodies == 0))

    def heights(self, spheres: np.ndarray | slice = _ALL, frames: slice = _ALL) -> np.ndarray:
        """[frames, spheres] of their undersides."""
        return self.points[frames, spheres, 2] - self.radii[spheres]


def _lineage(model: mujoco.MjModel, body: int) -> list[int]:
    return [body, *_lineage(model, model.body_parentid[body])] if body else []


def spheres_of(model: mujoco.MjModel, geom: int, spacing: float) -> tuple[np.ndarray, float]:
    """Their centres in the frame of the geom's body, and their radius."""
    kind, size, radius = _GEOM(model.geom_type[geom]), model.geom_size[geom], 0.0

    def along(half: float) -> np.ndarray:
        return np.linspace(-half, half, min(int(np.ceil(2 * half / spacing)) + 1, 16))

    if kind == _GEOM.mjGEOM_SPHERE:
        centres, radius = np.zeros((1, 3)), size[0]
    elif kind == _GEOM.mjGEOM_CAPSULE:
        centres, radius = np.outer(along(size[1]), [0, 0, 1]), size[0]
    elif kind == _GEOM.mjGEOM_MESH:
        mesh = model.geom_dataid[geom]
        corners = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        centres = corners[np.unique((_DIRECTIONS @ corners.T).argmax(axis=1))]
    else:
        halves = model.geom_aabb[geom, 3:]
        grid = np.array(list(itertools.product(*map(along, halves))))
        centres = grid[np.isclose(np.abs(grid), halves).sum(axis=1) >= 2]  # a box's edges
    return model.geom_pos[geom] + rotations.rotate(model.geom_quat[geom], centres), float(radius)
