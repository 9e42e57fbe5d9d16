"""A learned model of an environment, in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from handspring.envs.protocols import Rules
from handspring.nets.numpy_net import NumpyNet

STATE_LIMIT = 100.0


@dataclass(frozen=True)
class Ensemble:
    """Its functions take batches. Actions are in the environment's units, or one-hot."""

    members: list[Callable[[np.ndarray, np.ndarray], np.ndarray]]
    """Each from states and actions to next states."""
    reward: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    """Of states, actions and next states."""
    terminated: Callable[[np.ndarray], np.ndarray]
    """Of next states."""

    @classmethod
    def of(cls, networks: dict[str, Any], rules: Rules, discrete: bool) -> "Ensemble":
        """From networks' states. The environment's own rules come before the learned reward."""
        nets = {k: NumpyNet.from_state(v) for k, v in networks.items() if k.startswith("model")}

        def member(net: NumpyNet) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
            return lambda states, actions: np.clip(
                states + _outputs(net, states, actions), -STATE_LIMIT, STATE_LIMIT
            )

        def reward(states: np.ndarray, actions: np.ndarray, following: np.ndarray) -> np.ndarray:
            if rules.model_reward:
                return rules.model_reward(
                    states, actions.argmax(-1) if discrete else actions, following
                )
            return _outputs(nets["model_reward"], states, actions, following)[:, 0]

        members = [member(nets[f"model{i}"]) for i in range(len(nets.keys() - {"model_reward"}))]
        return cls(members, reward, rules.model_terminated or (lambda s: np.zeros(len(s), bool)))

    def step(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Each member takes its own equal block of the rows."""
        blocks = (np.split(rows, len(self.members)) for rows in (states, actions))
        return np.concatenate(
            [member(s, a) for member, s, a in zip(self.members, *blocks, strict=True)]
        )


def _outputs(net: NumpyNet, *parts: np.ndarray) -> np.ndarray:
    return net.restore_units(net(np.concatenate(parts, axis=1, dtype=parts[0].dtype)))
