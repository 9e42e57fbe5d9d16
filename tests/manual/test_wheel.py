"""Handspring as a wheel, in a researcher's project that has its own envs/, agents/ and nets/."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from handspring.storage.folder import open_checkpoint
from handspring.storage.logs import read_log
from tests.support import TESTS, needs_mpi, on_ranks, save_files_of, tiny_settings, weights

PACKAGES = ["agents", "nets", "normalizers", "solvers", "envs", "motion", "args"]
PROGRAM = """
import json, sys
import agents, envs, nets, handspring

assert agents.MINE and envs.MINE and nets.MINE
options = {"scene_file": "idea/scene.json", "set": json.loads(sys.argv[1])}
handspring.train("args/ppo.txt", output_path="whole", max_iters=2, **options)
handspring.train("args/ppo.txt", output_path="parts", max_iters=1, **options)
handspring.train("args/ppo.txt", output_path="parts", max_iters=2, resume=True, **options)
assert sys.modules["tensorflow"].config.threading.get_intra_op_parallelism_threads() == 1
ours = [m for name, m in sys.modules.items() if name.partition(".")[0] == "handspring"]
assert all(module.__file__.startswith(sys.argv[2]) for module in ours)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The unpacked wheel. It is built without the links in handspring/, as it is on Windows."""
    folder, root = tmp_path_factory.mktemp("wheel"), TESTS.parent
    for name in PACKAGES:
        shutil.copytree(root / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    links = shutil.ignore_patterns("__pycache__", *PACKAGES)
    shutil.copytree(root / "handspring", folder / "handspring", ignore=links)
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(root / name, folder)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=folder, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("dist/*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


@pytest.mark.slow
def test_the_wheel_adds_one_name_and_holds_every_file(site):
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"handspring"}
    for name in PACKAGES:
        for path in (TESTS.parent / name).rglob("*.*"):
            packed = site / "handspring" / path.relative_to(TESTS.parent)
            assert packed.exists() or path.suffix == ".pyc"


@pytest.mark.slow
@needs_mpi
def test_the_manuals_idea_trains_on_two_ranks_and_resumes_exactly(site, tmp_path):
    for name in ("envs", "agents", "nets"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("MINE = True")
    save_files_of("terms.md", tmp_path)
    (tmp_path / "main.py").write_text(PROGRAM)
    keys = tiny_settings("args/ppo.txt") | {"AgentType": "idea/agent.py:PenaltyPPO"}
    command = on_ranks(2, [sys.executable, "main.py", json.dumps(keys), site])
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    assert weights(tmp_path / "whole") == weights(tmp_path / "parts")
    tree = open_checkpoint(str(tmp_path / "parts"))
    assert len(tree["ranks"]) == 2
    row = read_log(tmp_path / "parts" / "log.csv")[-1]
    assert float(row["reward/steady_head"]) > 0 < float(row["reward/pose"])
    actor, critic = (tree["agent"]["networks"][net]["weights"] for net in ("actor", "critic"))
    assert len(critic["input_norm.mean"]) == len(actor["input_norm.mean"]) + 4
