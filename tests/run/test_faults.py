"""Real jobs that are signalled, killed or starved of disk."""

import os
import resource
import signal
import subprocess
import sys
import time

import pytest

from handspring.storage.folder import open_checkpoint
from handspring.storage.logs import read_log
from tests.support import (
    TRAIN,
    needs_mpi,
    on_ranks,
    refusal,
    set_words,
    tiny_settings,
    toy,
    train_tiny,
)

PATIENCE = 240


@pytest.fixture
def start(tmp_path):
    """Starts an endless job in `tmp_path / "run"`, and waits until it has saved."""
    jobs = []

    def start(ranks):
        words = ["--arg_file", "args/pg.txt", "--env", toy("Faulty"), "--max_samples", 10**12]
        words += ["--output_path", tmp_path / "run", *set_words(tiny_settings("args/pg.txt"))]
        environment = os.environ | {"FAULT_FILE": str(tmp_path / "fault")}
        with (tmp_path / "output").open("w") as output:
            command = on_ranks(ranks, TRAIN + words)
            jobs.append(
                subprocess.Popen(
                    command, stdout=output, stderr=output, env=environment, cwd=tmp_path
                )
            )
        deadline = time.monotonic() + PATIENCE
        while len(read_log(tmp_path / "run/log.csv")) < 5:
            assert jobs[-1].poll() is None, (tmp_path / "output").read_text()
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return jobs[-1]

    yield start
    for job in jobs:
        job.kill()


def fault_on_rank_1(folder, fault):
    (folder / "draft").write_text(fault)
    (folder / "draft").rename(folder / "fault")


def assert_saved_where_it_stopped(folder):
    last = read_log(folder / "run/log.csv")[-1]
    assert open_checkpoint(str(folder / "run"))["progress"]["iteration"] == int(last["iteration"])
    output = (folder / "output").read_text()
    assert output.count("--resume continues") == 1
    assert "samples/s" in output and "\r" not in output and "\x1b" not in output


@pytest.mark.slow
@needs_mpi
def test_sigint_to_mpiexec_saves_and_stops_and_a_live_folder_is_refused(start, tmp_path, capsys):
    job = start(2)
    for extra in ([], ["--resume"]):
        words = ["train", "--arg_file", "args/pg.txt", "--output_path", tmp_path / "run", *extra]
        assert "another job is training here" in refusal(capsys, *words)
    job.send_signal(signal.SIGINT)
    assert job.wait(PATIENCE) == 0
    assert_saved_where_it_stopped(tmp_path)


@pytest.mark.slow
@needs_mpi
def test_sigterm_to_one_rank_saves_and_stops_all(start, tmp_path):
    job = start(2)
    fault_on_rank_1(tmp_path, "SIGTERM")
    assert job.wait(PATIENCE) == 0
    assert_saved_where_it_stopped(tmp_path)


@pytest.mark.slow
@needs_mpi
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise", "ZeroDivisionError: the fault"),
        ("exit", "sys.exit(0) was called"),
        ("SIGKILL", ""),
    ],
)
def test_one_failing_rank_ends_the_job_and_the_run_resumes(
    start, tmp_path, monkeypatch, fault, cause
):
    job = start(2)
    fault_on_rank_1(tmp_path, fault)
    assert job.wait(PATIENCE) != 0
    assert not cause or (tmp_path / "output").read_text().count(cause) == 1

    goal = len(read_log(tmp_path / "run/log.csv")) + 2
    monkeypatch.setenv("FAULT_FILE", str(tmp_path / "none"))
    run = train_tiny(
        "args/pg.txt", tmp_path / "run", env=toy("Faulty"), resume=True, max_iters=goal
    )
    assert [int(row["iteration"]) for row in read_log(run / "log.csv")] == list(range(1, goal + 1))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_disk_that_takes_no_more_stops_the_job_and_keeps_the_last_checkpoint(start, tmp_path):
    job = start(1)
    resource.prlimit(job.pid, resource.RLIMIT_FSIZE, (8000, 8000))
    assert job.wait(PATIENCE) == 1
    output = (tmp_path / "output").read_text()
    assert "Cannot write to" in output and "Traceback" not in output
    assert open_checkpoint(str(tmp_path / "run"))["progress"]["iteration"] >= 4
    assert not list(tmp_path.glob("run/checkpoints/.*"))


@pytest.mark.slow
@needs_mpi
def test_bad_input_under_mpiexec_exits_2_with_one_message(tmp_path):
    command = on_ranks(3, [*TRAIN, "--arg_file", "args/amp.txt", "--motion_file", "absent.txt"])
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=PATIENCE)
    assert done.returncode == 2
    assert len(done.stderr.splitlines()) == 1 and "absent.txt" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@needs_mpi
def test_replay_under_mpiexec_writes_once(tiny_run, tmp_path):
    words = ["replay", tiny_run("args/ppo.txt"), "--export", "out.txt", "--seconds", "0.2"]
    command = on_ranks(2, [sys.executable, "-m", "handspring", *words])
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=PATIENCE)
    assert (done.returncode, done.stderr.count("Wrote")) == (0, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        pytest.param({}, "did not join one job", marks=needs_mpi),
        ({"MPI4PY_LIBMPI": "/absent/libmpi.so"}, "no MPI library"),
    ],
)
def test_ranks_of_a_foreign_launcher_are_refused(variables, cause, tmp_path):
    environment = os.environ | variables | {"SLURM_STEP_NUM_TASKS": "4"}
    done = subprocess.run(TRAIN, capture_output=True, text=True, env=environment, cwd=tmp_path)
    assert done.returncode == 2 and cause in done.stderr


@pytest.mark.slow
def test_training_needs_neither_mpi_nor_opengl(tmp_path):
    words = [
        "--arg_file",
        "args/ppo.txt",
        "--max_iters",
        "1",
        *set_words(tiny_settings("args/ppo.txt")),
    ]
    environment = os.environ | {"MPI4PY_LIBMPI": "/absent/libmpi.so", "MUJOCO_GL": "disable"}
    subprocess.run(TRAIN + words, env=environment, cwd=tmp_path, check=True)
    assert len(read_log(tmp_path / "output/ppo/001/log.csv")) == 1
