"""Text files that hold one row of numbers for each frame."""

import re
from pathlib import Path

import numpy as np

from handspring.motion.clip_file import MAX_FRAMES
from handspring.motion.errors import InputError
from handspring.motion.files import read_text
from handspring.motion.readers.text import MAX_BYTES, line_error, number_fault

_WORD = re.compile(r"[^,;\s\"]+")
_NUMBER_FIRST = re.compile(r"[\s\"]*[-+]?\.?\d")


def read_table(path: Path) -> np.ndarray:
    """[rows, columns], split at commas, semicolons or spaces. Headings and comments are skipped."""
    rows: list[list[float]] = []
    for number, line in enumerate(read_text(path, MAX_BYTES).split("\n"), start=1):
        line = line.partition("#")[0]
        # Where semicolons part the columns, a comma is a decimal point.
        words = _WORD.findall(line.replace(",", ".") if ";" in line else line)
        if not words or (not rows and all(number_fault([word]) for word in words)):
            continue
        if fault := number_fault(words):
            raise line_error(str(path), number, fault)
        if rows and len(words) != len(rows[0]):
            problem = f"has {len(words)} numbers, and the first row {len(rows[0])}. Mend the row"
            raise line_error(str(path), number, problem)
        if len(rows) == MAX_FRAMES:
            raise InputError(f"{path}: more frames than the limit of {MAX_FRAMES:,}. Split it.")
        rows.append([float(word) for word in words])
    if not rows:
        raise InputError(f"{path}: holds no row of numbers. Export the motion again.")
    return np.array(rows)


def starts_with_number(path: Path) -> bool:
    """Which tells a table from a clip in JSON, when both are called .txt."""
    try:
        lines = (line for line in read_text(path, MAX_BYTES)[:4096].split("\n") if line.strip())
    except InputError:
        return False
    return bool(_NUMBER_FIRST.match(next((n for n in lines if n.lstrip()[0] != "#"), "")))
