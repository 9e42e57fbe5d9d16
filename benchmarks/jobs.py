"""Starting Handspring as a user would."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
EVALUATION_SEED = 1000


def on_ranks(ranks: int, *words: object) -> list[str]:
    launcher = shutil.which("mpiexec", path=str(Path(sys.executable).parent)) or "mpiexec"
    prefix = [launcher, "-n", str(ranks)] if ranks > 1 else []
    return [*prefix, *map(str, words)]


def train_command(ranks: int, *words: object) -> list[str]:
    return on_ranks(ranks, sys.executable, ROOT / "train.py", *words)


def run_job(command: list[str], **settings: Any) -> subprocess.CompletedProcess:
    """Status 3 is no error here, as a failed result is still a measurement."""
    done = subprocess.run(command, check=False, **settings)
    if done.returncode != 3:
        done.check_returncode()
    return done


def ask(*words: object) -> dict[str, Any]:
    """What a `handspring` command prints with `--json`."""
    command = [sys.executable, "-m", "handspring", *map(str, words), "--json"]
    return json.loads(run_job(command, stdout=subprocess.PIPE).stdout)


def rank_processes(launcher: int) -> list[int]:
    """The processes at the ends of the tree under `launcher`. Linux only."""
    children = []
    for listing in Path(f"/proc/{launcher}/task").glob("*/children"):
        children += listing.read_text().split()
    return [rank for child in children for rank in rank_processes(int(child))] or [launcher]
