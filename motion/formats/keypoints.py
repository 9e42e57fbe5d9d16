"""motion_imitation's dog capture: 27 points in each row, in metres with Y up (Peng et al. 2020)."""

from pathlib import Path

import numpy as np

from handspring.base.errors import InputError
from handspring.motion.formats.source_motion import SourceMotion
from handspring.motion.formats.table import read_table

# The spine and the head, two front legs, two hind legs and the tail.
_PARENTS = [-1, 0, 1, 2, 3, 4, 3, 6, 7, 8, 9, 3, 11, 12, 13, 14, 0, 16, 17, 18, 0, 20, 21, 22]
_PARENTS += [0, 24, 25]


def read(path: Path) -> SourceMotion:
    columns = read_table(path)
    table = np.column_stack([columns.column(index) for index in range(columns.values.shape[1])])
    if table.shape[1] != 3 * len(_PARENTS):
        raise InputError(
            f"{path}: has {table.shape[1]} numbers in a row, and a dog's keypoints have "
            f"{3 * len(_PARENTS)}. If it holds a robot's poses, end its name with .csv."
        )
    return SourceMotion.of_points(str(path), _PARENTS, table.reshape(len(table), -1, 3), np.nan)
