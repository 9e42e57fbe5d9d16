"""Runs every arg file of a DeepMimic checkout: two small iterations of each, then its replay."""

import argparse
import contextlib
import io
import tempfile
from collections import Counter
from pathlib import Path

from handspring.cli import main as handspring

_BRIEF = "--max_iters 2 --set NumEnvs=8 BatchSize=64 TestEpisodes=0 OutputIters=2"


def outcome(path: Path, *words: object) -> str:
    with contextlib.redirect_stderr(io.StringIO()) as messages:
        try:
            handspring(["train", "--arg_file", str(path), *map(str, words)])
        except SystemExit as stopped:
            if stopped.code == 2 and "names files that are missing" in messages.getvalue():
                return "lists missing clips"
            return f"FAILS: {messages.getvalue()}"
    return "runs"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    folder, tally = parser.parse_args().checkout / "args", Counter[tuple[str, str]]()
    for path in [*sorted(folder.glob("play_*")), *sorted(folder.glob("train_*"))]:
        with tempfile.TemporaryDirectory() as name:
            run, replay = Path(name) / "run", ["--export", Path(name) / "out.txt", "--seconds", 1]
            if path.name.startswith("play_"):
                results = {path: outcome(path, *replay)}
            else:
                expert = ["DiscExpertBufferSize=1000"] if "_amp_" in path.name else []
                results = {path: outcome(path, "--output_path", run, *_BRIEF.split(), *expert)}
                twin = path.with_name(path.name.replace("train_", "run_", 1))
                if twin.exists() and run.exists():
                    results[twin] = outcome(twin, "--model_files", run, *replay)
        for file, result in results.items():
            print(f"{file.name}: {result}", flush=True)
            tally[file.name.partition("_")[0], result] += 1
    print(*(f"{kind}: {count} {result}" for (kind, result), count in tally.items()), sep="\n")


if __name__ == "__main__":
    main()
