"""The keys that shape a Gymnasium environment."""

from pydantic import BaseModel, Field

from handspring.envs.frames import FrameOptions


class GymOptions(FrameOptions, BaseModel):
    """These keys reshape the environment that `--env` names, and a checkpoint remembers them.

    Character scenes take the first three too.
    """

    env_kwargs: list[str] = []
    """Arguments to make the environment with, each written as `name=value`. A value is read as
    JSON if it can be, and otherwise as text."""
    horizon: int | None = Field(None, ge=1, le=100_000)
    """The most steps that an episode may last, in place of the environment's own time limit. Steps
    that a frame skip repeats count separately."""

    @property
    def wraps(self) -> bool:
        return max(self.frame_skip, self.frame_stack, self.reward_delay) > 1
