"""Scripts, which steer a character in place of the keyboard."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from handspring.base.errors import InputError
from handspring.motion.formats.table import Table, read_table

MAX_SPEED, MAX_PUSH = 10.0, 10.0
RANDOM_TOP_SPEED, _RANDOM_WAITS, _RANDOM_TURN = 3.0, (3, 7), np.pi / 2
_COLUMNS = {
    "seconds": "seconds|time|t|start|start_time",
    "speed": "speed|velocity|v",
    "direction": "direction|dir|heading|course|angle|yaw",
    "push": "push(_?(speed|velocity|strength|size))?",
    "push direction": "push_?(direction|dir|heading|angle)",
}
"""In their order in a script with no headings, each with the headings that it may have."""


class Script(NamedTuple):
    """Orders, each of which holds from its time until the next one's. Angles are in radians."""

    times: np.ndarray
    speeds: np.ndarray
    directions: np.ndarray
    pushes: np.ndarray
    """[orders, 2] velocities that are added to the character at those times."""

    def order_at(self, seconds: float) -> int:
        """The index of the order in force, or -1 before the first."""
        return int(np.searchsorted(self.times, seconds + 1e-6)) - 1


def random_script(seconds: float, seed: int) -> Script:
    """Every 3 to 7 s: a new speed from 0 to 3 m/s, and a turn of up to a right angle."""
    rng, count = np.random.default_rng(seed), int(seconds / _RANDOM_WAITS[0]) + 1
    lows, highs = (
        [_RANDOM_WAITS[0], 0, -_RANDOM_TURN],
        [_RANDOM_WAITS[1], RANDOM_TOP_SPEED, _RANDOM_TURN],
    )
    waits, speeds, turns = rng.uniform(lows, highs, (count, 3)).T
    return Script(
        np.cumsum(waits) - waits, speeds, np.cumsum(turns) - turns[0], np.zeros((count, 2))
    )


def read_script(path: Path) -> Script:
    """Rows of a time, a speed and a direction in degrees, and perhaps a push and its direction."""
    table = read_table(path, _column_called)
    columns = _columns(table)

    def column(name: str, unit: str, blank: float | None = None) -> np.ndarray:
        absent = np.full(len(table.lines), blank, float)
        return table.column(columns[name], unit, blank) if name in columns else absent

    times, speeds, pushes = column("seconds", "s"), column("speed", "m/s"), column("push", "m/s", 0)
    directions, angles = column("direction", "deg"), column("push direction", "deg", np.nan)
    faults = {
        "must come later than the row before, and not before 0": np.diff(times, prepend=-1e-9) <= 0,
        f"needs a speed from 0 to {MAX_SPEED:g} m/s": (speeds < 0) | (speeds > MAX_SPEED),
        f"needs a push of at most {MAX_PUSH:g} m/s": np.abs(pushes) > MAX_PUSH,
        "needs a direction for its push": (pushes != 0) & np.isnan(angles),
    }
    for problem, rows in faults.items():
        if rows.any():
            raise table.error(
                int(rows.argmax()), f"{problem}. Its columns are {', '.join(columns)}"
            )
    angles = np.radians(np.nan_to_num(angles))
    shoves = pushes[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    return Script(times, speeds, np.radians(directions), shoves)


def _column_called(heading: str) -> str | None:
    return next((name for name, known in _COLUMNS.items() if re.fullmatch(known, heading)), None)


def _columns(table: Table) -> dict[str, int]:
    fix = "Head the columns seconds, speed and direction, and perhaps push and push direction."
    if not table.names:
        if (width := table.values.shape[1]) not in (3, 5):
            raise InputError(f"{table.source}: its rows have {width} numbers, not 3 or 5. {fix}")
        return dict(zip(_COLUMNS, range(width), strict=False))
    columns: dict[str, int] = {}
    for index, heading in enumerate(table.names):
        name = _column_called(heading)
        if name == "direction" and name in columns and "push" in columns:
            name = "push direction"
        if name and name not in columns:
            columns[name] = index
        elif name or not table.is_remark(index):
            problem = "is there twice" if name else "is not one that a script has"
            raise InputError(f"{table.source}: the column {heading[:60]!r} {problem}. {fix}")
    if missing := [name for name in list(_COLUMNS)[:3] if name not in columns]:
        raise InputError(f"{table.source}: has no column called {missing[0]}. {fix}")
    return columns
