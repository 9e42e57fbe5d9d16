"""Losses as pure functions. Each returns one value per sample, [B]."""

import math

import tensorflow as tf


def clipped_surrogate(log_ratio: tf.Tensor, advantage: tf.Tensor, clip: float) -> tf.Tensor:
    """PPO's loss (Schulman et al. 2017, equation 7), from [B] new minus old log-probabilities."""
    advantage = tf.ensure_shape(advantage, log_ratio.shape)
    # The cap keeps one wild sample from overflowing float32 and turning every weight to NaN.
    ratio = tf.exp(tf.minimum(log_ratio, 20))
    return -tf.minimum(ratio * advantage, tf.clip_by_value(ratio, 1 - clip, 1 + clip) * advantage)


def weighted_regression(mean: tf.Tensor, action: tf.Tensor, advantage: tf.Tensor) -> tf.Tensor:
    """PG's loss: pulls `mean` [B, A] towards actions that did well, and away from the others."""
    return tf.stop_gradient(advantage) * half_squared_error(mean, action)


def half_squared_error(prediction: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """Summed over the last axis of [B, size] inputs."""
    target = tf.stop_gradient(tf.ensure_shape(target, prediction.shape))
    return 0.5 * tf.reduce_sum(tf.square(prediction - target), axis=1)


def clipped_value_loss(
    value: tf.Tensor, old_value: tf.Tensor, target: tf.Tensor, clip: float | None
) -> tf.Tensor:
    """Of [B, 1] inputs. Coming nearer the target counts only within `clip` of the old value."""
    loss = half_squared_error(value, target)
    if clip is None:
        return loss
    held = old_value + tf.clip_by_value(value - old_value, -clip, clip)
    return tf.maximum(loss, half_squared_error(held, target))


def squashed_log_prob(unsquashed: tf.Tensor, noise: tf.Tensor, log_std: tf.Tensor) -> tf.Tensor:
    """Of tanh(`unsquashed`), which is a mean plus exp(`log_std`) * `noise`. All are [B, A]."""
    gaussian = -0.5 * tf.square(noise) - log_std - 0.5 * math.log(2 * math.pi)
    # log(1 - tanh^2), in a form that stays finite where tanh rounds to 1.
    log_slope = 2 * (math.log(2) - unsquashed - tf.nn.softplus(-2 * unsquashed))
    return tf.reduce_sum(gaussian - log_slope, axis=1)


def cross_entropy_gan(expert_logit: tf.Tensor, agent_logit: tf.Tensor) -> tf.Tensor:
    """GAIL's and AIRL's discriminator loss, with the expert labelled 1."""
    return 0.5 * (tf.nn.softplus(-expert_logit) + tf.nn.softplus(agent_logit))


def bound_loss(mean: tf.Tensor, low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
    """Half the squared excess of `mean` [B, A] over its bounds [A]."""
    return half_squared_error(mean, tf.clip_by_value(mean, low, high))


def least_squares_gan(expert_score: tf.Tensor, agent_score: tf.Tensor) -> tf.Tensor:
    """AMP's discriminator loss (Peng et al. 2021, equation 6): targets of 1 and -1."""
    return 0.25 * (tf.square(expert_score - 1) + tf.square(agent_score + 1))


def gradient_penalty(slope: tf.Tensor) -> tf.Tensor:
    return 0.5 * tf.reduce_sum(tf.square(slope), axis=1)


def huber(errors: tf.Tensor, reach: float) -> tf.Tensor:
    """[B] the sum of the squares of `errors` [B, n], each going on straight beyond `reach`."""
    near = tf.clip_by_value(errors, -reach, reach)
    return tf.reduce_sum(near * (2 * errors - near), axis=1)
