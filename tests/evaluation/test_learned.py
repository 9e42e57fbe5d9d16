"""`--stop_when_learned`, and the figures that it reads."""

import re
from contextlib import nullcontext

import numpy as np
import pytest

import handspring
from handspring.cli import main
from handspring.config.options import parse_options
from handspring.evaluation import trials
from handspring.evaluation.learned import Goal, fair_pose_error, is_confirmed
from handspring.factories.choosing import load_factory
from handspring.motion.clips.library import MotionLibrary
from handspring.motion.loading import load_clips
from handspring.solvers.communicator import Communicator
from handspring.storage.logs import read_log
from tests.support import TESTS, refusal

GOOD = {"survival": 0.95, "pose_error_m": 0.03, "speed_error_mps": 0.1, "clip_speed_mps": 0.5}
# The shipped walk, which takes steps too small to change it.
KEEP_WALKING = ["NumEnvs=4", "BatchSize=8", "MiniBatchSize=8", "ActorStepsize=1e-12"]
KEEP_WALKING += ["OutputIters=1", "TestEpisodes=1", "DiscExpertBufferSize=300"]


@pytest.mark.parametrize(
    ("change", "met"),
    [
        ({}, True),
        ({"survival": 0.94}, False),
        ({"pose_error_m": 0.031}, False),
        ({"pose_error_m": np.nan}, False),
        ({"speed_error_mps": 0.11}, False),
        ({"speed_error_mps": 0.29, "clip_speed_mps": 3}, True),
        ({"speed_error_mps": 0.31, "clip_speed_mps": 3}, False),
    ],
)
def test_every_figure_must_meet_the_goal(change, met):
    assert Goal(0.03).is_met_by(GOOD | change) == met
    assert not Goal(0.03, room=0.05).is_met_by(GOOD | change)


def test_one_bad_start_in_the_scheduled_episodes_does_not_keep_a_run_going():
    goal = Goal(0.03)
    assert goal.is_worth_confirming(GOOD | {"survival": 15 / 16})
    assert not goal.is_worth_confirming(GOOD | {"survival": 14 / 16})
    assert not goal.is_worth_confirming(GOOD | {"pose_error_m": 0.031})


@pytest.mark.parametrize(
    ("falls", "confirmed"),
    [
        ([0], True),
        ([4], False),
        ([1, 1], True),
        ([1, 6], False),
        ([2, 1, 1], True),
        ([2, 2, 2, 1], True),
        ([2, 2, 2, 2], False),
        ([3, 3, 2], False),
    ],
)
def test_rounds_are_played_until_their_falls_decide(falls, confirmed):
    rounds = ({"survival": 1 - count / 64} for count in falls)
    assert is_confirmed(Goal(0.03).survives, lambda: next(rounds)) == confirmed
    assert not list(rounds)


def test_no_round_is_played_that_could_not_confirm():
    rounds = iter([{"survival": 61 / 64}])
    assert not is_confirmed(Goal(0.03).survives, lambda: next(rounds), most_rounds=2)


@pytest.mark.parametrize(("survival", "least", "most"), [(0.93, 0, 0.025), (0.975, 0.55, 1)])
def test_luck_seldom_confirms_a_clip_and_a_few_impossible_starts_do_not_stop_it(
    survival, least, most
):
    rng = np.random.default_rng(0)

    def play():
        return {"survival": rng.binomial(64, survival) / 64}

    passed = [is_confirmed(Goal(0.03).survives, play) for _ in range(4000)]
    assert least < np.mean(passed) < most


def test_a_livelier_clip_is_allowed_more_error(humanoid):
    still, walk, run = (
        fair_pose_error(MotionLibrary(humanoid, load_clips(f"builtin:{name}", humanoid, [])))
        for name in ("stand", "walk", "run")
    )
    assert pytest.approx(still, abs=1e-3) == 0.02 and still < walk < run < 0.04


@pytest.mark.parametrize(
    ("words", "stops"),
    [
        ([], True),
        (["--max_minutes", "5"], True),
        (["--max_samples", "5"], False),
        (["--max_iters", "5", "--stop_when_learned"], True),
    ],
)
def test_a_typed_count_is_trained_in_full(words, stops):
    assert parse_options(["--arg_file", "args/amp.txt", *words]).limits.stop_when_learned == stops


