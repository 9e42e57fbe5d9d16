"""What `export --deploy` writes is what was judged, and what `sim2sim` plays is what is written."""

import copy
import json
import os
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose

from handspring.config.options import parse_options
from handspring.deploy.export import robot_folder
from handspring.deploy.export.graph import Graph
from handspring.deploy.export.targets import add_targets
from handspring.deploy.sim2sim.controller import Controller, Readings
from handspring.deploy.sim2sim.folder import Deployment
from handspring.deploy.sim2sim.judge import Disturbances, Judge
from handspring.deploy.sim2sim.program import motion_frames
from handspring.deploy.sim2sim.task import Run
from handspring.deploy.sim2sim.world import World
from handspring.envs.scene.scene import EvalSettings
from handspring.evaluation.trained import open_trained
from handspring.motion.loading import load_character
from handspring.storage.checkpoint import write_checkpoint
from handspring.storage.folder import open_checkpoint
from tests import toy_robots
from tests.deploy.conftest import edit_settings, judged, reported, settings_of
from tests.support import refusal, train_tiny

STANCE = np.r_[0, 0, 0.265, 0, 0, 0, 1, np.tile([0, 0.9, -1.8], 4)]
FIRM = {"Joints": {"*": {"Stiffness": 80, "Damping": 2}}}
FIRM["Joints"] |= {"*_thigh_joint": {"Default": 0.9}, "*_calf_joint": {"Default": -1.8}}
UNITREES_STICK = {"lin_vel_x": [-0.5, 1], "lin_vel_y": [-0.5, 0.5], "ang_vel_z": [-1, 1]}
SPARE = '<body pos="0 0 20"><inertial pos="0 0 0" mass=".1" diaginertia=".1 .1 .1"/>'
SPARE += '<joint name="spare"/></body></worldbody>'


@pytest.fixture(scope="module")
def dog(robots, tmp_path_factory):
    """An untrained run whose `stand` the servos alone can follow, and whose `hover` nothing can."""
    folder = tmp_path_factory.mktemp("dog")
    (folder / "clips").mkdir()
    stand, hover, bow = (np.tile(STANCE, (frames, 1)) for frames in (31, 31, 21))
    hover[:, 2] += np.linspace(0, 0.5, 31)
    bow[:, 8] += np.linspace(0, 0.1, 21)
    for name, rows in {"stand": stand, "hover": hover, "bow": bow}.items():
        np.savetxt(folder / f"clips/{name}.csv", rows, delimiter=",")
    (folder / "firm.json").write_text(json.dumps(FIRM))
    return train_tiny(
        "args/g1.txt", folder / "run", model_files="", max_iters=0, motion_file=folder / "clips",
        motion_fps=30, robot_file=folder / "firm.json", character_files=robots / "quadruped.xml",
        leads="none",
    )  # fmt: skip


@pytest.fixture
def export(dog, capsys):
    return lambda out, clip, *more: reported(
        capsys, "export", dog, "--deploy", out, "--clip", clip, *more
    )


@pytest.fixture
def model(robots):
    return "--character_files", robots / "quadruped.xml"


def contents(folder):
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def changed_run(run, path, change):
    """A checkpoint like `run`'s, after `change` is given its main character's stored keys."""
    tree = copy.deepcopy(open_checkpoint(str(run)))
    change(next(iter(tree["environment"]["characters"].values())))
    write_checkpoint(tree, path)
    return path


@pytest.mark.slow
def test_a_folder_that_falls_is_written_only_by_force(export, model, tmp_path, capsys):
    refused = export(tmp_path / "new/out", "hover")
    assert "fell at" in refused["failure"] and "--force" in refused["failure"]
    assert not list(tmp_path.iterdir())
    assert "failure" not in export(tmp_path / "out", "hover", "--force")
    record = json.loads((tmp_path / "out/export.json").read_text())
    fell_at = judged(capsys, tmp_path / "out", *model)["fell_at"]
    assert fell_at == refused["fell_at"] == record["sim2sim"]["fell_at"] and record["faults"]


