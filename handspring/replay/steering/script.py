"""Scripts, which steer a character in place of the keyboard."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from handspring.base.errors import InputError
from handspring.motion.formats.table import read_table

MAX_SPEED, MAX_PUSH = 10.0, 10.0
RANDOM_TOP_SPEED, _RANDOM_WAITS, _RANDOM_TURN = 3.0, (3, 7), np.pi / 2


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
    table = read_table(path)
    if table.shape[1] not in (3, 5):
        raise InputError(
            f"{path}: its rows have {table.shape[1]} numbers. Give each a time, a speed and a "
            "direction, and either all or none of them a push and the push's direction."
        )
    times, speeds, directions, pushes, angles = np.pad(table, [(0, 0), (0, 5 - table.shape[1])]).T
    faults = {
        "must come later than the row before, and not before 0": np.diff(times, prepend=-1e-9) <= 0,
        f"needs a speed from 0 to {MAX_SPEED:g} m/s": ~((speeds >= 0) & (speeds <= MAX_SPEED)),
        f"needs a push of at most {MAX_PUSH:g} m/s": ~(np.abs(pushes) <= MAX_PUSH),
    }
    for problem, rows in faults.items():
        if rows.any():
            raise InputError(
                f"{path}: row {rows.argmax() + 1} of its numbers {problem}. Whatever their "
                "headings, the first three columns are the time, the speed and the direction."
            )
    angles = np.radians(angles)
    shoves = pushes[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    return Script(times, speeds, np.radians(directions), shoves)
