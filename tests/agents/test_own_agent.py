"""An agent from a user's file, and nets from a user's folder."""

import json
import shutil

import numpy as np
import pytest

import handspring
from handspring.base.paths import DATA_ROOT
from handspring.cli import main
from handspring.config.agent_file import load_agent, parse_agent
from handspring.config.options import parse_options
from handspring.run.experiment import new_experiment, resumed_experiment
from handspring.storage.folder import open_checkpoint
from tests.support import TESTS, make_world, refusal, save_files_of, train_tiny

FILE = TESTS / "own_agents.py"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A run whose agent's file would now fail if anything ran it."""
    folder = tmp_path_factory.mktemp("own")
    code = shutil.copy(FILE, folder / "mine.py")
    keys = {"AgentType": f"{code}:PenalisedPPO", "Penalty": 3}
    run = train_tiny("args/ppo.txt", folder / "run", env="InvertedPendulum-v5", set=keys)
    code.write_text("raise SystemExit('this file was run')")
    # Loading another file of this name makes the loader forget the first.
    (folder / "moved").mkdir()
    shutil.copy(FILE, folder / "moved/mine.py")
    parse_agent({"AgentType": "moved/mine.py:AveragingPPO"}, "test", folders=[folder])
    return run


@pytest.mark.slow
def test_its_loss_is_the_one_that_is_minimised():
    world = make_world("args/amp.txt", settings={"AgentType": f"{FILE}:ConstantLossAMP"})
    report = world.iterate()
    assert report["actor_loss"] == pytest.approx(1000, abs=1) and "disc_loss" in report


@pytest.mark.slow
def test_the_manuals_example_trains(tmp_path):
    save_files_of("terms.md", tmp_path)
    keys = {"AgentType": f"{tmp_path / 'idea/agent.py'}:PenaltyPPO", "PenaltyWeight": 1}
    assert make_world("args/ppo.txt", settings=keys, env="InvertedPendulum-v5").iterate()["kl"] > 0


def test_a_loss_that_is_already_a_mean_is_refused():
    keys = {"AgentType": f"{FILE}:AveragingPPO"}
    with pytest.raises(ValueError, match="one loss for each sample"):
        make_world("args/ppo.txt", settings=keys, env="InvertedPendulum-v5").iterate()


@pytest.mark.slow
def test_its_policy_is_used_without_its_code(run, tmp_path):
    assert handspring.evaluate(run, episodes=1)["episodes"] == 1
    assert handspring.load_policy(run).act(np.zeros(4)).shape == (1,)
    main(["export", str(run), "-o", str(tmp_path / "light.safetensors")])
    net = json.dumps(open_checkpoint(str(run))["config"]["agent"]["ActorNet"])
    words = ["--arg_file", "args/ppo.txt", "--env", "InvertedPendulum-v5"]
    words += ["--model_files", str(tmp_path / "light.safetensors")]
    assert new_experiment(parse_options([*words, "--set", f"ActorNet={net}"])).initial_networks
    with pytest.raises(handspring.InputError, match="was trained with ActorNet"):
        new_experiment(parse_options(words))


def test_resuming_needs_its_file_named_again_and_the_same_keys(run, capsys):
    resume = ["train", "--resume", "--output_path", run]
    for words in ([], ["--set", "Penalty=3"], ["--arg_file", "args/ppo.txt"]):
        assert "is not run unless you name it" in refusal(capsys, *resume, *words)
    moved = f"AgentType={FILE}:PenalisedPPO"
    assert "Penalty was 3" in refusal(capsys, *resume, "--set", moved, "Penalty=4")
    resumed = resumed_experiment(parse_options(["--set", moved]), open_checkpoint(str(run)))
    assert (resumed.agent.penalty, resumed.agent.own_class.__name__) == (3, "PenalisedPPO")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"AgentType": "own_agents.py:PenalisedPPO", "Penalti": 1}, "unknown key Penalti"),
        ({"AgentType": "own_agents.py:PenalisedPPO", "Penalty": "x"}, "Penalty: .*number"),
        ({"AgentType": "own_agents.py:HALF"}, "is not an agent"),
        ({"AgentType": "own_agents.py:WrongKeys"}, "subclass of AMPConfig"),
        ({"AgentType": "own_agents.py:Absent"}, "defines no Absent"),
        ({"AgentType": "absent.py:Mine"}, "no such file"),
        ({"AgentType": "own_agents.py"}, "file.py:ClassName"),
    ],
)
def test_mistakes_are_named(keys, cause):
    with pytest.raises(handspring.InputError, match=cause):
        parse_agent(keys, "test", folders=[TESTS])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fc_2layers_256units", "My_Net"])
def test_a_nets_name_means_the_users_copy_first(name, tmp_path, monkeypatch):
    main(["init", str(tmp_path)])
    (tmp_path / f"args/nets/{name}.json").write_text('{"Layers": [7]}')
    monkeypatch.chdir(DATA_ROOT)
    options = parse_options(["--arg_file", str(tmp_path / "args/ppo.txt")])
    agent = load_agent(options.run.agent_files[0], [f"ActorNet={name}"], options.folders)
    assert agent.actor_net.layers == [7]
