"""Adam and momentum, on TensorFlow's fused kernels.

Keras's optimisers spend about twenty operations on each variable, which is most of a small step.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from handspring.solvers.communicator import Communicator


class Optimizer:
    SECOND_DECAY = 0.999

    def __init__(
        self, kind: str, stepsize: float, momentum: float = 0.9, epsilon: float = 1e-7
    ) -> None:
        self._adam, self._dtype = kind == "adam", keras.config.floatx()
        self.stepsize = tf.Variable(stepsize, dtype=self._dtype)
        self.steps = tf.Variable(0, dtype=tf.int64)
        self._first_decay, self._second_decay, self._epsilon = (
            tf.constant(value, self._dtype) for value in (momentum, self.SECOND_DECAY, epsilon)
        )

    def build(self, variables: Sequence[keras.Variable]) -> None:
        def zeros() -> list[tf.Variable]:
            return [tf.Variable(np.zeros(v.shape, self._dtype)) for v in variables]

        self._variables = [variable.value for variable in variables]
        self._first, self._second = zeros(), zeros() if self._adam else []

    def prepare(self, comm: Communicator) -> None:
        """Every rank calls this before a run of steps, outside their graph."""

    def apply(self, gradients: Sequence[tf.Tensor]) -> None:
        stepsize, decays = self.stepsize.read_value(), (self._first_decay, self._second_decay)
        powers = self._powers()
        self.steps.assign_add(1)
        for index, (variable, gradient) in enumerate(zip(self._variables, gradients, strict=True)):
            shared = {"var": variable.handle, "lr": stepsize, "grad": gradient}
            first = self._first[index].handle
            if self._adam:
                tf.raw_ops.ResourceApplyAdam(
                    m=first, v=self._second[index].handle, beta1=decays[0], beta2=decays[1],
                    beta1_power=powers[0], beta2_power=powers[1], epsilon=self._epsilon, **shared,
                )  # fmt: skip
            else:
                tf.raw_ops.ResourceApplyKerasMomentum(accum=first, momentum=decays[0], **shared)

    def preview(self, gradients: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """What `apply` would make of the variables. Adam's second moment passes no gradient."""
        decay, powers, stepped = self._first_decay, self._powers(), []
        for index, (variable, gradient) in enumerate(zip(self._variables, gradients, strict=True)):
            if self._adam:
                first = decay * self._first[index] + (1 - decay) * gradient
                second = self._second_decay * self._second[index]
                second += (1 - self._second_decay) * tf.square(tf.stop_gradient(gradient))
                stepsize = self.stepsize * tf.sqrt(1 - powers[1]) / (1 - powers[0])
                stepped.append(variable - stepsize * first / (tf.sqrt(second) + self._epsilon))
            else:
                stepped.append(variable + decay * self._first[index] - self.stepsize * gradient)
        return stepped

    def get_state(self) -> dict[str, Any]:
        return {name: variable.numpy() for name, variable in self._state().items()}

    def set_state(self, state: dict[str, Any]) -> None:
        for name, variable in self._state().items():
            variable.assign(state[name])

    def _powers(self) -> tuple[tf.Tensor, tf.Tensor]:
        count = tf.cast(self.steps + 1, self._dtype)
        return self._first_decay**count, self._second_decay**count

    def _state(self) -> dict[str, tf.Variable]:
        state = {"stepsize": self.stepsize, "steps": self.steps}
        state |= {f"first{index}": moment for index, moment in enumerate(self._first)}
        return state | {f"second{index}": moment for index, moment in enumerate(self._second)}
