"""Stops by a callback and by a stop file, resumes, and matches an unbroken run."""

import sys
from pathlib import Path

from handspring.solvers.communicator import join
from tests.support import train_tiny, weights

folder, comm, seen = Path(sys.argv[1]), join(), []
assert comm.size == 2


def stop_twice(row):
    seen.append((row["seed"], row["iteration"]))
    if seen[-1] == (1, 1):
        (folder / "seeds/STOP").touch()
    return seen[-1] == (0, 1)


options = {"seeds": [0, 1], "max_iters": 3, "callback": stop_twice}
train_tiny("args/pg.txt", folder / "seeds", **options)
assert seen == ([(0, 1), (1, 1), (1, 2)] if comm.is_root else [])
train_tiny("args/pg.txt", folder / "seeds", resume=True, **options)
assert seen[3:] == ([(0, 2), (0, 3), (1, 3)] if comm.is_root else [])
whole = train_tiny("args/pg.txt", folder / "whole", seed=1, max_iters=3)
assert weights(whole) == weights(folder / "seeds/seed_1") != weights(folder / "seeds/seed_0")
