"""Makes an agent's policy a running average of its actor, which wavers less than the actor does."""

from dataclasses import replace

import numpy as np

from handspring.agents.agent import Agent
from handspring.nets.heads import Actor
from handspring.nets.numpy_net import NumpyNet

_NOT_AVERAGED = ("moments", "log_std")
_WARM_UP = 10  # the average is shorter at first, or a brief run would keep its first weights


class AveragedActor:
    """Stands as the agent's `actor`. The actor that explores is saved among its solvers."""

    def __init__(self, actor: Actor, memory: float, agent: Agent) -> None:
        self._actor, self._memory, self._schedules = actor, memory, agent.schedules
        agent.networks["actor"], agent.solvers["exploring_actor"] = self, actor
        self.restart()

    def restart(self) -> None:
        self._weights, self._schedules["averaged_iterations"] = self._actor.get_state(), 0

    def update(self) -> None:
        count = self._schedules["averaged_iterations"] = self._schedules["averaged_iterations"] + 1
        memory = min(self._memory, count / (count + _WARM_UP))
        self._weights = {
            name: now
            if name.endswith(_NOT_AVERAGED)
            else now + memory * (self._weights[name] - now)
            for name, now in self._actor.get_state().items()
        }

    def to_numpy(self) -> NumpyNet:
        return replace(self._actor.to_numpy(), weights=self.get_state())

    def get_state(self) -> dict[str, np.ndarray]:
        return dict(self._weights)

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        self._actor.set_state(state)
        self._weights = self._actor.get_state()
