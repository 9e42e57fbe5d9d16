"""Evaluating a folder that holds one run for each of several seeds."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from handspring.base.errors import log
from handspring.storage.folder import find_seed_runs, open_checkpoint

Report = dict[str, float]
SPREAD = "_seed_std"
_NEARLY = 0.9  # agents that collect whole episodes end a little apart


def over_seeds(name: str, folders: Sequence[Path], evaluate: Callable[[str], Report]) -> Report:
    """`evaluate(name)`, or, where `name` holds several seeds, a summary of each one's report."""
    if not (runs := find_seed_runs(name, folders)):
        return evaluate(name)
    samples = {run.name: open_checkpoint(str(run))["progress"]["samples"] for run in runs}
    if min(samples.values()) < _NEARLY * max(samples.values()):
        counts = ", ".join(f"{seed} has {count:,}" for seed, count in samples.items())
        log.warning(f"{name}: the seeds have trained on unequal numbers of samples: {counts}.")
    return summarise([evaluate(str(run)) for run in runs])


def summarise(reports: Sequence[Report]) -> Report:
    """Each figure's mean, and its sample standard deviation, over the seeds that have it."""
    summary: Report = {"seeds": len(reports), "episodes": reports[0]["episodes"]}
    for key in dict.fromkeys(key for report in reports for key in report if key not in summary):
        if key == "clips":  # a table, which evaluating one seed's run gives
            continue
        values = [v for report in reports if not math.isnan(v := report.get(key, math.nan))]
        summary[key] = float(np.mean(values)) if values else math.nan
        summary[key + SPREAD] = float(np.std(values, ddof=1)) if len(values) > 1 else math.nan
    return summary


def with_spreads(report: Report) -> dict[str, float | str]:
    """For people to read: each mean and its deviation as one entry, such as `0.93 +/- 0.02`."""
    shown: dict[str, float | str] = {}
    for key, value in report.items():
        if not key.endswith(SPREAD):
            spread = report.get(key + SPREAD, math.nan)
            shown[key] = value if math.isnan(spread) else f"{value:.5g} +/- {spread:.2g}"
    return shown
