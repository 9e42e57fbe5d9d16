"""The keys that shape a Gymnasium environment."""

from pydantic import BaseModel, Field

from handspring.envs.frames import FrameOptions


class GymOptions(FrameOptions, BaseModel):
    """For `--env`; scenes take the first three too. A checkpoint remembers them."""

    env_kwargs: list[str] = []
    """Arguments for the environment, as `name=value`. A value is JSON or a bare word."""
    horizon: int | None = Field(None, ge=1, le=100_000)
    """Replaces the time limit. It counts the environment's own steps, before any frame skip."""

    @property
    def wraps(self) -> bool:
        return max(self.frame_skip, self.frame_stack, self.reward_delay) > 1
