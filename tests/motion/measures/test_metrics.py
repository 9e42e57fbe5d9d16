import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handspring.motion.measures.metrics import mean_speed, pose_error, warp_cost


@given(st.integers(0, 10**6), st.integers(1, 7), st.integers(1, 7))
def test_warp_cost_matches_the_plain_recursion(seed, rows, columns):
    cost = np.random.default_rng(seed).random((rows, columns))

    @functools.cache
    def best(i, j):
        if min(i, j) < 0:
            return 0 if i == j else np.inf
        return cost[i, j] + min(best(i - 1, j), best(i, j - 1), best(i - 1, j - 1))

    assert warp_cost(cost) == pytest.approx(best(rows - 1, columns - 1))


def test_pose_error_is_a_mean_over_all_joints_and_frames():
    reference = np.zeros((5, 4, 3))
    simulated = reference.copy()
    simulated[:, 0] = [0.3, 0, 0.4]
    assert pose_error(simulated, reference) == pytest.approx(0.5 / 4)


def test_pose_error_forgives_timing_but_pins_the_ends():
    def motion(*values):
        return np.array(values, dtype=float)[:, None, None] * [1, 0, 0]

    assert pose_error(motion(0, 0, 1, 2), motion(0, 1, 2, 2)) == 0
    assert pose_error(motion(0, 0, 1, 2), motion(0, 1, 2, 3)) == pytest.approx(1 / 4)


def test_sway_adds_no_speed():
    times = np.arange(91) / 30
    path = np.c_[1.5 * times, 0.2 * np.sin(2 * np.pi * times)]
    assert mean_speed(path, 1 / 30) == pytest.approx(1.5)
