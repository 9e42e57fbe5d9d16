"""Frame skip, frame stacking and delayed reward: their keys, and a scene's part in them."""

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from handspring.envs.protocols import Scaling


class FrameOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    frame_skip: int = Field(1, ge=1, le=1000)
    """Repeat each action this many times. `--env` sums the rewards; a scene pays only the last."""
    frame_stack: int = Field(1, ge=1, le=64)
    """Observe this many of the latest frames."""
    reward_delay: int = Field(1, ge=1, le=100_000)
    """Hold rewards back, and pay their sum after this many actions or at the episode's end."""


class FrameHistory:
    """The frames that a batch has seen, and the rewards that it is owed.

    `steps` [N] is always the number taken so far in each episode.
    """

    def __init__(self, options: FrameOptions, count: int, size: int) -> None:
        self._size, self._delay = size, options.reward_delay
        self._earlier = options.frame_stack - 1
        self.frames = np.zeros((count, options.frame_stack if self._earlier else 0, size), "f")
        self.owed = np.zeros(count)

    def layout(self) -> dict[str, int]:
        return {"earlier_frames": self._earlier * self._size} if self._earlier else {}

    def scaling(self, newest: Scaling) -> Scaling:
        """From that of one frame and any goal."""
        frame = Scaling(*(part[: self._size] for part in newest))
        return Scaling.join(*[frame] * self._earlier, newest)

    def advance(self) -> None:
        self.frames[:, :-1] = self.frames[:, 1:]

    def stacked(self, newest: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Oldest first. An episode starts with copies of its first frame."""
        if not self._earlier:
            return newest
        self.frames[:, -1] = newest
        self.frames[steps == 0] = newest[steps == 0, None]
        return self.frames.reshape(len(newest), -1).copy()

    def paid(self, rewards: np.ndarray, steps: np.ndarray, ended: np.ndarray) -> np.ndarray:
        accrued = rewards + self.owed * (steps > 1)
        due = ended | (steps % self._delay == 0)
        self.owed = accrued * ~due
        return accrued * due
