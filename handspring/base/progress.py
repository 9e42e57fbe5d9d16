"""How long work reports its progress: to a bar on the terminal, and to a program's callback."""

import json
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, Self

import numpy as np

from handspring.base.errors import log, printable

_SECONDS_BEFORE_SHOWING, _SECONDS_BETWEEN_LINES = 1.5, 5.0


class Progress(NamedTuple):
    """How far one stage of the work has got."""

    stage: str
    """Such as "Simulating" or "Training"."""
    done: float
    total: float | None
    """None if it is not known."""
    unit: str
    row: Mapping[str, float] | None = None
    """In training, the latest row of the log."""


class Cancelled(Exception):
    """The `progress` callback returned True, so the work was given up."""


Listener = Callable[[Progress], object]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def printing_json() -> AbstractContextManager[None]:
    """Prints each update on a line of standard error, and passes it on to any listener."""
    listener = _listener.get()

    def show(update: Progress) -> object:
        line = json.dumps(update._asdict(), default=float)
        print(f"\n{line}", file=sys.stderr, flush=True)  # a bar leaves its own line open
        return listener and listener(update)

    return listening(show)


def asks_to_stop(answer: object) -> bool:
    """Only True does, so that a logger that returns a count or a handle does not."""
    return answer is True or answer is np.True_


def tell(update: Progress) -> object:
    """Passes `update` to any listener, and returns its answer. It may raise `Cancelled`."""
    listener = _listener.get()
    return listener and listener(update)


class progress:
    """Counts `items` as they are iterated, or else the calls of `update` within a `with`.

    Quick work shows no bar, and neither does a quiet logger. With `leave`, a finished bar stays on
    the screen, as that of one part of a longer job should not.
    """

    def __init__(
        self,
        items: Iterable[Any] | None,
        title: str,
        total: int | None = None,
        unit: str = "frame",
        leave: bool = True,
    ) -> None:
        from tqdm import tqdm  # slow to import, and most commands never wait

        self._items, self._title, self._unit, self.n = items, title, unit, 0
        self._bar = tqdm(
            items,
            printable(title),
            total,
            leave,
            unit=unit,
            position=0,  # a bar within another takes over its line, so a log gets no cursor codes
            delay=_SECONDS_BEFORE_SHOWING,
            mininterval=0.1 if sys.stderr.isatty() else _SECONDS_BETWEEN_LINES,
            disable=not log.isEnabledFor(logging.INFO),
        )

    def update(self, count: int = 1) -> None:
        self.n += count
        self._bar.update(count)
        tell(Progress(self._title, self.n, self._bar.total, self._unit))

    def __iter__(self) -> Iterator[Any]:
        assert self._items is not None
        with self:
            for item in self._items:
                yield item
                self.update()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._bar.close()
