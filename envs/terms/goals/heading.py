"""`heading_amp`: travel in a given direction at a given speed."""

import numpy as np

from handspring.envs.scene.view import SceneView
from handspring.envs.tasks.configs import HeadingConfig
from handspring.envs.terms.geometry import draw_between, speed_along, speed_reward, unit_vectors
from handspring.envs.terms.term import Command, Marker, unit_range


class Heading(Command):
    """A direction and a speed, which change from time to time."""

    saved = ("direction", "speed", "change_in")

    def __init__(self, scene: SceneView, config: HeadingConfig) -> None:
        super().__init__(scene)
        self.config = config
        self.direction, self.speed, self.change_in = np.zeros((3, scene.num_envs))

    def reset(self, ids: np.ndarray) -> None:
        self.direction[ids] = 0
        self._draw_speed(ids)
        self._wind_timer(ids)

    def update(self) -> None:
        self.change_in -= self.scene.dt
        due, rng, config = np.flatnonzero(self.change_in <= 0), self.scene.np_random, self.config
        sharp = rng.random(len(due)) < config.sharp_turn_prob
        gentle = rng.normal(0, config.max_heading_turn_rate, len(due))
        self.direction[due] += np.where(sharp, rng.uniform(-np.pi, np.pi, len(due)), gentle)
        self._draw_speed(due[rng.random(len(due)) < config.speed_change_prob])
        self._wind_timer(due)

    def mirror(self, plain: np.ndarray, images: np.ndarray) -> None:
        self.speed[images] = self.speed[plain]

    def markers(self, index: int) -> list[Marker]:
        start = np.r_[self.scene.root_pos[index, :2], self.scene.root_level[index] + 0.03]
        reach = unit_vectors(self.direction[index]) * (0.5 + 0.4 * self.speed[index])
        label = "The direction asked for. A longer arrow asks for more speed"
        arrow = Marker(start, 0.03, tip=start + np.r_[reach, 0], label=label)
        return [arrow] if self.speed[index] else []

    def _draw_speed(self, ids: np.ndarray) -> None:
        config = self.config
        low = config.tar_speed if config.tar_speed_min is None else config.tar_speed_min
        high = config.tar_speed if config.tar_speed_max is None else config.tar_speed_max
        self.speed[ids] = draw_between(self.scene.np_random, low, high, len(ids))

    def _wind_timer(self, ids: np.ndarray) -> None:
        low, high = self.config.rand_target_time_min or 0.2, self.config.rand_target_time_max or 0.5
        self.change_in[ids] = draw_between(self.scene.np_random, low, high, len(ids))


def heading_goal(scene: SceneView) -> np.ndarray:
    """The direction that is asked for, as the character sees it, and then the speed."""
    asked = scene.command(Heading)
    return np.c_[unit_vectors(asked.direction - scene.heading), asked.speed]


@unit_range
def heading(scene: SceneView) -> np.ndarray:
    """Pays for moving in the direction that is asked for, at the speed that is asked for."""
    asked = scene.command(Heading)
    speed, config = speed_along(unit_vectors(asked.direction), scene.velocity), asked.config
    return speed_reward(speed, asked.speed, config.vel_reward_scale, config.enable_min_tar_vel)
