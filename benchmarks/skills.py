"""Trains the AMP paper's table of skills, one recipe for all clips, and prints it as Markdown.

A row stops when it meets the paper's figure, or at its time limit. Run the command again to
continue: finished rows are read back, and a row that was cut off is resumed.
"""

import argparse
import json
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.jobs import EVALUATION_SEED, ask, run_job, train_command
from handspring.evaluation.learned import REFINEMENT, Goal
from handspring.motion.datasets.mocap import MOCAP, mocap_names
from handspring.storage.logs import read_log

# Pose errors in metres, by tracking and with AMP (Peng et al. 2021).
PAPER = {
    "walk": (0.018, 0.030),
    "run": (0.028, 0.075),
    "jump": (0.033, 0.083),
    "crawl": (0.044, 0.049),
    "dance_a": (0.038, 0.055),
    "zombie_walk": (0.049, 0.058),
    "backflip": (0.076, 0.150),
    "cartwheel": (0.039, 0.067),
    "roll": (0.072, 0.088),
    "spin": (0.063, 0.047),
    "spinkick": (0.042, 0.058),
    "dog_pace": (0.020, 0.024),
    "dog_trot": (0.019, 0.026),
    "dog_canter": (0.026, 0.034),
}
_AMP_CLIPS = ("walk", "run", "zombie_walk", "spinkick", "dog_trot", "backflip", "cartwheel")
_EPISODES = 128
_HEADER = (
    "| Row | Samples | Minutes | Survival | At 4 times the physics rate | Pose error, m | Paper's "
    "| Speed error, m/s | Foot slide, m/s | Jitter, m/s² | Met |"
)


class Row(NamedTuple):
    recipe: str
    clip: str

    @property
    def paper(self) -> float:
        return PAPER[self.clip][self.recipe == "amp"]

    def is_met_by(self, result: dict[str, Any]) -> bool:
        figures = {key: math.nan if value is None else value for key, value in result.items()}
        goal = Goal(self.paper)
        return goal.is_met_by(figures) and goal.survives({"survival": figures["refined_survival"]})

    def words(self) -> list[str]:
        recipe = ["--arg_file", f"args/{self.recipe}.txt", "--motion_file"]
        if self.clip.startswith("dog_"):
            clip = f"data/motions/dog3d_{self.clip.removeprefix('dog_')}.txt"
            return [*recipe, clip, "--character_files", "data/characters/dog3d.txt"]
        # A policy can be shared if its clip has a name, as the checkpoint then holds no copy.
        named = MOCAP + self.clip
        path = f"data/motions/humanoid3d_{self.clip}.txt"
        return [*recipe, named if named in mocap_names() else path]


# The tracker is a humanoid, and was not trained on DeepMimic's files.
_CLIPS = {"tracking": PAPER, "amp": PAPER, "from_tracker": [c for c in PAPER if "dog_" not in c]}
ROWS = {f"{recipe}_{clip}": Row(recipe, clip) for recipe in _CLIPS for clip in _CLIPS[recipe]}


def minutes_so_far(run: Path) -> float:
    return max((float(line["wall_seconds"]) / 60 for line in read_log(run / "log.csv")), default=0)


def train(row: Row, run: Path, command: list[str], minutes: float) -> None:
    if not (run / "trained").exists() and (left := minutes - minutes_so_far(run)) > 0:
        limits = ["--learned_pose_error", str(row.paper), "--max_minutes", str(left)]
        run_job([*command, *limits, "--resume", str(run.exists())])
        (run / "trained").touch()


def measure(run: Path) -> dict[str, Any]:
    if not (kept := run / "result.json").exists():
        evaluate = ("eval", run, "--seed", EVALUATION_SEED, "--episodes", _EPISODES)
        result = ask(*evaluate) | {
            "samples": int(read_log(run / "log.csv")[-1]["samples"]),
            "minutes": minutes_so_far(run),
            "refined_survival": ask(*evaluate, "--physics_refine", REFINEMENT)["survival"],
        }
        kept.write_text(json.dumps(result))
    return json.loads(kept.read_text())


def table_line(name: str, row: Row, result: dict[str, Any]) -> str:
    def shown(key: str, places: int) -> str:
        return "" if result[key] is None else f"{result[key]:.{places}f}"

    def beside_clip(key: str, places: int) -> str:
        return shown(key, places) and f"{shown(key, places)} ({shown(f'reference_{key}', places)})"

    cells = [f"`{name}`", f"{result['samples'] / 1e6:.1f}M", shown("minutes", 1)]
    cells += [shown("survival", 2), shown("refined_survival", 2), shown("pose_error_m", 3)]
    cells += [f"{row.paper:.3f}", shown("speed_error_mps", 2), beside_clip("foot_slide_mps", 2)]
    cells += [beside_clip("jitter_mps2", 0), "Yes" if row.is_met_by(result) else "No"]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    published = [n for n, row in ROWS.items() if row.recipe != "amp" or row.clip in _AMP_CLIPS]
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other keys go to train.")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=published, metavar="ROW")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--minutes", type=float, default=15, help="the most for each row")
    parser.add_argument("--deepmimic", default=".", help="a checkout of xbpeng/DeepMimic")
    parser.add_argument("--folder", type=Path, default=Path("output/skills"))
    arguments, extra = parser.parse_known_args()
    runs = [(n, s, arguments.folder / f"{n}_{s}") for n in arguments.rows for s in arguments.seeds]
    for name, seed, run in runs:
        words = [*ROWS[name].words(), "--data_root", arguments.deepmimic, "--seed", seed, *extra]
        command = train_command(arguments.ranks, *words, "--output_path", run)
        train(ROWS[name], run, command, arguments.minutes)
    with ThreadPoolExecutor(arguments.ranks) as pool:  # only now, so that no timing is disturbed
        results = list(pool.map(measure, [run for _, _, run in runs]))
    print(_HEADER, "|---" * (_HEADER.count("|") - 1) + "|", sep="\n")
    for (name, _, _), result in zip(runs, results, strict=True):
        print(table_line(name, ROWS[name], result))


if __name__ == "__main__":
    main()
