"""The ranks of a job. Imports no TensorFlow, and no MPI unless a launcher started the process."""

import os
import socket
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

from handspring.solvers.launcher import LaunchError, find_launcher

T = TypeVar("T")

_SPIN_SECONDS = 2.0


class Communicator:
    """A job of one rank. Every rank must make the same calls, in the same order."""

    rank, size = 0, 1

    @property
    def is_root(self) -> bool:
        return self.rank == 0

    def sum(self, values: Any) -> np.ndarray:
        """The sum over ranks, with the same bits on each."""
        return np.asarray(values)

    def max(self, values: Any) -> np.ndarray:
        return np.asarray(values)

    def broadcast(self, value: T) -> T:
        """Rank 0's `value`."""
        return value

    def gather(self, value: T) -> list[T]:
        """Every rank's `value` on rank 0; an empty list on the others."""
        return [value]

    def scatter(self, values: list[T]) -> T:
        """This rank's item of rank 0's `values`."""
        return values[0]

    def fail_together(self, seconds: float) -> bool:
        """Call on failure. Whether every other rank also calls this within `seconds`."""
        return True

    def abort(self, status: int) -> NoReturn:
        """End every rank now."""
        sys.exit(status)

    def extremes(self, values: np.ndarray) -> tuple[float, float]:
        """The least and the greatest of every rank's `values`; inf and -inf if there are none."""
        low, high = self.max([float((sign * values).max(initial=-np.inf)) for sign in (-1.0, 1.0)])
        return -float(low), float(high)

    def all_gather(self, value: T) -> list[T]:
        return self.broadcast(self.gather(value))

    def on_root(self, work: Callable[[], T], shared: tuple[type[Exception], ...]) -> T:
        """Run `work` on rank 0. All ranks get its result, or raise its `shared` exception."""
        result: Any = None
        if self.is_root:
            try:
                result = work()
            except shared as error:
                result = error
        result = self.broadcast(result)
        if isinstance(result, Exception):
            raise result
        return result

    def share(self, total: int) -> int:
        """This rank's part of `total` things."""
        return total // self.size + (self.rank < total % self.size)

    def crowding(self) -> str | None:
        """A warning if ranks have to share cores."""
        for host, (ranks, cores) in self._hosts().items():
            if ranks > len(cores):
                return (
                    f"{ranks} ranks share {len(cores)} core(s) on {host}. That works, but one rank "
                    "per core is faster: lower -n, or check the launcher's binding."
                )
        return None

    def _hosts(self) -> dict[str, tuple[int, set[int]]]:
        hosts: dict[str, tuple[int, set[int]]] = {}
        for host, cores in self.all_gather((socket.gethostname(), usable_cores())):
            ranks, seen = hosts.get(host, (0, set()))
            hosts[host] = ranks + 1, seen | cores
        return hosts


class MpiCommunicator(Communicator):
    def __init__(self) -> None:
        from mpi4py import MPI
        from mpi4py.util import pkl5

        if not MPI.Is_initialized():
            MPI.Init_thread()
        # MPI counts bytes in 32 bits, and a replay buffer can pass 2 GiB; pkl5 sends any size.
        self._mpi, self._world = MPI, pkl5.Intracomm(MPI.COMM_WORLD)
        self.rank, self.size = self._world.rank, self._world.size
        self._failures = self._world.Dup()

    def sum(self, values: Any) -> np.ndarray:
        return self._reduce(values, self._mpi.SUM)

    def max(self, values: Any) -> np.ndarray:
        return self._reduce(values, self._mpi.MAX)

    def broadcast(self, value: T) -> T:
        self._wait(self._world.Ibarrier())
        return self._world.bcast(value)

    def gather(self, value: T) -> list[T]:
        self._wait(self._world.Ibarrier())
        return self._world.gather(value) or []

    def scatter(self, values: list[T]) -> T:
        self._wait(self._world.Ibarrier())
        return self._world.scatter(values if self.is_root else None)

    def fail_together(self, seconds: float) -> bool:
        request, deadline = self._failures.Ibarrier(), time.monotonic() + seconds
        while not request.Test():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        return True

    def abort(self, status: int) -> NoReturn:
        sys.stdout.flush()
        sys.stderr.flush()
        time.sleep(0.1)  # the launcher drops output that it has not yet forwarded
        self._world.Abort(status)

    def _reduce(self, values: Any, operation: Any) -> np.ndarray:
        values = np.array(values, order="C", copy=None)
        result = np.empty_like(values)
        self._wait(self._world.Iallreduce(values, result, operation))
        return result

    @staticmethod
    def _wait(request: Any) -> None:
        """MPI's own wait spins, which starves the awaited rank whenever two share a core.

        Yielding does not. Sleeping is kept for long waits, as a core that dozes is slow to wake.
        """
        spin_until = time.monotonic() + _SPIN_SECONDS
        while not request.Test():
            if time.monotonic() < spin_until and hasattr(os, "sched_yield"):
                os.sched_yield()
            else:
                time.sleep(5e-5)


def usable_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def mpi_library() -> str | None:
    """The name of the MPI library that mpi4py finds, if any."""
    description = _describe_library()
    return description and _first_line(description)


def _describe_library() -> str | None:
    """Loads the library without starting MPI, which another MPI's launcher would make abort."""
    try:
        import mpi4py

        mpi4py.rc.initialize, mpi4py.rc.finalize = False, True
        with warnings.catch_warnings():  # `_connect` says more than mpi4py's warning does
            warnings.filterwarnings("ignore", "suspicious MPI execution environment")
            from mpi4py import MPI
    except (ImportError, RuntimeError):  # mpi4py raises the latter when it finds no library
        return None
    return MPI.Get_library_version()


def _first_line(description: str) -> str:
    return " ".join(description.splitlines()[0].partition(",")[0].split())


_joined: Communicator | None = None


def join() -> Communicator:
    """The job that this process belongs to."""
    global _joined
    if _joined is None:
        _joined = _connect()
    return _joined


def _connect() -> Communicator:
    launcher = find_launcher()
    if launcher is None or launcher.size == 1:
        return Communicator()
    launcher.hide_outer_launcher()
    if not (library := _describe_library()):
        raise LaunchError(
            f"Started by {launcher.name}, but no MPI library was found. Load your cluster's MPI, "
            'or run pip install ".[mpi]" in the checkout.',
            launcher.rank,
        )
    world = MpiCommunicator() if launcher.suits(library) else None
    if world is None or (world.size == 1 and launcher.size):
        raise LaunchError(
            f"The processes that {launcher.name} started did not join one job, because Python "
            f"loads another MPI's library ({_first_line(library)}). Use the mpiexec that comes "
            "with that library, or set MPI4PY_LIBMPI to the path of the launcher's own libmpi. "
            "Under Slurm, try another srun --mpi: MPICH takes pmi2, and Open MPI takes pmix.",
            launcher.rank,
        )
    return world
