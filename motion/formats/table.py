"""Text files that hold rows of numbers, perhaps under headings."""

import csv
import re
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from handspring.base.errors import InputError
from handspring.base.files import read_text
from handspring.motion.formats import NotMotion
from handspring.motion.formats.deepmimic import MAX_FRAMES
from handspring.motion.formats.text import MAX_BYTES, MAX_MAGNITUDE, line_error, number_fault, quote

MAX_COLUMNS, MAX_LINE, MAX_CELLS = 1000, 50_000, 32_000_000
_MAX_TITLE_ROWS = 100
_DELIMITERS = "\t;, "  # beside either of the first two, a comma is a decimal point
_COMMENT = re.compile(r"#(?:[ \t].*)?$|^```.*")  # or a code fence; but not a spreadsheet's #DIV/0!
_LAST_ROW = re.compile(r'.*^([ \t,;"]*+[-+]?\.?\d[^\n#]*)', re.MULTILINE | re.DOTALL)
_UNIT = re.compile(r"(.*?) *[(\[] *(.*?) *[)\]]")
_MEASURES = [
    {"s": 1, "sec": 1, "seconds": 1, "ms": 1e-3},
    {"m": 1, "cm": 0.01, "mm": 1e-3},
    {"m/s": 1, "mps": 1, "km/h": 1 / 3.6, "kmh": 1 / 3.6, "kph": 1 / 3.6, "mph": 0.44704},
    {"rad": 1, "radians": 1} | dict.fromkeys(["deg", "degrees", "°"], np.pi / 180),
]
_UNITS = {unit for measure in _MEASURES for unit in measure}


@dataclass
class Table:
    source: str
    names: list[str]
    """Each column's heading as `plain_name` spells it, less its unit. Empty if there are none."""
    units: list[str]
    values: np.ndarray
    """[rows, columns], with NaN where a cell is empty or holds no number."""
    lines: list[int]
    faults: dict[int, tuple[int, str]]
    """By column, the line and the fault of the first cell that holds something else."""

    def column(self, index: int, unit: str = "", blank: float | None = None) -> np.ndarray:
        """Its numbers in `unit`. An empty cell is refused, unless it stands for `blank`."""
        if index in self.faults:
            raise line_error(self.source, *self.faults[index])
        values, stated = self.values[:, index], self.units[index] if self.names else ""
        title = self.names[index] if self.names else f"column {index + 1}"
        if blank is None and (empty := np.isnan(values)).any():
            raise self.error(int(empty.argmax()), f"has no number for {title}. Fill it in")
        if stated and unit:
            measure = next(measure for measure in _MEASURES if unit in measure)
            if stated not in measure:
                raise InputError(
                    f"{self.source}: {title} cannot be in {quote(stated)}. Give it in one of "
                    f"{', '.join(measure)}."
                )
            values = values * (measure[stated] / measure[unit])
        return values if blank is None else np.where(np.isnan(values), blank, values)

    def is_remark(self, index: int) -> bool:
        """Whether a column holds only text, or only numbers the rows."""
        values = self.values[:, index]
        return bool(np.isnan(values).all() or (values[0] in (0, 1) and all(np.diff(values) == 1)))

    def error(self, row: int, problem: str) -> InputError:
        return line_error(self.source, self.lines[row], f"row {row + 1} {problem}")


