import json
from pathlib import Path

import numpy as np
import pytest

import handspring
from handspring.base.files import find_file
from handspring.base.paths import DATA_ROOT
from handspring.cli import main
from handspring.config.agent_file import load_agent
from handspring.config.options import parse_options
from handspring.storage.folder import open_checkpoint, shipped_policies
from tests.support import GENERAL_POLICIES

RECIPES = sorted(path.name for path in (DATA_ROOT / "args").glob("*.txt"))


def agent_of(recipe):
    options = parse_options(["--arg_file", str(recipe)])
    return load_agent(options.run.agent_files[0], options.run.set, options.folders)


@pytest.fixture
def copies(tmp_path):
    main(["init", str(tmp_path / "my recipes")])
    return tmp_path / "my recipes" / "args"


def test_list_describes_every_recipe(capsys):
    main(["list"])
    lines = [line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines()]
    notes = dict(line for line in lines if len(line) == 2)
    assert {f"args/{name}" for name in RECIPES} <= notes.keys()
    assert notes["args/ppo.txt"].startswith("Tracking")
    assert notes["fc_2layers_gated_1024units"] == "1024, 512 relu, gated by the goal"
    assert "builtin:run" in notes


@pytest.mark.slow
def test_copies_mean_the_same_and_name_only_copies(copies, monkeypatch):
    monkeypatch.chdir(DATA_ROOT)  # where the originals would be found first
    for name in RECIPES:
        assert agent_of(copies / name) == agent_of(f"args/{name}")
        options = parse_options(["--arg_file", str(copies / name)])
        for file in (*options.run.agent_files, options.run.motion_file):
            if file.endswith(".json"):
                assert find_file(file, options.folders).is_relative_to(copies)


@pytest.mark.parametrize("inside", [False, True])
def test_edits_take_effect(copies, monkeypatch, inside):
    agent_file = copies / "agents" / "ppo.json"
    agent = json.loads(agent_file.read_text())
    agent_file.write_text(json.dumps(agent | {"Epochs": 17}))
    (copies / agent["ActorNet"]).write_text('{"Layers": [7]}')
    monkeypatch.chdir(copies.parent if inside else DATA_ROOT)
    edited = agent_of("args/ppo.txt" if inside else copies / "ppo.txt")
    assert (edited.epochs, edited.actor_net.layers) == (17, [7])


def test_copies_link_to_their_schemas(copies):
    for kind in ("agent", "net"):
        for path in copies.glob(f"{kind}s/*.json"):
            schema = path.parent / json.loads(path.read_text())["$schema"]
            assert kind in json.loads(schema.read_text())["title"]


@pytest.mark.slow
def test_init_overwrites_nothing(copies):
    (copies / "ppo.txt").write_text("mine")
    (copies / "amp.txt").unlink()
    main(["init", str(copies.parent)])
    assert (copies / "ppo.txt").read_text() == "mine"
    assert (copies / "amp.txt").exists()


@pytest.mark.slow
def test_init_into_a_file_is_refused(copies, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["init", str(copies / "ppo.txt")])
    assert "Choose another folder" in capsys.readouterr().err


def test_motion_view_plays_a_clip_on_its_character(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("leg.xml").write_text(
        '<mujoco><worldbody><body><freejoint/><geom size=".1"/><body>'
        '<joint actuatorfrcrange="-1 1"/><geom size=".1"/></body></body></worldbody></mujoco>'
    )
    np.savez("in.npz", qpos=[[0, 0, 0.1, 1, 0, 0, 0, angle] for angle in (0, 0.6)], fps=1)
    main(["motion", "view", "--character_files", "leg.xml", "--export", "out.npz", "in.npz"])
    np.testing.assert_allclose(np.load("out.npz")["qpos"][:, 7], np.linspace(0, 0.6, 31))


def test_shipped_policies_stay_small():
    sizes = {name: path.stat().st_size for name, path in shipped_policies().items()}
    assert sum(sizes.pop(name) for name in GENERAL_POLICIES & sizes.keys()) < 10e6
    assert 0 < sum(sizes.values()) < 5e6


def test_a_folder_of_the_same_name_wins_over_a_shipped_policy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert open_checkpoint("walk")["config"]["agent"]["AgentType"] == "AMP"
    Path("walk").mkdir()
    with pytest.raises(handspring.InputError, match="walk"):
        open_checkpoint("walk")
