"""Robot files, a robot's physics, and the disturbances that it is trained under."""

import json

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import handspring
from handspring.cli import main
from handspring.envs.scene.scene import EvalSettings
from handspring.evaluation.episodes import evaluate_policy
from handspring.motion.characters.robot import read_robot
from handspring.motion.loading import load_character
from handspring.run import world
from tests.support import make_scene, refusal


@pytest.fixture
def biped(robots):
    return (
        f"--scene robot --robot_file args/robots/g1.json --physics_rate 100 --motion_fps 60 "
        f"--character_files {robots / 'biped.xml'} --motion_file {robots / 'walk.csv'}"
    )


def robot_from(joints, robots, folder, **keys):
    (path := folder / "robot.json").write_text(json.dumps({"Joints": joints} | keys))
    return read_robot(path, load_character("quadruped.xml", [robots]))


def test_the_more_exact_pattern_wins(robots, tmp_path):
    joints = {"*": {"Stiffness": 20, "damping": 1}, ".*_calf_joint": {"Stiffness": 30}}
    robot = robot_from(
        {"FL_calf_joint": {"TorqueLimit": 12}} | dict(reversed(joints.items())), robots, tmp_path
    )
    calf, hip = robot.joints["FL_calf_joint"], robot.joints["RR_hip_joint"]
    assert (calf["stiffness"], calf["damping"], calf["action_scale"]) == (30, 1, 0.1)
    assert (hip["stiffness"], hip["torque_limit"], robot.anchor) == (20, 60, "base")


@pytest.mark.parametrize(
    ("joints", "keys", "said"),
    [
        ({"*": {"Stiffness": 20}}, {}, "FL_hip_joint a Damping"),
        ({"FL_calf_jiont": {}}, {}, "FL_calf_joint"),
        ({"*": {"Stifness": 20}}, {}, r"Joints\.\*\.Stifness.*Stiffness"),
        ({"*": {"Stiffness": 20, "Damping": 1}}, {"Anchor": "bass"}, "base"),
    ],
)
def test_a_faulty_robot_file_is_refused(robots, tmp_path, joints, keys, said):
    with pytest.raises(handspring.InputError, match=said):
        robot_from(joints, robots, tmp_path, **keys)


@pytest.mark.parametrize(
    ("addition", "said"),
    [
        (
            '<equality><joint joint1="FL_calf_joint" joint2="FL_thigh_joint"/></equality>',
            "equality",
        ),
        ('<option timestep="fast"/>', "<option>"),
    ],
)
def test_a_robot_is_never_trained_without_part_of_its_model(robots, tmp_path, addition, said):
    text = (robots / "quadruped.xml").read_text()
    (tmp_path / "quadruped.xml").write_text(text.replace("</mujoco>", f"{addition}</mujoco>"))
    with pytest.raises(handspring.InputError, match=f"{said}.*another machine"):
        robot_from({"*": {"Stiffness": 20, "Damping": 1}}, tmp_path, tmp_path)


def test_a_robot_file_may_name_a_placeholder(robots, tmp_path):
    spare = '<body><inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/><joint name="tail"/></body>'
    text = (robots / "quadruped.xml").read_text().replace("</worldbody>", f"{spare}</worldbody>")
    text = text.replace("<actuator>", '<actuator><motor joint="tail"/>')
    (tmp_path / "quadruped.xml").write_text(text)
    joints = {"*_joint": {"Stiffness": 20, "Damping": 1}, "tail": {"Stiffness": 5}}
    assert len(robot_from(joints, tmp_path, tmp_path).joints) == 12


def test_feet_touch_the_floor_in_training_even_if_the_clip_floats(biped, robots, tmp_path):
    rows = np.loadtxt(robots / "walk.csv", delimiter=",")
    rows[:, 2] += 0.02
    np.savetxt(tmp_path / "walk.csv", rows, delimiter=",")
    floating = make_scene(biped.replace(str(robots / "walk.csv"), str(tmp_path / "walk.csv")))
    assert_array_equal(floating.sim.model.geom_contype, make_scene(biped).sim.model.geom_contype)


