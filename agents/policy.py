"""A trained policy, which needs only NumPy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from envs.protocols import Observation, as_vector
from nets.numpy_net import NumpyNet


@dataclass(frozen=True)
class Policy:
    _actor: NumpyNet
    _discrete: bool
    _low: np.ndarray
    _high: np.ndarray

    def act(self, observation: Observation) -> np.ndarray:
        """The most likely action for one observation, or for each of a batch."""
        inputs = as_vector(observation)
        if inputs.shape[-1:] != (self._actor.input_size,):
            raise ValueError(
                f"The policy takes {self._actor.input_size} values, not an array of {inputs.shape}."
            )
        outputs = self._actor(inputs)
        if self._discrete:
            return outputs.argmax(axis=-1)
        return np.clip(self._actor.restore_units(outputs), self._low, self._high).astype(np.float32)


def policy_from_state(state: dict[str, Any]) -> Policy:
    """From an agent's shared state, of which only `actions` and the actor are needed."""
    actor, actions = NumpyNet.from_state(state["networks"]["actor"]), state["actions"]
    return Policy(actor, actions["discrete"], actions["low"], actions["high"])