def test_a_policy_that_passes_only_without_noise_is_not_written(export, tmp_path, monkeypatch):
    run = Judge._run

    def nervous(judge, model, rngs, disturbances, *more):
        runs = run(judge, model, rngs, disturbances, *more)
        return [own._replace(fall="it shook" * disturbances.noise) for own in runs]

    monkeypatch.setattr(Judge, "_run", nervous)
    assert "--noise" in export(tmp_path / "out", "stand")["failure"]
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_shipped_policy_needs_a_motion(robots, tmp_path, capsys):
    words = "export", "g1_base", "--deploy", tmp_path, "--character_files", robots / "biped.xml"
    assert "--motion_file" in refusal(capsys, *words)
    clip = "--motion_file", robots / "walk.csv", "--motion_fps", 60
    reported(capsys, *words, *clip, "--force")
    assert judged(capsys, tmp_path, *words[-2:], *clip)["runs"] == 1


@pytest.mark.slow
def test_several_clips_need_a_choice(dog, export, tmp_path, capsys):
    for words in ([], ["--clip", "sit"]):
        said = refusal(capsys, "export", dog, "--deploy", tmp_path, *words)
        assert "--clip" in said and "bow.csv, hover.csv, stand.csv" in said
    seconds = [export(tmp_path, clip)["seconds"] for clip in ("stand.csv", "bow", 3)]
    assert seconds == pytest.approx([1, 0.66, 1])


def test_a_copy_without_links_gets_one_policy_and_no_stale_motion(
    deployed, export, tmp_path, capsys
):
    export(tmp_path / "out", "stand")
    out = shutil.copytree(tmp_path / "out", tmp_path / "copy")
    (out / "notes.txt").write_text("mine")
    reported(capsys, "export", deployed["go2"][0], "--deploy", out, "--force")
    assert contents(out) == contents(deployed["go2"][1]) | {Path("notes.txt"): b"mine"}
    assert not (out / "params/motion.npz").exists()


@pytest.mark.parametrize("name", ["params/deploy.yaml", "deploy.yaml", "export.json"])
def test_an_edit_is_never_lost(dog, export, tmp_path, capsys, name):
    export(tmp_path / "out", "stand")
    out = shutil.copytree(tmp_path / "out", tmp_path / "copy")
    (out / name).write_text((out / name).read_text() + "# tuned\n")
    before = contents(out)
    assert "lose" in refusal(capsys, "export", dog, "--deploy", out, "--clip", "bow", "--force")
    assert contents(out) == before


@pytest.mark.slow
def test_a_write_that_fails_at_any_point_leaves_the_old_folder(
    dog, export, tmp_path, capsys, monkeypatch
):
    export(tmp_path, "stand")
    before, rename, words = contents(tmp_path), os.rename, ("--deploy", tmp_path, "--clip", "bow")

    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(robot_folder, "_write_motion", full)
        assert "No space" in refusal(capsys, "export", dog, *words)
    for failing in (0, 3, 6, 11):
        calls = iter([rename] * failing + [full] + [rename] * 12)
        monkeypatch.setattr(os, "rename", lambda *paths, calls=calls: next(calls)(*paths))
        assert "as it was" in refusal(capsys, "export", dog, *words)
        assert contents(tmp_path) == before


@pytest.mark.slow
def test_the_folders_own_motion_is_the_one_that_is_played(dog, export, model, tmp_path, capsys):
    out, clips = tmp_path / "out", dog.parent / "clips"
    export(out, "stand")
    own, rate = judged(capsys, out, *model), ("--motion_fps", 30)
    assert own == judged(capsys, out, *model, "--motion_file", clips / "stand.csv", *rate)
    for name, said in (("hover", "poses differ"), ("bow", "lasts 1.00 s")):
        words = "--motion_file", clips / f"{name}.csv", *rate
        assert said in refusal(capsys, "sim2sim", out, *model, *words)

    arrays = dict(np.load(motion := out / "params/motion.npz"))
    np.savez(motion, **arrays | {"joint_vel": arrays["joint_vel"] + 5})
    assert judged(capsys, out, *model)["body_error_m"] > 2 * own["body_error_m"]
    np.savez(motion, **arrays | {"joint_pos": arrays["joint_pos"].astype(float)})
    assert "would misread joint_pos" in refusal(capsys, "sim2sim", out, *model)
    np.savez(motion, **arrays | {"joint_pos": arrays["joint_pos"][:, 1:]})
    assert "12 joints" in refusal(capsys, "sim2sim", out, *model)
    motion.write_text("junk")
    assert "not a readable" in refusal(capsys, "sim2sim", out, *model)
    motion.unlink()
    assert "--motion_file" in refusal(capsys, "sim2sim", out, *model)


