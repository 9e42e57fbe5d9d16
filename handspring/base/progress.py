"""A progress bar for work that keeps the user waiting."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

from handspring.base.errors import log, printable

_SECONDS_BEFORE_SHOWING, _SECONDS_BETWEEN_LINES = 1.5, 5.0


def progress(
    items: Iterable[Any] | None,
    title: str,
    total: int | None = None,
    unit: str = "frame",
    leave: bool = True,
) -> Any:
    """A `tqdm` bar over `items`. Quick work shows none, and neither does a quiet logger.

    Args:
        leave: Whether the finished bar stays on the screen. One part of a longer job should not.
    """
    from tqdm import tqdm  # slow to import, and most commands never wait

    return tqdm(
        items,
        printable(title),
        total,
        leave,
        unit=unit,
        position=0,  # a bar within another takes over its line, so a log gets no cursor codes
        delay=_SECONDS_BEFORE_SHOWING,
        mininterval=0.1 if sys.stderr.isatty() else _SECONDS_BETWEEN_LINES,
        disable=not log.isEnabledFor(logging.INFO),
    )
