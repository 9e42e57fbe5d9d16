"""A user's agents, loaded as `tests/own_agents.py:Name`."""

import tensorflow as tf

import handspring

HALF = tf.constant(0.5)  # starts TensorFlow's runtime, after which its threads cannot be set


class PenalisedPPO(handspring.PPOAgent):
    class Config(handspring.PPOConfig):
        penalty: float = 1.0
        unused_pair: tuple[int, int] = (1, 2)

    def policy_loss(self, log_ratio, advantages):
        return self.config.penalty * HALF * log_ratio**2 - tf.exp(log_ratio) * advantages


class ConstantLossAMP(handspring.AMPAgent):
    def policy_loss(self, log_ratio, advantages):
        return 0 * log_ratio + 1000


class AveragingPPO(handspring.PPOAgent):
    def policy_loss(self, log_ratio, advantages):
        return tf.reduce_mean(super().policy_loss(log_ratio, advantages))


class WrongKeys(handspring.AMPAgent):
    Config = handspring.PPOConfig
