"""sim2sim's physics and figures, against plain loops. No policy here needs training."""

import mujoco
import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose

from handspring.deploy.export.graph import Graph
from handspring.deploy.sim2sim.steering import Steering
from handspring.deploy.sim2sim.task import Run
from handspring.motion import rotations
from handspring.motion.loading import load_character
from tests import toy_robots
from tests.deploy.conftest import judged

STAND = np.tile([0, 0.9, -1.8], 4)
KP, KD, SPEED_LIMIT = 80, 1, 4
GEARED = '<default><motor gear="0.8" armature="0.02" damping="0.3" ctrlrange="-1 1"/></default>'
RANGES = {"lin_vel_x": [0.5, 0.5], "lin_vel_y": [0, 0], "ang_vel_z": [-0.25, -0.25]}


def write_folder(folder, observation, size, offset, **more):
    """Its policy's action is always 0, so its targets are `offset`."""
    graph = Graph(batch=1)
    graph.output("actions", graph("MatMul", graph.input("obs", size), np.zeros((size, 12))), 12)
    (folder / "policy.onnx").write_bytes(graph.model().SerializeToString())
    settings = {
        "joint_ids_map": list(range(12))[::-1],
        "step_dt": 0.02,
        "stiffness": [KP] * 12,
        "damping": [KD] * 12,
        "default_joint_pos": STAND.tolist(),
        "commands": {"base_velocity": {"ranges": RANGES}},
        "actions": {"JointPositionAction": {"offset": offset.tolist()}},
        "observations": {observation: {"params": {}}},
    }
    (folder / "deploy.yaml").write_text(yaml.safe_dump(settings | more))
    return folder


@pytest.fixture
def model(robots):
    return "--character_files", robots / "quadruped.xml"


@pytest.mark.parametrize(("late", "defaults"), [(0, ""), (7, GEARED)])
def test_the_run_and_its_motor_report_are_those_of_a_plain_loop(tmp_path, capsys, late, defaults):
    path, targets = tmp_path / "dog.xml", STAND + np.tile([0, -0.2, 0.6], 4)
    path.write_text(toy_robots.quadruped().replace("<worldbody>", f"{defaults}<worldbody>"))
    dog, model = load_character(path.name, [tmp_path]), mujoco.MjModel.from_xml_path(str(path))
    motors = {name: {"speed_limit": SPEED_LIMIT} for name in dog.joints}
    write_folder(tmp_path, "velocity_commands", 3, targets, motors=motors)
    words = "--seconds", 0.2, "--delay", late * model.opt.timestep, "--export", tmp_path / "r.npz"
    report = judged(capsys, tmp_path, "--character_files", path, *words)
    poses = np.load(tmp_path / "r.npz")["qpos"]

    data, full = mujoco.MjData(model), np.array([dog.torque_limits[name] for name in dog.joints])
    data.qpos, samples = poses[0], []
    for step in range(round(0.2 / model.opt.timestep)):
        speeds = data.qvel[6:].copy()
        wanted = KP * ((STAND if step < late else targets) - data.qpos[7:]) - KD * speeds
        low, high = (full * np.clip(2 * (s - speeds / SPEED_LIMIT), -1, 1) for s in (-1, 1))
        data.qfrc_applied[6:] = torques = np.clip(wanted, low, high)
        samples.append([torques, speeds, np.minimum(wanted - low, high - wanted) < 0.01 * full])
        mujoco.mj_step(model, data)
    assert_allclose(poses[-1], data.qpos, atol=1e-5)

    torques, speeds, pinned = np.transpose(samples, (1, 0, 2))
    expected = {
        "peak_nm": np.abs(torques).max(axis=0),
        "rms_nm": np.sqrt(np.mean(torques**2, axis=0)),
        "share_at_limit": pinned.mean(axis=0),
        "peak_radps": np.abs(speeds).max(axis=0),
        "rms_radps": np.sqrt(np.mean(speeds**2, axis=0)),
        "peak_w": np.abs(torques * speeds).max(axis=0),
        "mean_w": np.abs(torques * speeds).mean(axis=0),
    }
    assert expected["share_at_limit"].max() > 0.1 and speeds.max() > SPEED_LIMIT / 2
    assert [row["joint"] for row in report["motors"]] == dog.joints
    for key, values in expected.items():
        assert_allclose([row[key] for row in report["motors"]], values, atol=1e-3, err_msg=key)


def test_a_run_starts_from_the_stand_whatever_the_motion_does(model, tmp_path, capsys):
    quat = np.roll(rotations.about(2, 1.0), -1)
    rows = np.tile(np.r_[2, 3, 0.3, quat, STAND + 0.3], (16, 1))
    rows[:, 0] += np.linspace(0, 1, 16)
    np.savetxt(tmp_path / "dash.csv", rows, delimiter=",")
    write_folder(tmp_path, "base_ang_vel", 3, STAND + np.r_[0.2, [0] * 11])
    words = *model, "--motion_file", tmp_path / "dash.csv", "--motion_fps", 30
    report = judged(capsys, tmp_path, *words, "--export", tmp_path / "run.npz")
    poses = np.load(tmp_path / "run.npz")["qpos"]
    assert_allclose(poses[0, 3:], np.r_[rotations.about(2, 1.0), STAND], atol=1e-6)
    assert np.abs(poses[1, :3] - poses[0, :3]).max() < 0.002  # it neither slides nor drops
    assert report["end_error_rad"] == pytest.approx(np.abs(poses[-1, 7:] - STAND).max(), abs=1e-6)
    assert report["end_error_rad"] > 0.1
    assert "end_error_rad" not in judged(capsys, tmp_path, *words, "--seconds", 0.1)


