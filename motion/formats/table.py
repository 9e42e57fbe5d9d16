"""Text files that hold one row of numbers for each frame."""

import re
from pathlib import Path

import numpy as np

from handspring.base.errors import InputError
from handspring.base.files import read_text
from handspring.motion.formats.deepmimic import MAX_FRAMES
from handspring.motion.formats.text import MAX_BYTES, line_error, number_fault

_WORD = re.compile(r"[^,;\s\"]+")
_COMMENT = re.compile(r"#(\s.*|$)")  # but not a spreadsheet's #DIV/0!
_ROW = re.compile(r'^[ \t"]*[-+]?\.?\d[-+.,;\deE \t"]{100}', re.MULTILINE)


def read_table(path: Path) -> np.ndarray:
    """[rows, columns], split at commas, semicolons or spaces. Headings and comments are skipped."""
    rows: list[list[float]] = []
    for number, line in enumerate(read_text(path, MAX_BYTES).split("\n"), start=1):
        line = _COMMENT.sub("", line)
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


def is_wide_table(path: Path) -> bool:
    """Which tells keypoints from a clip in JSON, when both are called .txt."""
    try:
        start = read_text(path, MAX_BYTES)[:4096]
    except InputError:
        return False
    return "{" not in start and bool(_ROW.search(start))
