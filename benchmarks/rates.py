"""Times a short run of the tracking recipe. Linux only."""

import contextlib
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.jobs import rank_processes, train_command
from handspring.storage.logs import read_log

_SETTLING_ITERATIONS = 3


class Rate(NamedTuple):
    samples_per_s: float
    """After start-up."""
    megabytes: tuple[int, int]
    """The largest rank's peak, a third in and at the end."""
    own_megabytes: int
    """The most that a rank had of its own, without the libraries' pages that all ranks share."""


def rate_between(first: dict[str, str], last: dict[str, str]) -> float:
    """Samples per second, between two rows of a log."""
    samples, seconds = (float(last[key]) - float(first[key]) for key in ("samples", "wall_seconds"))
    return samples / seconds


def training_rate(ranks: int, iterations: int, extra: list[str]) -> Rate:
    with tempfile.TemporaryDirectory() as folder:
        words = ["--arg_file", "args/tracking.txt", "--output_path", folder]
        job = subprocess.Popen(
            train_command(ranks, *words, "--max_iters", iterations, *extra),
            stderr=subprocess.DEVNULL,
        )
        memory, own = dict[int, float](), 0
        while job.poll() is None:
            with contextlib.suppress(OSError, IndexError):
                statuses = [
                    Path(f"/proc/{pid}/status").read_text() for pid in rank_processes(job.pid)
                ]
                peaks = [int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) for status in statuses]
                own = max(own, *(int(re.findall(r"RssAnon:\s*(\d+)", s)[0]) for s in statuses))
                done = len(read_log(Path(folder) / "log.csv"))
                memory[done] = max(memory.get(done, 0), max(peaks) / 1024)
            time.sleep(1)
        rows = read_log(Path(folder) / "log.csv")
    first, last = rows[_SETTLING_ITERATIONS], rows[-2]  # the last row includes a closing evaluation
    early = max((peak for done, peak in memory.items() if done <= iterations // 3), default=0)
    peak = round(early), round(max(memory.values(), default=0))
    return Rate(rate_between(first, last), peak, round(own / 1024))
