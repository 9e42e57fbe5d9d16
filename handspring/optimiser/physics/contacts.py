"""How the contacts between any two shapes change with the pose.

A contact's point rolls and slides over both surfaces, and its normal turns, at rates that follow
from their radii of curvature there (Montana 1988). A corner has none, an edge has a long one along
itself, and a face has long ones both ways. So one formula serves for the floor, a prop, another
character and a body's own limbs.
"""

import mujoco
import numpy as np

from handspring.motion import rotations
from handspring.motion.sets.ground import planes_of
from handspring.optimiser.physics.constraints import Contacts
from handspring.optimiser.physics.rollout import Simulator
from handspring.optimiser.physics.spatial import Motion, cross_force, cross_motion, crossings

_GEOM = mujoco.mjtGeom
_ROUND = _GEOM.mjGEOM_SPHERE.value, _GEOM.mjGEOM_CAPSULE.value
_FLAT = _GEOM.mjGEOM_PLANE.value, _GEOM.mjGEOM_HFIELD.value
_FACETED = _GEOM.mjGEOM_BOX.value, _GEOM.mjGEOM_MESH.value
# Radii in metres. An edge's is short enough that two which lie along each other stay tame.
_FACE, _EDGE, _SHARPEST = 300.0, 10.0, 0.02
_ON_IT = 3e-4  # m
_SIDES = np.array([-1, 1], np.float32)
"""The sign of a contact's force on each of its two shapes."""
_UNIT = np.eye(3, dtype=np.float32)


