"""Callbacks, several seeds in one command, and stopping a run from Python."""

import json
import re
import runpy
import shutil
import signal
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import handspring
from handspring.cli import main
from handspring.storage.folder import open_checkpoint
from handspring.storage.logs import read_log
from tests.support import TESTS, refusal, set_words, tiny_settings, train_tiny, weights

PG = "args/pg.txt"
SMALL = " ".join(word.replace(" ", "") for word in set_words(tiny_settings(PG)))
MORE = f"train --arg_file {PG} --output_path home --seeds 2 --resume --max_iters 1 {SMALL}"


def saved_iteration(run):
    return open_checkpoint(str(run))["progress"]["iteration"]


@pytest.mark.slow
def test_a_callback_sees_the_log_and_only_true_stops_the_run(tmp_path):
    rows = []

    def watch(row):
        rows.append(row)
        return np.int64(row["iteration"]) == 3 or "not a stop"

    run = train_tiny(PG, tmp_path, max_iters=9, callback=watch, set={"TestEpisodes": 1})
    logged = [{k: float(v) for k, v in row.items() if v} for row in read_log(run / "log.csv")]
    assert rows == [pytest.approx(row, rel=1e-5) for row in logged]
    assert len(rows) == saved_iteration(run) == 3 and "return_mean" in rows[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("act", "raised"),
    [
        (lambda row: signal.raise_signal(signal.SIGINT), KeyboardInterrupt),
        (lambda row: signal.raise_signal(signal.SIGTERM), SystemExit),
        (lambda row: row["absent"], KeyError),
    ],
)
def test_a_signal_or_a_failing_callback_saves_and_then_raises(act, raised, tmp_path):
    with pytest.raises(raised):
        train_tiny(PG, tmp_path, max_iters=1, seeds=[0, 1], callback=act)
    assert saved_iteration(tmp_path / "seed_0") == 1
    assert not (tmp_path / "seed_1/log.csv").exists()


@pytest.mark.slow
def test_the_manuals_callback_reports_to_wandb(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logged = []
    run = SimpleNamespace(log=lambda row, step: logged.append((step, row)), finish=lambda: None)
    monkeypatch.setitem(sys.modules, "wandb", SimpleNamespace(init=lambda project: run))
    train, tiny = handspring.train, {"set": tiny_settings(PG), "max_iters": 2}
    monkeypatch.setattr(handspring, "train", lambda *a, **k: train(*a, **k | tiny), raising=False)
    examples = re.findall(
        r"```python\n(.*?)```", (TESTS.parent / "docs/training.md").read_text(), re.S
    )
    (tmp_path / "example.py").write_text(next(code for code in examples if "wandb" in code))
    runpy.run_path("example.py")
    assert [(step, row["iteration"]) for step, row in logged] == [(70, 1), (140, 2)]


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    """Two seeds, stopped by a stop file before the second began, and then resumed."""
    home, seen = tmp_path_factory.mktemp("seeds"), []
    train_tiny(PG, home, seeds=[3, 0], callback=lambda row: (home / "STOP").touch())
    assert not (home / "STOP").exists() and not (home / "seed_0/log.csv").exists()
    with pytest.raises(handspring.InputError, match="seed 0 has not begun"):
        handspring.train(output_path=home, resume=True)
    assert train_tiny(PG, home, resume=True, callback=seen.append) == home
    assert [(row["seed"], row["iteration"]) for row in seen] == [(0, 1), (0, 2)]
    return home


@pytest.mark.slow
def test_each_seed_is_the_run_that_it_would_be_alone(seeds, tiny_run):
    assert weights(seeds / "seed_0") == weights(tiny_run(PG)) != weights(seeds / "seed_3")


def test_eval_gives_the_mean_and_spread_of_seeds(seeds, capsys):
    each = [handspring.evaluate(seeds / f"seed_{n}", episodes=3)["return_mean"] for n in (0, 3)]
    main(["eval", str(seeds), "--episodes", "3", "--json"])
    report = json.loads(capsys.readouterr().out)
    assert report == handspring.evaluate(seeds, episodes=3)
    assert (report["seeds"], report["episodes"]) == (2, 3) and each[0] != each[1]
    assert report["return_mean"] == pytest.approx(sum(each) / 2)
    assert report["return_mean_seed_std"] == pytest.approx(abs(each[0] - each[1]) / 2**0.5)
    main(["eval", str(seeds), "--episodes", "3"])
    assert re.search(r"return_mean +\S+ \+/- ", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (f"train --arg_file {PG} --output_path home --seeds 5 6", "already holds a run"),
        (f"train --arg_file {PG} --output_path home", "already holds a run"),
        (f"train --arg_file {PG} --output_path home/seed_0 --seeds 1", "already holds a run"),
        ("train --resume --output_path home/seed_0 --seeds 1", "holds a single run"),
        (f"train --arg_file {PG} --seeds 1 1", "each seed once"),
        (f"train --arg_file {PG} --seeds", "at least 1"),
        (f"train --arg_file {PG} --seeds 1 2 --seed 3", "exclude each other"),
        (f"{MORE} --env Pendulum-v1", "in env (Pendulum-v1 against InvertedPendulum-v5)"),
        (f"{MORE} --set Discount=0.5", "in Discount (0.5 against"),
        ("inspect home", "such as home/seed_0"),
    ],
)
def test_misuse_of_seeds_is_refused(seeds, words, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(seeds, tmp_path / "home").parent)
    before = set(tmp_path.rglob("*"))
    assert cause in refusal(capsys, *words.split())
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.slow
def test_a_seed_may_be_added_but_one_that_lags_or_differs_is_not_averaged(
    seeds, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(shutil.copytree(seeds, tmp_path / "home").parent)
    main(MORE.split())
    assert handspring.evaluate("home", episodes=1) == handspring.evaluate(seeds, episodes=1)
    main(["train", "--resume", "--output_path", "home", "--max_iters", "2"])
    assert handspring.evaluate("home", episodes=1)["seeds"] == 3
    train_tiny(PG, tmp_path / "home/seed_5", seed=5, horizon=7)
    for words in ("eval home", "plot home -o curves.png"):
        assert "seed_5 differs from home/seed_0 in horizon (7 against None)" in refusal(
            capsys, *words.split()
        )