def test_the_torques_are_those_of_the_varied_gains(biped):
    scene = make_scene(biped, evaluation=EvalSettings(disturbances=("gains",), measured=False))
    scene.advance(np.full((4, 29), 0.2))
    applied = scene.sim.batch.bind("actuator_force")
    scene.sim.batch.forward()
    assert np.abs(applied).max() > 5
    assert_allclose(scene.torques, applied, atol=1e-6)


def test_a_recipe_asks_for_its_robots_model(capsys):
    assert "--character_files" in refusal(capsys, "train", "--arg_file", "args/g1.txt")


@pytest.mark.slow
def test_evaluation_is_the_model_file_with_a_pd_law(robots):
    words = f"--arg_file args/go2.txt --motion_fps 60 --motion_file {robots / 'trot.txt'}"
    scene = make_scene(
        f"{words} --character_files {robots / 'quadruped.xml'}", 1, evaluation=EvalSettings()
    )
    model = mujoco.MjModel.from_xml_path(str(robots / "quadruped.xml"))
    data, kp, kd = mujoco.MjData(model), np.tile([20, 20, 40], 4), np.tile([1, 1, 2], 4)
    data.qpos, data.qvel = scene.state.qpos[0], scene.state.qvel[0]
    for action in np.random.default_rng(0).normal(0, 0.3, (10, 1, 12)):
        scene.advance(action)
        for _ in range(5):
            data.ctrl = (kp * (scene.targets[0] - data.qpos[7:]) - kd * data.qvel[6:])[::-1]
            mujoco.mj_step(model, data)
    assert_allclose(scene.state.qpos[0], data.qpos, atol=1e-5)


@pytest.mark.slow
def test_training_keeps_gains_and_armature_and_says_what_it_simplifies(biped, tmp_path, capsys):
    model = make_scene(biped).sim.model
    assert model.actuator("left_knee_joint").biasprm[1:3].tolist() == [-99.1, -6.3]
    assert set(model.dof_armature[6:]) == {0.02} and set(model.dof_frictionloss[6:]) == {0.1}
    assert model.opt.timestep == 0.01 and np.count_nonzero(model.geom_contype & 1) == 3
    whole = make_scene(f"{biped} --simplify_robot false").sim.model
    assert whole.opt.timestep == 0.004 and np.count_nonzero(whole.geom_contype) > 10
    words = f"train {biped} --agent_files args/agents/robot.json --max_iters 0 --set NumEnvs=2"
    main([*words.split(), "--output_path", str(tmp_path / "run")])
    assert "100 physics steps a second" in capsys.readouterr().err


def test_in_training_the_legs_meet_each_other_and_the_arms_meet_nothing(biped):
    def touching(model, **angles):
        data = mujoco.MjData(model)
        data.qpos[2] = 2
        for name, angle in angles.items():
            data.joint(name).qpos = angle
        mujoco.mj_forward(model, data)
        return data.ncon > 0

    quick, whole = (make_scene(f"{biped} --simplify_robot {x}").sim.model for x in (True, False))
    assert not touching(quick) and not touching(whole)
    crossed = {"left_hip_roll_joint": -0.25, "right_hip_roll_joint": 0.1}
    assert touching(quick, **crossed) and touching(whole, **crossed)
    hugging = {"left_shoulder_roll_joint": -0.6}
    assert touching(whole, **hugging) and not touching(quick, **hugging)


