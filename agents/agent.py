"""What the world loop asks of an agent, and the state that every agent has."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from gymnasium.vector import VectorEnv

from handspring.agents.common.buffers import ReplayBuffer
from handspring.agents.common.collector import Collector
from handspring.agents.common.demonstrations import Demonstrations
from handspring.agents.configs.base import AgentConfig
from handspring.envs.protocols import EnvSpec
from handspring.solvers.communicator import Communicator


@dataclass(frozen=True)
class Context:
    """What the world hands an agent."""

    spec: EnvSpec
    comm: Communicator
    collector: Collector
    make_env: Callable[[int], VectorEnv]
    """Makes that many more training environments."""
    rng: np.random.Generator
    """This rank's own stream. It is saved in checkpoints."""
    shared_rng: np.random.Generator
    """The same on every rank, for initial weights. It is not saved, so use it only to build."""
    demonstrations: Demonstrations | None = None
    """All of them, on every rank."""


class Stateful(Protocol):
    def get_state(self) -> dict[str, Any]: ...

    def set_state(self, state: dict[str, Any]) -> None: ...


class Network(Stateful, Protocol):
    def to_numpy(self) -> Any:
        """A copy whose `get_state` has `weights`, and whatever else it takes to run them."""


class Agent:
    """Whatever an agent puts in the dicts below is saved, restored and checked for it."""

    Config: ClassVar[type[AgentConfig]] = AgentConfig
    """The keys of the agent file, for a subclass that is loaded from a user's file."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.networks: dict[str, Network] = {}
        self.solvers: dict[str, Stateful] = {}
        self.schedules: dict[str, Any] = {}
        """Numbers that change as training goes, and are the same on every rank."""
        self.buffers: dict[str, ReplayBuffer] = {}
        self.memories: dict[str, Stateful] = {}
        """What this rank remembers of its running episodes, besides the policy's own state."""

    @property
    def finished(self) -> bool:
        """A staged method has an end of its own."""
        return False

    def prepare(self) -> None:
        """Called once before a run's first iteration, unless it starts from given weights."""

    def iterate(self) -> dict[str, float]:
        """Collect and learn once. Returns what to log, the same on every rank."""
        raise NotImplementedError

    def describe_policy(self) -> dict[str, Any]:
        """The `kind` of policy, the `networks` that it needs, and any settings of that kind."""
        return {"kind": "actor", "networks": ["actor"]}

    def shared_state(self) -> dict[str, Any]:
        """The state that is identical on all ranks."""
        spec = self.context.spec
        actions = {"discrete": spec.discrete, "low": spec.action_low, "high": spec.action_high}
        inputs = {"packing": spec.packing.get_state()} if spec.packing else {}
        return {
            "actions": actions | ({"choices": list(spec.choices)} if spec.choices else {}),
            "policy": self.describe_policy() | {"input_size": spec.input_size} | inputs,
            "networks": {name: net.to_numpy().get_state() for name, net in self.networks.items()},
            "solvers": {name: solver.get_state() for name, solver in self.solvers.items()},
            "schedules": dict(self.schedules),
        }

    def set_shared_state(self, state: dict[str, Any]) -> None:
        for name, network in self.networks.items():
            network.set_state(state["networks"][name]["weights"])
        for name, solver in self.solvers.items():
            solver.set_state(state["solvers"][name])
        self.schedules.update(state["schedules"])

    def rank_state(self) -> dict[str, Any]:
        memories = {name: memory.get_state() for name, memory in self.memories.items()}
        return {
            "random": self.context.rng.bit_generator.state,
            "buffers": {name: buffer.get_state() for name, buffer in self.buffers.items()},
        } | ({"memories": memories} if memories else {})

    def set_rank_state(self, state: dict[str, Any]) -> None:
        self.context.rng.bit_generator.state = state["random"]
        for name, buffer in self.buffers.items():
            buffer.set_state(state["buffers"][name])
        for name, memory in self.memories.items():
            memory.set_state(state["memories"][name])

    def inherit_rank_states(self, states: list[dict[str, Any]]) -> None:
        """Take over from a job with another number of ranks."""
        comm = self.context.comm
        for name, buffer in self.buffers.items():
            buffer.take_share([state["buffers"][name] for state in states], comm.rank, comm.size)
