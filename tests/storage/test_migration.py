"""Run folders that each release wrote: one for each agent and each kind of scene."""

import json
import re
import shutil
import tarfile

import numpy as np
import pytest

import handspring
from handspring.config.options import options_from
from handspring.envs.tasks import presets
from handspring.factories.choosing import load_factory
from handspring.storage import migration
from handspring.storage.checkpoint import policy_only, weights_sha256
from handspring.storage.folder import open_checkpoint
from handspring.storage.logs import read_log
from handspring.storage.migration import FORMAT_VERSION
from tests.support import TESTS, toy, train_tiny

RECORDED = {
    (version, name): figures
    for version in (1, 2)
    for name, figures in json.loads(
        (TESTS / "fixtures" / f"format{version}" / "runs.json").read_text()
    ).items()
}
SCENES = ["ppo", "amp", "heading", "target", "strike", "dribble", "getup", "crouch"]
LATER_SCENES = ["add", "tracking", "tracker", "steer", "terrain", "height_map", "own_terms"]
LATER_SCENES += ["biped", "quadruped"]
QUICK = [(1, "ppo"), (2, "biped")]
OWN_TERMS = {
    "Observations": {
        "Actor": {"wander": {"Term": f"{TESTS / 'toy_terms.py'}:Wander", "Stride": 2}},
        "Critic": {"contacts": {}},
    },
    "Events": {"latency": {"At": "reset"}},
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    for version in (1, 2):
        with tarfile.open(TESTS / "fixtures" / f"format{version}" / "runs.tar.xz") as archive:
            archive.extractall(folder / str(version), filter="data")
    (folder / "own.json").write_text(json.dumps(OWN_TERMS))
    return folder


def keeps(now, was):
    """Whether every earlier setting has its value, beside any newer ones."""
    return all(keeps(now[key], was[key]) for key in was) if isinstance(was, dict) else now == was


def code_for(name, runs):
    return {
        "crouch": {"scene": toy("Crouch")},
        "own_terms": {"scene_file": runs / "own.json"},
        "two_agents": {"env": "mpe2.simple_speaker_listener_v4:parallel_env"},
    }.get(name, {})


@pytest.mark.parametrize(
    ("version", "name"), [(1, n) for n in SCENES] + [(2, n) for n in SCENES + LATER_SCENES]
)
def test_every_array_of_a_scene_is_carried_over(runs, version, name, caplog):
    tree = open_checkpoint(str(runs / str(version) / name / "checkpoints" / "00000002.safetensors"))
    scene = load_factory(options_from(**code_for(name, runs)), tree["environment"]).make_env(2)
    scene.set_state(stored := tree["ranks"]["0"]["collector"]["env"])
    assert "starts afresh" not in caplog.text and scene.steps.any()
    for part, arrays in scene.get_state()["parts"].items():
        assert arrays.keys() == stored["parts"][part].keys()
        for key, values in arrays.items():  # a few are computed again, and CPUs round differently
            np.testing.assert_allclose(values, stored["parts"][part][key], rtol=0, atol=1e-14)


@pytest.mark.parametrize("name", ["ppo", "amp"])
def test_a_recipe_that_has_changed_is_refused_and_a_bare_resume_is_advised(runs, name, tmp_path):
    run, recipe = shutil.copytree(runs / "1" / name, tmp_path / "run"), f"args/{name}.txt"
    with pytest.raises(handspring.InputError, match="give only --resume and --output_path"):
        handspring.train(recipe, output_path=run, resume=True)
    with pytest.raises(handspring.InputError, match=r"RatioClip was 0\.2 and is now 0\.1 "):
        handspring.train(output_path=run, resume=True, set={"RatioClip": 0.1})
    assert handspring.evaluate(run, arg_file=recipe, episodes=1)["episodes"] == 1


@pytest.mark.parametrize("run", ["tracker", "2/tracker"])
def test_a_stored_scene_does_not_change_with_its_preset(runs, run, monkeypatch):
    def terms():
        tree = open_checkpoint(run, [runs])
        return load_factory(options_from(), tree["environment"]).spec.terms

    before, emptied = terms(), lambda _: {"Rewards": {"alive": {}}}
    monkeypatch.setitem(presets.PRESETS, "tracker", presets.Preset((), emptied, True))
    assert terms() == before and "world_positions" in before["Rewards"]


def test_a_policy_that_does_not_look_ahead_starts_todays_tracking_recipe(runs, tmp_path):
    nets, old = {"ActorNet": {"Layers": [4]}, "CriticNet": {"Layers": [4]}}, runs / "1" / "ppo"
    run = train_tiny("args/tracking.txt", tmp_path, model_files=old, max_iters=0, set=nets)
    was, now = (open_checkpoint(str(r))["agent"]["networks"]["actor"] for r in (old, run))
    had, has = (network["weights"]["hidden0.kernel"] for network in (was, now))
    np.testing.assert_equal(has[: len(had)], had)
    assert len(has) > len(had) and not has[len(had) :].any()


@pytest.mark.parametrize(
    ("version", "name"),
    [pytest.param(*run, marks=[] if run in QUICK else pytest.mark.slow) for run in RECORDED],
)
def test_a_run_evaluates_and_resumes(runs, version, name, tmp_path):
    run = shutil.copytree(runs / str(version) / name, tmp_path / "run")
    tree, recorded, code = open_checkpoint(str(run)), RECORDED[version, name], code_for(name, runs)
    first = next(iter(tree.get("teams", {"": tree}).values()))
    assert tree["format_version"] == version
    assert weights_sha256(first["agent"]) == recorded["weights_sha256"]
    report = handspring.evaluate(run, episodes=2, **code)
    # Episodes amplify the rounding of another kind of CPU.
    assert report["return_mean"] == pytest.approx(recorded["return_mean"], rel=0.1)

    handspring.train(output_path=run, resume=True, max_iters=3, **code)
    assert [row["iteration"] for row in read_log(run / "log.csv")] == ["1", "2", "3"]
    resumed = open_checkpoint(str(run))
    assert resumed["format_version"] == FORMAT_VERSION
    assert keeps(resumed["config"]["agent"], tree["config"]["agent"])


@pytest.mark.parametrize("name", ["biped", "quadruped"])
def test_a_shared_robot_policy_sees_and_acts_as_its_run_did(runs, name, monkeypatch):
    recorded, compiled = open_checkpoint(str(runs / "2" / name)), migration._compiled
    monkeypatch.setattr(
        migration, "_compiled", lambda old, *rest: compiled(old | {"settings": {}}, *rest)
    )
    shared = open_checkpoint(str(runs / "2" / name))
    own, bare = (tree["environment"]["terms"] for tree in (recorded, shared))
    for part in ("Observations.Actor", "Observations.Critic", "Actions"):
        assert list(bare[part].items()) == list(own[part].items())
    assert not own["Actions"]["joint_targets"]["FromPose"]


@pytest.mark.parametrize("name", ["own_terms", "crouch"])
def test_a_shared_policy_names_no_folder(runs, name):
    tree = open_checkpoint(str(runs / "2" / name))
    tree["environment"]["scene"]["scene_file"] = "/home/owner/scene.json"
    folders = [re.findall(r"'/\w+/", repr(own)) for own in (tree, policy_only(tree))]
    assert folders[0] and not folders[1]
