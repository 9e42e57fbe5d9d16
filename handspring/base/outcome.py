"""The one account that a command gives of how it went."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Outcome:
    """A command's message, its JSON and its exit status all come from this."""

    figures: Mapping[str, Any] = field(default_factory=dict)
    failure: str | None = None
    """If the command ran but missed its purpose: what happened, why, and what to do about it."""
    warnings: Sequence[str] = ()
    text: str | None = None
    """What a person reads, if that is not a table of the figures."""
    result: Any = None
    """What the Python API returns."""
    failure_status: int = 3

    @property
    def status(self) -> int:
        return self.failure_status if self.failure else 0

    def report(self) -> dict[str, Any]:
        return {**self.figures} | ({"failure": self.failure} if self.failure else {})

    def as_json(self) -> str:
        """JSON has no NaN or infinity, so they become null."""
        return json.dumps(json.loads(json.dumps(self.report()), parse_constant=lambda _: None))

    def as_text(self) -> str:
        return tabulate(self.figures) if self.text is None else self.text


def tabulate(figures: Mapping[str, Any]) -> str:
    """A line for each figure, and then a table for each figure that is a list of rows."""
    single = {key: value for key, value in figures.items() if not _is_table(value)}
    width = max([16, *map(len, single)])
    lines = [f"{key:<{width}} {_shown(value)}" for key, value in single.items()]
    for rows in filter(_is_table, figures.values()):
        cells = [list(rows[0]), *([_shown(value) for value in row.values()] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines += ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)]
    return "\n".join(lines)


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _shown(value: Any) -> str:
    if value in (None, "", []) or value != value:  # only NaN differs from itself
        return "-"
    if isinstance(value, list):
        return ", ".join(value)
    return f"{value:.5g}" if isinstance(value, float) else str(value)
