"""The ways in which a user asks a job to save and stop: a signal, or a stop file."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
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

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    previous = {number: signal.signal(number, request) for number in numbers}
    try:
        yield requests
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
