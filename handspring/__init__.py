"""Handspring teaches simulated characters to move like motion capture.

The names in `__all__` are the public API. Every module below this one is internal.
"""

import pkgutil
from typing import TYPE_CHECKING, Any

from handspring.gym_ids import register_environments

if TYPE_CHECKING:
    from handspring.agents.actor_critic.amp import AMPAgent
    from handspring.agents.actor_critic.ppo import PPOAgent
    from handspring.agents.configs.actor_critic import AMPConfig, PPOConfig
    from handspring.agents.policy import Policy
    from handspring.api import evaluate, load_policy, make_env, simulate, train
    from handspring.base.errors import InputError
    from handspring.envs.terms.goals.task import Task
    from handspring.envs.terms.term import Marker, Term

__all__ = [
    "AMPAgent",
    "AMPConfig",
    "InputError",
    "Marker",
    "PPOAgent",
    "PPOConfig",
    "Policy",
    "Task",
    "Term",
    "evaluate",
    "load_policy",
    "make_env",
    "simulate",
    "train",
]

# Imported on first use, so that the command line answers quickly.
_HOMES = {
    "AMPAgent": "handspring.agents.actor_critic.amp",
    "AMPConfig": "handspring.agents.configs.actor_critic",
    "PPOAgent": "handspring.agents.actor_critic.ppo",
    "PPOConfig": "handspring.agents.configs.actor_critic",
    "InputError": "handspring.base.errors",
    "Marker": "handspring.envs.terms.term",
    "Term": "handspring.envs.terms.term",
    "Policy": "handspring.agents.policy",
    "Task": "handspring.envs.terms.goals.task",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'handspring' has no attribute {name!r}")
    return pkgutil.resolve_name(f"{_HOMES.get(name, 'handspring.api')}:{name}")


register_environments()
