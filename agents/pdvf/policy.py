"""Probe, recognise the dynamics, solve for the best policy, and act. In NumPy."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from handspring.agents.policy import Policy
from handspring.envs.protocols import Rules
from handspring.nets.numpy_net import NumpyNet
from handspring.nets.set_encoder import NumpySetEncoder


def step_rows(states: np.ndarray, actions: np.ndarray, following: np.ndarray) -> np.ndarray:
    """How a transition is stored and encoded: the state, the action, and the change of state."""
    return np.concatenate([states, actions, following - states], axis=-1, dtype=states.dtype)


def best_embedding(factors: np.ndarray, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The unit z that maximises z'BB'z for each of `factors` [N, size, size], and that maximum.

    Of z and -z, it is the one that comes nearer one of `anchors` [M, size].
    """
    values, vectors = np.linalg.eigh(np.nan_to_num(factors @ factors.swapaxes(1, 2)))
    best, closeness = vectors[..., -1], vectors[..., -1] @ anchors.T
    flipped = -closeness.min(axis=1) > closeness.max(axis=1)
    return np.where(flipped[:, None], -best, best), values[:, -1]


@dataclass
class Choice:
    """For each of a batch of episodes."""

    dynamics: np.ndarray
    policy: np.ndarray
    value: np.ndarray


class AdaptivePolicy(Policy):
    def __init__(self, state: dict[str, Any], rules: Rules) -> None:
        super().__init__(state, rules)
        networks, described = state["networks"], state["policy"]
        self.probe, self._value, self._decoder = (
            NumpyNet.from_state(networks[name]) for name in ("probe", "value", "policy_decoder")
        )
        self._encoder = NumpySetEncoder(networks["dynamics_encoder"]["weights"])
        self._probe_steps, self._anchors = described["probe_steps"], described["anchors"]
        self.sign = 1
        """-1 takes the other of the two best embeddings."""
        self.reset()

    def reset(self, ended: np.ndarray | None = None) -> None:
        if ended is None:
            self._steps = np.zeros(0, dtype=int)
        elif np.size(ended) == len(self._steps):
            self._steps[np.atleast_1d(ended)] = 0

    def opposite(self) -> "AdaptivePolicy":
        other = copy.copy(self)
        other.sign = -self.sign
        other.reset()
        return other

    def embed_dynamics(self, probes: np.ndarray) -> np.ndarray:
        return self._encoder(probes, np.ones(probes.shape[:2]))

    def choose(self, starts: np.ndarray, dynamics: np.ndarray) -> Choice:
        size = self._anchors.shape[1]
        factors = self._value(np.hstack([starts, dynamics])).reshape(-1, size, size)
        embedding, value = best_embedding(factors, self._anchors)
        return Choice(dynamics, self.sign * embedding, value)

    def decode(self, states: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
        return self._decoder.restore_units(self._decoder(np.hstack([states, embeddings])))

    def _choose(self, inputs: np.ndarray) -> np.ndarray:
        count, last = len(inputs), self._probe_steps
        if count != len(self._steps):
            self._steps = np.zeros(count, dtype=int)
            self._states = np.zeros((count, last + 1, inputs.shape[1]), inputs.dtype)
            self._actions = np.zeros((count, last + 1, len(self._low)), inputs.dtype)
            self._embeddings = np.zeros((count, self._anchors.shape[1]), inputs.dtype)
        early, probing = self._steps <= last, self._steps < last
        self._states[early, self._steps[early]] = inputs[early]
        if (ready := early & ~probing).any():
            states = self._states[ready]
            probes = step_rows(states[:, :-1], self._actions[ready, :-1], states[:, 1:])
            self._embeddings[ready] = self.choose(states[:, 0], self.embed_dynamics(probes)).policy
        actions = self.decode(inputs, self._embeddings)
        if probing.any():
            probed = self.probe.restore_units(self.probe(inputs[probing]))
            actions[probing] = np.clip(probed, self._low, self._high)
            self._actions[probing, self._steps[probing]] = actions[probing]
        self._steps += 1
        return actions
