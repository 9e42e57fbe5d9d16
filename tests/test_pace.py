import numpy as np
import pytest

from handspring.envs.scene import EvalSettings
from handspring.envs.tasks.pace import Pace
from handspring.motion import rotations
from tests.support import make_scene

TURNED = "--scene imitate --enable_rand_rot_reset"


def hurry(scene, speeds):
    """Pushes each character along its own clip's X axis."""
    ahead = rotations.turn(np.outer(speeds, [1.0, 0, 0]), scene.tracked_clip().turn)
    scene.push(np.arange(scene.num_envs), ahead)


def price_after_one_step(speed, rate=0.5, evaluation=None):
    scene = make_scene(TURNED, evaluation=evaluation)
    pace = Pace(scene, rate)
    hurry(scene, np.full(4, speed))
    pace.update()
    return pace.prices[0], scene.dt


@pytest.mark.parametrize("speed", [-0.7, 1.5])
def test_the_price_follows_the_velocity_error_in_the_clips_axes(speed):
    (still, dt), (pushed, _) = price_after_one_step(0), price_after_one_step(speed)
    np.testing.assert_allclose(pushed - still, [0.5 * dt * speed, 0], atol=1e-6)


def test_the_price_is_capped_and_evaluation_leaves_it_alone():
    assert np.hypot(*price_after_one_step(2, rate=1e4)[0]) == pytest.approx(1)
    assert not price_after_one_step(2, evaluation=EvalSettings())[0].any()


def test_a_price_on_haste_pays_the_slower_characters():
    scene, speeds = make_scene(TURNED), np.array([-1, 0, 0.5, 2])
    pace = Pace(scene)
    pace.prices[:] = 0.3, 0
    before = pace()
    hurry(scene, speeds)
    np.testing.assert_allclose(pace() - before, -0.3 * speeds, atol=1e-6)
