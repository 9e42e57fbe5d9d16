"""The tracking recipe's time to a skill on 1 and 2 ranks, and a projection to more cores.

A larger job's iterations are counted by training with its batch on 2 ranks. Their length is timed
on one rank that has that job's share. Start-up and evaluations are taken to last as long as on 2.
Run it with nothing else running.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.jobs import ROOT, on_ranks, run_job, train_command
from benchmarks.rates import training_rate
from benchmarks.skills import PAPER, Row
from handspring.config.agent_file import load_agent
from handspring.config.options import parse_options
from handspring.envs.protocols import EnvSpec
from handspring.factories.choosing import load_factory
from handspring.solvers.communicator import join
from handspring.storage.logs import read_log

_AGENT = load_agent("args/agents/tracking.json", [], [ROOT])
_RECIPE = _AGENT.model_dump()
_SHARED_KEYS = ("NumEnvs", "BatchSize", "MiniBatchSize")
_ITERATIONS, _REDUCTIONS = 30, 500


def settings(keys: dict[str, Any]) -> list[str]:
    changed = {key: value for key, value in keys.items() if value != _RECIPE[key]}
    return ["--set", "BatchRanks=null", *(f"{key}={value}" for key, value in changed.items())]


def share_rate(keys: dict[str, Any], ranks: int) -> float:
    """Samples per second of one rank that has its share of a job."""
    share = {key: keys[key] // ranks for key in _SHARED_KEYS} | {"TestEpisodes": 0}
    return training_rate(1, _ITERATIONS, settings(keys | share)).samples_per_s


def learn(row: Row, seed: int, ranks: int, keys: dict[str, Any]) -> tuple[int, float, float]:
    """The iterations and seconds that a clip takes, and the seconds outside the iterations."""
    with tempfile.TemporaryDirectory() as folder:
        words = [*row.words(), "--learned_pose_error", row.paper, "--seed", seed, *settings(keys)]
        run_job(train_command(ranks, *words, "--output_path", folder), stderr=subprocess.DEVNULL)
        rows = read_log(Path(folder) / "log.csv")
    # The first iteration is mostly compiling.
    inside = sum(float(row["collect_seconds"]) + float(row["learn_seconds"]) for row in rows[1:])
    return len(rows), float(rows[-1]["wall_seconds"]), float(rows[-1]["wall_seconds"]) - inside


def gradient_values() -> int:
    """The weights and biases of the recipe's actor and critic."""
    factory = load_factory(parse_options(["--arg_file", "args/tracking.txt"]))
    spec = EnvSpec.of(factory.make_env(1))
    return sum(
        (inputs + 1) * units
        for net, outputs in (("ActorNet", spec.action_size), ("CriticNet", 1))
        for inputs, units in pairwise([spec.input_size, *_RECIPE[net]["Layers"], outputs])
    )


def time_all_reduces() -> None:
    """Prints the seconds for one number, and for a gradient."""
    comm, seconds = join(), []
    for size in (1, gradient_values()):
        values, times = np.ones(size, np.float32), []
        for _ in range(_REDUCTIONS):
            started = time.perf_counter()
            comm.sum(values)
            times.append(time.perf_counter() - started)
        seconds.append(float(np.median(times)))
    if comm.is_root:
        print(json.dumps(seconds))


def all_reduce_seconds(ranks: int, smallest: float, gradient: float) -> float:
    """From the times on 2 ranks, by the cost of Rabenseifner's algorithm (Thakur et al. 2005)."""
    return smallest * math.log2(ranks) + (gradient - smallest) * 2 * (ranks - 1) / ranks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clip", default="cartwheel", choices=PAPER)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--measured", type=int, nargs="*", default=[1, 2], metavar="RANKS")
    parser.add_argument("--projected", type=int, nargs="*", default=[8, 32], metavar="RANKS")
    parser.add_argument("--time_all_reduces", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.time_all_reduces:
        time_all_reduces()
        return
    row, seed = Row("tracking", arguments.clip), arguments.seed
    for ranks in arguments.measured:
        count, seconds, fixed = learn(row, seed, ranks, _AGENT.for_ranks(ranks).model_dump())
        print(
            f"{ranks} rank(s): {count} iterations and {seconds:.0f} s, of which {fixed:.0f} fixed"
        )
    command = on_ranks(2, sys.executable, "-m", "benchmarks.scaling", "--time_all_reduces")
    times = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    print(f"All-reduce on 2 ranks: {times[0] * 1e6:.0f} µs, or {times[1] * 1e6:.0f} for a gradient")
    full = share_rate(_RECIPE, 1)
    for ranks in arguments.projected:
        keys = _AGENT.for_ranks(ranks).model_dump()
        rate, (count, _, fixed) = share_rate(keys, ranks), learn(row, seed, 2, keys)
        # Each step sums the gradients, and then shares the weights.
        sums = 2 * keys["Epochs"] * keys["BatchSize"] // keys["MiniBatchSize"]
        each = keys["BatchSize"] / ranks / rate + sums * all_reduce_seconds(ranks, *times)
        print(
            f"{ranks} ranks: {count} iterations. A share runs at {rate:,.0f} samples/s, "
            f"{rate / full:.0%} of {full:,.0f}. Projected, not measured: "
            f"{fixed + count * each:.0f} s, of which {fixed:.0f} fixed"
        )


if __name__ == "__main__":
    main()
