"""What the readers of text formats share."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from handspring.base.errors import InputError
from handspring.base.progress import progress

MAX_BYTES = 128 * 2**20
MAX_MAGNITUDE = 1e9


def reading(parts: Iterable[Any], source: str, total: int, unit: str) -> Any:
    return progress(parts, f"Reading {Path(source).name}", total, unit, leave=False)


def line_error(source: str, line: int, problem: str) -> InputError:
    return InputError(f"{source}, line {line}: {problem}" + "." * (problem[-1] not in ".?"))


def number_fault(words: Sequence[str]) -> str:
    """What is wrong with the first word that is not a usable number; empty if all are."""
    for word in words:
        try:
            if abs(float(word)) < MAX_MAGNITUDE:
                continue
        except ValueError:
            pass
        fix = "Write decimal points, and spaces between numbers" if "," in word else "Mend it"
        return f"expected a finite number under {MAX_MAGNITUDE:.0e}, found {quote(word)}. {fix}"
    return ""


def quote(word: str) -> str:
    return repr(word[:30]) if word else "the end of the file"
