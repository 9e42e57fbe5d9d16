"""Trains a robot on one clip, exports it, and judges the folder with `sim2sim`.

A run that was cut off is resumed. Other keys go to train.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from benchmarks.jobs import EVALUATION_SEED, ask, run_job, train_command
from handspring.storage.logs import read_log

_DISTURBED = ["--runs", 64, "--delay", 0.02, "--noise", "--friction", 0.4, 1.2, "--push", 0.3]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=["g1", "go2"])
    parser.add_argument("model")
    parser.add_argument("clip", type=Path)
    parser.add_argument("--motion_fps")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--folder", type=Path, default=Path("output/robots"))
    arguments, extra = parser.parse_known_args()
    run = arguments.folder / arguments.clip.stem
    files = ["--character_files", arguments.model, "--motion_file", arguments.clip]
    files += ["--motion_fps", arguments.motion_fps] if arguments.motion_fps else []
    words = ["--arg_file", f"args/{arguments.recipe}.txt", "--output_path", run, *files, *extra]
    run_job(train_command(arguments.ranks, *words, "--resume", run.exists()))

    deployed = run.with_name(f"{run.name}_deployed")
    export = [sys.executable, "-m", "handspring", "export", str(run), "--deploy", str(deployed)]
    subprocess.run([*export, "--force"], check=True)  # a policy that falls is measured too
    last = read_log(run / "log.csv")[-1]
    judge = "sim2sim", deployed, "--character_files", arguments.model
    result = {
        "clip": run.name,
        "samples": int(last["samples"]),
        "minutes": float(last["wall_seconds"]) / 60,
        "undisturbed": ask(*judge),
        "disturbed": ask(*judge, *_DISTURBED, "--seed", EVALUATION_SEED),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
