"""What a user may ask of an import. Imports nothing heavy, so that --help can read it."""

from dataclasses import dataclass
from pathlib import Path

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "inch": 0.0254}
UP_AXES = ("x", "y", "z", "-x", "-y", "-z")
REST_POSES = ("offsets", "first_frame", "motion")
FIRST_FRAMES = ("keep", "drop")


@dataclass(frozen=True)
class ImportOptions:
    """The flags of `handspring motion import`. A value that is None is detected from the file."""

    take: str | None = None
    """The name or the number of one of the file's animations."""
    start: float = 0.0
    end: float | None = None
    mirror: bool = False
    loop: bool = False
    fps: float = 60.0
    bone_map: Path | None = None
    units: str | None = None
    """If given, the performer's true stride is kept, and not fitted to the character's legs."""
    up_axis: str | None = None
    rest_pose: str | None = None
    """Where to learn what standing upright looks like."""
    first_frame: str | None = None
    source_fps: float | None = None
    motion_fps: float | None = None
    """The frame rate of a file that does not state one. `source_fps` overrides any file's."""
    limb_map: Path | None = None
    facing: float | None = None
    """Degrees to the left of +X that the clip starts out facing."""
    skeleton: str | None = None
    """The name or the number of one of the file's skeletons."""
