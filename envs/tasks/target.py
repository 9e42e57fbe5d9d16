"""`target_amp`: go to a point on the floor and stay there."""

from typing import TYPE_CHECKING

import numpy as np

from handspring.envs.tasks.geometry import (
    bearing,
    draw_around,
    draw_between,
    speed_along,
    speed_reward,
)
from handspring.envs.tasks.task import Marker, Task

if TYPE_CHECKING:
    from handspring.envs.scene import CharacterScene


class Target(Task):
    goal_size = 3
    default_change_seconds = (1.0, 5.0)

    def __init__(self, scene: "CharacterScene") -> None:
        super().__init__(scene)
        self.target = np.zeros((scene.num_envs, 3))
        self.change_in = np.zeros(scene.num_envs)

    def reset(self, ids: np.ndarray) -> None:
        self._move_target(ids)

    def update(self) -> None:
        self.change_in -= self.scene.dt
        if (due := self.change_in <= 0).any():
            self._move_target(np.flatnonzero(due))

    def reward(self) -> np.ndarray:
        distance = self.distance()
        closeness = np.exp(-self.config.pos_reward_scale * distance**2)
        pace = np.where(distance < self.config.target_succ_dist, 1, self.pace_reward())
        return 0.6 * closeness + 0.4 * pace

    def failed(self) -> np.ndarray:
        return self.scene.fallen | (self.distance() > (self.config.tar_fail_dist or np.inf))

    def goal(self) -> np.ndarray:
        direction, distance = bearing(self.mover(), self.target)
        return np.c_[self.scene.to_heading_frame(direction), distance]

    def markers(self, index: int) -> list[Marker]:
        return [Marker(self.target[index].copy(), 0.12)]

    def mover(self) -> np.ndarray:
        """[N, 3] the thing that must reach the target."""
        return self.scene.root_pos

    def distance(self) -> np.ndarray:
        return bearing(self.scene.root_pos, self.target)[1]

    def pace_reward(self) -> np.ndarray:
        speed = speed_along(bearing(self.scene.sim.com, self.target)[0], self.scene.velocity)
        wanted = self.config.tar_speed
        return speed_reward(speed, wanted, 4 / wanted**2, self.config.enable_min_tar_vel)

    def nearest_target(self) -> float:
        return 0.0

    def _move_target(self, ids: np.ndarray) -> None:
        rng, config = self.scene.np_random, self.config
        centres, nearest = self.mover()[ids], self.nearest_target()
        self.target[ids, :2] = draw_around(rng, centres, nearest, config.max_target_dist)
        low = config.rand_target_time_min or self.default_change_seconds[0]
        high = config.rand_target_time_max or self.default_change_seconds[1]
        self.change_in[ids] = draw_between(rng, low, high, len(ids))