@pytest.mark.slow
def test_a_run_stops_when_learned_and_goes_on_for_a_stricter_goal(tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "_EPISODES", 1)
    monkeypatch.setattr(trials, "_STARTS", 1)
    keys = {"output_path": tmp_path, "stop_when_learned": True, "max_iters": 3}
    handspring.train("args/amp.txt", model_files="walk", set=KEEP_WALKING, **keys)
    (row,) = read_log(tmp_path / "log.csv")
    assert 0 < float(row["reference_jitter_mps2"]) < float(row["jitter_mps2"])
    assert float(row["foot_slide_mps"]) > float(row["reference_foot_slide_mps"])
    handspring.train(resume=True, output_path=tmp_path)
    assert len(read_log(tmp_path / "log.csv")) == 1
    handspring.train(resume=True, learned_pose_error=0.001, **keys)
    assert len(read_log(tmp_path / "log.csv")) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("typed", "fails"),
    [("", True), ("--max_minutes 60", True), ("--max_iters 1 --stop_when_learned", False)],
)
def test_ending_unlearned_is_a_failure_unless_the_user_typed_the_limit(
    typed, fails, tmp_path, capsys
):
    recipe = (TESTS.parent / "args/amp.txt").read_text()
    (tmp_path / "short.txt").write_text(re.sub(r"--max_samples \S+", "--max_samples 8", recipe))
    words = ["train", "--arg_file", tmp_path / "short.txt", "--output_path", tmp_path / "run"]
    with pytest.raises(SystemExit, match="3") if fails else nullcontext():
        main([*map(str, words), *typed.split(), "--set", *KEEP_WALKING, "WarmStartSteps=0"])
    told = capsys.readouterr().err
    assert told.count("not yet learned") == 1 and ("failed: " in told) == fails
    assert len(read_log(tmp_path / "run/log.csv")) == 1


def test_a_task_cannot_be_called_learned(capsys):
    assert "--stop_when_learned has no effect unless" in refusal(
        capsys, "train", "--arg_file", "args/heading.txt", "--stop_when_learned"
    )


@pytest.mark.parametrize(
    ("start", "plain", "refined", "confirmed"),
    [(1, 1, 1, True), (0.96, 1, 1, False), (1, 0.85, 1, False), (1, 1, 0.85, False)],
)
def test_a_policy_must_survive_its_starts_and_both_physics(
    start, plain, refined, confirmed, monkeypatch
):
    def play(self, settings, total):
        survival = refined if settings.refine > 1 else start if settings.seconds < 20 else plain
        return GOOD | {"survival": survival}

    monkeypatch.setattr(trials.Trials, "_play", play)
    factory = load_factory(parse_options(["--arg_file", "args/ppo.txt"]))
    assert trials.Trials(factory, None, Communicator(), 0).confirm(Goal(0.03), 0) == confirmed


@pytest.mark.parametrize(
    ("survivors", "samples", "due"), [(14, 0, False), (14, 1_000_000, True), (12, 1_000_000, False)]
)
def test_a_long_run_is_tried_though_two_of_its_scheduled_starts_fail(survivors, samples, due):
    factory = load_factory(parse_options(["--arg_file", "args/ppo.txt"]))
    tried = trials.Trials(factory, None, Communicator(), 0)
    assert tried.are_due(Goal(0.03), GOOD | {"survival": survivors / 16}, samples) == due


def test_late_falls_in_the_finer_physics_keep_a_run_going(monkeypatch):
    def play(self, settings, total):
        return GOOD | {"survival": 0.85 if settings.refine > 1 and settings.seconds >= 20 else 1}

    monkeypatch.setattr(trials.Trials, "_play", play)
    factory = load_factory(parse_options(["--arg_file", "args/ppo.txt"]))
    assert not trials.Trials(factory, None, Communicator(), 0).confirm(Goal(0.03), 0)


@pytest.mark.parametrize(
    ("speed_error", "samples", "due"),
    [(0.09, 0, True), (0.15, 0, False), (0.15, 1_000_000, True), (0.21, 1_000_000, False)],
)
def test_a_long_run_is_tried_when_its_speed_is_only_near(speed_error, samples, due, monkeypatch):
    report = GOOD | {"survival": 1, "speed_error_mps": speed_error}
    monkeypatch.setattr(trials.Trials, "_play", lambda *_: report)
    factory = load_factory(parse_options(["--arg_file", "args/ppo.txt"]))
    tried = trials.Trials(factory, None, Communicator(), 0)
    assert tried.are_due(Goal(0.03), report, samples) == due
    assert tried.confirm(Goal(0.03), samples) == (speed_error < 0.1)
