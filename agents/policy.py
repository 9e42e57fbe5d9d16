"""A trained policy, which needs only NumPy."""

import pkgutil
from typing import Any, Protocol, runtime_checkable

import numpy as np

from handspring.envs.protocols import Observation, Rules, as_vector
from handspring.nets.numpy_net import NumpyNet

_KINDS = {
    "actor": "handspring.agents.policy:ActorPolicy",
    "planner": "handspring.agents.model_based.planner:PlannerPolicy",
    "adaptive": "handspring.agents.pdvf.policy:AdaptivePolicy",
}


class Policy:
    """What `handspring.load_policy` returns."""

    def __init__(self, state: dict[str, Any], rules: Rules) -> None:
        self._input_size, actions = state["policy"]["input_size"], state["actions"]
        self._discrete, self._low, self._high = actions["discrete"], actions["low"], actions["high"]

    def act(self, observation: Observation) -> np.ndarray:
        """The most likely action for one observation, or for each of a batch."""
        inputs = as_vector(observation)
        if inputs.shape[-1:] != (self._input_size,):
            raise ValueError(
                f"The policy takes {self._input_size} values, not an array of {inputs.shape}."
            )
        actions = self._choose(inputs.reshape(-1, self._input_size))
        actions = actions.reshape(*inputs.shape[:-1], actions.shape[-1])
        if self._discrete:
            return actions.argmax(axis=-1)
        return np.clip(actions, self._low, self._high).astype(np.float32)

    def reset(self, ended: np.ndarray | None = None) -> None:
        """Forget the episode so far, or only where a batch's `ended` is true.

        Only MPPI's and PD-VF's policies remember anything.
        """

    def _choose(self, inputs: np.ndarray) -> np.ndarray:
        """[N, action size] actions, or the scores of discrete ones."""
        raise NotImplementedError


@runtime_checkable
class TwoSided(Protocol):
    def opposite(self) -> Policy:
        """The other of two policies that training could not tell apart."""


class ActorPolicy(Policy):
    def __init__(self, state: dict[str, Any], rules: Rules) -> None:
        super().__init__(state, rules)
        self._actor = NumpyNet.from_state(state["networks"]["actor"])

    def _choose(self, inputs: np.ndarray) -> np.ndarray:
        outputs = self._actor(inputs)
        return outputs if self._discrete else self._actor.restore_units(outputs)


def critic_value(state: dict[str, Any], observation: Observation) -> np.ndarray | None:
    """[N] the return that the critic in an agent's shared `state` expects from each observation.

    None if there is no critic, or if it was trained on observations of another size.
    """
    if "critic" not in state["networks"]:
        return None
    critic = NumpyNet.from_state(state["networks"]["critic"])
    if isinstance(observation, dict):
        observation = observation.get("critic_observation", observation)
    inputs = as_vector(observation)
    if inputs.shape[-1] != critic.input_size:
        return None
    return critic.restore_units(critic(inputs))[..., 0]


def policy_from_state(state: dict[str, Any], rules: Rules | None = None) -> Policy:
    """From an agent's shared state, or the part of it that a shared policy keeps."""
    return pkgutil.resolve_name(_KINDS[state["policy"]["kind"]])(state, rules or Rules())
