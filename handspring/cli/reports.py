"""Prints a command's figures, for a person or as JSON."""

import json
import math
from typing import Any

from handspring.base.errors import printable


def print_report(report: dict[str, Any], as_json: bool) -> None:
    report = {k: None if isinstance(v, float) and math.isnan(v) else v for k, v in report.items()}
    if as_json:
        print(json.dumps(report))
        return
    tables = [report.pop(key) for key in list(report) if _is_table(report[key])]
    width = max(16, *map(len, report))
    for key, value in report.items():
        print(printable(f"{key:<{width}} {_shown(value)}"))
    for rows in tables:
        lines = [list(rows[0]), *([_shown(value) for value in row.values()] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        print()
        for line in lines:
            print(printable("  ".join(map(str.ljust, line, widths)).rstrip()))


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _shown(value: Any) -> str:
    if value in (None, "", []):
        return "-"
    if isinstance(value, list):
        return ", ".join(value)
    return f"{value:.5g}" if isinstance(value, float) else str(value)
