"""Learning curves from the `log.csv` of one run or several."""

import csv
import io
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from handspring.base.errors import InputError, printable, suggest
from handspring.base.files import user_path
from handspring.base.inputs import note_input
from handspring.base.outputs import writing
from handspring.evaluation.seeds import read_seeds
from handspring.storage.folder import find_seed_runs, newest_run
from handspring.storage.logs import read_log

Log = dict[str, np.ndarray]
"""Columns by name, with NaN where an iteration has no value."""
Points = tuple[np.ndarray, np.ndarray]

_MAX_DEFAULT_CURVES = 6
_TITLES = {
    "return_mean": "Return, evaluated",
    "train_return": "Return, in training",
    "task_return": "Task return, normalised",
    "success_rate": "Success rate",
    "style_reward": "Style reward",
    "survival": "Survival",
    "pose_error_m": "Pose error of survivors, m",
    "episode_steps": "Steps per episode, in training",
    "speed_error_mps": "Speed error, m/s",
}
_SHARES = ("success_rate", "survival")
_POINTS_PER_AVERAGE = 40


def write_plot(runs: Sequence[str], output: Path, curves: Sequence[str], x: str) -> None:
    figure = draw(read_logs(runs), curves, x)
    # Drawn in memory, because Matplotlib's PDF writer hides a failed write behind another error.
    figure.savefig(image := io.BytesIO(), format=output.suffix[1:].lower(), dpi=130)
    with writing(output, "-o") as draft:
        draft.write_bytes(image.getvalue())


def read_logs(runs: Sequence[str]) -> dict[str, list[Log]]:
    """One log for a run, or one for each seed, by the part of its path that the others lack."""
    files = dict(map(_find_logs, runs))
    # A bare number says little, so a numbered run keeps its parent's name.
    named = [place.parent if place.name.isdecimal() else place for place in files]
    shared = os.path.commonpath([place.parent for place in named])
    return {str(at.relative_to(shared)): list(map(_columns, paths)) for at, paths in files.items()}


def draw(logs: dict[str, list[Log]], curves: Sequence[str], x: str) -> Figure:
    logged = list(dict.fromkeys(key for seeds in logs.values() for log in seeds for key in log))
    for curve in curves:
        if curve not in logged:
            hint = suggest(curve, logged)
            hint = hint if hint.startswith("Did") else f"Choose from: {', '.join(logged)}."
            raise InputError(f"--curves {curve}: no run has logged it. {hint}")
    curves = curves or _default_curves(logged)
    columns = 2 if len(curves) == 4 else min(len(curves), 3)
    rows = math.ceil(len(curves) / columns)
    figure = Figure(figsize=(4.2 * columns, 3 * rows + 0.4), layout="constrained")
    lines, axes = {}, None
    for index, curve in enumerate(curves):
        axes = figure.add_subplot(rows, columns, index + 1, sharex=axes)
        for number, (label, seeds) in enumerate(logs.items()):
            if points := [_points(log, x, curve) for log in seeds if curve in log]:
                _draw_curve(axes, points, number)
                lines[label] = axes.lines[-1]
        _label(axes, curve, x)
    legend = {_title(label, len(logs[label])): lines[label] for label in logs if label in lines}
    across = columns if any(len(seeds) > 1 for seeds in logs.values()) else 2 * columns
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=across, frameon=False)
    return figure


def _find_logs(run: str) -> tuple[Path, list[Path]]:
    """The place that names a curve, and the logs that it is drawn from."""
    path = user_path(run)
    if seeds := find_seed_runs(run):
        read_seeds(seeds)  # refuses those whose mean would mean nothing
        logs = [seed / "log.csv" for seed in seeds]
        # A seed that has only just begun has a log with no rows.
        return seeds[0].parent.resolve(), [log for log in logs if _rows(log)] or logs
    log = path if os.path.isfile(path) else newest_run(path) / "log.csv"  # noqa: PTH113
    if not os.path.isfile(log) or log.suffix.lower() != ".csv":  # noqa: PTH113, as it never raises
        raise InputError(f"{run}: holds no log.csv. Name a run folder.")
    log = log.resolve()
    return log.parent if log.name == "log.csv" else log, [log]


