"""How the time and memory of loading grow with a clip's length and a dataset's size.

With `--hours 10`, it measures instead how soon a library of that length opens from the cache, and
how much of its memory two processes share. That needs Linux, and 270 MB of disk for each hour.
"""

import argparse
import json
import multiprocessing
import os
import re
import tempfile
import time
import tracemalloc
from pathlib import Path
from typing import Any

import numpy as np

from handspring.base.cache import VARIABLE
from handspring.config.options import parse_options
from handspring.factories.choosing import load_factory
from handspring.factories.scene import SceneFactory
from handspring.motion.clips.clip import Clip
from handspring.motion.formats.deepmimic import write_clip
from handspring.motion.loading import load_character, load_clips

_CLIP_SECONDS, _FPS = 15, 30


def load(path: Path) -> SceneFactory:
    """All that training does with a motion file before its first step."""
    factory = load_factory(parse_options(["--scene", "imitate_amp", "--motion_file", str(path)]))
    assert isinstance(factory, SceneFactory)
    factory.warnings()
    factory.settings()
    factory.make_env(1)
    return factory


def cost(path: Path) -> np.ndarray:
    seconds = []
    for _ in range(3):
        started = time.process_time()
        load(path)
        seconds.append(time.process_time() - started)
    tracemalloc.start()
    load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([min(seconds), peak / 2**20])


def measure_growth() -> None:
    humanoid = load_character("builtin:humanoid", [])
    (walk,) = load_clips("builtin:walk", humanoid, [])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def clip(seconds: int) -> Path:
            times, path = np.arange(seconds * 60) / 60, folder / f"{seconds}.txt"
            write_clip(Clip("long", times, walk.poses(humanoid, times), loop=False), humanoid, path)
            return path

        def dataset(clips: int) -> Path:
            path = folder / f"{clips}.json"
            path.write_text(json.dumps({"Motions": [{"File": str(clip(3))}] * clips}))
            return path

        cases = {
            "clip of 30 s, then 300 s": (clip(30), clip(300)),
            "dataset of 10 clips, then 100": (dataset(10), dataset(100)),
        }
        for label, paths in cases.items():
            usual, large = map(cost, paths)
            print(
                f"{label}: {usual[0]:.2f} to {large[0]:.2f} s (x{large[0] / usual[0]:.1f}), "
                f"{usual[1]:.0f} to {large[1]:.0f} MB (x{large[1] / usual[1]:.1f})"
            )


def measure_library(hours: float) -> None:
    humanoid = load_character("builtin:humanoid", [])
    (walk,) = load_clips("builtin:walk", humanoid, [])
    times = np.arange(_CLIP_SECONDS * _FPS + 1) / _FPS
    with tempfile.TemporaryDirectory() as name:
        os.environ[VARIABLE] = f"{name}/cache"
        (clips := Path(name, "clips")).mkdir()
        count = round(hours * 3600 / _CLIP_SECONDS)
        for index in range(count):
            qpos = walk.poses(humanoid, times * (0.8 + 0.4 * index / count))
            np.savez(clips / f"{index}.npz", qpos=qpos.astype(np.float32), fps=_FPS)
        started = time.perf_counter()
        table_mb = load(clips).spec.entities.main.library.table.nbytes / 2**20
        print(
            f"{hours:g} hours in {count} files: {time.perf_counter() - started:.0f} s to prepare a "
            f"table of {table_mb:.0f} MB",
            flush=True,
        )
        context = multiprocessing.get_context("spawn")
        barrier = context.Barrier(2)
        ranks = [context.Process(target=open_as_rank, args=(clips, barrier)) for _ in range(2)]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join()


def open_as_rank(clips: Path, barrier: Any) -> None:
    started = time.perf_counter()
    table = load(clips).spec.entities.main.library.table
    seconds = time.perf_counter() - started
    table.sum()  # reads every row, as a long training would
    barrier.wait()
    lines = re.findall(r"(\w+): +(\d+) kB", Path("/proc/self/smaps_rollup").read_text())
    shared, private = (
        sum(int(size) for key, size in lines if key in (f"{kind}_Clean", f"{kind}_Dirty")) / 1024
        for kind in ("Shared", "Private")
    )
    barrier.wait()
    print(f"opened in {seconds:.1f} s; {shared:.0f} MB shared, and {private:.0f} MB of its own")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, help="the length of the library to measure")
    if hours := parser.parse_args().hours:
        measure_library(hours)
    else:
        measure_growth()


if __name__ == "__main__":
    main()
