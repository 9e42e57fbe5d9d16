"""The keys that shape a Gymnasium environment."""

from pydantic import BaseModel, ConfigDict, Field


class GymOptions(BaseModel):
    """For `--env`. A checkpoint remembers them."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    env_kwargs: list[str] = []
    """Arguments for the environment, as `name=value`. A value is JSON or a bare word."""
    horizon: int | None = Field(None, ge=1, le=100_000)
    """Replaces the time limit. It counts the environment's own steps, before any frame skip."""
    frame_skip: int = Field(1, ge=1, le=1000)
    """Repeat each action this many times, and sum the rewards."""
    frame_stack: int = Field(1, ge=1, le=64)
    """Observe this many of the latest frames."""
    reward_delay: int = Field(1, ge=1, le=100_000)
    """Hold rewards back, and pay their sum after this many actions or at the episode's end."""

    @property
    def wraps(self) -> bool:
        return max(self.frame_skip, self.frame_stack, self.reward_delay) > 1
