"""How the time and memory of loading grow with a clip's length and a dataset's size."""

import json
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

from handspring.config.options import parse_options
from handspring.motion.clip import Clip
from handspring.motion.clip_file import write_clip
from handspring.motion.sources import load_character, load_clips
from handspring.run.env_factory import load_factory


def load(path: Path) -> None:
    """All that training does with a motion file before its first step."""
    factory = load_factory(parse_options(["--scene", "imitate_amp", "--motion_file", str(path)]))
    factory.warnings()
    factory.make_env(1, "residual")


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


def main() -> None:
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


if __name__ == "__main__":
    main()
