"""Where downloaded and imported clips are kept between runs."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """`HANDSPRING_CACHE`, or else the system's usual place. It may not exist yet."""
    import pooch  # slow to import, and most commands need no cache

    return Path(os.environ.get("HANDSPRING_CACHE") or pooch.os_cache("handspring")).expanduser()
