"""`dribble_amp`: take a ball to a point on the floor."""

import numpy as np

from handspring.envs.entities.prop import PropSpec
from handspring.envs.scene.config import Positive
from handspring.envs.scene.view import SceneView
from handspring.envs.tasks.configs import DribbleConfig
from handspring.envs.terms.geometry import (
    bearing,
    draw_around,
    draw_between,
    magnified,
    speed_along,
    unit_vectors,
)
from handspring.envs.terms.goals.target import Destination
from handspring.envs.terms.term import unit_range
from handspring.motion import rotations

_POSSESSION_DISTANCE = 2.0
_BERTH = 0.9  # metres at which the course passes the ball on its way behind it
_LEAD_SECONDS = 0.3
# It loses 40% of its speed in each second.
_FOOTBALL = {"Shape": "sphere", "Mass": 0.43, "Friction": 0.4, "Decay": 0.51, "Color": [0.95] * 3}


class Dribble(Destination):
    """A ball, and a point on the floor to take it to."""

    saved = ("target", "change_in", "ball_before", "ball_now", "move_ball_in")

    def __init__(self, scene: SceneView, config: DribbleConfig) -> None:
        super().__init__(scene, config)
        self.ball_before, self.ball_now = np.zeros((2, scene.num_envs, 3))
        self.move_ball_in, self.ball = np.zeros(scene.num_envs), scene.find_entity("ball")

    @staticmethod
    def props(config: DribbleConfig) -> dict[str, PropSpec]:
        size = {"Size": [config.ball_radius], "Position": [1, 0, config.ball_radius]}
        return {"ball": PropSpec.model_validate(_FOOTBALL | size)}

    def reset(self, ids: np.ndarray) -> None:
        self._move_ball(ids)
        self._move_target(ids)

    def update(self) -> None:
        self.ball_before, self.ball_now = self.ball_now, self.ball.qpos[:, :3].copy()
        self.move_ball_in -= self.scene.dt
        if (lost := self.move_ball_in <= 0).any():
            self._move_ball(np.flatnonzero(lost))
        if len(due := self.due()):
            self._move_target(due)

    def mirror(self, plain: np.ndarray, images: np.ndarray) -> None:
        super().mirror(plain, images)
        self.ball_now[images] = self.ball_now[plain] * [1, -1, 1]
        velocities = self.ball.qvel[:, :3]
        velocities[plain] = self.scene.np_random.normal(size=(len(plain), 3))
        velocities[images] = velocities[plain] * [1, -1, 1]

    def metrics(self) -> dict[str, np.ndarray]:
        return {"success_rate": delivered(self.scene).astype(float)}

    def mover(self) -> np.ndarray:
        return self.ball_now

    def to_ball(self) -> tuple[np.ndarray, np.ndarray]:
        return bearing(self.scene.previous_com, self.ball_now)

    def course(self) -> np.ndarray:
        """[N, 2] the direction of a path that goes round the ball and meets it from behind."""
        ball = self.ball_now + _LEAD_SECONDS * self.ball.qvel[:, :3]
        (to_ball, distance), onward = (
            bearing(self.scene.root_pos, ball),
            bearing(ball, self.target)[0],
        )
        across = onward[:, 0] * to_ball[:, 1] - onward[:, 1] * to_ball[:, 0]
        off_line = np.arctan2(across, np.sum(onward * to_ball, axis=1))
        widest = np.arcsin(_BERTH / np.maximum(distance, _BERTH))
        detour = np.clip(1.5 * off_line, -widest, widest)
        return unit_vectors(np.arctan2(to_ball[:, 1], to_ball[:, 0]) + detour)

    def gap(self) -> np.ndarray:
        return rotations.length(self.target - self.ball_now)

    def until_delivered(self, reward: np.ndarray) -> np.ndarray:
        """`reward`, or 1 where the ball is at the target with the character near it."""
        there = self.gap() < self.config.target_succ_dist
        return np.where(there & (self.to_ball()[1] < _POSSESSION_DISTANCE), 1.0, reward)

    def _move_target(self, ids: np.ndarray) -> None:
        self.move(ids, self.config.ball_radius, (50, 100))

    def _move_ball(self, ids: np.ndarray) -> None:
        scene, config, rng = self.scene, self.config, self.scene.np_random
        roots = scene.root_pos[ids]
        spots = draw_around(rng, roots, config.min_tar_obj_dist, config.max_tar_obj_dist)
        position = np.c_[spots, scene.ground_height(spots) + config.ball_radius]
        self.ball_before[ids] = self.ball_now[ids] = self.ball.qpos[ids, :3] = position
        self.ball.qvel[ids] = 0
        low, high = config.rand_tar_obj_time_min, config.rand_tar_obj_time_max
        self.move_ball_in[ids] = draw_between(rng, low, high, len(ids))


