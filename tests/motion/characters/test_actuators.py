import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from handspring.motion.characters.actuators import set_hinge_servo, torque_range

WHEEL = '<mujoco><worldbody><body><joint name="j"/><geom size="1"/></body></worldbody></mujoco>'


def test_driving_torque_falls_with_speed_and_braking_torque_does_not():
    low, high = torque_range(100, 20, np.array([0, 10, 15, 20, -15]))
    assert low.tolist() == [-100, -100, -100, -100, -50]
    assert high.tolist() == [100, 100, 50, 0, 100]


@pytest.mark.parametrize("speed_limit", [20, np.inf])
def test_mujocos_servo_follows_the_same_law(speed_limit):
    spec = mujoco.MjSpec.from_string(WHEEL)
    servo = spec.add_actuator(target="j", trntype=mujoco.mjtTrn.mjTRN_JOINT)
    set_hinge_servo(servo, 40, 2, 100, speed_limit)
    data = mujoco.MjData(model := spec.compile())
    for target, angle, speed in np.random.default_rng(0).normal(0, [3, 1, 15], (200, 3)):
        data.ctrl, data.qpos, data.qvel = target, angle, speed
        mujoco.mj_forward(model, data)
        wanted = 40 * (target - angle) - 2 * speed
        assert_allclose(
            data.actuator_force, np.clip(wanted, *torque_range(100, speed_limit, speed))
        )
