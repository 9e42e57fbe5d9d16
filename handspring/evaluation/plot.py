"""Learning curves from the `log.csv` of one run or several."""

import csv
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from handspring.motion.errors import InputError, suggest
from handspring.outputs import writing
from handspring.run.folder import newest_run
from handspring.run.logs import read_log

Log = dict[str, np.ndarray]
"""Columns by name, with NaN where an iteration has no value."""

_SUFFIXES = (".png", ".svg", ".pdf")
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
    with writing(output, "-o", _SUFFIXES) as draft:
        figure.savefig(draft, dpi=130)


def read_logs(runs: Sequence[str]) -> dict[str, Log]:
    """By a label: the part of each run's path that tells it from the others."""
    paths = list(dict.fromkeys(_find_log(run).resolve() for run in runs))
    places = [path.parent if path.name == "log.csv" else path for path in paths]
    # A bare number says little, so a numbered run keeps its parent's name.
    named = [place.parent if place.name.isdecimal() else place for place in places]
    shared = os.path.commonpath([place.parent for place in named])
    return {
        str(at.relative_to(shared)): _columns(path) for at, path in zip(places, paths, strict=True)
    }


def draw(logs: dict[str, Log], curves: Sequence[str], x: str) -> Figure:
    logged = list(dict.fromkeys(key for log in logs.values() for key in log))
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
        for number, (label, log) in enumerate(logs.items()):
            if curve in log:
                _draw_curve(axes, log[x], log[curve], number)
                lines[label] = axes.lines[-1]
        _label(axes, curve, x)
    legend = {label.replace("$", r"\$"): lines[label] for label in logs if label in lines}
    figure.legend(
        legend.values(), legend, loc="outside upper center", ncols=2 * columns, frameon=False
    )
    return figure


def _find_log(run: str) -> Path:
    path = Path(run).expanduser()
    log = path if path.is_file() else newest_run(path) / "log.csv"
    if not log.is_file() or log.suffix.lower() != ".csv":
        raise InputError(f"{run}: holds no log.csv. Name a run folder.")
    return log


def _columns(path: Path) -> Log:
    try:
        rows = read_log(path)
    except (OSError, csv.Error) as error:
        raise InputError(f"{path}: cannot be read ({error}).") from None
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


def _draw_curve(axes: Axes, x: np.ndarray, y: np.ndarray, number: int) -> None:
    """A long curve is drawn faintly, under its moving average."""
    x, y = x[np.isfinite(y)], y[np.isfinite(y)]
    style: dict[str, Any] = {"color": f"C{number}", "linestyle": ("-", "--", ":")[number // 10 % 3]}
    window = len(y) // _POINTS_PER_AVERAGE
    if window > 1:
        axes.plot(x, y, alpha=0.25, linewidth=0.8, **style)
        x, y = (np.convolve(values, np.ones(window) / window, "valid") for values in (x, y))
    axes.plot(x, y, marker="o" if len(y) < 30 else "", markersize=3.5, **style)


def _label(axes: Axes, curve: str, x: str) -> None:
    axes.set_title(_TITLES.get(curve, curve), loc="left", fontsize=11)
    axes.set_xlabel(x.replace("_", " "))
    axes.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5], integer=True))
    if x == "samples":
        axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    if curve in _SHARES:
        axes.set_ylim(-0.03, 1.03)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
