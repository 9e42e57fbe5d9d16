"""Every agent, by its `AgentType`. An agent's module is imported only when it is built."""

import pkgutil
from typing import TYPE_CHECKING, NamedTuple

from agents import config

if TYPE_CHECKING:
    from agents.agent import Agent, Context


class Entry(NamedTuple):
    config: type[config.AgentConfig]
    builder: str
    """`module:name` of a callable from a config and a `Context` to an `Agent`."""


AGENTS = {
    "PG": Entry(config.PGConfig, "agents.pg:PGAgent"),
    "PPO": Entry(config.PPOConfig, "agents.ppo:PPOAgent"),
    "AMP": Entry(config.AMPConfig, "agents.amp:build_amp"),
}


def build_agent(settings: config.AgentConfig, context: "Context") -> "Agent":
    return pkgutil.resolve_name(AGENTS[settings.agent_type].builder)(settings, context)
