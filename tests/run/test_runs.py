"""Run folders, checkpoints, logs, and the commands that read them."""

import json
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from tensorboardX.proto.event_pb2 import Event

import handspring
from handspring.base.errors import InputError
from handspring.cli import main
from handspring.config.options import Limits
from handspring.run.failures import TrainingError
from handspring.run.progress import ProgressBar
from handspring.solvers.communicator import Communicator
from handspring.storage.checkpoint import (
    DamagedCheckpoint,
    arrays_in,
    read_checkpoint,
    write_checkpoint,
)
from handspring.storage.folder import open_checkpoint
from handspring.storage.logs import read_log
from handspring.storage.migration import FORMAT_VERSION
from tests.support import TESTS, refusal, tiny_settings, toy, train_tiny, weights

FIXTURE = TESTS / "fixtures" / "format1"


def printed(capsys, *words):
    capsys.readouterr()
    main([*map(str, words), "--json"])
    return json.loads(capsys.readouterr().out)


@pytest.fixture
def run(tiny_run, tmp_path):
    return shutil.copytree(tiny_run("args/pg.txt"), tmp_path / "run")


@pytest.mark.slow
def test_a_format_1_run_opens_acts_and_resumes(tmp_path, capsys):
    expected = json.loads((FIXTURE / "expected.json").read_text())
    run = shutil.copytree(FIXTURE / "run", tmp_path / "run")
    summary = printed(capsys, "inspect", run)
    assert summary == summary | expected["inspect"]
    env = handspring.make_env("args/amp.txt")
    inputs = np.linspace(-1, 1, env.observation_space.shape[0])
    np.testing.assert_allclose(
        handspring.load_policy(run).act(inputs), expected["action"], atol=1e-5
    )
    assert printed(capsys, "eval", run, "--episodes", 2)["episodes"] == 2
    handspring.train(output_path=run, resume=True, max_iters=3)
    assert [row["iteration"] for row in read_log(run / "log.csv")] == ["1", "2", "3"]


@given(st.data())
def test_any_changed_byte_or_lost_tail_is_noticed(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "fuzzed.safetensors"
    tree = {"a": {"b": np.arange(6.0).reshape(2, 3), "n": 2**100}, "c": np.array(True), "d": [None]}
    write_checkpoint(tree, path)
    np.testing.assert_equal(read_checkpoint(path), tree | {"format_version": FORMAT_VERSION})
    content = bytearray(path.read_bytes())
    position = data.draw(st.integers(0, len(content) - 1))
    content[position] ^= 0x40
    for damaged in (content, content[:position]):
        path.write_bytes(damaged)
        with pytest.raises(DamagedCheckpoint):
            read_checkpoint(path)


def test_a_damaged_newest_checkpoint_gives_way_to_the_one_before(run, tmp_path, caplog):
    whole = train_tiny("args/pg.txt", tmp_path / "whole", max_iters=3)
    newest = run / "checkpoints/00000002.safetensors"
    newest.write_bytes(newest.read_bytes()[:-9])
    with (run / "log.csv").open("a") as log:
        log.write("3,21")
    assert open_checkpoint(str(run))["progress"]["iteration"] == 0
    assert "00000002.safetensors: damaged. Using 00000000" in caplog.text
    handspring.train(output_path=run, resume=True, max_iters=3)
    assert weights(run) == weights(whole)
    assert [row["iteration"] for row in read_log(run / "log.csv")] == ["1", "2", "3"]


@pytest.mark.slow
def test_a_run_that_died_before_its_first_save_starts_over(tiny_run, tmp_path):
    (tmp_path / "checkpoints").mkdir()
    assert weights(train_tiny("args/pg.txt", tmp_path, resume=True)) == weights(
        tiny_run("args/pg.txt")
    )


@pytest.mark.slow
def test_the_latest_few_the_best_and_intermediate_policies_are_kept(tmp_path):
    keys = {"OutputIters": 1, "TestEpisodes": 3, "IntOutputIters": 3}
    run = train_tiny(
        "args/pg.txt", tmp_path / "run", set=keys, max_iters=7, int_output_path=tmp_path / "kept"
    )
    names = sorted(path.stem for path in (run / "checkpoints").iterdir())
    assert names == ["00000005", "00000006", "00000007", "best"]
    assert sorted(path.stem for path in (tmp_path / "kept").iterdir()) == ["00000003", "00000006"]
    returns = [float(row["return_mean"]) for row in read_log(run / "log.csv")]
    best = read_checkpoint(run / "checkpoints/best.safetensors")["progress"]
    assert (
        returns[best["iteration"] - 1]
        == max(returns)
        == pytest.approx(best["best_score"], rel=1e-5)
    )


@pytest.mark.slow
def test_a_folder_from_an_arg_file_gets_numbered_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    settings = tiny_settings("args/pg.txt")
    runs = [handspring.train("args/pg.txt", set=settings, max_iters=count) for count in (1, 2)]
    assert runs == [Path("output/pg/001"), Path("output/pg/002")]
    assert handspring.train("args/pg.txt", set=settings, max_samples=200, resume=True) == runs[1]
    assert printed(capsys, "inspect", "output/pg")["samples"] == 210


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--arg_file", "args/pg.txt"], "already holds a run"),
        (["--resume", "--set", "Discount=0.5"], "Discount was 0.97 and is now 0.5"),
        (["--resume", "--seed", "4"], "seed was 0"),
        (["--resume", "--env", "Hopper-v5"], "env was InvertedPendulum-v5"),
        (["--resume", "--scene", "imitate"], "another environment"),
    ],
)
def test_a_run_is_never_overwritten_or_continued_as_something_else(run, capsys, words, cause):
    before = weights(run)
    assert cause in refusal(capsys, "train", "--output_path", run, *words)
    assert weights(run) == before


