"""Training rate and memory on 1 and 2 ranks, beside PyBullet's DeepMimic environment.

Needs Linux and the mocap extra. Run it with nothing else running.
"""

import argparse
import contextlib
import importlib.util
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
import types
from pathlib import Path

import numpy as np
import threadpoolctl

from benchmarks.jobs import rank_processes, train_command
from handspring.logs import read_log

_SETTLING_ITERATIONS = 3


def pybullet_rate(seconds: float) -> float:
    """Control steps per second of its walk, holding random targets, with no learning."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # it prints as it goes
    # The package's own __init__ needs the retired gym, and the environment does not.
    spec = importlib.util.find_spec("pybullet_envs")
    assert spec and spec.submodule_search_locations, "install the mocap extra"
    sys.modules["pybullet_envs"] = package = types.ModuleType("pybullet_envs")
    package.__path__ = list(spec.submodule_search_locations)
    from pybullet_envs.deep_mimic.env.pybullet_deep_mimic_env import PyBulletDeepMimicEnv
    from pybullet_utils.arg_parser import ArgParser

    keys = ArgParser()
    keys.load_args(
        ["--motion_file", "data/motions/humanoid3d_walk.txt", "--fall_contact_bodies"]
        + [str(b) for b in range(15) if b not in (5, 11)]
    )
    env, rng = PyBulletDeepMimicEnv(keys), np.random.default_rng(0)
    mean, scale = -np.array(env.build_action_offset(0)), 1 / np.array(env.build_action_scale(0))
    steps, started = 0, time.perf_counter()
    while time.perf_counter() - started < seconds:
        env.record_state(0)
        env.set_action(0, mean + 0.05 * scale * rng.normal(size=len(mean)))
        for _ in range(8):
            env.update(1 / 240)
        env.calc_reward(0)
        steps += 1
        if env.is_episode_end():
            env.reset()
    return steps / (time.perf_counter() - started)


def training_rate(ranks: int, iterations: int, extra: list[str]) -> tuple[float, list[float]]:
    """Samples per second after start-up, and the largest rank's MB a third in and at the end."""
    with tempfile.TemporaryDirectory() as folder:
        words = [
            "--arg_file",
            "args/ppo.txt",
            "--motion_file",
            "mocap:walk",
            "--output_path",
            folder,
        ]
        job = subprocess.Popen(
            train_command(ranks, *words, "--max_iters", iterations, *extra),
            stderr=subprocess.DEVNULL,
        )
        memory: dict[int, float] = {}
        while job.poll() is None:
            with contextlib.suppress(OSError, IndexError):
                statuses = [
                    Path(f"/proc/{pid}/status").read_text() for pid in rank_processes(job.pid)
                ]
                peaks = [int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) for status in statuses]
                done = len(read_log(Path(folder) / "log.csv"))
                memory[done] = max(memory.get(done, 0), max(peaks) / 1024)
            time.sleep(1)
        rows = read_log(Path(folder) / "log.csv")
    first, last = rows[_SETTLING_ITERATIONS], rows[-2]  # the last row includes a closing evaluation
    samples, seconds = (float(last[key]) - float(first[key]) for key in ("samples", "wall_seconds"))
    early = max(peak for done, peak in memory.items() if done <= iterations // 3)
    return samples / seconds, [round(early), round(max(memory.values()))]


def _products(seconds: float) -> int:
    matrix, count, deadline = np.ones((256, 256), np.float32), 0, time.perf_counter() + seconds
    with threadpoolctl.threadpool_limits(1):
        while time.perf_counter() < deadline:
            matrix @ matrix
            count += 1
    return count


def hardware_scaling() -> float:
    """What two processes that never talk gain over one: under 2 on the threads of one core."""
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        return sum(pool.map(_products, [3, 3], chunksize=1)) / pool.apply(_products, (3,))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other keys go to train.")
    parser.add_argument("--iterations", type=int, default=105, help="100 includes an evaluation")
    arguments, extra = parser.parse_known_args()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        bullet = pool.apply(pybullet_rate, (10,))
    print(f"PyBullet, stepping only: {bullet:,.0f} steps/s")
    rates = {}
    for ranks in (1, 2):
        rates[ranks], memory = training_rate(ranks, arguments.iterations, extra)
        print(
            f"{ranks} rank(s): {rates[ranks]:,.0f} samples/s, {rates[ranks] / ranks / bullet:.1f} "
            f"times PyBullet per core; peak MB per rank, a third in and at the end: {memory}"
        )
    print(f"2 ranks over 1: {rates[2] / rates[1]:.2f}")
    print(f"2 processes over 1, on bare matrix products: {hardware_scaling():.2f}")


if __name__ == "__main__":
    main()
