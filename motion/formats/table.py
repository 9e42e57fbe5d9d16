"""Text files that hold one row of numbers for each frame."""

import csv
import re
from pathlib import Path

import numpy as np

from handspring.base.errors import InputError
from handspring.base.files import read_text
from handspring.motion.formats.deepmimic import MAX_FRAMES
from handspring.motion.formats.text import MAX_BYTES, line_error, number_fault

# A comment (but not a spreadsheet's #DIV/0!), a comma that ends a line, or a tab after a comma.
_SKIPPED = re.compile(r"#(?:[ \t].*)?$|,$|(?<=,)\t", re.MULTILINE)


def read_table(path: Path) -> np.ndarray:
    """[rows, columns]. Headings and comments are skipped."""
    text = _SKIPPED.sub("", read_text(path, MAX_BYTES)).rstrip()
    sniffer, rows = csv.Sniffer(), list[list[float]]()
    sniffer.preferred = list("\t;, ")  # beside the first two, a comma is a decimal point
    try:
        dialect = sniffer.sniff(text[-500:].rpartition("\n")[2], "\t;, ")
        reader = csv.reader(text.split("\n"), dialect, skipinitialspace=True)
        for cells in reader:
            words = [cell.replace(",", ".") for cell in cells if cell.strip()]
            if not words or (not rows and all(number_fault([word]) for word in words)):
                continue
            if rows and len(words) != len(rows[0]):
                problem = f"has {len(words)} numbers, and the first row {len(rows[0])}. Mend it"
                raise line_error(str(path), reader.line_num, problem)
            if fault := number_fault(words):
                raise line_error(str(path), reader.line_num, fault)
            if len(rows) == MAX_FRAMES:
                raise InputError(f"{path}: more frames than the limit of {MAX_FRAMES:,}. Split it.")
            rows.append([float(word) for word in words])
    except csv.Error:
        rows = []
    if not rows:
        raise InputError(f"{path}: is not a table of numbers. Export the motion again, as CSV.")
    return np.array(rows)
