"""Evaluating a folder that holds one run for each of several seeds."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from handspring.base.errors import InputError, log
from handspring.config.agent_file import stored_agent
from handspring.storage.checkpoint import Tree, team_of
from handspring.storage.folder import checkpoints_of, find_seed_runs, open_checkpoint

Report = dict[str, float]
SPREAD = "_seed_std"
_NEARLY = 0.9  # agents that collect whole episodes end a little apart


class SeedRun(NamedTuple):
    path: Path
    settings: dict[str, Any]
    """All that defines its experiment, but for the seed and the limits."""
    samples: int
    needs_no_more: bool
    """Whether it has learned its clip, or used up its minutes."""


def read_seeds(runs: Iterable[Path]) -> list[SeedRun]:
    """Those of `runs` that have been saved. It refuses unless they are of one experiment."""
    seeds = [_read_seed(run) for run in runs if checkpoints_of(run)]
    for seed in seeds[1:]:
        remedy = "Name the run of one seed, or move those that differ out of the folder."
        require_like(seeds[0], seed.settings, str(seed.path), remedy)
    return seeds


def _read_seed(run: Path) -> SeedRun:
    whole = open_checkpoint(str(run))
    trees = {team or "": team_of(whole, team, str(run)) for team in whole.get("teams", [None])}
    first = next(iter(trees.values()))
    agents = {team: tree["config"] for team, tree in trees.items()}
    progress, minutes = whole["progress"], first["config"]["limits"].get("max_minutes")
    ended = progress.get("goal_met") or progress["wall_seconds"] >= 60 * (minutes or math.inf)
    settings = settings_of(agents, first["environment"]["settings"])
    return SeedRun(run, settings, progress["samples"], bool(ended))


def settings_of(configs: dict[str, Tree], environment: Tree) -> dict[str, Any]:
    """One flat table, from each team's config and from the environment's settings."""
    settings = {"env": None} | environment
    for team, config in configs.items():
        # Parsed again, a built-in agent gains the defaults of keys that are newer than its run.
        agent = config["agent"]
        agent = agent if "own_policy" in config else stored_agent(agent).model_dump(mode="json")
        settings |= {f"{team} {key}".strip(): value for key, value in agent.items()}
    return {
        key: Path(value).name
        if isinstance(value, str) and ".py:" in value
        else value  # it may move
        for key, value in json.loads(json.dumps(settings)).items()
    }


def require_like(seed: SeedRun, settings: dict[str, Any], name: str, remedy: str) -> None:
    for key, value in settings.items():
        if seed.settings.get(key, value) != value:  # a key that it lacks is newer than it
            values = f" ({value} against {seed.settings[key]})"
            raise InputError(
                f"{name} differs from {seed.path} in {key}{values * (len(values) < 100)}, so they "
                f"are not seeds of one experiment. {remedy}"
            )


def over_seeds(name: str, folders: Sequence[Path], evaluate: Callable[[str], Report]) -> Report:
    """`evaluate(name)`, or, where `name` holds several seeds, a summary of each one's report."""
    if not (seeds := read_seeds(find_seed_runs(name, folders))):
        return evaluate(name)
    enough, reports = _NEARLY * max(seed.samples for seed in seeds), []
    for seed in seeds:
        if seed.samples >= enough or seed.needs_no_more:
            reports.append(evaluate(str(seed.path)))
        else:
            log.warning(f"Leaving out {seed.path}, which has trained less than the others.")
    return summarise(reports)


def summarise(reports: Sequence[Report]) -> Report:
    """Each figure's mean, and its sample standard deviation, over the seeds that have it."""
    summary: Report = {"seeds": len(reports), "episodes": reports[0]["episodes"]}
    for key in dict.fromkeys(key for report in reports for key in report if key not in summary):
        if key in ("clips", "motors"):  # a table, which evaluating one seed's run gives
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
