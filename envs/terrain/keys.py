"""The keys that choose a scene's ground."""

from pathlib import PurePath

from pydantic import BaseModel, Field, field_validator

from handspring.base.errors import suggest

FEATURES = ("slopes", "stairs", "rough", "gaps")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
FLAT = "flat"


class TerrainKeys(BaseModel):
    """Every character scene can have [uneven ground](tasks.md#terrain)."""

    terrain: list[str] = Field([FLAT], min_length=1, max_length=16)
    """The ground. Give `flat`, or any of `slopes`, `stairs`, `rough` and `gaps` for a course that
    runs along +X, or the name of an image in which brighter is higher."""
    terrain_seed: int = Field(0, ge=0, lt=2**63)
    """Another seed gives another course. Evaluation never gets a course that training does."""
    terrain_slope: float = Field(15, gt=0, le=45)
    """The angle of a course's slopes, in degrees."""
    terrain_step: float = Field(0.15, gt=0, le=0.5)
    """The height of each of a course's steps, in metres."""
    terrain_gap: float = Field(0.3, gt=0, le=2)
    """The length of a course's longest gaps, in metres."""
    terrain_width: float = Field(20, ge=4, le=1000)
    """The width of the course, or of the image, in metres."""
    terrain_height: float = Field(1, gt=0, le=200)
    """How far the image's brightest point is above its darkest, in metres."""

    @field_validator("terrain")
    @classmethod
    def _check_names(cls, names: list[str]) -> list[str]:
        if len(names) == 1 and _is_image(names[0]):
            return names
        for name in names:
            if _is_image(name):
                raise ValueError("an image is the whole terrain, so name nothing beside it")
            if name.lower() not in (FLAT, *FEATURES):
                hint = suggest(name, (FLAT, *FEATURES))
                raise ValueError(f"{name[:60]} is no kind of ground, and no image. {hint}")
        return [name.lower() for name in names]

    @property
    def terrain_image(self) -> str | None:
        return self.terrain[0] if _is_image(self.terrain[0]) else None

    @property
    def has_terrain(self) -> bool:
        return set(self.terrain) != {FLAT}


def _is_image(name: str) -> bool:
    return PurePath(name).suffix.lower() in IMAGE_SUFFIXES
