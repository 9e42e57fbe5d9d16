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
    from handspring.api import (
        evaluate,
        import_clip,
        load_policy,
        make_env,
        make_replay,
        simulate,
        train,
        view_clip,
    )
    from handspring.base.errors import InputError
    from handspring.base.progress import Cancelled, Progress
    from handspring.envs.terms.goals.task import Task
    from handspring.envs.terms.term import Action, Marker, Term
    from handspring.motion.clips.clip import Clip

__all__ = [
    "AMPAgent", "AMPConfig", "Action", "Cancelled", "Clip", "InputError", "Marker", "PPOAgent",
    "PPOConfig", "Policy", "Progress", "Task", "Term", "evaluate", "import_clip", "load_policy",
    "make_env", "make_replay", "simulate", "train", "view_clip",
]  # fmt: skip

# Imported on first use, so that the command line answers quickly.
_HOMES = {
    "AMPAgent": "handspring.agents.actor_critic.amp",
    "AMPConfig": "handspring.agents.configs.actor_critic",
    "PPOAgent": "handspring.agents.actor_critic.ppo",
    "PPOConfig": "handspring.agents.configs.actor_critic",
    "InputError": "handspring.base.errors",
    "Cancelled": "handspring.base.progress",
    "Progress": "handspring.base.progress",
    "Clip": "handspring.motion.clips.clip",
    "Action": "handspring.envs.terms.term",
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
