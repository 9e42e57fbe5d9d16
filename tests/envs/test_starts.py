import copy

import numpy as np
import pytest

from handspring.envs.scene.scene import EvalSettings
from handspring.envs.scene.starts import Starts
from handspring.motion.clips.library import MotionLibrary
from handspring.motion.loading import load_clips
from tests.support import make_scene

WALK = "--scene imitate --motion_file builtin:walk"


@pytest.fixture(scope="module")
def library():
    return make_scene(WALK).library


def taught(library, share, hard_until):
    """Episodes that start before this phase always fail, and others never."""
    starts, rng = Starts(library, share), np.random.default_rng(0)
    clips, times = library.draw(rng, 5000)
    starts.record(clips, times, np.zeros(len(times)), times < hard_until * library.durations[0])
    return starts


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_the_share_of_starts_that_follows_failures(library, share):
    _, times = taught(library, share, 0.5).draw(library, np.random.default_rng(1), 4000)
    hard = np.mean(times < 0.5 * library.durations[0])
    assert hard == pytest.approx(0.5 + share / 2, abs=0.05)


@pytest.mark.parametrize("hard_until", [0, 1])
def test_starts_are_even_when_all_fail_alike(library, hard_until):
    _, times = taught(library, 1, hard_until).draw(library, np.random.default_rng(1), 4000)
    counts, _ = np.histogram(times / library.durations[0], 4, (0, 1))
    assert counts == pytest.approx(1000, abs=120)


@pytest.mark.slow
def test_a_scene_counts_only_early_failures():
    def rates(words):
        scene = make_scene(f"{WALK} --hard_start_share 1 {words}", count=16)
        for _ in range(60):
            scene.step(np.ones(scene.action_space.shape))
        return scene.get_state()["parts"]["starts"]["failure_rates"]

    assert rates("").mean() > 0.95
    assert rates("--time_lim_max 0.1").mean() < 0.5


def test_evaluation_starts_evenly():
    starts = [
        make_scene(f"{WALK} --hard_start_share {s}", evaluation=EvalSettings()).start_time
        for s in (0, 1)
    ]
    np.testing.assert_array_equal(*starts)


def test_ranks_pool_their_failures_by_the_episodes_that_each_saw(library):
    ranks, sent = [Starts(library, 1), Starts(library, 1)], []
    for starts, times in zip(ranks, ([0, 0, 0], [0, 0.5]), strict=True):
        count, fails = len(times), starts is ranks[1]
        starts.record(np.zeros(count, int), np.array(times), np.zeros(count), np.full(count, fails))
        copy.deepcopy(starts).pool(lambda values: sent.append(values) or values)
    for starts in ranks:
        starts.pool(lambda values: sum(sent))
        assert starts.failure_rates[0] == pytest.approx((3 * 0.9**3 + 1) / 4)
        assert (starts.failure_rates[1:] == 1).all()


def test_starts_that_always_fail_give_way_to_those_that_sometimes_do(humanoid):
    library = MotionLibrary(humanoid, load_clips("builtin:walk", humanoid, []))
    for spared, least, most in ((False, 0.6, 0.72), (True, 0.1, 0.23)):
        starts = Starts(library, 1, library.durations[0] / 2, spare_hopeless=spared)
        starts.failure_rates[:] = 1, 0.5
        times = starts.draw(library, np.random.default_rng(0), 2000)[1]
        assert least < np.mean(times < library.durations[0] / 2) < most
