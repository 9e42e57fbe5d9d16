import numpy as np
import pytest

from handspring.envs.protocols import EnvSpec
from handspring.envs.scene.scene import EvalSettings
from handspring.envs.terms.clips.pace import Pace
from handspring.motion import rotations
from tests.support import make_scene

TURNED = "--scene imitate --enable_rand_rot_reset"
STYLE = "--scene imitate_amp"


def hurry(scene, speeds):
    """Pushes each character along its own clip's X axis."""
    ahead = rotations.turn(np.outer(speeds, [1.0, 0, 0]), scene.start_turn)
    scene.push(np.arange(scene.num_envs), ahead)


def price_after(iterations, speed, words=TURNED, seconds=2, total=lambda sums: sums, **keys):
    scene = make_scene(words)
    pace = Pace(scene, **keys)
    scene.steps[:] = seconds / scene.dt
    hurry(scene, np.full(4, speed))
    for _ in range(iterations):
        pace()
        pace.adjust(total)
    return pace.prices[0]


@pytest.mark.parametrize("words", [TURNED, STYLE])
@pytest.mark.parametrize(("iterations", "speed"), [(1, -0.7), (3, 1.5)])
def test_the_price_is_the_error_times_the_gain_plus_its_sum_times_the_rate(
    words, iterations, speed
):
    still, pushed = (price_after(iterations, v, words, rate=0.05, gain=0.2) for v in (0, speed))
    np.testing.assert_allclose(pushed - still, [(0.2 + 0.05 * iterations) * speed, 0], atol=1e-6)


def test_each_part_of_the_clip_counts_alike_however_many_characters_are_in_it():
    prices = []
    for speeds in ([0, 0, 0, 0], [1, 1, 1, -1]):
        scene, times = make_scene(TURNED), np.array([0.1, 0.1, 0.1, 0.6])
        scene.start_at(np.arange(4), np.zeros(4, int), times, np.zeros(4))
        pace, scene.steps[:] = Pace(scene), 60
        hurry(scene, np.array(speeds))
        pace()
        pace.adjust(lambda sums: sums)
        prices.append(pace.prices)
    np.testing.assert_allclose(*prices, atol=1e-6)


def test_the_price_is_capped():
    assert np.hypot(*price_after(1, 2, rate=1e4)) == pytest.approx(1)


def test_the_first_second_of_an_episode_moves_no_price():
    assert not price_after(1, 2, seconds=0.5).any()


def test_the_price_comes_from_the_characters_of_every_rank():
    alone = price_after(1, 1)
    beside_exact_ones = price_after(1, 1, total=lambda sums: sums * [1, 1, 2])
    np.testing.assert_allclose(beside_exact_ones, alone / 2)


def test_with_no_clock_the_error_is_from_the_clips_mean_velocity():
    scene = make_scene(STYLE)
    pace = Pace(scene)
    pace.prices[:] = 1, 0
    travel = scene.library.cycle_shifts[0, 0] / scene.library.durations[0]
    np.testing.assert_allclose(pace(), travel - scene.state.com_vel[:, 0], atol=0.02)


def test_a_price_on_haste_pays_the_slower_characters():
    scene, speeds = make_scene(TURNED), np.array([-1, 0, 0.5, 2])
    pace = Pace(scene)
    pace.prices[:] = 0.3, 0
    before = pace()
    hurry(scene, speeds)
    np.testing.assert_allclose(pace() - before, -0.3 * speeds, atol=1e-6)


@pytest.mark.parametrize("words", [TURNED, STYLE])
def test_keeping_pace_changes_neither_the_task_nor_its_evaluation(words):
    plain, paced = (EnvSpec.of(make_scene(words + more)) for more in ("", " --keep_pace"))
    assert (paced.has_task_reward, paced.reward_bounds) == (
        plain.has_task_reward,
        plain.reward_bounds,
    )
    assert "pace" not in make_scene(f"{words} --keep_pace", evaluation=EvalSettings()).rewards.terms


def test_nothing_is_charged_until_an_iteration_of_training_ends():
    plain, paced = make_scene(TURNED), make_scene(f"{TURNED} --keep_pace")

    def rewards():
        for scene in (plain, paced):
            scene.steps[:] = 60
            hurry(scene, np.full(4, 0.5))
        return [scene.step(np.zeros(scene.action_space.shape))[1] for scene in (plain, paced)]

    np.testing.assert_allclose(*rewards())
    paced.pool(lambda sums: sums)
    unpriced, priced = rewards()
    assert (priced < unpriced).all()
