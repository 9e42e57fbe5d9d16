"""Several agents in one PettingZoo game."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import handspring
from handspring.agents.common.behaviour import Behaviour
from handspring.agents.common.collector import Collector
from handspring.cli import main
from handspring.envs.gym.options import GymOptions
from handspring.envs.gym.teams import form_teams
from handspring.factories.gym import GymFactory
from handspring.solvers.communicator import Communicator
from tests.support import (
    TESTS,
    TRAIN,
    needs_mpi,
    on_ranks,
    refusal,
    start_quick_tensorflow,
    untimed_log,
    weights,
)

games = pytest.importorskip("tests.toy_games")
SIGNALS, RACE, TURNS = (f"{TESTS / 'toy_games.py'}:{name}" for name in ("Signals", "Race", "turns"))
PPO = "args/agents/ppo_game.json"
SMALL = {"NumEnvs": 5, "BatchSize": 200, "OutputIters": 2, "TestEpisodes": 3}


@pytest.fixture(scope="module")
def talkers(tmp_path_factory):
    start_quick_tensorflow()
    keys = SMALL | {"Discount": 0.5, "ActorStepsize": 0.005, "OutputIters": 20}
    return handspring.train(
        env=SIGNALS, agent_files=[PPO, PPO], set=keys, max_iters=20,
        output_path=tmp_path_factory.mktemp("talk"),
    )  # fmt: skip


@pytest.mark.slow
def test_two_agents_invent_a_language(talkers):
    report = handspring.evaluate(talkers, env=SIGNALS)
    assert report["return_mean"] == report["speaker/return_mean"] == 5
    assert handspring.evaluate(talkers / "listener", env=SIGNALS)["return_mean"] == 5
    speaker, listener = (handspring.load_policy(talkers / name) for name in ("speaker", "listener"))
    assert listener.act(np.eye(3)[speaker.act(np.eye(2))]).tolist() == [0, 1]
    assert float(untimed_log(talkers)[0]["listener/train_return"]) < 3


def test_the_agents_are_shared_together_or_one_by_one(talkers, tmp_path, capsys):
    both, one = tmp_path / "both.safetensors", tmp_path / "one.safetensors"
    main(["export", str(talkers), "-o", str(both)])
    main(["export", f"{both}/speaker", "-o", str(one)])
    assert handspring.evaluate(one, env=SIGNALS)["return_mean"] == 5
    main(["inspect", str(both), "--json"])
    assert json.loads(capsys.readouterr().out)["agents"] == ["speaker", "listener"]
    assert f"{talkers}/speaker" in refusal(capsys, "export", talkers, "-o", tmp_path / "a.onnx")
    assert "Did you mean speaker" in refusal(capsys, "inspect", talkers / "speakers")
    assert "unless you name it" in refusal(capsys, "eval", talkers)
    again = handspring.train(
        env=SIGNALS,
        agent_files=[PPO, PPO],
        model_files=both,
        max_iters=0,
        output_path=tmp_path / "r",
    )
    assert handspring.evaluate(again, env=SIGNALS)["return_mean"] == 5


@pytest.mark.slow
@needs_mpi
def test_two_kinds_of_agent_resume_exactly_on_two_ranks(tmp_path):
    """The speaker has memory, which its partner's environments must save too."""
    speaker = json.loads((TESTS.parent / "args/agents/ppo_memory.json").read_text())
    (tmp_path / "speaker.json").write_text(json.dumps(speaker | {"SequenceLength": 2}))
    words = ["--env", SIGNALS, "--agent_files", tmp_path / "speaker.json", "args/agents/trpo.json"]
    words += ["--max_iters", 4, "--set", *(f"{k}={v}" for k, v in SMALL.items())]

    def train(folder, *more):
        command = on_ranks(2, [*TRAIN, *words, "--output_path", tmp_path / folder, *more])
        subprocess.run(command, check=True, capture_output=True, timeout=300)

    train("whole")
    whole, resumed = tmp_path / "whole", shutil.copytree(tmp_path / "whole", tmp_path / "resumed")
    (resumed / "checkpoints/00000004.safetensors").unlink()
    train("resumed", "--resume")
    assert untimed_log(resumed) == untimed_log(whole)
    for team in ("speaker", "listener"):
        earlier = whole / "checkpoints/00000002.safetensors" / team
        assert weights(resumed / team) == weights(whole / team) != weights(earlier)


def test_players_are_dealt_out_together_by_role_or_alone():
    assert [form_teams(games.Race(), count, "") for count in (1, 2, 3)] == [
        {"players": [0, 1, 2]},
        {"red": [0, 1], "blue": [2]},
        {"red_0": [0], "red_1": [1], "blue_0": [2]},
    ]


@pytest.mark.parametrize(("horizon", "lengths"), [(None, [2, 3, 4]), (3, [2, 3, 3])])
def test_a_player_who_has_left_gives_no_samples(horizon, lengths):
    env = GymFactory(RACE, GymOptions(horizon=horizon)).with_teams(1).make_env(1)
    collector = Collector(env, Communicator(), 0)
    idle = Behaviour.stateless(lambda inputs: np.zeros((3, 1), np.float32))
    rollout, report = collector.collect(idle, 2 * lengths[-1]), collector.episode_report()
    assert_array_equal(rollout.valid.sum(axis=0), 2 * np.array(lengths))
    assert_array_equal(rollout.extras["steps"][rollout.valid], rollout.inputs[rollout.valid][:, 0])
    assert (report["episodes"], report["blown_up_episodes"]) == (6, 0)
    assert report["train_return"] == pytest.approx(np.mean(lengths))
    assert_array_equal(
        collector.collect_episodes(idle, 6).rewards.sum(axis=0), 2 * np.array(lengths)
    )


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ([SIGNALS, "--agent_files", PPO], "cannot share weights"),
        ([RACE, "--agent_files", *[PPO] * 4], "one for each role (red, blue)"),
        ([TURNS, "--agent_files", PPO], "take turns"),
        (["CartPole-v1", "--agent_files", PPO, PPO], "has one player"),
        ([RACE, "--agent_files", PPO, "--frame_stack", 2], "do not apply"),
        ([SIGNALS, "--agent_files", PPO, "args/agents/sac.json"], "sac.json: SAC needs continuous"),
        (["no_such_game:parallel_env", "--agent_files", PPO], "Install its package"),
    ],
)
def test_a_game_that_does_not_fit_is_refused(words, says, capsys, tmp_path):
    assert says in refusal(capsys, "train", "--output_path", tmp_path / "run", "--env", *words)
    assert not (tmp_path / "run").exists()
