"""Run folders that the first release wrote, in format 1: one for each agent and each task."""

import json
import shutil
import tarfile

import numpy as np
import pytest

import handspring
from handspring.config.options import parse_options
from handspring.factories.choosing import load_factory
from handspring.factories.retuned import RETUNED_AGENT_KEYS
from handspring.storage.folder import open_checkpoint
from handspring.storage.logs import read_log
from tests.support import TESTS, toy, train_tiny, weights

FIXTURES = TESTS / "fixtures" / "format1"
RECORDED = json.loads((FIXTURES / "runs.json").read_text())
SCENES = ["ppo", "amp", "heading", "target", "strike", "dribble", "getup", "crouch"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    with tarfile.open(FIXTURES / "runs.tar.xz") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("format1"), filter="data")
    return folder


def code_for(name):
    return {"scene": toy("Crouch")} if name == "crouch" else {}


@pytest.mark.parametrize("name", SCENES)
def test_every_array_of_a_scene_is_carried_over(runs, name, caplog):
    tree = open_checkpoint(str(runs / name / "checkpoints" / "00000002.safetensors"))
    words = [f"--{key}={value}" for key, value in code_for(name).items()]
    scene = load_factory(parse_options(words), tree["environment"]).make_env(2, "residual")
    scene.set_state(stored := tree["ranks"]["0"]["collector"]["env"])
    assert "starts afresh" not in caplog.text and scene.steps.any()
    for part, arrays in scene.get_state()["parts"].items():
        np.testing.assert_equal(arrays, stored["parts"][part])


@pytest.mark.parametrize("name", ["ppo", "amp"])
def test_a_run_opens_with_its_recipe_though_that_has_been_tuned_since(runs, name, tmp_path):
    run, recipe = shutil.copytree(runs / name, tmp_path / "run"), f"args/{name}.txt"
    before = json.loads((run / "config.json").read_text())
    own = {key: value for key, value in before["agent"].items() if key not in RETUNED_AGENT_KEYS}
    shrunk = {"amp_obs_gap": before["amp_obs_gap"]}
    for iterations in (3, 4):
        handspring.train(
            recipe, output_path=run, resume=True, max_iters=iterations, set=own, **shrunk
        )
    tree = open_checkpoint(str(run))
    assert tree["progress"]["iteration"] == 4 and tree["config"]["agent"]["Optimizer"] == "adam"
    assert not tree["environment"]["scene"]["keep_pace"]
    assert handspring.evaluate(run, arg_file=recipe, episodes=1)["episodes"] == 1
    with pytest.raises(handspring.InputError, match=r"RatioClip was 0\.2 and is now 0\.1 "):
        changed = own | {"RatioClip": 0.1}
        handspring.train(recipe, output_path=run, resume=True, set=changed, **shrunk)


def test_a_policy_that_does_not_look_ahead_starts_todays_tracking_recipe(runs, tmp_path):
    nets = {"ActorNet": {"Layers": [4]}, "CriticNet": {"Layers": [4]}}
    run = train_tiny("args/tracking.txt", tmp_path, model_files=runs / "ppo", max_iters=0, set=nets)
    was, now = (open_checkpoint(str(r))["agent"]["networks"]["actor"] for r in (runs / "ppo", run))
    had, has = (network["weights"]["hidden0.kernel"] for network in (was, now))
    np.testing.assert_equal(has[: len(had)], had)
    assert len(has) > len(had) and not has[len(had) :].any()


@pytest.mark.parametrize("name", RECORDED)
def test_a_run_evaluates_and_resumes(runs, name):
    run, recorded = runs / name, RECORDED[name]
    assert open_checkpoint(str(run))["format_version"] == 1
    assert weights(run) == recorded["weights_sha256"]
    report = handspring.evaluate(run, episodes=2, **code_for(name))
    # Episodes amplify the rounding of another kind of CPU.
    assert report["return_mean"] == pytest.approx(recorded["return_mean"], rel=0.1)
    handspring.train(output_path=run, resume=True, max_iters=3, **code_for(name))
    assert [row["iteration"] for row in read_log(run / "log.csv")] == ["1", "2", "3"]
    assert open_checkpoint(str(run))["format_version"] == 2