def test_a_robot_that_ignores_the_stick_misses_by_all_of_it(model, tmp_path, capsys):
    words = write_folder(tmp_path, "velocity_commands", 3, STAND), *model, "--seconds", 1
    own = judged(capsys, *words)
    assert own["velocity_error_mps"] == pytest.approx(0.25, abs=0.03) and own["stands_still"] == 1
    assert own["yaw_rate_error_radps"] == pytest.approx(0.125, abs=0.005)
    # The folder's narrower ranges do not excuse it.
    wider = judged(capsys, *words, "--stick_ranges", 0, 0, 2, 2, 0, 0)
    assert wider["velocity_error_mps"] == pytest.approx(1, abs=0.03)


def test_the_script_and_a_robot_that_obeys_it():
    ranges, stand = np.array([[-0.5, -0.5, -1], [1, 0.5, 1]]), np.r_[0, 0, 1, 1, 0, 0, 0]
    task = Steering(ranges, stand, 20, 0.02)
    sticks = task.sticks(np.random.default_rng(0))
    assert (np.flatnonzero(np.diff(sticks, axis=0).any(axis=1)) == [199, 399, 599, 799]).all()
    assert not sticks[800:].any() and (ranges[0] <= sticks).all() and (sticks <= ranges[1]).all()

    done = np.roll(sticks, 1, axis=0)
    headings = np.cumsum(done[:, 2]) * 0.02
    qpos = np.c_[np.zeros((1001, 3)), rotations.about(2, headings)]
    velocities = np.c_[rotations.turn(done[:, :2], headings), np.zeros((1001, 3)), done[:, 2]]
    run = Run(qpos, velocities, np.zeros((1001, 2, 3)), sticks, None, "")
    figures = task.measure(run)
    assert figures.pop("stands_still") and max(figures.values()) < 1e-9
    run.places[950, 1, 2] = 0.05
    assert not task.measure(run)["stands_still"]


def test_a_push_comes_within_three_seconds_at_its_full_speed(model, tmp_path, capsys):
    words = write_folder(tmp_path, "velocity_commands", 3, STAND), *model, "--seconds", 3.1
    ice = "--friction", 0.01, 0.01
    judged(capsys, *words, *ice, "--push", 0.5, "--export", tmp_path / "run.npz")
    speeds = rotations.length(np.diff(np.load(tmp_path / "run.npz")["qpos"][:, :2], axis=0)) / 0.02
    first = np.argmax(speeds > 0.25)
    assert 50 <= first <= 150 and speeds[first] == pytest.approx(0.5, abs=0.05)


def test_threads_and_other_runs_change_no_run(model, tmp_path, capsys):
    words = write_folder(tmp_path, "velocity_commands", 3, STAND), *model, "--seconds", 0.2
    words += "--runs", 3, "--friction", 0.01, 0.3, "--delay", 0.01
    assert judged(capsys, *words, "--threads", 1) == judged(capsys, *words, "--threads", 3)


def test_a_model_with_no_actuators_or_armature_gets_the_folders(robots, model, tmp_path, capsys):
    dog, spec = (
        load_character("quadruped.xml", [robots]),
        mujoco.MjSpec.from_string(toy_robots.quadruped()),
    )
    motors = {
        name: {"torque_limit": limit, "armature": float(dog.model.joint(name).armature[0])}
        for name, limit in dog.torque_limits.items()
    }
    for actuator in spec.actuators:
        spec.delete(actuator)
    for joint in spec.joints:
        joint.armature, joint.actfrcrange = 0, [0, 0]
    (bare := tmp_path / "bare.xml").write_text(spec.to_xml())
    action = {"offset": (STAND + 0.4).tolist(), "joint_names": dog.joints}
    more = {"motors": motors, "actions": {"JointPositionAction": action}}
    write_folder(tmp_path, "velocity_commands", 3, STAND, **more)
    own, filled = (
        judged(capsys, tmp_path, "--character_files", path, "--seconds", 0.1)["motors"]
        for path in (model[1], bare)
    )
    assert_allclose(*([list(row.values())[1:] for row in rows] for rows in (own, filled)), 1e-3)


@pytest.mark.slow
def test_unitrees_joystick_policy_scores_as_it_is_known_to(outside_data, capsys):
    g1 = outside_data / "robots/g1"
    words = "--character_files", g1 / "unitree_mujoco/scene_29dof.xml", "--seconds", 12
    report = judged(capsys, g1 / "unitree_velocity", *words)
    assert report["completion"] == report["stands_still"] == 1
    assert 0.05 < report["velocity_error_mps"] < 0.2
