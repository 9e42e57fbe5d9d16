"""`strike_amp`: walk to a floating target, hit it hard, and stay up."""

import numpy as np

from handspring.base.errors import InputError
from handspring.envs.scene.view import SceneView
from handspring.envs.tasks.configs import StrikeConfig
from handspring.envs.terms.geometry import (
    bearing,
    draw_around,
    magnified,
    speed_along,
    unit_vectors,
)
from handspring.envs.terms.goals.target import Destination
from handspring.envs.terms.term import Marker, unit_range
from handspring.motion import rotations

_ARM_REACH = 0.8  # metres from the root


class Strike(Destination):
    """A floating target to hit."""

    saved = ("target", "hit", "since_hit")

    def __init__(self, scene: SceneView, config: StrikeConfig) -> None:
        super().__init__(scene, config)
        if not config.strike_bodies:
            raise InputError("--strike_bodies: name the body that strikes, such as right_wrist.")
        find = scene.character.find_bodies
        self.strikers = find(config.strike_bodies, "strike_bodies")
        self.forbidden = find(config.fail_tar_contact_bodies, "fail_tar_contact_bodies")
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
        self.target[ids, 2] += self.scene.ground_level(self.target[ids])
        self.hit[ids] = rng.random(count) < (0 if self.scene.testing else config.init_hit_prob)
        self.since_hit[ids] = self.hit[ids] * rng.uniform(0, config.target_hit_reset_time, count)

    def update(self) -> None:
        self.since_hit += self.hit * self.scene.dt
        fast = (self.strike_speeds() >= self.config.hit_tar_speed) | (not self.config.hit_tar_speed)
        self.hit |= ((self.gaps(self.strikers) < self.config.target_radius) & fast).any(axis=1)

    def markers(self, index: int) -> list[Marker]:
        color = (0.2, 0.8, 0.3) if self.hit[index] else (0.9, 0.2, 0.2)
        label = "The target, once struck" if self.hit[index] else "The target"
        return [Marker(self.target[index].copy(), self.config.target_radius, color, label=label)]

    def metrics(self) -> dict[str, np.ndarray]:
        return {
            "success_rate": self.hit.astype(float),
            "hit_and_survived": struck(self.scene) * 1.0,
        }

    def gaps(self, bodies: np.ndarray) -> np.ndarray:
        return rotations.length(self.scene.body_positions[:, bodies] - self.target[:, None])

    def strike_speeds(self) -> np.ndarray:
        direction = bearing(self.scene.root_pos, self.target)[0]
        return speed_along(direction[:, None], self.scene.body_velocities[:, self.strikers])


def strike_goal(scene: SceneView) -> np.ndarray:
    """The target's position as the character sees it, and how much of a hit's wait is over."""
    task = scene.command(Strike)
    offset = scene.to_heading_frame(task.target - np.c_[scene.root_pos[:, :2], scene.root_level])
    return np.c_[offset, np.minimum(task.since_hit / task.config.target_hit_reset_time, 1)]


def strike_reach(scene: SceneView) -> np.ndarray:
    """Where the target is from each striking body, in detail when it is near, and 1 after a hit."""
    task = scene.command(Strike)
    offsets = magnified(task.target[:, None] - scene.body_positions[:, task.strikers])
    return np.c_[scene.to_heading_frame(offsets).reshape(scene.num_envs, -1), task.hit]


@unit_range
def strike_approach(scene: SceneView) -> np.ndarray:
    """Pays up to 0.4 for walking at the target, as much for reaching it, and 1 after a hit."""
    task = scene.command(Strike)
    direction, distance = bearing(scene.root_pos, task.target)
    pace = np.clip(speed_along(direction, scene.velocity) / task.config.tar_speed, -1, 1)
    walking = np.where(distance < _ARM_REACH, 1, (1 + pace) / 2)
    reaching = np.exp(-3 * task.gaps(task.strikers).min(axis=1))
    return np.where(task.hit, 1.0, 0.4 * (walking + reaching))


@unit_range
def strike(scene: SceneView) -> np.ndarray:
    """Pays up to 0.3 for approaching, up to 0.6 for reaching out fast, and 1 after a hit."""
    task = scene.command(Strike)
    config, distance = task.config, task.distance()
    excess = np.maximum(distance - config.tar_near_dist, 0)
    far = 0.7 * np.exp(-config.pos_reward_scale * excess**2) + 0.3 * task.pace()
    reach = np.exp(-config.tar_reward_scale * task.gaps(task.strikers) ** 2)
    force = np.clip(task.strike_speeds() / max(config.hit_tar_speed, 1e-9), 0, 1) ** 2
    near = np.max(0.2 * reach + 0.8 * force, axis=1)
    approach = np.where(distance < config.tar_near_dist, 0.3 + 0.3 * near, 0.3 * far)
    return np.where(task.hit, 1.0, approach)


def bumped(scene: SceneView) -> np.ndarray:
    """One of `--fail_tar_contact_bodies` touches the target."""
    task = scene.command(Strike)
    return (task.gaps(task.forbidden) < task.config.target_radius).any(axis=1)


def struck(scene: SceneView) -> np.ndarray:
    """The character has hit the target, and has stayed up for long enough since."""
    task = scene.command(Strike)
    return task.since_hit >= task.config.target_hit_reset_time
