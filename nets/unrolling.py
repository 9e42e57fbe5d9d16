"""The Keras layer that runs a recurrent cell along sequences of steps."""

from typing import TYPE_CHECKING, Any

import keras
import tensorflow as tf

if TYPE_CHECKING:
    from handspring.nets.recurrent import Recurrent


class Unrolled(keras.layers.Layer):
    """Unlike Keras's own, it starts afresh in the middle of a sequence where an episode does.

    The loop is unrolled, so that natural gradients and MetaPPO can differentiate it twice.
    """

    def __init__(self, cell: "Recurrent", initializer: keras.Initializer) -> None:
        super().__init__(name="feedback")
        self._cell = cell
        shape = cell.units, cell.gates.units
        self.kernel = self.add_weight(name="kernel", shape=shape, initializer=initializer)

    def compute_output_shape(self, driven_shape: Any, memory_shape: Any) -> tuple[Any, int]:
        return driven_shape[0], self._cell.units

    def call(self, driven: tf.Tensor, memory: tf.Tensor) -> tf.Tensor:
        """[sequences * steps, units] from as many rows of `driven`.

        Args:
            memory: [sequences, steps, state + 1] the state before each step, of which only a
                sequence's first is read; and then 1 if the step begins an episode.
        """
        cell, steps = self._cell, memory.shape[1]
        state, outputs = tf.split(memory[:, 0, :-1], cell.parts, axis=1), []
        inputs = tf.unstack(tf.reshape(driven, [-1, steps, cell.gates.units]), axis=1)
        for gates, kept in zip(inputs, tf.unstack(1 - memory[..., -1:], axis=1), strict=True):
            state = [part * kept for part in state]
            state = cell.step(tf, gates, tf.matmul(state[0], self.kernel), state)
            outputs.append(state[0])
        return tf.reshape(tf.stack(outputs, axis=1), [-1, cell.units])
