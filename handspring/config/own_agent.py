"""A user's own agent, which an agent file names as `"AgentType": "file.py:Name"`."""

from typing import Any

from handspring.agents.configs.base import AgentConfig
from handspring.base.errors import InputError
from handspring.base.user_code import load_by_path
from handspring.solvers.runtime import lasting_imports, start_tensorflow


def names_code(agent_type: str) -> bool:
    return ".py:" in agent_type


def own_config_class(name: str, device: str) -> type[AgentConfig]:
    """The keys of the agent `file.py:Name`, as a class that can also build it. Runs the file."""
    start_tensorflow(device)  # first, as the file may start it with too many threads
    with lasting_imports():
        from handspring.agents.agent import Agent

        agent = load_by_path(name)
    if not (isinstance(agent, type) and issubclass(agent, Agent)):
        raise InputError(f"{name}: is not an agent. Make it a subclass of handspring.PPOAgent.")
    inherited = [base.Config for base in agent.__mro__[1:] if issubclass(base, Agent)]
    for keys in inherited:
        if not (isinstance(agent.Config, type) and issubclass(agent.Config, keys)):
            raise InputError(f"{name}: its Config must be a subclass of {keys.__name__}.")

    class OwnConfig(agent.Config):  # type: ignore[name-defined]
        own_class = agent

        def __reduce__(self) -> tuple[Any, ...]:
            # Another rank cannot import these classes by name, so it loads the file for itself.
            return _rebuild, (name, device, self.model_dump(exclude_unset=True))

    return OwnConfig


def _rebuild(name: str, device: str, keys: dict[str, Any]) -> AgentConfig:
    return own_config_class(name, device).model_validate(keys)
