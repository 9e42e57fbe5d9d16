"""A deployment folder does what the trained policy does, and sim2sim reads Unitree's format."""

import copy
import json
import shutil

import mujoco
import numpy as np
import onnxruntime
import pytest
import yaml
from numpy.testing import assert_allclose

from handspring.cli import main
from handspring.config.options import parse_options
from handspring.deploy.export.graph import Graph
from handspring.deploy.sim2sim.controller import Controller, Readings
from handspring.deploy.sim2sim.folder import Deployment
from handspring.envs.scene.scene import EvalSettings
from handspring.evaluation.trained import open_trained, watch_motors
from handspring.motion.characters.actuators import torque_range
from tests.deploy.conftest import edit_settings, judged
from tests.support import refusal, train_tiny


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["g1", "go2"])
def test_the_folder_moves_the_robot_as_the_policy_does(deployed, recipe, tmp_path, capsys):
    run, folder, words = deployed[recipe]
    judged(capsys, folder, *words, "--seconds", 0.2, "--export", tmp_path / "run.npz")
    poses, trained = (
        np.load(tmp_path / "run.npz")["qpos"],
        open_trained(str(run), parse_options([])),
    )
    scene = trained.make_env(1, EvalSettings(measured=False))
    scene.reset(seed=0)
    scene.start_from_beginning(np.zeros(1, dtype=int))
    scene.entity.place(np.arange(1), poses[:1], np.zeros_like(scene.state.qvel))
    policy, seen, sizes = trained.policy_for(scene), scene.observer.observe(), []
    for _ in poses[1:]:
        sizes.append(np.abs(action := policy.act(seen)).mean())
        seen = scene.advance(action)[0]
    # The two differ only in how they estimate the clip's speeds.
    assert len(poses) == 11 and np.abs(scene.state.qpos[0] - poses[-1]).mean() < 0.1 * np.mean(
        sizes
    )


def test_the_network_is_exact_when_given_the_scenes_own_readings(deployed):
    run, folder, _ = deployed["g1"]
    trained = open_trained(str(run), parse_options([]))
    scene = trained.make_env(1, EvalSettings(measured=False))
    scene.reset(seed=3)
    scene.start_from_beginning(np.zeros(1, dtype=int))
    policy, seen, motors = trained.policy_for(scene), scene.observer.observe(), np.s_[::-1]

    motion = dict(np.load(folder / "params/motion.npz"))

    def readings():
        own, frame = scene.state, scene.steps[0]
        return Readings(
            own.qpos[:, 7:][:, motors], own.qvel[:, 6:][:, motors], own.qpos[:, 3:7],
            own.qvel[:, 3:6], np.eye(4)[:1], motion["joint_pos"][frame], motion["joint_vel"][frame],
            scene.clip.anchor_turn()[0], np.zeros((1, 3)),
        )  # fmt: skip

    controller = Controller(Deployment(folder), readings(), None)
    for _ in range(25):  # which is past the first still frames
        targets = controller.step(readings())
        seen = scene.advance(policy.act(seen))[0]
        assert_allclose(targets[0, motors], scene.targets[0], atol=1e-4)


