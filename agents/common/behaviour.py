"""How actions are chosen while collecting, and what a policy remembers between steps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

PolicyState = dict[str, np.ndarray]
"""Named arrays with one row for each episode of a batch. A feed-forward network has none."""
Extras = dict[str, np.ndarray]


def no_state(count: int) -> PolicyState:
    return {}


def restarted(state: PolicyState, initial: PolicyState, ended: np.ndarray) -> PolicyState:
    """`state`, with the rows of `initial` where `ended` [N] is true."""
    return {
        name: np.where(np.reshape(ended, (-1,) + (1,) * (values.ndim - 1)), initial[name], values)
        for name, values in state.items()
    }


def with_noise(
    outputs: np.ndarray, std: np.ndarray | None, explored: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """An actor's `outputs`, drawn from its distribution in the rows that are `explored`.

    With no `std` they are scores, of which the best are then a categorical draw.
    """
    if std is None:
        return outputs + rng.gumbel(size=outputs.shape) * explored[:, None]
    return outputs + std * (rng.standard_normal(outputs.shape, np.float32) * explored[:, None])


class Behaviour(NamedTuple):
    act: Callable[[np.ndarray, PolicyState], tuple[np.ndarray, Extras, PolicyState]]
    """From inputs [N, size] and a state, which it leaves unchanged, to the actions, anything else
    to record for each, and the next state."""
    initial_state: Callable[[int], PolicyState] = no_state
    """For that many episodes that are about to begin."""

    @classmethod
    def stateless(cls, choose: Callable[[np.ndarray], np.ndarray]) -> "Behaviour":
        """From a function of inputs that returns only actions."""
        return cls(lambda inputs, state: (choose(inputs), {}, state))
