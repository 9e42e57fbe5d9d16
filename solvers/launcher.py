"""Which launcher started this process, as far as its environment variables tell."""

import os
from dataclasses import dataclass

HYDRA, OPEN_MPI = "MPICH's mpiexec", "Open MPI's mpiexec"
_RANK_VARIABLES = ("PMI_RANK", "PMIX_RANK", "PALS_RANKID")


class LaunchError(Exception):
    """The processes that a launcher started cannot form one job."""

    def __init__(self, message: str, rank: int = 0) -> None:
        super().__init__(message)
        self.rank = rank
        """The one that the launcher gave this process, so that only one of them need speak."""


@dataclass(frozen=True)
class Launcher:
    name: str
    rank: int
    size: int | None
    """The number of processes, if the launcher says."""

    def hide_outer_launcher(self) -> None:
        """MPICH aborts if it sees the variables of two launchers, and Open MPI warns."""
        prefix = {HYDRA: ("PMIX_", "OMPI_COMM_"), OPEN_MPI: ("PMI_",)}.get(self.name, ())
        for name in [name for name in os.environ if name.startswith(prefix)]:
            del os.environ[name]

    def suits(self, library: str) -> bool:
        """False where the library that describes itself as `library` is sure not to join."""
        if library.startswith("Open MPI"):
            return self.name != HYDRA
        # MPICH speaks PMIx only if it was configured to, and otherwise aborts the process.
        lacks_pmix = "MPICH configure:" in library and "pmix" not in library.lower()
        return not (lacks_pmix and self.name != HYDRA and "PMIX_NAMESPACE" in os.environ)


def find_launcher() -> Launcher | None:
    """The innermost one: an `mpiexec` inside a Slurm step inherits that step's variables."""
    if "MPI_LOCALNRANKS" in os.environ and (size := _number("PMI_SIZE")):
        return Launcher(HYDRA, _number("PMI_RANK") or 0, size)
    if size := _number("OMPI_COMM_WORLD_SIZE"):
        return Launcher(OPEN_MPI, _number("OMPI_COMM_WORLD_RANK") or 0, size)
    size, rank = _number("PMI_SIZE", "SLURM_STEP_NUM_TASKS"), _number(*_RANK_VARIABLES)
    if (size is None and rank is None) or _in_slurm_shell(has_mpi_rank=rank is not None):
        return None
    name = "srun" if "SLURM_STEP_NUM_TASKS" in os.environ else "an MPI launcher"
    return Launcher(name, _number(*_RANK_VARIABLES, "SLURM_PROCID") or 0, size)


def _in_slurm_shell(has_mpi_rank: bool) -> bool:
    """Whether this is a command typed into `srun --pty bash`, which has no other ranks to join.

    The tasks of an `srun` typed into that shell inherit its variables, but have no terminal.
    """
    first_task = "SLURM_PTY_PORT" in os.environ and not _number("SLURM_PROCID")
    return first_task and (not has_mpi_rank or any(map(os.isatty, range(3))))


def _number(*names: str) -> int | None:
    values = (os.environ.get(name, "") for name in names)
    return next((int(value) for value in values if value.isdecimal()), None)
