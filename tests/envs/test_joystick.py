"""The joystick, and the gait that follows it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from handspring.envs.scene.scene import EvalSettings
from handspring.motion import rotations
from tests.support import make_scene


@pytest.fixture
def quadruped(robots):
    return (
        "--scene joystick --scene_file args/scenes/go2_walk.json --robot_file args/robots/go2.json "
        f"--motion_file builtin:trot --character_files {robots / 'quadruped.xml'}"
    )


def hold(scene, command, seconds):
    """The gait's share after each step."""
    stick, shares = scene.commands["joystick"], []
    for _ in range(round(seconds / scene.dt)):
        stick.history[:, -1], stick.change_in[:] = command, 1
        scene.simulate(np.zeros(scene.action_space.shape))
        shares.append(stick.pace().share[0])
    return np.array(shares)


def test_training_starts_in_the_gait_of_the_command(quadruped):
    scene = make_scene(f"{quadruped} --enable_rand_rot_reset true", count=64)
    stick = scene.commands["joystick"]
    assert 4 < np.sum(~stick.asked.any(axis=1)) < 25
    assert (stick.asked >= stick.ranges[:, 0]).all() and (stick.asked <= stick.ranges[:, 1]).all()
    assert scene.clip.pose_error().max() < 0.005
    assert stick.speed_error().max() < 0.15 and stick.turn_error().max() < 0.02


def test_the_gait_goes_where_the_stick_asks_and_steps_until_it_has_stopped(quadruped):
    scene = make_scene(quadruped, count=1, evaluation=EvalSettings(measured=False))
    assert_allclose(scene.joint_angles[0], scene.actuators.values("default"), atol=0.06)
    starting = hold(scene, [0.5, -0.2, 0], 0.5)
    assert starting[0] < 0.3 and starting[-1] == 1
    move = scene.clip.ahead(np.array([scene.clip.period])).qpos - scene.reference.qpos
    assert_allclose(
        rotations.turn(move[:, :2], -scene.heading)[0] / scene.clip.period, [0.5, -0.2], atol=1e-4
    )
    stopping = hold(scene, 0, 0.5)
    assert stopping.min() == 1 and not scene.commands["joystick"].pace().command.any()
    assert hold(scene, 0, 0.5)[-1] == 0
    assert_allclose(scene.reference.qpos[0, 7:], scene.actuators.values("default"))


def test_errors_are_measured_as_the_robot_faces(quadruped):
    scene = make_scene(quadruped, count=1)
    qpos, qvel = scene.state.qpos.copy(), np.zeros_like(scene.state.qvel)
    qpos[0, 3:7], qvel[0, :6] = rotations.about(2, np.pi / 2), [-0.4, 0.5, 2, 1, 1, 0.25]
    scene.entity.place(np.arange(1), qpos, qvel)
    stick = scene.commands["joystick"]
    stick.asked[:] = 0.8, 0, 1
    assert_allclose([stick.speed_error(), stick.turn_error()], [[0.5], [0.75]], atol=1e-6)


def test_a_restored_scene_goes_on_alike(quadruped):
    scene, other = make_scene(quadruped), make_scene(quadruped)
    actions = np.zeros(scene.action_space.shape)
    for _ in range(5):
        scene.step(actions)
    other.set_state(scene.get_state())
    for _ in range(3):
        own, restored = (s.step(actions)[0]["observation"] for s in (scene, other))
    assert_allclose(own, restored, atol=1e-6)


def test_left_and_right_are_found(quadruped):
    scene = make_scene(quadruped)
    assert list(scene.observation_layout().items())[-1] == ("stick", 10)
    mirrored = scene.mirrors()["inputs"](np.arange(scene.observer.actor.size))[-10:]
    assert_allclose(mirrored / np.abs(mirrored), [1, -1, -1, 1, -1, -1, 1, 1, -1, -1])
    assert (np.diff(np.abs(mirrored)) == 1).all()
