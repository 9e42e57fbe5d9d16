"""`heading_amp_getup`: the heading task, with time allowed to get up after a fall."""

import numpy as np

from handspring.base.errors import InputError
from handspring.envs.scene.episodes import getup_clips
from handspring.envs.scene.view import SceneView
from handspring.envs.tasks.configs import GetupConfig
from handspring.envs.terms.body import root_height
from handspring.envs.terms.general import push
from handspring.envs.terms.goals.heading import heading
from handspring.envs.terms.term import Command, unit_range
from handspring.motion import rotations

# Evaluation shoves each character hard, once, so that there are falls to rise from.
_SHOVE_SECONDS, _SHOVE_SPEED = 5.0, 2.5
_RISEN_HEAD_SHARE = 0.9


class Getup(Command):
    """A window of time in which lying on the floor is no failure."""

    saved = ("time_left", "first_fall", "falls")

    def __init__(self, scene: SceneView, config: GetupConfig) -> None:
        super().__init__(scene)
        self.config, self._clips = config, getup_clips(scene.config, scene.library)
        count = len(scene.library.clips)
        if not self._clips or not all(0 <= clip < count for clip in self._clips):
            raise InputError(
                f"--getup_motion_ids: list the get-up clips of the dataset, from 0 to {count - 1}."
            )
        self.window = float(scene.library.durations[self._clips].max())
        self._head = int(scene.character.find_bodies([config.head_id], "head_id")[0])
        self.time_left = np.zeros(scene.num_envs)
        self.first_fall = np.full(scene.num_envs, np.nan)
        """In evaluation: NaN before the first fall, then 0, and 1 on rising within the window."""
        self.falls = np.zeros(scene.num_envs, dtype=int)

    def reset(self, ids: np.ndarray) -> None:
        getting_up = np.isin(self.scene.start_clip[ids], self._clips)
        self.time_left[ids] = getting_up * (self.window - self.scene.start_time[ids])
        self.first_fall[ids], self.falls[ids] = np.nan, 0

    def restart_in_place(self, failed: np.ndarray) -> np.ndarray:
        chance = 0 if self.scene.testing else self.config.recover_episode_prob
        staying = failed[self.scene.np_random.random(len(failed)) < chance]
        self.time_left[staying] = self.window
        return staying

    def mirror(self, plain: np.ndarray, images: np.ndarray) -> None:
        self.time_left[images] = self.time_left[plain]

    def update(self) -> None:
        was_rising = self.time_left > 0
        self.time_left = np.maximum(self.time_left - self.scene.dt, 0)
        if self.scene.testing:
            self._judge_falls(was_rising & (self.time_left == 0))

    def _judge_falls(self, window_closed: np.ndarray) -> None:
        scene = self.scene
        head_is_up = self.head_height() > _RISEN_HEAD_SHARE * self.config.getup_height_head
        self.first_fall[window_closed & (self.falls == 1) & head_is_up & ~scene.fallen] = 1
        fell = scene.fallen & (self.time_left == 0)
        self.time_left[fell] = self.window
        self.falls += fell
        self.first_fall[fell & (self.falls == 1)] = 0
        if len(due := np.flatnonzero(scene.steps == round(_SHOVE_SECONDS / scene.dt))):
            push(scene, due, _SHOVE_SPEED)

    def head_height(self) -> np.ndarray:
        return self.scene.body_positions[:, self._head, 2] - self.scene.root_level

    def metrics(self) -> dict[str, np.ndarray]:
        # Falls do not end these episodes, so survival would say nothing.
        standing = ~self.scene.fallen & (self.time_left == 0)
        return {"success_rate": self.first_fall.copy(), "survival": standing.astype(float)}


def getup_time(scene: SceneView) -> np.ndarray:
    """The share of the time for getting up that is left."""
    getup = scene.command(Getup)
    return getup.time_left / getup.window


@unit_range
def rise_or_heading(scene: SceneView) -> np.ndarray:
    """Pays for the heights of the root and the head while getting up, and else as `heading`."""
    getup = scene.command(Getup)
    root = np.clip(root_height(scene) / getup.config.getup_height_root, 0, 1)
    head = np.clip(getup.head_height() / getup.config.getup_height_head, 0, 1)
    return np.where(getup.time_left > 0, 0.2 * root + 0.8 * head, heading(scene))


@unit_range
def steady_rise(scene: SceneView) -> np.ndarray:
    """While getting up, pays for standing still with the head high. At other times it is 1."""
    getup = scene.command(Getup)
    head = np.clip(getup.head_height() / getup.config.getup_height_head, 0, 1)
    calm = np.exp(-0.7 * rotations.length(scene.velocity))
    return np.where(
        getup.time_left > 0, calm * (0.25 + 0.75 * head**2) * np.where(scene.fallen, 0.7, 1), 1
    )


def fall_when_up(scene: SceneView) -> np.ndarray:
    """A fall, except while the character is getting up."""
    return scene.fallen & (scene.command(Getup).time_left == 0)
