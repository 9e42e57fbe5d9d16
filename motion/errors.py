"""How problems with a user's input are reported."""

import difflib
import logging
from collections.abc import Iterable

log = logging.getLogger("handspring")


class InputError(ValueError):
    """Bad input. The message names the file, the key or line, and the fix."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest spelling, or else the choices."""
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower()[:100], by_lower, n=1)
    if nearest:
        return f"Did you mean {by_lower[nearest[0]]}?"
    if len(by_lower) > 24:
        return "See docs/configuration.md for the choices."
    return f"Choose from: {', '.join(by_lower.values())}."