def test_a_lean_at_which_the_program_lets_go_is_a_fall(export, robots, tmp_path):
    export(tmp_path, "stand")
    judge = Judge(Deployment(tmp_path), World(load_character("quadruped.xml", [robots])))
    judge._start[3:7] = np.cos(0.55), np.sin(0.55), 0, 0
    assert "57 degrees" in judge.verdict(1, 0, Disturbances()).failure


def test_what_the_program_would_drop_is_refused_even_by_force(deployed, tmp_path, capsys):
    def weaken(own):
        own["actuators"]["joints"]["left_knee_joint"]["torque_limit"] = 10

    changes = {
        "left_knee_joint was trained with a TorqueLimit of 10": weaken,
        '"Anchor": "torso_link"': lambda own: own["actuators"].update(anchor="base"),
    }
    for said, change in changes.items():
        run = changed_run(deployed["g1"][0], tmp_path / "run.safetensors", change)
        assert said in refusal(capsys, "export", run, "--deploy", tmp_path / "out", "--force")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda own: own["actuators"].update(clock="gait_phase"), "does not have"),
        (lambda own: own["character"]["physics"].update(motor_names=[]), "number its motors"),
    ],
)
def test_a_folder_that_may_not_suit_the_program_needs_force(dog, tmp_path, capsys, change, said):
    run = changed_run(dog, tmp_path / "run.safetensors", change)
    report = reported(capsys, "export", run, "--deploy", tmp_path / "out", "--clip", "stand")
    assert report["completion"] == 1 and said in report["failure"]


def test_motors_after_a_placeholder_keep_their_numbers(export, model, tmp_path, capsys):
    text = toy_robots.quadruped().replace("</worldbody>", SPARE)
    knee = '<motor joint="FR_calf_joint"'
    (path := tmp_path / "gap.xml").write_text(text.replace(knee, f'<motor joint="spare"/>{knee}'))
    export(out := tmp_path / "out", "stand", "--character_files", path)
    assert settings_of(out)["joint_ids_map"] == [12, 11, 10, 9, 8, 7, 5, 4, 3, 2, 1, 0]
    assert judged(capsys, out, "--character_files", path)["body_error_m"] < 0.02
    assert "12 motors" in refusal(capsys, "sim2sim", out, *model)


def test_gains_that_two_versions_would_read_differently_are_refused(
    export, model, tmp_path, capsys
):
    export(tmp_path / "out", "stand")
    assert settings_of(tmp_path / "out")["joint_ids_map"] == list(range(12))[::-1]
    uneven = edit_settings(tmp_path / "out", tmp_path / "uneven", stiffness=[40] + [80] * 11)
    assert "another's gain" in refusal(capsys, "sim2sim", uneven, *model)


def test_the_programs_clock_repeats_frames_but_none_of_an_exports(deployed, tmp_path, capsys):
    _, folder, words = deployed["g1"]
    steps = np.arange(180_000)
    assert np.array_equal(motion_frames(steps, settings_of(folder)["step_dt"]), steps)
    assert 0.04 < np.mean(motion_frames(steps[:1000], 0.02) < steps[:1000]) < 0.1
    plain = edit_settings(folder, tmp_path / "plain", step_dt=0.02)
    own, late = (judged(capsys, each, *words[:2]) for each in (folder, plain))
    assert own["seconds"] == late["seconds"]
    assert own["target_change_rad"] != pytest.approx(late["target_change_rad"])


