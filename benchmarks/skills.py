"""Trains the AMP paper's table of skills, one recipe for all clips, and prints it as Markdown.

A row stops when it meets the paper's figure, or at its time limit. Run the command again to
continue: finished rows are read back, and a row that was cut off is resumed.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.jobs import EVALUATION_SEED, ask, train_command
from handspring.motion.mocap import MOCAP, mocap_names
from handspring.run.logs import read_log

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
MINUTES = {"ppo": 15, "amp": 30}
_AMP_CLIPS = ("walk", "run", "zombie_walk", "spinkick", "dog_trot", "backflip", "cartwheel")
_SURVIVAL = 0.95
# The seed that decides when to stop must not be the one that is reported.
_STOPPING_SEED, _STOPPING_EPISODES = 999, 128
# With no room to spare, a row stops on its first lucky evaluation and then misses its figure.
_STOPPING_ROOM = 0.025
_HEADER = (
    "| Row | Samples | Minutes | First survives, minutes | Survival | Pose error, m | Paper's "
    "| Speed error, m/s | Survival at 4 times the physics rate | Met |"
)


class Row(NamedTuple):
    recipe: str
    clip: str

    @property
    def paper(self) -> float:
        return PAPER[self.clip][self.recipe == "amp"]

    def is_met_by(self, report: dict[str, Any], room: float = 0) -> bool:
        survival = float(report.get("survival") or 0)
        error = float(report.get("pose_error_m") or "inf")
        return survival >= _SURVIVAL * (1 + room) and error <= self.paper * (1 - room)

    def words(self) -> list[str]:
        recipe = ["--arg_file", f"args/{self.recipe}.txt", "--motion_file"]
        if self.clip.startswith("dog_"):
            clip = f"data/motions/dog3d_{self.clip.removeprefix('dog_')}.txt"
            return [*recipe, clip, "--character_files", "data/characters/dog3d.txt"]
        # A policy can be shared if its clip has a name, as the checkpoint then holds no copy.
        named = MOCAP + self.clip
        path = f"data/motions/humanoid3d_{self.clip}.txt"
        return [*recipe, named if named in mocap_names() else path]


ROWS = {f"{recipe}_{clip}": Row(recipe, clip) for recipe in MINUTES for clip in PAPER}


def logged(run: Path) -> list[dict[str, str]]:
    return read_log(run / "log.csv")


def minutes_at(line: dict[str, str]) -> float:
    return float(line["wall_seconds"]) / 60


def may_stop(row: Row, run: Path) -> bool:
    report = ask("eval", run, "--seed", _STOPPING_SEED, "--episodes", _STOPPING_EPISODES)
    return row.is_met_by(report, _STOPPING_ROOM)


def train_until_met(row: Row, run: Path, command: list[str], minutes: float) -> None:
    while (left := minutes - max(map(minutes_at, logged(run)[-1:]), default=0)) > 0:
        seen, limits = len(logged(run)), ["--max_samples", "1e12", "--max_minutes", str(left)]
        if seen and may_stop(row, run):
            return
        with subprocess.Popen([*command, *limits, "--resume", str(run.exists())]) as job:
            while job.poll() is None:
                if any(row.is_met_by(line, _STOPPING_ROOM) for line in logged(run)[seen:]):
                    job.terminate()
                    break
                time.sleep(2)
        if job.returncode:
            raise SystemExit(job.returncode)


def measure(run: Path) -> dict[str, Any]:
    lines = logged(run)
    surviving = [line for line in lines if float(line.get("survival") or 0) >= _SURVIVAL]
    refined = ask("eval", run, "--seed", EVALUATION_SEED, "--physics_refine", 4)
    return ask("eval", run, "--seed", EVALUATION_SEED) | {
        "samples": int(lines[-1]["samples"]),
        "minutes": minutes_at(lines[-1]),
        "first_survives": minutes_at(surviving[0]) if surviving else None,
        "refined_survival": refined["survival"],
    }


def table_line(name: str, row: Row, result: dict[str, Any]) -> str:
    places = {"minutes": 1, "first_survives": 1, "survival": 2, "pose_error_m": 3, "paper": 3}
    places |= {"speed_error_mps": 3, "refined_survival": 2}
    values = result | {"paper": row.paper}
    figures = ["" if values[k] is None else f"{values[k]:.{n}f}" for k, n in places.items()]
    verdict = "Yes" if row.is_met_by(result) else "No"
    return f"| `{name}` | {result['samples'] / 1e6:.1f}M | {' | '.join(figures)} | {verdict} |"


def main() -> None:
    published = [n for n, row in ROWS.items() if row.recipe == "ppo" or row.clip in _AMP_CLIPS]
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other keys go to train.")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=published, metavar="ROW")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--minutes", type=float, help="for each row. Default: 15; with AMP, 30")
    parser.add_argument("--deepmimic", default=".", help="a checkout of xbpeng/DeepMimic")
    parser.add_argument("--folder", type=Path, default=Path("output/skills"))
    arguments, extra = parser.parse_known_args()
    table = [_HEADER, "|---" * (_HEADER.count("|") - 1) + "|"]
    for name in arguments.rows:
        for seed in arguments.seeds:
            row, run = ROWS[name], arguments.folder / f"{name}_{seed}"
            if not (result := run / "result.json").exists():
                words = [*row.words(), "--data_root", arguments.deepmimic, "--seed", seed, *extra]
                command = train_command(arguments.ranks, *words, "--output_path", run)
                train_until_met(row, run, command, arguments.minutes or MINUTES[row.recipe])
                result.write_text(json.dumps(measure(run)))
            table.append(table_line(name, row, json.loads(result.read_text())))
    print("\n".join(table))


if __name__ == "__main__":
    main()
