"""Goes when its callers import `named` and call `loading.import_clip`."""

from pathlib import Path
from typing import Any

from handspring.motion import formats
from handspring.motion.datasets.named import BUILTIN, named_clip  # noqa: F401


def is_robot_clip(path: Path) -> bool:
    return not formats.is_capture(path)


def read_clip(path: Path, character: Any, take: Any, fps: float | None) -> Any:
    return formats.read_clip(path, character, fps)