class ContactTerms:
    def __init__(self, simulator: Simulator) -> None:
        self._field, self._layout, model = simulator.field, simulator.layout, simulator.model
        self._radii = (np.isin(model.geom_type, _ROUND) * model.geom_size[:, 0]).astype(np.float32)
        self._is_flat = np.isin(model.geom_type, _FLAT)
        self._before = self._layout.before.astype(np.float32)

    def find(
        self, records: np.ndarray, motion: Motion, contacts: Contacts
    ) -> tuple[np.ndarray, np.ndarray]:
        """Two derivatives by the pose, in which the rows' forces keep their sizes.

        Returns:
            [rows of contacts, nv] that of each row's J a + damping * J v.
            [steps, nv, nv] that of the forces that the contacts put on the joints.
        """
        layout, model, step = self._layout, self._layout.model, contacts.step
        bodies = model.geom_bodyid[contacts.geoms]
        margins = model.geom_margin[contacts.geoms].sum(axis=1, dtype=np.float32)
        contacts = contacts._replace(depths=contacts.depths + margins)
        centres = self._field(records, "subtree_com")[step[:, None], model.body_rootid[bodies]]
        arms = (contacts.points[:, None] - centres).astype(np.float32)
        # [contacts, side, 6, 6] takes a twist from its tree's centre of mass to the point.
        shifts = np.tile(np.eye(6, dtype=np.float32), (len(step), 2, 1, 1))
        shifts[..., 3:, :3] = -crossings(arms)
        moves, axes = layout.moves[bodies], motion.axes.transpose(2, 0, 1).copy()
        twists = shifts @ (axes[step, None] * moves[:, :, None])
        both = twists.reshape(len(step), 12, -1)
        changes = self._rolling(records, contacts)

        # Each side's acceleration plus damping times its velocity, as a twist at the point.
        rate = contacts.damping[:, None, None]
        speeds = rate * motion.qvel.T[step, :, None] + motion.qacc.T[step, :, None]
        spins, linears = crossings((both @ speeds).reshape(-1, 2, 2, 3)).transpose(2, 0, 1, 3, 4)
        relative = np.dstack([spins[:, 1] - spins[:, 0], linears[:, 1] - linears[:, 0]])
        carrying = np.dstack([linears[:, 0], spins[:, 0], -linears[:, 1], -spins[:, 1]])
        slips = (relative @ changes + carrying) @ both
        quickened = cross_motion(self._before @ motion.acceleration, motion.axes)
        turning = quickened.transpose(2, 0, 1)[step] + rate * motion.swept.transpose(2, 0, 1)[step]
        signed = moves * _SIDES[:, None]
        slips += (shifts[:, :, 3:] @ turning[:, None] * signed[:, :, None]).sum(axis=1)

        pushing = -crossings(contacts.forces)[:, None] @ changes.reshape(-1, 2, 3, 12)
        wrenches = contacts.by_step(pushing.reshape(-1, 6, 12) @ both)
        forces = contacts.by_step(twists[:, 1] - twists[:, 0]).transpose(0, 2, 1) @ wrenches
        # The joints' own axes turn too, under the load that each one carries.
        loads = (contacts.forces[:, None, None] @ shifts[:, :, 3:])[:, :, 0]
        loads = contacts.by_step(loads).transpose(0, 2, 1) @ contacts.by_step(signed)
        bent = cross_force(motion.axes, loads.transpose(1, 2, 0))
        forces += bent.transpose(2, 1, 0) @ axes * layout.carried
        return (contacts.directions[:, None] @ slips[contacts.of_row])[:, 0], forces

    def _rolling(self, records: np.ndarray, contacts: Contacts) -> np.ndarray:
        """[contacts, 6, 12] how the point moves and the normal turns, by the two sides' twists."""
        normals, depths = contacts.normals, contacts.depths[:, None, None]
        across, crossing = _UNIT - normals[:, :, None] * normals[:, None], crossings(normals)
        first, second = self._curvatures(records, contacts, across).swapaxes(0, 1)
        # How each surface's own point would move, if the normal stayed as it is.
        unit = np.broadcast_to(_UNIT, crossing.shape)
        on_first = np.dstack([(first + depths / 2 * _UNIT) @ crossing, unit])
        on_second = np.dstack([-(second + depths / 2 * _UNIT) @ crossing, unit])
        radii = self._radii[contacts.geoms].sum(axis=1)[:, None, None]
        together = first + second + np.maximum(depths, _SHARPEST - radii) * across + _UNIT - across
        tilt = np.linalg.inv(together) @ across @ np.dstack([-on_first, on_second])
        point = (np.dstack([on_first, on_second]) + (first - second) @ tilt) / 2
        return np.hstack([point, crossing @ tilt]).astype(np.float32)

    def _curvatures(
        self, records: np.ndarray, contacts: Contacts, across: np.ndarray
    ) -> np.ndarray:
        """[contacts, side, 3, 3] how far each surface's point moves as its normal turns."""
        is_face, edges = self._is_flat[contacts.geoms], np.zeros((*contacts.geoms.shape, 3))
        unknown = ~is_face.any(axis=1, keepdims=True)
        for geom in np.unique(contacts.geoms[unknown[:, 0]]):
            at, side = np.nonzero(unknown & (contacts.geoms == geom))
            is_face[at, side], edges[at, side] = self._feature(records, contacts, geom, at, side)
        # Against a face, MuJoCo holds the other shape by its corners or its ends.
        is_face[:, 1] &= ~is_face[:, 0]
        edges = edges @ across * ~is_face.any(axis=1)[:, None, None]
        radii = np.where(is_face, _FACE, self._radii[contacts.geoms])
        return (
            radii[..., None, None] * across[:, None] + _EDGE * edges[..., None] * edges[:, :, None]
        )

    def _feature(
        self, records: np.ndarray, contacts: Contacts, geom: int, at: np.ndarray, side: np.ndarray
    ) -> tuple[np.ndarray | bool, np.ndarray | float]:
        """Whether each of these contacts is on a face of the geom, and else along what edge."""
        model, steps = self._layout.model, contacts.step[at]
        body, kind = model.geom_bodyid[geom], model.geom_type[geom]
        frames = self._field(records, "xmat")[steps, body].reshape(-1, 3, 3)
        centres = self._field(records, "xpos")[steps, body] + frames @ model.geom_pos[geom]
        frames = frames @ rotations.to_matrix(model.geom_quat[geom])
        outward = (_SIDES[side] * contacts.depths[at] / 2)[:, None] * contacts.normals[at]
        local = ((contacts.points[at] + outward - centres)[:, None] @ frames)[:, 0]
        if kind == _GEOM.mjGEOM_CAPSULE:
            is_along = np.abs(local[:, 2:]) < model.geom_size[geom, 1] - _ON_IT
            return False, frames[..., 2] * is_along
        if kind not in _FACETED:
            return False, 0.0
        planes = planes_of(model, geom)
        heights = local @ planes[:, :3].T + planes[:, 3]
        count = np.sum(heights > heights.max(axis=1, keepdims=True) - _ON_IT, axis=1)
        edges = np.cross(*planes[np.argsort(-heights, axis=1)[:, :2].T, :3])
        edges *= ((count == 2) / (rotations.length(edges) + 1e-9))[:, None]
        return count == 1, (frames @ edges[..., None])[..., 0]
