"""The keys for frame skip, frame stacking and delayed reward, which every environment takes."""

from pydantic import BaseModel, ConfigDict, Field


class FrameOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    frame_skip: int = Field(1, ge=1, le=1000)
    """Repeat each action this many times. `--env` sums the rewards; a scene pays only the last."""
    frame_stack: int = Field(1, ge=1, le=64)
    """Observe this many of the latest frames."""
    reward_delay: int = Field(1, ge=1, le=100_000)
    """Hold rewards back, and pay their sum after this many actions or at the episode's end."""
