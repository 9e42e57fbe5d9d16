"""Goes when `motion import` calls `loading.import_clip`."""

from pathlib import Path as single_member  # noqa: F401
