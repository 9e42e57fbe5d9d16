"""The points of a character that are compared with the reference: its joints and its soles."""

from collections.abc import Sequence

import numpy as np

from handspring.motion.measures.soles import Sole
from handspring.motion.sets.ground import ground_under
from handspring.optimiser.physics.rollout import Simulator
from handspring.optimiser.physics.spatial import crossings


class Markers:
    """The joints come first. Then come the points with which the bodies `ends` meet the floor."""

    def __init__(self, simulator: Simulator, ends: Sequence[int]) -> None:
        self._field, model, layout = simulator.field, simulator.model, simulator.layout
        self._model = model
        joints = np.flatnonzero(np.isin(model.body_rootid, layout.character_roots))
        self._ends = {body: Sole(model, body) for body in ends}
        soles = self._ends.values()
        counts = [len(sole.radii) for sole in soles]
        self.bodies = np.r_[joints, np.repeat(ends, counts)].astype(int)
        """[markers] the body of each."""
        self._offsets = np.vstack([np.zeros((len(joints), 3)), *(sole.centres for sole in soles)])
        self._radii = np.concatenate([[], *(sole.radii for sole in soles)])
        self._trees, self._moves = model.body_rootid[self.bodies], layout.moves[self.bodies]
        self.joints, self.soles = slice(len(joints)), slice(len(joints), None)
        self.roots = np.searchsorted(joints, model.body_rootid[joints])
        """[joints] the number of the marker at each one's root."""
        self.shares = 1 / np.sqrt(np.repeat(counts, counts))
        """[sole points] weights with which every sole counts the same."""
        masses = model.body_mass[joints] * (
            layout.character_roots[:, None] == self._trees[self.joints]
        )
        self.mass_shares = (masses / masses.sum(axis=1, keepdims=True)).astype(np.float32)
        """[characters, joints]"""
        masses = model.body_mass[self.bodies[self.soles]] * self.shares**2
        self.point_masses = masses / (masses.sum() or 1)
        """[sole points] each one's share of the mass of `ends`."""

    def moved_by(self, dofs: np.ndarray) -> np.ndarray:
        """[markers] whether each is on a body that any of `dofs` [nv] moves."""
        return self._moves @ dofs > 0

    def locate(self, records: np.ndarray) -> np.ndarray:
        """[N, markers, 3]"""
        origins, turns = (self._field(records, name)[:, self.bodies] for name in ("xpos", "xmat"))
        return origins + np.einsum("npij,pj->npi", turns.reshape(*origins.shape, 3), self._offsets)

    def heights(self, places: np.ndarray) -> np.ndarray:
        """[N, sole points] above the floor."""
        return places[:, self.soles, 2] - self._radii

    def ground(self, places: np.ndarray) -> np.ndarray:
        """[N, sole points] the height of the floor or the prop that is under each."""
        return ground_under(
            self._model, np.dstack([places[:, self.soles, :2], self.heights(places)])
        )

    def slides(self, records: np.ndarray) -> np.ndarray:
        """[N - 1, sole points, 2] how far each one's sole slides from one record to the next."""
        slides = np.zeros((len(records) - 1, len(self._radii), 2))
        for body, sole in self._ends.items():
            frames = np.hstack([self._field(records, name)[:, body] for name in ("xpos", "xquat")])
            slips = sole.slips(frames[:-1], frames[1:])[0]
            slides[:, self.bodies[self.soles] == body] = slips[:, None]
        return slides

    def jacobians(self, records: np.ndarray, places: np.ndarray) -> np.ndarray:
        """[N, 3, markers, nv]"""
        arms = self._field(records, "subtree_com")[:, self._trees] - places
        axes = self._field(records, "cdof").astype(np.float32).transpose(0, 2, 1)
        levers = crossings(arms).transpose(0, 2, 1, 3).reshape(len(records), -1, 3)
        turned = (levers @ axes[:, :3]).reshape(len(records), 3, len(self.bodies), -1)
        return (turned + axes[:, 3:, None]) * self._moves
