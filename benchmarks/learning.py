"""Trains rows of docs/results.md and evaluates each. A row that was stopped is resumed."""

import argparse
import json
from pathlib import Path

from benchmarks.jobs import EVALUATION_SEED, ask, run_job, train_command
from handspring.storage.logs import read_log

_ZOMBIE = "--motion_file data/datasets/humanoid3d_clips_zombie.txt"
ROWS = {
    "amp": "amp",
    "pg": "pg",
    "heading": "heading",
    "heading_zombie": f"heading {_ZOMBIE} --tar_speed_min 1 --tar_speed_max 1",
    "target": "target",
    "target_zombie": f"target {_ZOMBIE} --max_samples 4222976",
    "getup": "getup",
    "strike": "strike",
    "dribble": "dribble",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other keys go to train.")
    parser.add_argument("rows", nargs="+", choices=ROWS)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--deepmimic", default=".", help="a checkout of xbpeng/DeepMimic")
    parser.add_argument("--folder", type=Path, default=Path("output/benchmarks"))
    arguments, extra = parser.parse_known_args()
    for row in arguments.rows:
        recipe, *words = ROWS[row].split()
        keys = dict(zip(words[::2], words[1::2], strict=True))
        words = [word for pair in keys.items() if pair[0] not in extra for word in pair]
        run = arguments.folder / row
        words += ["--arg_file", f"args/{recipe}.txt", "--data_root", arguments.deepmimic]
        words += ["--output_path", str(run), "--resume", str(run.exists()), *extra]
        run_job(train_command(arguments.ranks, *words))

        last = read_log(run / "log.csv")[-1]
        result = {
            "row": row,
            "samples": int(last["samples"]),
            "minutes": float(last["wall_seconds"]) / 60,
        }
        result |= ask("eval", run, "--seed", EVALUATION_SEED)
        if "survival" in result:
            result["at_four_times_the_physics_rate"] = ask(
                "eval", run, "--seed", EVALUATION_SEED, "--physics_refine", 4
            )
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