def plain_name(name: str) -> str:
    """In lower case, with an underscore between words: `Push dir.` and `pushDir` are `push_dir`."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def read_table(path: Path, is_known: Callable[[str], object] = lambda name: False) -> Table:
    """`is_known` tells the names that headings may have, and so tells those from a title."""
    source, titles, lines = str(path), list[tuple[list[str], bool]](), []
    rows: list[array[float]] = []
    faults: dict[int, tuple[int, str]] = {}
    width = 0
    for line, cells, is_comment in _rows(read_text(path, MAX_BYTES), source):
        if is_comment or (not rows and _is_title(cells)):
            if not rows and len(titles) < _MAX_TITLE_ROWS:
                titles.append((cells, is_comment))
            continue
        width = max(width, len(cells))
        if len(rows) == MAX_FRAMES or len(rows) * width > MAX_CELLS:
            limit = f"{MAX_FRAMES:,} rows, or of {MAX_CELLS:,} cells"
            raise line_error(source, line, f"passes the limit of {limit}. Split the file")
        rows.append(_numbers(cells, line, faults))
        lines.append(line)
    values = np.full((len(rows), width), np.nan)
    for index, row in enumerate(rows):
        values[index, : len(row)] = row
    used = [i for i in range(width) if i in faults or not np.isnan(values[:, i]).all()]
    headings = _headings(titles, len(used), is_known)
    if not used:
        is_list = titles and len(titles[0][0]) > 1 and not any(is_known(n) for n, _ in headings)
        raise (NotMotion if is_list else InputError)(f"{path}: holds no row of numbers. Add some.")
    if headings and used[-1] >= len(headings):
        line = next(n for n, row in zip(lines, rows, strict=True) if len(row) > used[-1])
        problem = f"has {used[-1] + 1} values under {len(headings)} headings"
        raise line_error(source, line, f"{problem}. Write decimal points, or add the headings")
    for line, row in () if headings else zip(lines, rows, strict=True):
        if len(row) <= used[-1]:
            problem = f"has {len(row)} values, and another row {used[-1] + 1}. Mend the row"
            raise line_error(source, line, problem)
    if headings:  # a column of nothing but blanks counts if it has a heading
        used = [i for i, (name, _) in enumerate(headings) if name or i in used]
        values = np.pad(values, [(0, 0), (0, len(headings))], constant_values=np.nan)
    names, units = ([headings[i][part] for i in used if headings] for part in (0, 1))
    faults = {used.index(index): fault for index, fault in faults.items()}
    return Table(source, names, units, values[:, used], lines, faults)


def _rows(text: str, source: str) -> Iterator[tuple[int, list[str], bool]]:
    """The number and the cells of each line that has any, and whether it is a comment."""
    too_wide = f"passes the limit of {MAX_COLUMNS:,} columns, or of {MAX_LINE:,} characters"
    if long := re.search(f"^.{{{MAX_LINE}}}", text, re.MULTILINE):
        raise line_error(source, text.count("\n", 0, long.start()) + 1, too_wide)
    if text.count("\n") > 4 * MAX_FRAMES:
        raise InputError(f"{source}: passes the limit of {MAX_FRAMES:,} rows. Split the file.")
    text = text.replace("\N{MINUS SIGN}", "-").replace("\xa0", " ").replace(",\t", ",")
    sniffer, last = csv.Sniffer(), _LAST_ROW.match(text)
    sniffer.preferred = list(_DELIMITERS)
    try:
        delimiter = sniffer.sniff(last[1].strip(" ,")[:200] if last else "", _DELIMITERS).delimiter
    except csv.Error:
        delimiter = ","
    for number, line in enumerate(text.split("\n"), start=1):
        is_comment = bool(_COMMENT.match(line := line.strip(" ")))
        line = line[1:].strip() if is_comment else _COMMENT.sub("", line)
        line = line if delimiter == "," else line.removesuffix(",")
        if delimiter == " ":  # spaces also lie within a heading
            line = re.sub(r"(?<=\w) (?=[(\[])|(?<=push) (?=dir)", "", line, flags=re.IGNORECASE)
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        if len(cells) > MAX_COLUMNS:
            raise line_error(source, number, too_wide)
        if any(cells := [cell.strip() for cell in cells]):
            yield number, cells, is_comment


def _is_title(cells: list[str]) -> bool:
    """A first row with a mistake in it is no title, and must not be passed over as one."""
    filled = [cell for cell in cells if cell]
    if len(filled) > 5 and filled == list(map(str, range(len(filled)))):  # as pandas heads columns
        return True
    are_numbers = [not number_fault([cell.replace(",", ".")]) for cell in filled]
    return not are_numbers[0] and 2 * sum(are_numbers) <= len(filled)


def _numbers(cells: list[str], line: int, faults: dict[int, tuple[int, str]]) -> "array[float]":
    numbers = array("d")
    for index, cell in enumerate(cells):
        try:
            number = float(cell.replace(",", "."))
        except ValueError:
            number = np.nan
        if cell and not abs(number) < MAX_MAGNITUDE:
            faults.setdefault(index, (line, number_fault([cell])))
            number = np.nan
        numbers.append(number)
    return numbers


def _headings(
    titles: list[tuple[list[str], bool]], width: int, is_known: Callable[[str], object]
) -> list[tuple[str, str]]:
    """The name and the unit of each column, from the best of the rows above the numbers."""
    best, most = list[tuple[str, str]](), 0
    for index, (cells, is_comment) in enumerate(titles):
        below = titles[index + 1][0] if index + 1 < len(titles) else []
        units = [cell.strip("()[] ").lower() for cell in below]
        if len(units) == len(cells) and _UNITS.intersection(units) and len(cells) > 1:
            cells = [f"{c} ({u})" if u in _UNITS else c for c, u in zip(cells, units, strict=True)]
        words = re.split(r"\s*[,;\t]\s*|\s+", cells[0]) if len(cells) == 1 else cells
        headings = [_heading(word, is_known) for word in words]
        known = sum(bool(is_known(name)) for name, _ in headings)
        fills_row = not is_comment and sum(map(bool, cells)) >= max(width - 1, 3)
        if known + 1 > most and (fills_row or (known > 1 and 2 * known > len(words))):
            best, most = headings, known + 1
    return best


def _heading(cell: str, is_known: Callable[[str], object]) -> tuple[str, str]:
    if stated := _UNIT.fullmatch(cell[:200]):
        name, unit = plain_name(stated[1]), stated[2].lower()
        if not unit.isdecimal() and unit not in "wxyz":  # those number a vector's parts
            return name, unit
    stem, _, unit = (name := plain_name(cell)).rpartition("_")
    return (stem, unit) if unit in _UNITS and stem and not is_known(name) else (name, "")
