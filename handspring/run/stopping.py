"""The ways in which a user asks a job to save and stop: a signal, or a stop file."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

from handspring.solvers.communicator import Communicator
from handspring.storage.folder import STOP_FILE


class Stop(IntEnum):
    """Why a job stops early. Where ranks differ, the highest value counts."""

    NO = 0
    FILE = 1
    SIGTERM = 2
    SIGINT = 3


@dataclass
class StopRequests:
    asked: Stop = Stop.NO
    folders: list[Path] = field(default_factory=list)
    """Where to look for a stop file. Only rank 0 has any."""

    def agree(self, comm: Communicator) -> Stop:
        """The same answer on every rank. A stop file is deleted once it has been seen."""
        for folder in self.folders:
            if (folder / STOP_FILE).is_file():
                (folder / STOP_FILE).unlink(missing_ok=True)
                self.asked = max(self.asked, Stop.FILE)
        return Stop(int(comm.max(int(self.asked))))


@contextmanager
def stop_requests() -> Iterator[StopRequests]:
    """Turns SIGINT and SIGTERM into requests. A SIGINT after either one interrupts at once."""
    requests = StopRequests()

    def request(number: int, frame: object) -> None:
        if number == signal.SIGINT and requests.asked > Stop.FILE:
            raise KeyboardInterrupt
        requests.asked = max(requests.asked, Stop[signal.Signals(number).name])

    with _handling([signal.SIGINT, signal.SIGTERM], request):
        yield requests


def exiting_cleanly() -> AbstractContextManager[None]:
    """Turns SIGTERM and SIGHUP into `SystemExit`, so that drafts and unpacked files are removed."""

    def leave(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    numbers = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    # Under nohup, SIGHUP must stay ignored.
    return _handling([n for n in numbers if signal.getsignal(n) == signal.SIG_DFL], leave)


@contextmanager
def _handling(numbers: Sequence[int], handler: Callable[[int, object], None]) -> Iterator[None]:
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in numbers if in_main_thread}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
