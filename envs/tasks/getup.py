"""`heading_amp_getup`: the heading task, with time allowed to get up after a fall."""

from typing import TYPE_CHECKING

import numpy as np

from handspring.envs.protocols import FIXED, Scaling
from handspring.envs.tasks.geometry import unit_vectors
from handspring.envs.tasks.heading import Heading
from handspring.motion.errors import InputError

if TYPE_CHECKING:
    from handspring.envs.scene import CharacterScene

# Evaluation shoves each character hard, once, so that there are falls to rise from.
_SHOVE_SECONDS, _SHOVE_SPEED = 5.0, 2.5
_RISEN_HEAD_SHARE = 0.9


class HeadingGetup(Heading):
    goal_size = 4

    def __init__(self, scene: "CharacterScene") -> None:
        super().__init__(scene)
        clips, count = self.config.getup_motion_ids, len(scene.library.clips)
        if not clips or not all(0 <= clip < count for clip in clips):
            raise InputError(
                f"--getup_motion_ids: list the get-up clips of the dataset, from 0 to {count - 1}."
            )
        self._window = float(scene.library.durations[clips].max())
        self._head = int(scene.character.find_bodies([self.config.head_id], "head_id")[0])
        self.time_left = np.zeros(scene.num_envs)
        """Of the window in which lying on the floor is no failure."""
        self.first_fall = np.full(scene.num_envs, np.nan)
        """In evaluation: NaN before the first fall, then 0, and 1 on rising within the window."""
        self._falls = np.zeros(scene.num_envs, dtype=int)

    def reset(self, ids: np.ndarray) -> None:
        super().reset(ids)
        scene = self.scene
        getting_up = np.isin(scene.start_clip[ids], self.config.getup_motion_ids)
        self.time_left[ids] = getting_up * (self._window - scene.start_time[ids])
        self.first_fall[ids], self._falls[ids] = np.nan, 0

    def restart_in_place(self, failed: np.ndarray) -> np.ndarray:
        chance = 0 if self.scene.testing else self.config.recover_episode_prob
        staying = failed[self.scene.np_random.random(len(failed)) < chance]
        self.time_left[staying] = self._window
        return staying

    def update(self) -> None:
        super().update()
        was_rising = self.time_left > 0
        self.time_left = np.maximum(self.time_left - self.scene.dt, 0)
        if self.scene.testing:
            self._judge_falls(was_rising & (self.time_left == 0))

    def _judge_falls(self, window_closed: np.ndarray) -> None:
        scene = self.scene
        head_is_up = self._head_height() > _RISEN_HEAD_SHARE * self.config.getup_height_head
        self.first_fall[window_closed & (self._falls == 1) & head_is_up & ~scene.fallen] = 1
        fell = scene.fallen & (self.time_left == 0)
        self.time_left[fell] = self._window
        self._falls += fell
        self.first_fall[fell & (self._falls == 1)] = 0
        due = np.flatnonzero(scene.steps == round(_SHOVE_SECONDS / scene.dt))
        if len(due):
            directions = unit_vectors(scene.np_random.uniform(-np.pi, np.pi, len(due)))
            scene.sim.shove(due, np.c_[_SHOVE_SPEED * directions, np.zeros(len(due))])

    def _head_height(self) -> np.ndarray:
        return self.scene.sim.body_pos[:, self._head, 2]

    def reward(self) -> np.ndarray:
        root = np.clip(self.scene.root_pos[:, 2] / self.config.getup_height_root, 0, 1)
        head = np.clip(self._head_height() / self.config.getup_height_head, 0, 1)
        return np.where(self.time_left > 0, 0.2 * root + 0.8 * head, super().reward())

    def failed(self) -> np.ndarray:
        return self.scene.fallen & (self.time_left == 0)

    def goal(self) -> np.ndarray:
        return np.c_[super().goal(), self.time_left / self._window]

    def scaling(self) -> Scaling:
        phase = Scaling(np.array([0.5]), np.array([0.5]), np.array([FIXED]))
        return Scaling.join(Scaling.unit(3), phase)

    def metrics(self) -> dict[str, np.ndarray]:
        # Falls do not end these episodes, so survival would say nothing.
        standing = ~self.scene.fallen & (self.time_left == 0)
        return {"success_rate": self.first_fall.copy(), "survival": standing.astype(float)}
