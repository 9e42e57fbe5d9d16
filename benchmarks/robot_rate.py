"""How fast a robot's training collects samples on one core, beside MuJoCo alone.

Run it with nothing else running. Give it --character_files and --motion_file.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.jobs import train_command
from benchmarks.rates import rate_between
from benchmarks.throughput import bare_physics_rate
from handspring.storage.logs import read_log

_ITERATIONS, _SETTLING = 14, 3


def main() -> None:
    words = ["--arg_file", "args/g1.txt", *sys.argv[1:]]
    with tempfile.TemporaryDirectory() as folder:
        limits = ["--output_path", folder, "--max_iters", _ITERATIONS]
        subprocess.run(train_command(1, *words, *limits), check=True, stderr=subprocess.DEVNULL)
        rows = read_log(Path(folder) / "log.csv")[_SETTLING:-1]
        physics = bare_physics_rate(5, [*words, "--vector_physics", "false"], policy=folder)
    batch = int(rows[1]["samples"]) - int(rows[0]["samples"])
    collecting = batch / np.mean([float(row["collect_seconds"]) for row in rows])
    print(f"MuJoCo alone: {physics:,.0f} control steps/s")
    for name, rate in {
        "Collecting": collecting,
        "With learning": rate_between(rows[0], rows[-1]),
    }.items():
        print(f"{name}: {rate:,.0f} samples/s, {rate / physics:.2f} times that")


if __name__ == "__main__":
    main()