def test_a_released_stick_leaves_a_gait_running_or_else_standing(deployed, tmp_path):
    folder, level = deployed["go2"][1], np.array([1.0, 0, 0, 0])
    commands = {"base_velocity": {"ranges": UNITREES_STICK}}
    unitrees = edit_settings(folder, tmp_path / "copy", commands=commands)
    stand = np.array(settings_of(folder)["default_joint_pos"])

    def targets(folder, speed):
        stick, still = np.array([speed, 0, 0]), np.zeros(12)
        own = np.atleast_2d(stand, still, level, np.zeros(3), level)
        now = Readings(*own, still, still, level, stick[None])
        controller = Controller(Deployment(folder), now, None)
        return np.array([controller.step(now)[0] for _ in range(25)])

    trot = targets(folder, 0)
    assert np.ptp(trot, axis=0).max() > 0.3
    assert_allclose(targets(unitrees, 0.5), trot)
    assert_allclose(targets(unitrees, 0), np.tile(stand, (25, 1)))


def test_targets_are_bounded_alike_in_training_and_in_the_graph(deployed):
    run, folder, _ = deployed["g1"]
    trained = open_trained(str(run), parse_options([]))
    scene = trained.make_env(1, EvalSettings(measured=False))
    rng, backwards = np.random.default_rng(0), np.s_[::-1]
    beyond = scene.actuators.values("torque_limit") / scene.actuators.values("stiffness")
    low, high = scene.character.model.jnt_range[1:].T + np.array([-beyond, beyond])
    scene.reset(seed=0)
    scene.advance(np.full((1, 29), np.pi))
    assert (scene.targets <= high).all() and np.isclose(scene.targets, high).any()

    (chain,), graph = scene.acting.chains, Graph()
    action = graph.input("action", 29)
    graph.output(
        "target", add_targets(graph, chain, action, lambda name: graph.input(name, 29)), 29
    )
    term = onnxruntime.InferenceSession(graph.model().SerializeToString())
    wanted, moved = scene.reference, []
    for glitch in (0, 15, 30):  # in rad/s, and a tenth of it in rad
        off = glitch * np.resize([1, -1], 29)
        qpos, qvel = wanted.qpos + np.r_[[0] * 7, off / 10], wanted.qvel + np.r_[[0] * 6, off]
        scene.entity.place(np.arange(1), qpos, qvel)
        scene.acting.aim(given := np.ones((1, 29)))
        feed = {"reference_angles": wanted.qpos[:, 7:], "reference_speeds": wanted.qvel[:, 6:]}
        feed |= {"joint_angles": qpos[:, 7:], "joint_velocities": qvel[:, 6:], "action": given}
        (targets,) = term.run(None, {name: np.float32(value) for name, value in feed.items()})
        assert_allclose(targets, scene.targets, atol=1e-5)
        moved.append(scene.targets)
    assert np.abs(moved[1] - moved[0]).min() > 0.1
    assert_allclose(moved[2], moved[1])

    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    wild = rng.normal(0, 1000, (50, *session.get_inputs()[0].shape)).astype(np.float32)
    actions = np.array([session.run(None, {"obs": one})[0][0, backwards] for one in wild])
    targets = actions * scene.actuators.values("action_scale") + scene.actuators.values("default")
    assert_allclose([targets.min(axis=0), targets.max(axis=0)], [low, high], atol=1e-3)


def test_many_runs_take_no_more_memory_than_a_few(deployed, robots, monkeypatch):
    judge = Judge(Deployment(deployed["go2"][1]), World(load_character("quadruped.xml", [robots])))
    monkeypatch.setattr(judge, "_run", lambda *_: [Run(np.ones((10_000, 19)), *[None] * 4, "")])
    monkeypatch.setattr(judge, "_measure", lambda _: {"drift_m": 0})
    tracemalloc.start()
    judge.verdict(4096, 0, Disturbances())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 10_000 * 19 * 8