def _rows(path: Path) -> list[dict[str, str]]:
    note_input(path)
    try:
        return read_log(path)
    except (OSError, csv.Error) as error:
        raise InputError(f"{path}: cannot be read ({error}).") from None


def _columns(path: Path) -> Log:
    rows = _rows(path)
    if not rows or not all(rows[0].get(key) for key in ("samples", "wall_seconds")):
        raise InputError(
            f"{path}: has no iterations to plot. Wait for the first, or restore the file that "
            "training wrote, with its commas and its header."
        )
    log = {key: np.array([_number(row, key, path) for row in rows]) for key in rows[0]}
    return {key: values for key, values in log.items() if np.isfinite(values).any()}


def _number(row: dict[str, str], key: str, path: Path) -> float:
    try:
        return float(row[key] or "nan")
    except ValueError:
        place = f"{path}, iteration {row['iteration']}"
        raise InputError(f"{place}: {key} must be a number, not {row[key][:40]!r}.") from None


def _default_curves(logged: list[str]) -> list[str]:
    """What the run achieves; failing that, its losses; failing those, its pace."""
    results = [key for key in _TITLES if key in logged]
    losses = [key for key in logged if key.endswith("loss")]
    return (results or losses or ["wall_seconds"])[:_MAX_DEFAULT_CURVES]


def _points(log: Log, x: str, curve: str) -> Points:
    known = np.isfinite(log[curve])
    return log[x][known], log[curve][known]


def _smoothed(x: np.ndarray, y: np.ndarray) -> Points:
    """The moving average of a long curve. A short one is left as it is."""
    window = max(len(y) // _POINTS_PER_AVERAGE, 1)
    weights = np.ones(window) / window
    return np.convolve(x, weights, "valid"), np.convolve(y, weights, "valid")


def _draw_curve(axes: Axes, seeds: list[Points], number: int) -> None:
    """One run is drawn over its faint raw values, and a mean of seeds over their deviation."""
    style: dict[str, Any] = {"color": f"C{number}", "linestyle": ("-", "--", ":")[number // 10 % 3]}
    curves = [_smoothed(*points) for points in seeds]
    x, y = curves[0]
    if len(seeds) > 1:
        # Only where every seed has values, or the mean would jump where one of them ends.
        first, last = max(at[0] for at, _ in curves), min(at[-1] for at, _ in curves)
        x = np.unique(np.clip(np.concatenate([at for at, _ in curves]), first, last))
        values = np.array([np.interp(x, *curve) for curve in curves])
        y, spread = values.mean(axis=0), values.std(axis=0, ddof=1)
        edge = 0 if len(x) > 1 else 3  # a band at a single point would have no width
        axes.fill_between(x, y - spread, y + spread, color=style["color"], alpha=0.2, lw=edge)
    elif len(x) < len(seeds[0][0]):
        axes.plot(*seeds[0], alpha=0.25, linewidth=0.8, **style)
    axes.plot(x, y, marker="o" if len(y) < 30 else "", markersize=3.5, **style)


def _title(label: str, seeds: int) -> str:
    return _plain(label) + (f" (mean \u00b1 s.d. of {seeds} seeds)" if seeds > 1 else "")


def _plain(text: str) -> str:
    """Keeps Matplotlib from reading a name as mathematics."""
    return printable(text).replace("$", r"\$")


def _label(axes: Axes, curve: str, x: str) -> None:
    axes.set_title(_TITLES.get(curve, _plain(curve)), loc="left", fontsize=11)
    axes.set_xlabel(x.replace("_", " "))
    axes.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5], integer=True))
    if x == "samples":
        axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    if curve in _SHARES:
        axes.set_ylim(-0.03, 1.03)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
