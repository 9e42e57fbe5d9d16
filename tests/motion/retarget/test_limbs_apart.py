"""Retargeting keeps a robot's limbs out of one another, and on the floor where they belong."""

import mujoco
import numpy as np
import pytest

from handspring.motion import rotations
from handspring.motion.characters.kinematics import forward_kinematics
from handspring.motion.loading import load_character
from handspring.motion.retarget.humanoid import Humanoid
from handspring.motion.retarget.robots.biped import onto_biped
from handspring.motion.retarget.robots.limbs import find_limbs
from handspring.motion.retarget.robots.performer import Performer
from tests import toy_robots


@pytest.mark.parametrize(("joint", "angle"), [("left_shoulder", -1.2), ("left_hip", -0.4)])
def test_a_limb_that_swings_inwards_stops_at_the_body(robots, joint, angle):
    person = load_character("builtin:humanoid", [])
    robot = load_character("biped.xml", [robots])
    qpos, column = np.tile(person.model.qpos0, (40, 1)), person.model.joint(joint).qposadr[0]
    qpos[:, 2] = 1.0
    qpos[:, column : column + 4] = rotations.about(0, np.linspace(0, angle, 40))
    poses = onto_biped(qpos, Humanoid(person, "swing"), robot, find_limbs(robot), 1 / 60)
    data, depths = mujoco.MjData(robot.model), []
    for data.qpos in poses:
        mujoco.mj_fwdPosition(robot.model, data)
        depths.append(-data.contact.dist.min(initial=0))
    assert max(depths) < 0.01 and np.abs(poses[-1, 7:] - poses[0, 7:]).max() > 0.15


@pytest.mark.slow
def test_hands_and_knees_go_to_the_floor_with_the_persons(tmp_path):
    text = toy_robots.biped().replace(' contype="0" conaffinity="0"', "")
    (tmp_path / "solid.xml").write_text(text)
    person, robot = (load_character(name, [tmp_path]) for name in ("builtin:humanoid", "solid.xml"))
    qpos = np.tile(person.model.qpos0, (30, 1))
    qpos[:, 3:7] = rotations.about(1, 1.36)
    for side in ("left", "right"):
        for ball in ("hip", "shoulder"):
            qpos[:, Humanoid(person, "").columns(f"{side}_{ball}")] = rotations.about(1, -1.36)
        qpos[:, Humanoid(person, "").columns(f"{side}_knee")] = -1.9
    qpos[:, 0] = np.linspace(0, 0.03, 30)  # the hands creep, as captured ones do
    qpos[:, 2] += 0.01 - forward_kinematics(person, qpos).clearance.min()
    own = Performer.of(person, find_limbs(person), qpos).heights
    assert 0.005 < own["left_knee"][0] < 0.05 and 0.005 < own["left_hand"][0] < 0.05

    limbs = find_limbs(robot)
    poses = onto_biped(qpos, Humanoid(person, "crawl"), robot, limbs, 1 / 60)
    placed = forward_kinematics(robot, poses)
    assert placed.clearance.min() > -0.003
    for role, limb in limbs.items():
        lowest = slice(limb.lower_body - 1, limb.end if "hand" in role else limb.lower_body)
        assert placed.clearance[:, lowest].min(axis=1).max() < 0.004, role
    assert np.ptp(placed.joint_pos[:, limbs["left_hand"].end - 1, 0]) < 0.005