@pytest.mark.slow
def test_a_robot_is_not_learned_until_it_lasts_the_whole_clip(biped, tmp_path, monkeypatch):
    trials = []

    def spy(policy, env, *others):
        report = evaluate_policy(policy, env, *others)
        if env.disturbances:
            env.reset(seed=0)
            trials.append((env.start_time.max(), set(env.disturbances), report["survival"]))
        return report

    monkeypatch.setattr(world, "evaluate_policy", spy)
    monkeypatch.setattr(world.Goal, "is_met_by", lambda *_: True)
    words = f"train {biped} --agent_files args/agents/robot.json --max_iters 2 --stop_when_learned"
    words += " --set NumEnvs=2 BatchSize=4 MiniBatchSize=4 TestEpisodes=1 OutputIters=1"
    main([*words.split(), "--output_path", str(tmp_path)])
    assert len(trials) == 2
    assert all(start == 0 and {"push", "noise"} < on and share < 1 for start, on, share in trials)


def test_the_critic_knows_more_than_the_noisy_actor(biped):
    seen = (scene := make_scene(biped)).observer.observe()
    own, known = seen["observation"], seen["critic_observation"]
    assert {
        "contacts",
        "com_velocity",
    } <= scene.observer.critic.layout.keys() - scene.observer.actor.layout.keys()
    assert 0.08 < np.std(own[:, :3] - known[:, :3]) < 0.2


@pytest.mark.parametrize(
    "name", ["latency", "friction", "gains", "mass", "motors", "center_of_mass", "push", "noise"]
)
def test_each_disturbance_can_be_turned_on_alone(biped, name):
    def seen(*names):
        scene = make_scene(biped, 2, evaluation=EvalSettings(disturbances=names, measured=False))
        scene.start_from_beginning(np.zeros(2, dtype=int))
        scene.events.waits[:] = 0.1
        return [scene.advance(np.zeros((2, 29)))[0]["observation"] for _ in range(12)][-1]

    calm, disturbed = seen(), seen(name)
    assert_array_equal(calm[0], calm[1])
    assert np.abs(disturbed[0] - disturbed[1]).max() > 1e-4


def test_latency_holds_back_the_targets(biped, tmp_path):
    (path := tmp_path / "late.json").write_text(
        '{"Events": {"latency": {"Range": [0.03, 0.03], "Exact": false}}}'
    )
    scene, sent = make_scene(f"{biped} --scene_file {path}"), []
    for action in np.random.default_rng(0).normal(0, 0.1, (3, 4, 29)):
        scene.advance(action)
        sent.append(scene.targets)
    assert_allclose(scene.sim.batch.ctrl, (sent[0] + sent[1]) / 2)


@pytest.mark.slow
def test_varied_models_resume_exactly(biped):
    first, second = make_scene(biped), make_scene(biped)
    second.reset(seed=1)
    actions = np.random.default_rng(0).normal(0, 0.3, (60, 4, 29))
    for action in actions[:30]:
        first.step(action)
    second.set_state(first.get_state())
    for action in actions[30:]:
        assert_array_equal(*(scene.step(action)[0]["observation"] for scene in (first, second)))


def test_mirrored_actions_give_mirrored_observations(biped, robots, tmp_path):
    both = {"Mirror": True, "Motions": [{"File": str(robots / "walk.csv")}]}
    (path := tmp_path / "both.json").write_text(json.dumps(both))
    scene = make_scene(
        biped.replace(str(robots / "walk.csv"), str(path)),
        2,
        evaluation=EvalSettings(measured=False),
    )
    mirrors = scene.mirrors()
    scene.start_from_beginning(np.array([0, 1]))
    scene.observer.observe()
    for action in np.random.default_rng(0).normal(0, 0.1, (3, 29)):
        seen = scene.step(np.array([action, mirrors["actions"](action)]))[0]
    assert_allclose(mirrors["inputs"](seen["observation"][0]), seen["observation"][1], atol=0.02)


def test_steady_actions_move_the_targets_only_as_the_clip_moves(biped):
    scene = make_scene(biped)
    assert_array_equal(scene.targets, scene.joint_angles)
    scene.advance(np.random.default_rng(0).normal(0, 0.1, (4, 29)))
    wanted = scene.targets + scene.dt * scene.reference.qvel[:, 6:]
    scene.advance(scene.steady_actions())
    assert_allclose(scene.targets, wanted, atol=1e-9)