def ball_position(scene: SceneView) -> np.ndarray:
    """Where the ball is, as the character sees it."""
    underfoot = np.c_[scene.root_pos[:, :2], scene.root_level]
    return scene.to_heading_frame(scene.command(Dribble).ball_now - underfoot)


def ball_direction(scene: SceneView) -> np.ndarray:
    """The direction of the ball, as the character sees it."""
    position = ball_position(scene)
    return bearing(np.zeros_like(position), position)[0]


def ball_nearby(scene: SceneView) -> np.ndarray:
    """Where the ball is from the root and from each end effector, in detail when it is near."""
    places = np.hstack(
        [scene.root_pos[:, None], scene.body_positions[:, scene.character.end_indices]]
    )
    offsets = scene.command(Dribble).ball_now[:, None, :2] - places[..., :2]
    return scene.to_heading_frame(magnified(offsets))


def dribble_course(scene: SceneView) -> np.ndarray:
    """The way round the ball to its far side from the target, as the character sees it."""
    return scene.to_heading_frame(scene.command(Dribble).course())


def ball_velocity(scene: SceneView) -> np.ndarray:
    """The ball's velocity, as the character sees it."""
    return scene.to_heading_frame(scene.command(Dribble).ball.qvel[:, :3])


def dribble_goal(scene: SceneView) -> np.ndarray:
    """The direction from the ball to the target, as the character sees it, and the distance."""
    return scene.command(Dribble).goal()


@unit_range
def ball_chase(scene: SceneView) -> np.ndarray:
    """Pays for moving towards the ball at the speed that is asked for."""
    task = scene.command(Dribble)
    shortfall = task.config.tar_speed - speed_along(task.to_ball()[0], scene.velocity)
    return task.until_delivered(np.exp(-1.5 * np.maximum(shortfall, 0) ** 2))


@unit_range
def ball_distance(scene: SceneView) -> np.ndarray:
    """Pays for being near the ball."""
    task = scene.command(Dribble)
    return task.until_delivered(np.exp(-0.5 * task.to_ball()[1] ** 2))


@unit_range
def ball_pace(scene: SceneView) -> np.ndarray:
    """Pays for the ball's rolling towards the target at the speed that is asked for."""
    task = scene.command(Dribble)
    velocity = (task.ball_now - task.ball_before) / scene.dt
    speed = speed_along(bearing(task.ball_before, task.target)[0], velocity)
    return task.until_delivered(np.exp(-(np.maximum(task.config.tar_speed - speed, 0) ** 2)))


@unit_range
def ball_delivery(scene: SceneView) -> np.ndarray:
    """Pays for the ball's being near the target."""
    task = scene.command(Dribble)
    return task.until_delivered(np.exp(-0.5 * task.gap()))


@unit_range
def on_course(scene: SceneView, speed: Positive = 1.5) -> np.ndarray:
    """Pays for following `dribble_course` at `Speed`, which leads to a kick at the target."""
    task = scene.command(Dribble)
    error = rotations.length(scene.velocity[:, :2] - speed * task.course())
    return task.until_delivered(np.maximum(1 - error / (2 * speed), 0))


def ball_lost(scene: SceneView) -> np.ndarray:
    """The ball is twice as far from the target, or from the character, as it is ever placed."""
    task = scene.command(Dribble)
    astray = bearing(task.ball_now, task.target)[1] > 2 * task.config.max_target_dist
    return astray | (bearing(task.ball_now, scene.root_pos)[1] > 2 * task.config.max_tar_obj_dist)


def delivered(scene: SceneView) -> np.ndarray:
    """The ball is at the target."""
    task = scene.command(Dribble)
    return bearing(task.ball_now, task.target)[1] < task.config.target_succ_dist
