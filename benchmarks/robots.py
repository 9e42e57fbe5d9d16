"""Judges a robot's policy with `sim2sim`, calm and disturbed, and prints the rows of a table.

The policy is a recipe such as args/g1.txt, which is trained on each clip and exported; a run or a
shipped policy, which is exported; or a deployment folder. A joystick policy needs no clip. A run
that was cut off is resumed. Other keys go to train.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from benchmarks.jobs import EVALUATION_SEED, ask, run_job, train_command
from handspring.deploy.sim2sim.folder import Deployment
from handspring.storage.logs import read_log

_SENSED = ["--delay", 0.02, "--noise"]
DISTURBED = [*_SENSED, "--friction", 0.4, 1.2, "--push", 0.3]
PUSHED = [*_SENSED, "--push", 0.5]
UNITREES_STICK = ["--stick_ranges", -0.5, 1, -0.5, 0.5, -1, 1]
_CALM_SCRIPTS = 16

# By heading: which of the two judgements a figure is from, and its key there.
_FOLLOWING = {
    "Falls at, s": ("calm", "fell_at"),
    "Body error, m": ("calm", "body_error_m"),
    "Without the leads, m": ("calm", "clip_body_error_m"),
    "Target change, rad": ("calm", "target_change_rad"),
    "End error, rad": ("calm", "end_error_rad"),
    "Completes, disturbed": ("disturbed", "completion"),
}
_STEERING = {
    "Completes": ("calm", "completion"),
    "Velocity error, m/s": ("calm", "velocity_error_mps"),
    "Turning error, rad/s": ("calm", "yaw_rate_error_radps"),
    "Stands still": ("calm", "stands_still"),
    "Target change, rad": ("calm", "target_change_rad"),
    "Completes, pushed": ("disturbed", "completion"),
    "Velocity error, pushed": ("disturbed", "velocity_error_mps"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("policy", type=Path)
    parser.add_argument("clips", type=Path, nargs="*")
    parser.add_argument("--models", nargs="+", required=True, help="The first is trained on.")
    parser.add_argument("--motion_fps", help="Of the clips that are tables.")
    parser.add_argument("--robot_file", help="For training, or for a folder's speed limits.")
    parser.add_argument("--runs", type=int, default=64, help="How many are disturbed.")
    parser.add_argument("--judge_seed", type=int, default=EVALUATION_SEED)
    parser.add_argument("--ranks", type=int, default=2, help="Also the threads of sim2sim.")
    parser.add_argument("--folder", type=Path, default=Path("output/robots"))
    arguments, extra = parser.parse_known_args()
    if extra and arguments.policy.suffix != ".txt":
        parser.error(f"only a recipe takes {extra[0]}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    headings: list[str] = []
    for clip in arguments.clips or [None]:
        name = "_".join(path.stem for path in (arguments.policy, clip) if path)
        folder, words, cost = _deployed(arguments, clip, arguments.folder / name, extra)
        for model in arguments.models:
            reports = _judged(arguments, folder, ["--character_files", model, *words])
            kept = arguments.folder / f"{name}_on_{Path(model).stem}.json"
            kept.write_text(json.dumps(reports, indent=1))
            columns = _STEERING if "velocity_error_mps" in reports["calm"] else _FOLLOWING
            row = {"Policy": arguments.policy.stem, "Clip": clip and clip.stem}
            row |= {"Model": Path(model).stem} | cost
            row |= {heading: reports[own].get(key) for heading, (own, key) in columns.items()}
            if not headings:
                print(_line(headings := list(row)), "|" + "---|" * len(row), sep="\n")
            print(_line(list(row.values())), flush=True)


def _deployed(
    arguments: argparse.Namespace, clip: Path | None, run: Path, extra: list[str]
) -> tuple[Path, list[Any], dict[str, Any]]:
    """A folder to judge, the further words that sim2sim needs for it, and what training took."""
    policy, cost = arguments.policy, {"Samples": "", "Minutes": ""}
    motion: list[Any] = ["--motion_file", clip] if clip else []
    if clip and clip.suffix in (".csv", ".txt") and arguments.motion_fps:
        motion += ["--motion_fps", arguments.motion_fps]
    robot = ["--robot_file", arguments.robot_file] if arguments.robot_file else []
    if any(policy.glob("deploy.yaml")) or any(policy.glob("*/deploy.yaml")):
        return policy, [*motion, *robot], cost
    files = ["--character_files", arguments.models[0], *motion]
    if policy.suffix == ".txt":
        words = ["--arg_file", policy, "--output_path", run, *files, *robot, *extra]
        run_job(train_command(arguments.ranks, *words, "--resume", run.exists()), stdout=2)
        policy, files = run, files[:2]
    if (policy / "log.csv").exists():
        last = read_log(policy / "log.csv")[-1]
        cost = {
            "Samples": f"{float(last['samples']) / 1e6:.1f}M",
            "Minutes": f"{float(last['wall_seconds']) / 60:.0f}",
        }
    folder = run.with_name(f"{run.name}_deployed")
    ask("export", policy, "--deploy", folder, *files, "--force")  # one that falls is measured too
    return folder, [], cost


def _judged(arguments: argparse.Namespace, folder: Path, words: list[Any]) -> dict[str, Any]:
    words = [
        "sim2sim",
        folder,
        *words,
        "--seed",
        arguments.judge_seed,
        "--threads",
        arguments.ranks,
    ]
    calm, disturbed = [], DISTURBED
    if Deployment(folder).is_steered:
        calm = [*UNITREES_STICK, "--runs", min(arguments.runs, _CALM_SCRIPTS)]
        disturbed = [*UNITREES_STICK, *PUSHED]
    return {
        "calm": ask(*words, *calm),
        "disturbed": ask(*words, *disturbed, "--runs", arguments.runs),
    }


def _line(cells: list[Any]) -> str:
    texts = (f"{cell:.3f}" if isinstance(cell, float) else str(cell or "") for cell in cells)
    return f"| {' | '.join(texts)} |"


if __name__ == "__main__":
    main()
