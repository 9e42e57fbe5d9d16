"""Losses, returns, buffers and the solver, against values worked by hand."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from handspring.agents.actor_critic.amp import style_reward
from handspring.agents.common import losses, returns
from handspring.agents.common.buffers import ReplayBuffer
from handspring.envs.protocols import RewardBounds
from handspring.solvers.batching import epoch_rows
from handspring.solvers.communicator import Communicator
from handspring.solvers.gradient import GradientSolver, Parameters
from handspring.solvers.optimizers import Optimizer
from handspring.solvers.steps import Mean

c = tf.constant


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_losses(wrap):
    log_ratio, advantage = tf.math.log([1.5, 1.5, 0.5, 0.5, 1.1]), c([2.0, -2, 2, -2, 1])
    surrogate = wrap(losses.clipped_surrogate)(log_ratio, advantage, 0.2)
    assert_allclose(surrogate, [-2.4, 3, -1, 1.6, -1.1], rtol=1e-6)
    assert_allclose(
        wrap(losses.bound_loss)(c([[3.0, -2], [0, 1]]), c([-1.0, -1]), c([1.0, 1])), [2.5, 0]
    )
    assert_allclose(wrap(losses.weighted_regression)(c([[1.0, 2]]), c([[0.0, 0]]), c([-2.0])), [-5])
    assert_allclose(wrap(losses.least_squares_gan)(c([1.0, 0, 3]), c([-1.0, 0, 1])), [0, 0.5, 2])
    assert_allclose(wrap(losses.gradient_penalty)(c([[3.0, 4]])), [12.5])
    value, old, target = c([[1.0], [1.0], [-1.0]]), c([[0.0]] * 3), c([[2.0], [0.0], [2.0]])
    assert_allclose(wrap(losses.clipped_value_loss)(value, old, target, 0.5), [1.125, 0.5, 4.5])
    assert_allclose(wrap(losses.cross_entropy_gan)(c([0.0, 99]), c([0.0, 99])), [np.log(2), 49.5])


def test_clipped_samples_give_no_gradient():
    log_ratio = tf.Variable(np.log([1.5, 1.5, 0.5, 1.0]))
    with tf.GradientTape() as tape:
        loss = losses.clipped_surrogate(log_ratio, c([1, -1, -1, 2], tf.float64), 0.2)
    assert_allclose(tape.gradient(loss, log_ratio), [0, 1.5, 0, -2])


def test_a_column_where_a_vector_belongs_is_refused():
    with pytest.raises(tf.errors.InvalidArgumentError):
        losses.clipped_surrogate(tf.zeros(3), tf.zeros((3, 1)), 0.2)


def test_style_reward():
    assert_allclose(style_reward(np.array([1, 0, -1, -5, 2])), [1, 0.75, 0, 0, 0.75])


def test_lambda_advantages_stop_at_episode_ends_and_skip_invalid_steps():
    def advantages(ended, valid):
        rewards, values, following = np.array([[1, 2, 3], [1, 1, 2], [2, 4, 8]], float)[..., None]
        masks = np.array([ended, valid], dtype=bool)[..., None]
        return returns.lambda_advantages(rewards, values, following, *masks, 0.5, 0.5)[:, 0]

    # The one-step errors are 1, 3 and 5.
    assert_allclose(advantages([0, 0, 0], [1, 1, 1]), [1 + (3 + 5 / 4) / 4, 3 + 5 / 4, 5])
    assert_allclose(advantages([0, 1, 0], [1, 1, 1]), [1 + 3 / 4, 3, 5])
    assert_allclose(advantages([0, 1, 0], [1, 0, 1]), [1, 0, 5])


@given(st.integers(0, 10**6), st.integers(1, 12), st.floats(0, 0.99))
def test_lambda_1_gives_the_bootstrapped_return(seed, steps, discount):
    rewards, values = np.random.default_rng(seed).normal(size=(2, steps + 1, 1))
    no = np.zeros((steps, 1), dtype=bool)
    advantage = returns.lambda_advantages(
        rewards[:-1], values[:-1], values[1:], no, ~no, discount, 1
    )
    expected = discount ** np.arange(steps + 1) @ np.r_[rewards[:-1, 0], values[-1]]
    assert advantage[0, 0] + values[0, 0] == pytest.approx(expected)


def test_terminations_end_on_their_reward_for_ever():
    success, bounds = np.array([True, False]), RewardBounds(0, 1, -0.5, 1)
    assert_allclose(returns.terminal_values(success, bounds, 0.9), [10, -5])
    assert_allclose(returns.terminal_values(success, None, 0.9), [0, 0])


@given(st.integers(1, 60), st.integers(1, 9), st.integers(1, 3))
def test_an_epoch_uses_each_row_once(count, minibatches, epochs):
    rows = epoch_rows(np.random.default_rng(0), count, minibatches, epochs)
    blanks = (rows < 0).sum(axis=1)
    assert len(rows) == minibatches * epochs and np.ptp(blanks) <= 1
    assert blanks.min() <= rows.shape[1] / 8
    for epoch in rows.reshape(epochs, -1):
        assert sorted(epoch[epoch >= 0]) == list(range(count))


@given(st.integers(1, 9), st.lists(st.integers(0, 12), min_size=1, max_size=6))
def test_a_buffer_holds_the_newest_rows_through_a_save(capacity, sizes):
    rng, total = np.random.default_rng(0), 0
    buffer = ReplayBuffer(capacity, rng)
    for size in sizes:
        buffer.add({"n": total + np.arange(size)})
        total += size
        state, buffer = buffer.get_state(), ReplayBuffer(capacity, rng)
        buffer.set_state(state)
    assert sorted(buffer.get_state()["rows"]["n"]) == list(range(total))[-capacity:]


def solver_for(optimizer, **settings):
    """The loss is the mean of x * (matrix + bias), so each gradient is the mean of x."""
    matrix, bias = keras.Variable([[2.0]]), keras.Variable([2.0])

    def objective(batch, mask):
        return {"loss": Mean.of(batch["x"] * (matrix[0, 0] + bias[0]), mask)}

    parameters = {"loss": Parameters([matrix, bias], optimizer, **settings)}
    solver = GradientSolver(Communicator(), parameters, objective)

    def minimize(rows):
        report = solver.minimize({"x": np.float32([100, 1, 5])}, np.array(rows))
        return report["loss"], matrix.numpy().item(), bias.numpy().item()

    return minimize


def test_momentum_padding_and_weight_decay():
    minimize = solver_for(Optimizer("momentum", 0.1, 0.9), weight_decay=0.5)
    assert minimize([[1, 2, -1]]) == pytest.approx((12, 2 - 0.1 * (3 + 1), 2 - 0.3))
    assert minimize([[1, -1, -1]])[1:] == pytest.approx((1.6 - 0.36 - 0.18, 1.7 - 0.27 - 0.1))


def test_adam_and_gradient_clipping():
    assert solver_for(Optimizer("adam", 0.1, 0.9))([[0]])[1:] == pytest.approx((1.9, 1.9), abs=1e-5)
    clipped = solver_for(Optimizer("momentum", 1.0, 0.0), max_grad_norm=2**0.5)
    assert clipped([[0]])[1:] == pytest.approx((1, 1))


@pytest.mark.parametrize(
    ("kind", "reference"),
    [
        ("adam", lambda: keras.optimizers.Adam(0.1)),
        ("momentum", lambda: keras.optimizers.SGD(0.1, 0.9)),
    ],
)
def test_optimizers_equal_keras_and_their_own_previews(kind, reference):
    ours, theirs = keras.Variable([1.0, -2.0]), keras.Variable([1.0, -2.0])
    optimizer, reference = Optimizer(kind, 0.1), reference()
    optimizer.build([ours])
    for gradient in np.random.default_rng(0).normal(size=(5, 2)).astype(np.float32):
        (preview,) = optimizer.preview([c(gradient)])
        optimizer.apply([c(gradient)])
        reference.apply([c(gradient)], [theirs])
        assert_allclose([ours.numpy(), preview], [theirs.numpy()] * 2, atol=1e-5)
