"""Retargeting keeps a robot's limbs out of one another."""

import mujoco
import numpy as np
import pytest

from handspring.motion import rotations
from handspring.motion.loading import load_character
from handspring.motion.retarget.humanoid import Humanoid
from handspring.motion.retarget.robots.biped import onto_biped
from handspring.motion.retarget.robots.limbs import find_limbs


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
