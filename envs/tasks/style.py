"""`imitate_amp`: no clock, and no reward but the discriminator's."""

from functools import cached_property

import numpy as np

from handspring.envs.tasks.task import Task
from handspring.motion.metrics import PoseSet

_MAX_POSES, _POSES_PER_SECOND = 512, 30


class Style(Task):
    follows_clip = True

    @cached_property
    def _poses(self) -> PoseSet:
        library = self.scene.library
        ends = np.cumsum(library.durations)
        count = min(int(ends[-1] * _POSES_PER_SECOND) + 1, _MAX_POSES)
        times = np.linspace(0, ends[-1], count, endpoint=False)
        clips = np.searchsorted(ends, times, side="right")
        times -= (ends - library.durations)[clips]
        return PoseSet(library.states(clips, times).offsets)

    def reward(self) -> np.ndarray:
        return np.zeros(self.scene.num_envs)

    def failed(self) -> np.ndarray:
        scene, limit = self.scene, self.config.pose_fail_dist
        if not limit or scene.testing:
            return scene.fallen
        return scene.fallen | (self._poses.distance(scene.sim.state.offsets) > limit)
