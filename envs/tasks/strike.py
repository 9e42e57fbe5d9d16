"""`strike_amp`: walk to a floating target, hit it hard, and stay up."""

from typing import TYPE_CHECKING

import numpy as np

from handspring.envs.protocols import FIXED, Scaling
from handspring.envs.tasks.geometry import bearing, draw_around, speed_along, unit_vectors
from handspring.envs.tasks.target import Target
from handspring.envs.tasks.task import Marker
from handspring.motion import rotations
from handspring.motion.errors import InputError

if TYPE_CHECKING:
    from handspring.envs.scene import CharacterScene


class Strike(Target):
    goal_size = 4

    def __init__(self, scene: "CharacterScene") -> None:
        super().__init__(scene)
        if not self.config.strike_bodies:
            raise InputError("--strike_bodies: name the body that strikes, such as right_wrist.")
        find = scene.character.find_bodies
        self._strikers = find(self.config.strike_bodies, "strike_bodies")
        self._forbidden = find(self.config.fail_tar_contact_bodies, "fail_tar_contact_bodies")
        self.hit = np.zeros(scene.num_envs, dtype=bool)
        self.since_hit = np.zeros(scene.num_envs)

    def reset(self, ids: np.ndarray) -> None:
        rng, config, count = self.scene.np_random, self.config, len(ids)
        low, high = np.array(config.target_min), np.array(config.target_max)
        angle, height, distance = (low + (high - low) * rng.random((count, 3))).T
        roots = self.scene.root_pos[ids, :2]
        near = roots + unit_vectors(angle) * distance[:, None]
        far = draw_around(rng, roots, low[2], config.max_target_dist)
        is_far = rng.random((count, 1)) < config.tar_far_prob
        self.target[ids] = np.c_[np.where(is_far, far, near), height]
        self.hit[ids] = rng.random(count) < (0 if self.scene.testing else config.init_hit_prob)
        self.since_hit[ids] = self.hit[ids] * rng.uniform(0, config.target_hit_reset_time, count)

    def update(self) -> None:
        self.since_hit += self.hit * self.scene.dt
        fast = (self._strike_speeds() >= self.config.hit_tar_speed) | (
            not self.config.hit_tar_speed
        )
        self.hit |= ((self._gaps(self._strikers) < self.config.target_radius) & fast).any(axis=1)

    def reward(self) -> np.ndarray:
        config, distance = self.config, self.distance()
        excess = np.maximum(distance - config.tar_near_dist, 0)
        far = 0.7 * np.exp(-config.pos_reward_scale * excess**2) + 0.3 * self.pace_reward()
        reach = np.exp(-config.tar_reward_scale * self._gaps(self._strikers) ** 2)
        force = np.clip(self._strike_speeds() / max(config.hit_tar_speed, 1e-9), 0, 1) ** 2
        near = np.max(0.2 * reach + 0.8 * force, axis=1)
        approach = np.where(distance < config.tar_near_dist, 0.3 + 0.3 * near, 0.3 * far)
        return np.where(self.hit, 1.0, approach)

    def failed(self) -> np.ndarray:
        bumped = (self._gaps(self._forbidden) < self.config.target_radius).any(axis=1)
        return super().failed() | bumped

    def succeeded(self) -> np.ndarray:
        return self.since_hit >= self.config.target_hit_reset_time

    def goal(self) -> np.ndarray:
        offset = self.scene.to_heading_frame(self.target - self.scene.root_pos * [1, 1, 0])
        return np.c_[offset, np.minimum(self.since_hit / self.config.target_hit_reset_time, 1)]

    def scaling(self) -> Scaling:
        return Scaling.unit(self.goal_size, FIXED)

    def markers(self, index: int) -> list[Marker]:
        color = (0.2, 0.8, 0.3) if self.hit[index] else (0.9, 0.2, 0.2)
        return [Marker(self.target[index].copy(), self.config.target_radius, color)]

    def metrics(self) -> dict[str, np.ndarray]:
        return {"success_rate": self.hit.astype(float)}

    def _gaps(self, bodies: np.ndarray) -> np.ndarray:
        return rotations.length(self.scene.sim.body_pos[:, bodies] - self.target[:, None])

    def _strike_speeds(self) -> np.ndarray:
        direction = bearing(self.scene.root_pos, self.target)[0]
        return speed_along(direction[:, None], self.scene.sim.body_vel[:, self._strikers])
