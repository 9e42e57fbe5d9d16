"""The progress bar."""

import math
import shutil
import sys
import time
from collections import deque

from handspring.config.options import Limits

_BAR_WIDTH = 20
_SECONDS_BETWEEN_LINES = 5.0
_SHOWN = {
    "stage": "stage {:.0f}",
    "survival": "survival {:.2f}",
    "pose_error_m": "pose error {:.3f} m",
    "speed_error_mps": "speed error {:.2f} m/s",
    "task_return": "task {:.2f}",
    "success_rate": "success {:.2f}",
    "style_reward": "style {:.2f}",
    "return_mean": "return {:.1f}",
}


class ProgressBar:
    """Redraws one line on a terminal, and otherwise prints a whole line every few seconds.

    Ranks under `mpiexec` have no terminal, and look just as they would writing to a log file.
    """

    def __init__(self, limits: Limits, started: float, iteration: int, samples: int) -> None:
        self._limits, self._started = limits, started
        self._recent = deque([(time.monotonic(), iteration, samples)], maxlen=200)
        self._latest: dict[str, float] = {}
        self._printed = -math.inf

    def update(self, row: dict[str, float], final: bool) -> None:
        now, redraw = time.monotonic(), sys.stderr.isatty()
        self._recent.append((now, int(row["iteration"]), int(row["samples"])))
        self._latest |= row
        if final or now - self._printed >= (0.1 if redraw else _SECONDS_BETWEEN_LINES):
            self._printed, line = now, self._line()
            if redraw:
                line = f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K"
            print(line, end="" if redraw and not final else "\n", file=sys.stderr, flush=True)

    def _line(self) -> str:
        limits, (then, *earlier), (now, *counts) = self._limits, self._recent[0], self._recent[-1]
        rates = [
            (new - old) / max(now - then, 1e-9) for new, old in zip(counts, earlier, strict=True)
        ]
        seconds = limits.max_minutes and limits.max_minutes * 60
        goals = zip(
            [*counts, now - self._started],
            [limits.max_iters, limits.max_samples, seconds],
            [*rates, 1],
            strict=True,
        )
        left, done = min(
            (
                (max(goal - at, 0) / max(rate, 1e-9), min(at / goal, 1))
                for at, goal, rate in goals
                if goal
            ),
            default=(None, 0.0),
        )
        parts = [f"{counts[1] / 1e6:.2f}M samples", f"{rates[1]:,.0f} samples/s"]
        if left is not None:
            bar = ("#" * int(done * _BAR_WIDTH)).ljust(_BAR_WIDTH, "-")
            parts = [f"[{bar}] {done:4.0%}", *parts, f"{left // 60:.0f}:{int(left % 60):02d} left"]
        shown = {k: v for k in _SHOWN if math.isfinite(v := self._latest.get(k, math.nan))}
        if "task_return" in shown or "style_reward" in shown:
            shown.pop("return_mean", None)
        return "  ".join(parts + [_SHOWN[key].format(value) for key, value in shown.items()])
