"""Kills a job at random moments, and checks that it ends up where an unbroken job does.

The job saves on every iteration, so that many kills land inside a save. Linux only.
"""

import argparse
import os
import random
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.jobs import ask, rank_processes, train_command
from handspring.storage.logs import read_log

_JOB = (
    "--arg_file args/amp.txt --set NumEnvs=8 BatchSize=64 OutputIters=1 TestEpisodes=0 "
    "WarmStartSteps=0 DiscExpertBufferSize=1000"
)


def kill_once(command: list[str], run: Path, rng: random.Random) -> float:
    """SIGKILL one rank, soon after the job has advanced. Returns how long the job outlived it."""
    before = len(read_log(run / "log.csv"))
    job = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while len(read_log(run / "log.csv")) <= before:
        assert job.poll() is None, "the run did not resume"
        time.sleep(0.02)
    time.sleep(rng.uniform(0, 0.3))
    os.kill(rng.choice(rank_processes(job.pid)), signal.SIGKILL)
    killed = time.monotonic()
    assert job.wait() != 0
    return time.monotonic() - killed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--ranks", type=int, default=2)
    arguments, rng = parser.parse_args(), random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        run, unbroken = Path(folder) / "killed", Path(folder) / "unbroken"

        def command(path: Path, *words: object) -> list[str]:
            return train_command(
                arguments.ranks,
                *_JOB.split(),
                "--output_path",
                path,
                "--resume",
                path.exists(),
                *words,
            )

        mid_save, slowest = 0, 0.0
        for _ in range(arguments.kills):
            slowest = max(slowest, kill_once(command(run), run, rng))
            mid_save += any(run.glob("checkpoints/.*"))
        goal = len(read_log(run / "log.csv")) + 2
        for path in (run, unbroken):
            subprocess.run(command(path, "--max_iters", goal), capture_output=True, check=True)
        assert [int(row["iteration"]) for row in read_log(run / "log.csv")] == list(
            range(1, goal + 1)
        )
        assert ask("inspect", run)["weights_sha256"] == ask("inspect", unbroken)["weights_sha256"]
    print(
        f"{arguments.kills} kills, {mid_save} with a half-written checkpoint on disk; the job "
        f"ended within {slowest:.2f} s of each. After {goal} iterations, its weights equal an "
        "unbroken run's."
    )


if __name__ == "__main__":
    main()
