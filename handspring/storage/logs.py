"""A run's `log.csv` and TensorBoard events."""

import csv
import io
import math
import os
import time
from pathlib import Path

from handspring.base.outputs import write_atomically


class RunLog:
    """One row for each iteration. Rows after `iteration` are dropped, as they will be rerun."""

    def __init__(self, folder: Path, iteration: int) -> None:
        from tensorboardX.proto import event_pb2
        from tensorboardX.record_writer import RecordWriter

        self._path = folder / "log.csv"
        self._columns = ["iteration", "samples", "wall_seconds"]
        rows = [row for row in read_log(self._path) if int(row["iteration"]) <= iteration]
        self._rewrite(rows)
        # Written on this thread, so that a full disk is an error here and not a hung queue.
        self._event = event_pb2.Event
        self._events = RecordWriter(
            str(folder / f"events.out.tfevents.{time.time_ns()}.handspring")
        )
        self._write_event(file_version="brain.Event:2")
        restart = event_pb2.SessionLog(status=event_pb2.SessionLog.START)
        self._write_event(step=iteration + 1, session_log=restart)

    def write(self, row: dict[str, float]) -> None:
        known = {key: value for key, value in row.items() if math.isfinite(value)}
        text = {key: str(v) if isinstance(v, int) else f"{v:.6g}" for key, v in known.items()}
        if text.keys() - set(self._columns):
            self._rewrite([*read_log(self._path), text])
        else:
            with self._path.open("a", encoding="utf-8", newline="") as file:
                csv.DictWriter(file, self._columns, lineterminator="\n").writerow(text)
        values = [{"tag": key, "simple_value": value} for key, value in known.items()]
        self._write_event(step=int(row["iteration"]), summary={"value": values})

    def sync(self) -> None:
        """Put the rows on disk, so that a checkpoint is never ahead of its log."""
        with self._path.open("a") as file:
            os.fsync(file.fileno())

    def close(self) -> None:
        self._events.close()

    def _rewrite(self, rows: list[dict[str, str]]) -> None:
        self._columns = list(dict.fromkeys([*self._columns, *(key for row in rows for key in row)]))
        text = io.StringIO()
        writer = csv.DictWriter(text, self._columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        write_atomically(self._path, text.getvalue().encode())

    def _write_event(self, **fields: object) -> None:
        self._events.write(self._event(wall_time=time.time(), **fields).SerializeToString())
        self._events.flush()


def read_log(path: Path) -> list[dict[str, str]]:
    """The complete rows: a job that was killed may have left half of its last."""
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else ""
    rows = csv.DictReader(text[: text.rfind("\n") + 1].replace("\0", "").splitlines(), restval="")
    return [row for row in rows if row.get("iteration", "").isdecimal() and None not in row]
