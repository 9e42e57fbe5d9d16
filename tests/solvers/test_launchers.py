"""MPICH's launcher, Open MPI's and Slurm's, alone and inside one another."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from handspring.solvers.communicator import mpi_library
from handspring.solvers.launcher import HYDRA, OPEN_MPI, Launcher, find_launcher
from tests.support import MPIEXEC, TESTS, TRAIN, needs_mpi

STEP = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}
SHELL = STEP | {"SLURM_PTY_PORT": "1"}
PMIX = {"PMIX_NAMESPACE": "job", "PMIX_RANK": "0"}


@pytest.fixture(scope="module")
def open_mpi():
    """The command that starts two ranks, and the variable that makes Python load the same MPI."""
    if not (info := shutil.which("ompi_info")):
        pytest.skip("Open MPI is not installed")
    paths = subprocess.check_output([info, "--path", "libdir", "--parsable"], text=True)
    folder = Path(paths.strip().split(":", 2)[2])
    # Debian keeps the library two folders up, and lets several MPIs share the name mpiexec.
    library = next(path for at in (folder, folder.parents[1]) for path in at.glob("libmpi.[sd]*"))
    beside = str(Path(info).parent)
    launcher = shutil.which("mpiexec.openmpi", path=beside) or shutil.which("mpiexec", path=beside)
    command = [launcher, "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    return command, {"MPI4PY_LIBMPI": str(library)}


def launch(command, variables):
    return subprocess.run(
        list(map(str, command)), env=os.environ | variables, cwd=TESTS.parent,
        capture_output=True, text=True, timeout=240,
    )  # fmt: skip


def worker(name, *arguments):
    return [sys.executable, "-m", f"tests.workers.{name}", *arguments]


@pytest.mark.slow
def test_open_mpi_trains_seeds_stops_with_a_save_and_resumes_exactly(open_mpi, tmp_path):
    command, variables = open_mpi
    done = launch([*command, *worker("seeds_and_stops", tmp_path)], variables)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Stopped; --resume continues") == 2


@pytest.mark.slow
def test_large_messages_are_split(open_mpi):
    command, variables = open_mpi
    done = launch([*command, *worker("large_messages")], variables)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
@needs_mpi
def test_a_launcher_and_a_library_of_different_mpis_are_refused(open_mpi):
    if "MPICH" not in str(mpi_library()):
        pytest.skip("Python does not load MPICH")
    command, variables = open_mpi
    for done in (launch([*command, *TRAIN], {}), launch([MPIEXEC, "-n", 2, *TRAIN], variables)):
        assert done.returncode == 2 and done.stderr.count("did not join one job") == 1, done.stderr


@pytest.mark.slow
@needs_mpi
def test_mpiexec_works_inside_a_slurm_shell():
    done = launch([MPIEXEC, "-n", 2, *worker("large_messages")], SHELL | PMIX)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, None),
        (SHELL, None),
        (STEP | PMIX, Launcher("srun", 0, 4)),
        (SHELL | PMIX, Launcher("srun", 0, 4)),
        (SHELL | {"SLURM_PROCID": "3"}, Launcher("srun", 3, 4)),
        (STEP | {"MPI_LOCALNRANKS": "1", "PMI_SIZE": "1"}, Launcher(HYDRA, 0, 1)),
        (STEP | {"PMI_SIZE": "4", "OMPI_COMM_WORLD_SIZE": "2"}, Launcher(OPEN_MPI, 0, 2)),
        ({"PALS_RANKID": "5"}, Launcher("an MPI launcher", 5, None)),
    ],
)
def test_the_innermost_launcher_counts(variables, expected, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(variables))
    monkeypatch.setattr(os, "isatty", lambda descriptor: False)
    assert find_launcher() == expected


def test_a_command_typed_in_a_slurm_shell_runs_alone(monkeypatch):
    monkeypatch.setattr(os, "environ", SHELL | PMIX)
    monkeypatch.setattr(os, "isatty", lambda descriptor: True)
    assert find_launcher() is None
