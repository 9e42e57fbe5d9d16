"""Steps per second on one core, beside Stable-Baselines3 with equal settings.

Installs Stable-Baselines3 in an environment of its own. Run it with nothing else running.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.agents import ROWS
from benchmarks.jobs import ROOT, train_command
from benchmarks.rates import rate_between
from handspring.storage.logs import read_log

DEFAULT_VENV = Path("output/peers")
# The peer, and what a Handspring scene needs without TensorFlow.
_PACKAGES = ["stable-baselines3", "gymnasium[mujoco]", "pydantic", "safetensors", "filelock"]
_PACKAGES += ["threadpoolctl", "tensorboardX", "sb3-contrib", "scipy"]
_PPO = (
    "pg --env HalfCheetah-v5 --agent_files args/agents/ppo_gym.json --set NumEnvs=1 "
    "MiniBatchSize=64 TestEpisodes=0 Compile=true"
)
# The recipe and its changes, the steps, and how many of the first are not timed.
_JOBS = {"ppo": (_PPO, 20_480, 2048)}
_JOBS |= {agent: (ROWS[f"{agent}_cheetah"], 11_500, 10_100) for agent in ("td3", "sac")}
_SMALL_TASKS = {"memory": 150_000, "pixels": 40_000}
_JOBS |= {task: (f"ppo_{task} --set TestEpisodes=0", n, 2048) for task, n in _SMALL_TASKS.items()}


def our_rate(job: str, steps: int, untimed: int) -> float:
    recipe, *words = shlex.split(job.replace("--max_samples 30000", ""))
    with tempfile.TemporaryDirectory() as folder:
        words += ["--arg_file", f"args/{recipe}.txt", "--output_path", folder]
        subprocess.run(train_command(1, *words, "--max_samples", steps), check=True)
        rows = [row for row in read_log(Path(folder) / "log.csv") if int(row["samples"]) >= untimed]
    return rate_between(rows[0], rows[-1])


def peer_rate(venv: Path, agent: str, steps: int) -> float:
    python = venv.absolute() / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([python, "-m", "pip", "install", *_PACKAGES], check=True)
    script = "benchmarks.sb3_small_tasks" if agent in _SMALL_TASKS else "benchmarks.sb3_peer"
    command = [str(word) for word in (python, "-m", script, agent, steps, 0)]
    variables = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:  # MuJoCo writes a log where it runs
        printed = subprocess.check_output(command, cwd=folder, env=variables)
    return json.loads(printed.splitlines()[-1])["steps_per_s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--venv", type=Path, default=DEFAULT_VENV)
    parser.add_argument("--jobs", nargs="+", choices=_JOBS, default=list(_JOBS))
    arguments = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for agent in arguments.jobs:
        job, steps, untimed = _JOBS[agent]
        theirs, ours = peer_rate(arguments.venv, agent, steps), our_rate(job, steps, untimed)
        print(f"{agent}: {ours:,.0f} steps/s, against {theirs:,.0f}: {ours / theirs:.2f} times")


if __name__ == "__main__":
    main()
