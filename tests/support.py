"""Helpers that many tests share."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import handspring
from handspring.agents.registry import AGENTS
from handspring.cli import main
from handspring.config.agent_file import load_agent
from handspring.config.options import parse_options
from handspring.factories.choosing import load_factory
from handspring.run.experiment import new_experiment
from handspring.solvers.communicator import Communicator
from handspring.solvers.runtime import start_tensorflow
from handspring.storage.checkpoint import weights_sha256
from handspring.storage.folder import open_checkpoint
from handspring.storage.logs import read_log

TESTS = Path(__file__).parent
TRAIN = [sys.executable, str(TESTS.parent / "train.py")]
MPIEXEC = shutil.which("mpiexec", path=str(Path(sys.executable).parent)) or shutil.which("mpiexec")
needs_mpi = pytest.mark.skipif(MPIEXEC is None, reason="no mpiexec")
GENERAL_POLICIES = {"tracker", "steerer", "terrain", "g1_base", "skills"}
"""The shipped policies that are not one clip's skill."""
JOYSTICK_POLICIES = {"g1_walk", "go2_walk"}
every_agent = pytest.mark.parametrize("agent", AGENTS)

_SMALL_NET = {"Layers": [16], "GoalGating": {"SharedUnits": 4, "Units": 4}}
# Odd sizes, so that no number of ranks divides them evenly.
_TINY = {
    "NumEnvs": 5, "BatchSize": 70, "MiniBatchSize": 23, "InitSamples": 0, "TestEpisodes": 0,
    "OutputIters": 2, "ItersPerUpdate": 2, "ReplayBufferSize": 170, "WarmStartSteps": 2,
    "DiscBatchSize": 17, "DiscExpertBufferSize": 100, "DiscAgentBufferSize": 170,
    "ExpAnnealSamples": 500, "BatchEpisodes": 5, "CriticBatchSize": 23, "CriticEpochs": 1,
    "CriticSteps": 2, "Goals": 4, "CloneEpochs": 1, "DiscSteps": 2, "TargetDelay": 2,
    "ModelMaxSteps": 3, "InnerSteps": 1, "ImaginedEpisodes": 5, "Horizon": 3, "Candidates": 4,
    "Models": 2, "UpdatesPerSample": 0.05, "PoliciesPerEnv": 1, "PolicySamples": 1,
    "PoliciesPerIter": 15, "EpisodesPerPair": 1, "SetSize": 3, "EncoderUnits": 4,
    "EmbeddingEpochs": 1, "ValueSteps": 2, "StageProbes": 2, "StageSteps": 2, "Compile": False,
    "BatchRanks": None,
}  # fmt: skip


def tiny_settings(recipe):
    """Agent keys that shrink any recipe to a moment's work."""
    options = parse_options(["--arg_file", recipe])
    agent = load_agent(options.run.agent_files[0], options.run.set, options.folders).model_dump()
    learner = {f"Learner.{k}": value for k, value in _shrunk(agent.get("Learner", {})).items()}
    if options.run.model_files:  # whose networks must keep their shapes
        agent = {key: value for key, value in agent.items() if not key.endswith("Net")}
    return _shrunk(agent) | learner


def _shrunk(agent):
    nets = {key: dict(_SMALL_NET) for key in agent if key.endswith("Net")}
    for key, net in nets.items():
        if agent.get("MirrorSymmetry"):
            del net["GoalGating"]
        if isinstance(agent[key], dict) and agent[key].get("Convolutions"):
            net["Convolutions"] = agent[key]["Convolutions"]
    return nets | {key: value for key, value in _TINY.items() if agent.get(key)}


def start_quick_tensorflow():
    """Optimising its graphs takes a third of a tiny run. Jobs started by train.py still do it."""
    start_tensorflow()
    import tensorflow as tf

    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})


def train_tiny(recipe, folder, **options):
    start_quick_tensorflow()
    settings = tiny_settings(recipe) | options.pop("set", {})
    options = {"max_iters": 2} | _without_optimiser(recipe) | options
    return handspring.train(recipe, output_path=folder, set=settings, **options)


def _without_optimiser(recipe):
    """It takes longer than a tiny run."""
    asked = parse_options(["--arg_file", recipe]).scene.optimise_warm_start
    return {"optimise_warm_start": False} if asked else {}


def evaluated_run(tiny_run, agent):
    """Six iterations, with an evaluation after every second one."""
    return tiny_run(recipe_of(agent), max_iters=6, set={"TestEpisodes": 2})


def set_words(settings):
    return ["--set", *(f"{key}={json.dumps(value)}" for key, value in settings.items())]


def weights(run):
    return weights_sha256(open_checkpoint(str(run))["agent"])


def refusal(capsys, *words):
    """The one message with which the command line exits 2."""
    capsys.readouterr()
    with pytest.raises(SystemExit) as stopped:
        main([str(word) for word in words])
    message = capsys.readouterr().err
    assert stopped.value.code == 2, message
    assert message.count("error: ") == 1 and "Traceback" not in message, message
    return message


def on_ranks(ranks, command):
    return [*([MPIEXEC, "-n", str(ranks)] if ranks > 1 else []), *map(str, command)]


def run_worker(ranks, script, *arguments):
    """Run a script of `tests/workers` as a job of its own."""
    command = on_ranks(ranks, [sys.executable, "-m", f"tests.workers.{script}", *arguments])
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, cwd=TESTS.parent)
    assert done.returncode == 0, done.stderr
    return done


def toy(name):
    return f"{TESTS / 'toy_envs.py'}:{name}"


def make_world(recipe, comm=None, settings=(), **options):
    """A world of tiny size that has not begun."""
    start_quick_tensorflow()
    from handspring.run.world import World

    words = ["--arg_file", recipe, *set_words(tiny_settings(recipe) | dict(settings))]
    options = _without_optimiser(recipe) | options
    words += [word for key, value in options.items() for word in (f"--{key}", str(value))]
    return World(new_experiment(parse_options(words)), comm or Communicator())


def make_scene(text, count=4, mode="residual", evaluation=None):
    """A scene from command-line words, reset with seed 0."""
    scene = load_factory(parse_options(shlex.split(text)), None, mode).make_env(count, evaluation)
    scene.reset(seed=0)
    return scene


def rewards_of(scene):
    """What the scene would pay now, to characters that do not fail."""
    return scene.rewards.earned(np.zeros(scene.num_envs, dtype=bool))


def outcomes_of(scene):
    """Who would fail now, and who would succeed."""
    nobody = np.zeros(scene.num_envs, dtype=bool)
    return [ended.tolist() for ended in scene.terminations.judge(nobody, nobody)[:2]]


def save_files_of(page, folder):
    """Writes each of a manual page's code blocks that is titled with a file's name."""
    text = (TESTS.parent / "docs" / page).read_text()
    for name, code in re.findall(r"```\w+ title=(\S+)\n(.*?)```", text, re.DOTALL):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(code)


def recipe_of(agent):
    return f"args/{agent.lower()}.txt"


def untimed_log(run):
    rows = read_log(run / "log.csv")
    return [{k: v for k, v in row.items() if v and not k.endswith("_seconds")} for row in rows]
