"""A robot file that is drafted from a model is one that the robot can stand and train with."""

import mujoco
import numpy as np
import pytest

from handspring.base.paths import DATA_ROOT
from handspring.cli import main
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.loading import load_character, load_robot
from handspring.motion.retarget.robots.shapes import outline_of
from tests import toy_robots
from tests.support import refusal


def drafted(text, folder, name="made.xml"):
    (folder / name).write_text(text)
    robot = load_character(name, [folder])
    return robot, load_robot("auto", robot, [])


@pytest.mark.parametrize(
    "model",
    [
        toy_robots.biped(),
        toy_robots.quadruped(),
        pytest.param(
            toy_robots.biped(1.4, ankle_roll=False, arms_out=True), marks=pytest.mark.slow
        ),
        pytest.param(toy_robots.biped(crouched=True), marks=pytest.mark.slow),
    ],
    ids=["biped", "quadruped", "tall", "crouched"],
)
def test_the_stand_has_bent_knees_and_its_weight_over_flat_feet(model, tmp_path):
    heavy_ahead = model.replace('pos="0 0 0.17" size="0.09"', 'pos="0.06 0 0.17" size="0.09"')
    robot, actuators = drafted(heavy_ahead, tmp_path)
    data = mujoco.MjData(robot.model)
    data.qpos[7:] = actuators.values("default")
    data.qpos[2] -= forward_kinematics(robot, data.qpos[None]).clearance.min()
    mujoco.mj_forward(robot.model, data)
    points = outline_of(robot.model, robot.body_ids).undersides(data)
    support = points[points[:, 2] < 0.002, :2]
    assert len(np.unique(support, axis=0)) == (8 if actuators.clock == "motion" else 4)
    assert np.abs(support.mean(axis=0) - data.subtree_com[1, :2]).max() < 0.004
    knees = [keys for name, keys in actuators.joints.items() if "knee" in name or "calf" in name]
    assert knees and all(abs(keys["default"]) > 0.25 for keys in knees) and not data.ncon


def test_gains_follow_the_load_and_a_stated_armature(tmp_path):
    def stiffness(text, joint):
        return drafted(text, tmp_path)[1].joints[joint]["stiffness"]

    model, rotor = toy_robots.quadruped(), '<joint armature="0.025" name="FL_thigh_joint"'
    assert stiffness(model.replace('mass="6"', 'mass="60"'), "FL_calf_joint") > 100
    assert stiffness(model, "FL_calf_joint") < 100
    stated = stiffness(model.replace('<joint name="FL_thigh_joint"', rotor), "FL_thigh_joint")
    assert stated == pytest.approx(0.025 * (20 * np.pi) ** 2, rel=0.01)


def test_the_command_writes_the_file_that_auto_uses(tmp_path, capsys):
    robot, actuators = drafted(toy_robots.quadruped().replace("FL_hip", "FL[*]"), tmp_path)
    main(["draft", str(tmp_path / "made.xml"), "-o", str(tmp_path / "robot.json")])
    assert load_robot("robot.json", robot, [tmp_path]) == actuators
    assert "no top speed for 12 joints" in (tmp_path / "robot.json").read_text()
    assert "ball joints" in refusal(capsys, "draft", "builtin:humanoid")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "name"), [("g1/g1_29dof_rev_1_0.urdf", "g1"), ("go2/scene.xml", "go2")]
)
def test_unitrees_robots_get_nearly_their_makers_figures(outside_data, model, name):
    robot = load_character(model, [outside_data / "robots"])
    draft, own = (load_robot(f, robot, [DATA_ROOT]) for f in ("auto", f"args/robots/{name}.json"))
    assert (draft.anchor, draft.clock, draft.rate) == (own.anchor, own.clock, own.rate)
    for key in ("stiffness", "damping"):
        ratios = np.abs(np.log(draft.values(key) / own.values(key)))
        assert np.median(ratios) < np.log(1.35) and ratios.max() < np.log(2.2)
    assert np.abs(draft.values("default") - own.values("default")).max() < 0.15
