"""The tracking recipe's rate over ranks, environments and net sizes, and a projection to more.

Run it with nothing else running.
"""

import argparse
import json
import math
import subprocess
import sys
import time
from functools import cache
from itertools import pairwise

import numpy as np

from benchmarks.jobs import ROOT, on_ranks
from benchmarks.rates import training_rate
from handspring.config.agent_file import load_agent
from handspring.config.options import parse_options
from handspring.envs.protocols import EnvSpec
from handspring.factories.choosing import load_factory
from handspring.solvers.communicator import join

_RECIPE = load_agent("args/agents/ppo.json", [], [ROOT]).model_dump()
_SHARED_KEYS = ("NumEnvs", "BatchSize", "MiniBatchSize")
_STEPS = _RECIPE["Epochs"] * _RECIPE["BatchSize"] // _RECIPE["MiniBatchSize"]
_ITERATIONS, _REDUCTIONS = 20, 500


@cache
def rate(ranks: int, *settings: str) -> float:
    return training_rate(ranks, _ITERATIONS, ["--set", "TestEpisodes=0", *settings]).samples_per_s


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
    parser.add_argument("--time_all_reduces", action="store_true", help=argparse.SUPPRESS)
    if parser.parse_args().time_all_reduces:
        time_all_reduces()
        return
    for ranks in (1, 2, 8):
        print(f"{ranks} rank(s): {rate(ranks):,.0f} samples/s")
    for count in (32, 128):
        print(f"1 rank, {count} environments: {rate(1, f'NumEnvs={count}'):,.0f}")
    for layers in ("[64,64]", "[1024,512]"):
        nets = f"ActorNet.Layers={layers}", f"CriticNet.Layers={layers}"
        print(f"1 rank, layers {layers}: {rate(1, *nets):,.0f}")

    command = on_ranks(2, sys.executable, "-m", "benchmarks.scaling", "--time_all_reduces")
    times = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    print(
        f"All-reduce on 2 ranks: {times[0] * 1e6:.0f} µs, and {times[1] * 1e6:.0f} for a gradient"
    )
    print("Projected, not measured, for a core each and links as fast as this host's memory:")
    batch = _RECIPE["BatchSize"]
    for ranks in (16, 64, 256):
        talking = _STEPS * all_reduce_seconds(ranks, *times)
        own_share = rate(1, *(f"{key}={_RECIPE[key] // ranks}" for key in _SHARED_KEYS))
        fixed = batch / (batch / ranks / own_share + talking)
        grown = ranks * batch / (batch / rate(1) + talking)
        print(f"{ranks} ranks: {fixed:,.0f} samples/s; {grown:,.0f} with {ranks} times the batch")


if __name__ == "__main__":
    main()
