import mujoco
import numpy as np
import pytest

from handspring.base.paths import DATA_ROOT
from handspring.envs.entities.physics import Entities
from handspring.motion.characters.actuators import torque_range
from handspring.motion.characters.robot import read_robot
from handspring.motion.loading import load_character
from handspring.optimiser.physics.layout import Layout
from handspring.optimiser.physics.model import take_physics


def test_a_robots_take_has_the_gains_and_the_limits_of_its_robot_file(robots):
    character = load_character("quadruped.xml", [robots])
    motors = read_robot(DATA_ROOT / "args/robots/go2.json", character)
    model = take_physics(Entities.alone(character, motors), 50).model
    layout, data, rng = Layout(model), mujoco.MjData(model), np.random.default_rng(0)
    kp, kd, most = map(motors.values, ("stiffness", "damping", "torque_limit"))
    assert layout.stiffness[6:] == pytest.approx(kp) and layout.damping[6:] == pytest.approx(kd)
    data.qvel[6:] = speeds = rng.normal(0, 15, 12)
    data.ctrl = speeds * rng.uniform(0, 0.4, 12)
    mujoco.mj_forward(model, data)
    asked = kp * (data.ctrl - data.qpos[7:]) - kd * speeds
    given = np.clip(asked, *torque_range(most, motors.speed_limits, speeds))
    assert (given != np.clip(asked, -most, most)).any()
    assert data.qfrc_actuator[6:] == pytest.approx(given, abs=1e-3)