def test_the_files_are_as_unitrees_program_reads_them(deployed):
    folder = deployed["go2"][1]
    settings = yaml.safe_load((folder / "params/deploy.yaml").read_text())
    assert settings["joint_ids_map"] == list(range(12))
    assert settings["actions"]["JointPositionAction"]["joint_names"][0] == "RR_calf_joint"
    assert settings["stiffness"][:3] == [40, 20, 20]
    assert settings["default_joint_pos"][:3] == [-1.8, 0.9, 0.1]
    assert list(settings["observations"]) == [
        *("gait_phase", "base_ang_vel", "projected_gravity"),
        *("joint_pos_rel", "joint_vel_rel", "last_action"),
    ]
    session = onnxruntime.InferenceSession(folder / "exported/policy.onnx")
    # The feet need four steps of the gyro, of gravity and of the joints.
    assert [(i.name, i.shape) for i in session.get_inputs()] == [("obs", [1, 2 + 4 * 30 + 12])]
    assert session.get_outputs()[0].shape == [1, 12]
    with np.load(deployed["g1"][1] / "params/motion.npz") as motion:
        assert motion["fps"] == [50] and motion["joint_pos"].dtype == np.float32
        assert motion["body_quat_w"].shape == (len(motion["joint_vel"]), 30, 4)


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["--delay 0.02", "--noise", "--friction 0.05 0.1"])
def test_each_disturbance_changes_a_run(deployed, flags, capsys):
    _, folder, words = deployed["go2"]
    calm, disturbed = (
        judged(capsys, folder, *words, "--seconds", 3.1, *more) for more in ([], flags.split())
    )
    assert calm["body_error_m"] != pytest.approx(disturbed["body_error_m"])


def test_a_limp_robot_falls(deployed, tmp_path, capsys):
    _, folder, words = deployed["go2"]
    edit_settings(folder, tmp_path / "limp", stiffness=[0] * 12)
    report = judged(capsys, tmp_path / "limp", *words, "--runs", 2)
    assert report["completion"] == 0 and report["fell_at"] < 2 and report["seconds"] == 20
    assert report["failure"].startswith(
        f"The robot fell in 2 of 2 runs, first at {report['fell_at']:.2f} s"
    )


@pytest.mark.parametrize(
    ("frames_together", "expected"), [(False, [2, 4, 1, 1]), (True, [2, 1, 4, 1])]
)
def test_history_scale_and_clip_follow_unitrees_order(tmp_path, frames_together, expected):
    graph = Graph(batch=1)
    graph.output("actions", graph.input("obs", 4), 4)
    (tmp_path / "policy.onnx").write_bytes(graph.model().SerializeToString())
    first = {"params": {"asset_cfg": {"joint_ids": [0]}}, "history_length": 2}
    terms = {"joint_pos": first | {"scale": [2], "clip": [0, 2]}, "joint_vel_rel": first}
    settings = {
        "joint_ids_map": [0, 1, 2, 3],
        "step_dt": 0.02,
        "actions": {"JointPositionAction": {}},
    }
    settings |= {key: [0] * 4 for key in ("stiffness", "damping", "default_joint_pos")}
    settings["observations"] = terms | {"use_gym_history": frames_together}
    (tmp_path / "deploy.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    ones = Readings(*[np.ones((1, 4))] * 9)
    controller = Controller(Deployment(tmp_path), ones, None)
    assert controller.step(ones._replace(angles=np.full((1, 4), 5))).tolist() == [expected]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("base_ang_vel:", "base_lin_vel:", "none called base_lin_vel"),
        ("step_dt: 0.02", "step_dt: soon", "step_dt"),
        ("step_dt: 0.02", "step_dt: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("step_dt: 0.02", "step_dt: &a [*a]", "limit"),
        ("history_length: 1", "history_length: 2", "cannot be run"),
        ("period", "length", "gait_phase"),
        ("base_velocity", "other", "would abort"),
        ("joint_ids_map: [0, 1,", "joint_ids_map: [1, 0,", "RR_calf_joint to motor 1"),
        ("stiffness: [", "stiffness: [1, ", "12 motors"),
    ],
)
def test_a_faulty_folder_is_refused(deployed, tmp_path, capsys, old, new, said):
    _, folder, words = deployed["go2"]
    path = shutil.copytree(folder, tmp_path / "copy", symlinks=True) / "params/deploy.yaml"
    path.write_text(path.read_text().replace(old, new))
    assert said in refusal(capsys, "sim2sim", tmp_path / "copy", *words)


