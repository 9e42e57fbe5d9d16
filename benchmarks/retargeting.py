"""Retargets one capture to each robot, and prints the time that takes and how the feet fare."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import threadpoolctl

from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.loading import load_character, load_clips
from handspring.motion.measures.quality import foot_slide

_RATE = 60


def table_line(capture: str, model: str) -> str:
    character = load_character(model, [Path()])
    with tempfile.TemporaryDirectory() as empty:
        os.environ["HANDSPRING_CACHE"] = empty  # or an earlier import would be read back
        started = time.process_time()
        (clip,) = load_clips(capture, character, [Path()])
        seconds = time.process_time() - started
    poses = clip.poses(character, np.arange(0, clip.duration, 1 / _RATE))
    placement = forward_kinematics(character, poses)
    depth, slide = max(-placement.clearance.min(), 0), foot_slide(character, placement, 1 / _RATE)
    return f"| {model} | {seconds / clip.duration:.2f} | {depth:.3f} | {slide:.3f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture")
    parser.add_argument("models", nargs="+", metavar="MODEL")
    arguments = parser.parse_args()
    print(
        "| Model | Seconds for each second of motion | Depth under the floor, m | Foot slide, m/s |"
    )
    print("|---|---|---|---|")
    with threadpoolctl.threadpool_limits(1):
        for model in arguments.models:
            print(table_line(arguments.capture, model))


if __name__ == "__main__":
    main()
