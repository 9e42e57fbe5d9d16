"""Training rate and memory, beside bare physics, PyBullet's DeepMimic and Stable-Baselines3.

Needs Linux, and the mocap extra for the peers. Run it with nothing else running.
"""

import argparse
import importlib.util
import multiprocessing
import os
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.peers import DEFAULT_VENV, peer_rate
from benchmarks.rates import training_rate
from handspring import load_policy
from handspring.config.options import parse_options
from handspring.factories.choosing import load_factory

_CLIP = ["--motion_file", "mocap:walk"]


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


def bare_physics_rate(seconds: float, words: list[str], policy: str | None = None) -> float:
    """Control steps per second inside MuJoCo alone. With no `policy`, the actions are zero."""
    scene: Any = load_factory(parse_options(words), None, "residual").make_env(512)
    observation, zeros = scene.reset(seed=0)[0], np.zeros(scene.action_space.shape or ())
    act = load_policy(policy).act if policy else lambda _: zeros
    batch, spent, steps = scene.sim.batch, [0.0], 0
    step = batch.step

    def timed(_: object, ids: np.ndarray, **settings: Any) -> None:
        started = time.perf_counter()
        step(ids, **settings)
        spent.append(time.perf_counter() - started)

    with mock.patch.object(type(batch), "step", timed):
        while sum(spent) < seconds:
            observation = scene.step(act(observation))[0]
            steps += scene.num_envs
    return steps / sum(spent)


def independent_rate(iterations: int, words: list[str]) -> float:
    """The total of two runs that never talk, which is as much as this machine gives two ranks."""
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(training_rate, 1, iterations, words) for _ in range(2)]
        return sum(run.result().samples_per_s for run in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other keys go to train.")
    parser.add_argument("--iterations", type=int, default=155, help="every 25th is evaluated")
    parser.add_argument("--peers", action="store_true", help="also time the two other programs")
    parser.add_argument("--venv", type=Path, default=DEFAULT_VENV, help="Stable-Baselines3's")
    arguments, extra = parser.parse_known_args()
    if arguments.peers:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(f"PyBullet, stepping only: {pool.apply(pybullet_rate, (10,)):,.0f} steps/s")
        peer = peer_rate(arguments.venv, "scene", 3 * 4096)
        print(f"Stable-Baselines3's PPO on the same scene: {peer:,.0f} samples/s")
    physics = bare_physics_rate(5, ["--arg_file", "args/ppo.txt", *_CLIP])
    print(f"Bare MuJoCo: {physics:,.0f} steps/s")
    rates = {}
    for ranks in (1, 2):
        rates[ranks], memory, own = training_rate(ranks, arguments.iterations, [*_CLIP, *extra])
        print(
            f"{ranks} rank(s): {rates[ranks]:,.0f} samples/s, "
            f"{rates[ranks] / ranks / physics:.0%} of bare MuJoCo per core; "
            f"peak MB per rank, a third in and at the end: {memory}, of which {own} its own"
        )
    print(f"2 ranks over 1: {rates[2] / rates[1]:.2f}")
    apart = independent_rate(arguments.iterations, [*_CLIP, *extra])
    print(
        f"2 independent runs: {apart:,.0f} samples/s, of which 2 ranks give {rates[2] / apart:.0%}"
    )


if __name__ == "__main__":
    main()
