"""`imitate_amp`: no clock, and no reward but the discriminator's."""

import numpy as np

from handspring.envs.scene.config import Positive
from handspring.envs.scene.view import SceneView
from handspring.envs.terms.term import Term
from handspring.motion.measures.metrics import PoseSet

_MAX_POSES, _POSES_PER_SECOND = 512, 30


class OffStyle(Term):
    """The pose is over `Distance` metres from every pose of the clips, however it is turned."""

    def __init__(self, scene: SceneView, distance: Positive) -> None:
        super().__init__(scene)
        library = scene.library
        ends = np.cumsum(library.durations)
        count = min(int(ends[-1] * _POSES_PER_SECOND) + 1, _MAX_POSES)
        times = np.linspace(0, ends[-1], count, endpoint=False)
        clips = np.searchsorted(ends, times, side="right")
        times -= (ends - library.durations)[clips]
        self._poses, self._limit = PoseSet(library.states(clips, times).offsets), distance

    def __call__(self, *ids: np.ndarray) -> np.ndarray:
        return self._poses.distance(self.scene.state.offsets) > self._limit
