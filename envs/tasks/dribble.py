"""`dribble_amp`: take a ball to a point on the floor."""

from typing import TYPE_CHECKING

import numpy as np

from handspring.envs.config import SceneConfig
from handspring.envs.physics import Ball
from handspring.envs.tasks.geometry import bearing, draw_around, draw_between, speed_along
from handspring.envs.tasks.target import Target
from handspring.motion import rotations

if TYPE_CHECKING:
    from handspring.envs.scene import CharacterScene

_POSSESSION_DISTANCE = 2.0


class Dribble(Target):
    default_change_seconds = (50.0, 100.0)

    def __init__(self, scene: "CharacterScene") -> None:
        super().__init__(scene)
        self.ball_before, self.ball_now = np.zeros((2, scene.num_envs, 3))
        self.move_ball_in = np.zeros(scene.num_envs)

    @staticmethod
    def ball(config: SceneConfig) -> Ball:
        return Ball(config.ball_radius)

    def mover(self) -> np.ndarray:
        return self.ball_now

    def nearest_target(self) -> float:
        return self.config.ball_radius

    def reset(self, ids: np.ndarray) -> None:
        self._move_ball(ids)
        super().reset(ids)

    def update(self) -> None:
        self.ball_before, self.ball_now = self.ball_now, self.scene.sim.batch.qpos[:, -7:-4].copy()
        self.move_ball_in -= self.scene.dt
        if (due := self.move_ball_in <= 0).any():
            self._move_ball(np.flatnonzero(due))
        super().update()

    def reward(self) -> np.ndarray:
        scene, wanted = self.scene, self.config.tar_speed
        to_ball, ball_distance = bearing(scene.previous_com, self.ball_now)
        chase = speed_along(to_ball, scene.velocity)
        ball_velocity = (self.ball_now - self.ball_before) / scene.dt
        roll = speed_along(bearing(self.ball_before, self.target)[0], ball_velocity)
        gap = rotations.length(self.target - self.ball_now)
        reward = (
            0.1 * np.exp(-1.5 * np.maximum(wanted - chase, 0) ** 2)
            + 0.1 * np.exp(-0.5 * ball_distance**2)
            + 0.3 * np.exp(-(np.maximum(wanted - roll, 0) ** 2))
            + 0.5 * np.exp(-0.5 * gap)
        )
        delivered = (gap < self.config.target_succ_dist) & (ball_distance < _POSSESSION_DISTANCE)
        return np.where(delivered, 1.0, reward)

    def failed(self) -> np.ndarray:
        astray = bearing(self.ball_now, self.target)[1] > 2 * self.config.max_target_dist
        lost = bearing(self.ball_now, self.scene.root_pos)[1] > 2 * self.config.max_tar_obj_dist
        return super().failed() | astray | lost

    def succeeded(self) -> np.ndarray:
        return bearing(self.ball_now, self.target)[1] < self.config.target_succ_dist

    def metrics(self) -> dict[str, np.ndarray]:
        return {"success_rate": self.succeeded().astype(float)}

    def layout(self) -> dict[str, int]:
        return {"ball_direction": 2, "ball_position": 3, "ball_velocity": 3}

    def observe(self) -> list[np.ndarray]:
        scene = self.scene
        position = scene.to_heading_frame(self.ball_now - scene.root_pos * [1, 1, 0])
        direction = bearing(np.zeros_like(position), position)[0]
        return [direction, position, scene.to_heading_frame(scene.sim.batch.qvel[:, -6:-3])]

    def _move_ball(self, ids: np.ndarray) -> None:
        scene, config, rng = self.scene, self.config, self.scene.np_random
        roots = scene.root_pos[ids]
        spots = draw_around(rng, roots, config.min_tar_obj_dist, config.max_tar_obj_dist)
        position = np.c_[spots, np.full(len(ids), config.ball_radius)]
        self.ball_before[ids] = self.ball_now[ids] = scene.sim.batch.qpos[ids, -7:-4] = position
        scene.sim.batch.qvel[ids, -6:] = 0
        low, high = config.rand_tar_obj_time_min, config.rand_tar_obj_time_max
        self.move_ball_in[ids] = draw_between(rng, low, high, len(ids))
