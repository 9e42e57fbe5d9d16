"""Bounded stores of past samples."""

from collections.abc import Iterable
from typing import Any

import numpy as np

Rows = dict[str, np.ndarray]


class ReplayBuffer:
    """Keeps the newest `capacity` rows, or with `scramble` lets new rows replace random ones."""

    def __init__(self, capacity: int, rng: np.random.Generator, scramble: bool = False) -> None:
        self.capacity, self._rng, self._scramble = max(capacity, 1), rng, scramble
        self._columns: Rows = {}
        self.size = self._next = 0

    def add(self, rows: Rows) -> None:
        rows = {key: values[-self.capacity :] for key, values in rows.items()}
        count = len(next(iter(rows.values())))
        if self._scramble and self.size == self.capacity:
            slots = self._rng.choice(self.capacity, count, replace=False)
        else:
            slots = (self._next + np.arange(count)) % self.capacity
        for key, values in rows.items():
            if key not in self._columns:
                self._columns[key] = np.zeros((self.capacity, *values.shape[1:]), values.dtype)
            self._columns[key][slots] = values
        self._next = (self._next + count) % self.capacity
        self.size = min(self.size + count, self.capacity)

    def sample(self, count: int) -> Rows:
        slots = self._rng.integers(max(self.size, 1), size=count)
        return {key: values[slots] for key, values in self._columns.items()}

    def by_age(self, places: np.ndarray, keys: Iterable[str] | None = None) -> Rows:
        """The rows at `places`, where 0 is the oldest."""
        slots = (self._next - self.size + places) % self.capacity
        return {key: self._columns[key][slots] for key in keys or self._columns}

    def get_state(self) -> dict[str, Any]:
        rows = {key: values[: self.size] for key, values in self._columns.items()}
        return {"rows": rows, "next": self._next}

    def set_state(self, state: dict[str, Any]) -> None:
        self.size = self._next = 0
        if state["rows"]:
            self.add(state["rows"])
        self._next = state["next"]

    def take_share(self, states: list[dict[str, Any]], rank: int, ranks: int) -> None:
        """Refill with this rank's part of the buffers of a job that had another number of ranks."""
        oldest_first = [
            {key: np.roll(values, -state["next"], axis=0) for key, values in state["rows"].items()}
            for state in states
        ]
        if keys := list(oldest_first[0]):
            joined = {key: np.concatenate([rows[key] for rows in oldest_first]) for key in keys}
            # In blocks, so that episodes stay in order.
            own = {key: np.array_split(values, ranks)[rank] for key, values in joined.items()}
            if "last" in own:
                own["last"][-1:] = True
            self.add(own)
