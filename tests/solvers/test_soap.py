"""The SOAP optimizer, against a plain statement of its rule."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from handspring.solvers.communicator import Communicator
from handspring.solvers.optimizers import Optimizer
from handspring.solvers.soap import Soap


def built(optimizer, *shapes):
    variables = [keras.Variable(np.zeros(shape, np.float32)) for shape in shapes]
    optimizer.build(variables)
    return variables


def take(optimizer, *gradients):
    optimizer.apply([tf.constant(gradient, tf.float32) for gradient in gradients])


@pytest.mark.parametrize("seed", range(3))
def test_a_step_is_adams_along_the_principal_axes(seed):
    gradients = np.random.default_rng(seed).normal(size=(7, 4, 3))
    optimizer = Soap(0.1)
    (weights,) = built(optimizer, (4, 3))
    past, new = gradients[:-1], gradients[-1]
    for gradient in past:
        take(optimizer, gradient)
    before = weights.numpy()
    optimizer.prepare(Communicator())
    take(optimizer, new)

    left = np.linalg.svd(np.hstack(past))[0]
    right = np.linalg.svd(np.vstack(past))[2].T
    ages = np.arange(7)[::-1, None, None]
    first = left.T @ (0.1 * 0.9**ages * gradients).sum(axis=0) @ right / (1 - 0.9**7)
    old_squares = (0.01 * 0.99 ** ages[:-1] * past**2).sum(axis=0)
    second = (left**2).T @ old_squares @ right**2 + 0.01 * (left.T @ new @ right) ** 2
    step = -0.1 * left @ (first / np.sqrt(second / (1 - 0.99**7))) @ right.T
    assert_allclose(weights.numpy() - before, step * 7 / 64, atol=1e-5)


@pytest.mark.slow
def test_it_fits_correlated_inputs_far_sooner_than_adam():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(8, 8)))[0]
    batches = rng.normal(size=(1000, 16, 8)) * np.logspace(0, -2, 8) @ axes
    wanted = rng.normal(size=(8, 4))

    def error_left(optimizer):
        (weights,) = built(optimizer, (8, 4))
        apply = tf.function(optimizer.apply, autograph=False)
        for inputs in batches:
            optimizer.prepare(Communicator())
            apply([tf.constant(inputs.T @ inputs @ (weights.numpy() - wanted), tf.float32)])
        return np.abs(weights.numpy() - wanted).mean()

    assert error_left(Soap(0.05)) < error_left(Optimizer("adam", 0.05)) / 5


@pytest.mark.slow
def test_a_saved_state_continues_exactly():
    rng, shapes = np.random.default_rng(0), [(5, 3), (3,), (3, 1), (2, 2, 2)]
    steps = [[rng.normal(size=shape) for shape in shapes] for _ in range(30)]

    def run(optimizer, some_steps):
        for gradients in some_steps:
            optimizer.prepare(Communicator())
            take(optimizer, *gradients)

    unbroken, resumed = Soap(0.1), Soap(0.1)
    weights, copies = built(unbroken, *shapes), built(resumed, *shapes)
    run(unbroken, steps[:20])
    resumed.set_state(unbroken.get_state())
    for copy, original in zip(copies, weights, strict=True):
        copy.assign(original)
    run(unbroken, steps[20:])
    run(resumed, steps[20:])
    for copy, original in zip(copies, weights, strict=True):
        assert_array_equal(copy.numpy(), original.numpy())