def test_the_log_reaches_csv_and_tensorboard(tiny_run):
    run = tiny_run("args/amp.txt")
    rows = read_log(run / "log.csv")
    assert {"samples", "wall_seconds", "style_reward", "disc_loss"} <= set(rows[0])
    assert "train_return" not in rows[0]
    (events,) = run.glob("events.out.tfevents.*")
    content, logged = events.read_bytes(), {}
    while content:
        (size,) = struct.unpack("<Q", content[:8])
        event, content = Event.FromString(content[12 : 12 + size]), content[16 + size :]
        logged |= {(event.step, value.tag): value.simple_value for value in event.summary.value}
    assert logged[2, "style_reward"] == pytest.approx(float(rows[1]["style_reward"]), rel=1e-5)


def test_the_progress_bar_shows_rate_time_left_and_results(monkeypatch, capsys):
    clock = iter([0.0, 10.0])
    monkeypatch.setattr(
        "handspring.run.progress.time", type("Clock", (), {"monotonic": lambda: next(clock)})
    )
    bar = ProgressBar(Limits(max_samples=1_000_000, max_minutes=60), 0.0, 0, 0)
    bar.update({"iteration": 5, "samples": 100_000, "survival": 0.5, "pose_error_m": 0.04}, False)
    assert capsys.readouterr().err == (
        "[##------------------]  10%  0.10M samples  10,000 samples/s  1:30 left  "
        "survival 0.50  pose error 0.040 m\n"
    )


@pytest.mark.slow
def test_a_shared_policy_is_light_and_evaluates_alike_without_tensorflow(
    tiny_run, tmp_path, capsys
):
    run, light = tiny_run("args/amp.txt"), tmp_path / "walk.safetensors"
    main(["export", str(run), "-o", str(light)])
    assert not any(
        "critic" in name or "ranks" in name for name, _ in arrays_in(read_checkpoint(light))
    )
    program = (
        "import sys; sys.modules['tensorflow'] = None; from handspring.cli import main; main()"
    )
    command = [sys.executable, "-c", program, "eval", light, "--episodes", "3", "--json"]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert report == printed(capsys, "eval", run, "--episodes", 3)
    assert (report["survival"], report["pose_error_m"]) == (0, None)


def test_model_files_carry_weights_into_another_agent(tiny_run, tmp_path):
    source = tiny_run("args/pg.txt")
    run = train_tiny(
        "args/ppo.txt", tmp_path, env="InvertedPendulum-v5", model_files=source, max_iters=0
    )
    inputs = np.ones(4)
    assert handspring.load_policy(run).act(inputs) == handspring.load_policy(source).act(inputs)


@pytest.mark.slow
def test_a_checkpoint_never_chooses_code_to_run(tmp_path, capsys):
    run = train_tiny("args/pg.txt", tmp_path, env=toy("Echo"))
    for words in (["eval", run], ["replay", run], ["train", "--resume", "--output_path", run]):
        assert "is not run unless you name it" in refusal(capsys, *words)
    assert printed(capsys, "eval", run, "--env", toy("Echo"))["length_mean"] == 10


def test_bad_checkpoints_are_named(tiny_run, tmp_path, capsys):
    (tmp_path / "junk").write_text("junk")
    header = {"format": "handspring", "format_version": "99"}
    safetensors.numpy.save_file({"a": np.zeros(1)}, tmp_path / "future", header)
    causes = {"junk": "damaged", "future": "Upgrade", "absent": "no such", ".": "no checkpoint"}
    for name, cause in (causes | {"walk.ckpt": "must be retrained"}).items():
        assert cause in refusal(capsys, "inspect", tmp_path / name)
    words = ["train", "--arg_file", "args/amp.txt", "--model_files", tiny_run("args/pg.txt")]
    assert "has 4 inputs and 1 actions" in refusal(capsys, *words)


@pytest.mark.slow
def test_training_stops_when_blow_ups_dominate(tmp_path, monkeypatch):
    monkeypatch.setattr("handspring.envs.entities.simulation._BLOW_UP_SPEED", 0)
    with pytest.raises(TrainingError, match="blew up in 70 of 70 episodes"):
        train_tiny("args/ppo.txt", tmp_path)


def test_absurd_gains_are_refused_with_the_cause(humanoid, tmp_path):
    character = json.loads((TESTS.parent / "motion/data/humanoid.json").read_text())
    for joint in character["Skeleton"]["Joints"]:
        joint["TorqueLim"] = 1e7
    (tmp_path / "strong.json").write_text(json.dumps(character))
    (tmp_path / "gains.json").write_text(
        json.dumps({"PDControllers": [{"Kp": 1e12, "Kd": 0}] * 15})
    )
    files = {
        "character_files": tmp_path / "strong.json",
        "char_ctrl_files": tmp_path / "gains.json",
    }
    with pytest.raises(InputError, match=r"Kp of 1e\+12"):
        train_tiny("args/ppo.txt", tmp_path / "run", **files)


def test_ranks_that_share_a_core_are_reported():
    comm = Communicator()
    comm.all_gather = lambda value: [("a", {0}), ("a", {1}), ("b", {0}), ("b", {0})]
    assert "2 ranks share 1 core(s) on b" in comm.crowding()
    assert Communicator().crowding() is None
