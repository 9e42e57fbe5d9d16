"""How problems with a user's input are reported."""

import difflib
import logging
import re
from collections.abc import Iterable

# Control codes but the line break, marks that reorder text, and a file name's undecodable bytes.
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """`text` with escape codes spelled out, so that a file's name cannot command the terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def _escape(record: logging.LogRecord) -> bool:
    record.msg, record.args = printable(record.getMessage()), None
    return True


log = logging.getLogger("handspring")
log.addFilter(_escape)


class InputError(ValueError):
    """Bad input. The message names the file, the key or line, and the fix."""

    def __str__(self) -> str:
        return printable(super().__str__())


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest spelling, or else the choices."""
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower()[:100], by_lower, n=1)
    if nearest:
        return f"Did you mean {by_lower[nearest[0]]}?"
    if len(by_lower) > 24:
        return "See docs/configuration.md for the choices."
    return f"Choose from: {', '.join(by_lower.values())}."
