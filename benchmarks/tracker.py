"""How well a tracker follows clips, alone and with search, on pieces of at most ten seconds.

Each piece is one run from its first frame, with the reference fixed in the world. The errors, foot
slide and jitter are means over the pieces that succeed. Take the times with nothing else running.
"""

import argparse
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from handspring.config.options import parse_options
from handspring.evaluation.trained import Trained, open_trained
from handspring.factories.scene import SceneFactory
from handspring.motion.clips.editing import trim
from handspring.motion.measures.quality import TrackingQuality
from handspring.solvers.communicator import usable_cores
from handspring.takes.search import POLICY_ALONE, SearchSettings
from handspring.takes.take import make_take

PIECE_SECONDS = 10.0
_FIGURES = TrackingQuality._fields[1:]


def pieces(trained: Trained) -> Iterator[tuple[str, Trained]]:
    """Each clip in as few equal pieces as will do, so that none is a trivial scrap."""
    factory = trained.factory
    assert isinstance(factory, SceneFactory)
    for clip in factory.clips:
        edges = np.linspace(0, clip.duration, math.ceil(clip.duration / PIECE_SECONDS) + 1)
        for start, end in pairwise(edges):
            piece = trim(clip, factory.character, start, end)
            name = f"{Path(clip.name).stem}_{start:.0f}"
            yield name, replace(trained, factory=factory.with_clips([piece]))


def summary(reports: list[dict[str, Any]], seconds: float) -> str:
    passed = [report for report in reports if report["fell_at"] is None]
    figures = [f"{key} {np.mean([r[key] for r in passed]):.3f}" for key in _FIGURES if passed]
    pace = seconds / sum(report["seconds"] for report in reports)
    success = f"{len(passed)} of {len(reports)} succeed ({len(passed) / len(reports):.0%})"
    return ", ".join([success, *figures, f"{pace:.2f} s for each second of motion"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", help="anything that --motion_file takes")
    parser.add_argument("--policy", default="tracker")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no_search", action="store_true")
    parser.add_argument("--keep", type=Path, help="a folder for each searched take, as .npz")
    arguments = parser.parse_args()
    trained = open_trained(arguments.policy, parse_options(["--motion_file", arguments.clips]))
    columns = {"The policy alone": POLICY_ALONE}
    columns |= {} if arguments.no_search else {"With search": SearchSettings()}
    for title, settings in columns.items():
        reports, spent = [], 0.0
        threads = min(len(usable_cores()), settings.copies)
        for name, piece in pieces(trained):
            started = time.perf_counter()
            take = make_take(piece, settings, arguments.seed, threads=threads)
            spent += time.perf_counter() - started
            reports.append(report := take.report())
            if report["fell_at"] is not None:
                print(f"  {name} fails at {report['fell_at']:.1f} of {report['seconds']:.1f} s")
            if arguments.keep and settings.copies > 1:
                take.write(arguments.keep / f"{name}.npz")
        print(f"{title}: {summary(reports, spent)}", flush=True)


if __name__ == "__main__":
    main()