def test_only_what_a_robot_can_measure_is_deployed(deployed, tiny_run, tmp_path, capsys):
    out = "--deploy", tmp_path / "out"
    assert "real robot" in refusal(capsys, "export", tiny_run("args/ppo.txt"), *out)
    (path := tmp_path / "seer.json").write_text('{"Observations": {"Actor": {"root_height": {}}}}')
    words = deployed["go2"][2]
    files = {key[2:]: value for key, value in zip(words[::2], words[1::2], strict=True)}
    run = train_tiny("args/go2.txt", tmp_path / "run", scene_file=path, max_iters=0, **files)
    assert "root_height: a robot cannot measure" in refusal(capsys, "export", run, *out)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_eval_follows_a_clip_many_times_under_disturbances(deployed, capsys):
    run = str(deployed["g1"][0])
    assert "this scene has only push" in refusal(capsys, "eval", run, "--disturb", "wind")
    reports = []
    for more in ([], ["--disturb", "all"]):
        main(["eval", run, "--episodes", "2", "--json", *more])
        reports.append(json.loads(capsys.readouterr().out))
    assert reports[0]["return_mean"] != reports[1]["return_mean"] and "completion" in reports[1]
    assert len(reports[0]["motors"]) == 29 and reports[0]["motors"][3]["rms_nm"] > 1


def test_evals_motor_report_counts_every_physics_step(deployed):
    scene = open_trained(str(deployed["go2"][0]), parse_options([])).make_env(1, EvalSettings())
    meter, robot, model = watch_motors(scene), scene.actuators, copy.copy(scene.sim.model)
    scene.reset(seed=0)
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION.value
    data, samples = mujoco.MjData(model), []
    data.qpos, data.qvel = scene.state.qpos[0], scene.state.qvel[0]
    kp, kd, limits = map(robot.values, ("stiffness", "damping", "torque_limit"))
    for action in np.random.default_rng(0).normal(0, 0.3, (3, 1, 12)):
        scene.advance(action)
        for _ in range(scene.sim.substeps):
            wanted = kp * (scene.targets[0] - data.qpos[7:]) - kd * (speeds := data.qvel[6:].copy())
            torques = np.clip(wanted, *torque_range(limits, robot.speed_limits, speeds))
            data.qfrc_applied[6:] = torques
            samples.append(np.abs([torques, speeds, torques * speeds]))
            mujoco.mj_step(model, data)
    peaks = [[row[key] for row in meter.rows()] for key in ("peak_nm", "peak_radps", "peak_w")]
    assert_allclose(peaks, np.max(samples, axis=0), rtol=1e-3)
    assert_allclose([row["mean_w"] for row in meter.rows()], np.mean(samples, 0)[2], rtol=1e-3)


@pytest.mark.slow
def test_unitrees_own_policy_scores_as_it_is_known_to(outside_data, capsys):
    robots = outside_data / "robots"
    words = "--character_files", robots / "g1/unitree_mujoco/scene_29dof.xml", "--motion_fps", 60
    report = judged(
        capsys, robots / "g1", *words, "--motion_file", robots / "motions/g1/B_HandsUp.csv"
    )
    assert report["completion"] == 1 and report["seconds"] > 7.35 + 1.3  # with its leads
    assert report["clip_body_error_m"] == pytest.approx(0.052, abs=0.002)


def test_a_folder_is_written_whole_or_left_alone(deployed, tmp_path, capsys):
    (tmp_path / "params/motion.npz").mkdir(parents=True)
    assert "is a folder" in refusal(capsys, "export", deployed["g1"][0], "--deploy", tmp_path)
    assert not (tmp_path / "exported").exists()


def test_two_settings_files_that_differ_are_refused(deployed, tmp_path, capsys):
    _, folder, words = deployed["go2"]
    (shutil.copytree(folder, tmp_path / "copy") / "deploy.yaml").write_text("step_dt: 1")
    assert "differ" in refusal(capsys, "sim2sim", tmp_path / "copy", *words)
