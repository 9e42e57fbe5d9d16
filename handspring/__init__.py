"""Handspring teaches simulated characters to move like motion capture.

The names in `__all__` are the public API. Every other module, and every other top-level package
that Handspring installs, is internal.
"""

import pkgutil
from typing import TYPE_CHECKING, Any

import gymnasium

from handspring.packages import refuse_shadowing

if TYPE_CHECKING:
    from agents.policy import Policy
    from envs.tasks.task import Marker, Task
    from handspring.api import evaluate, load_policy, make_env, train
    from motion.errors import InputError

__all__ = ["InputError", "Marker", "Policy", "Task", "evaluate", "load_policy", "make_env", "train"]

# Imported on first use, so that the command line answers quickly.
_HOMES = {
    "InputError": "motion.errors",
    "Marker": "envs.tasks.task",
    "Policy": "agents.policy",
    "Task": "envs.tasks.task",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'handspring' has no attribute {name!r}")
    return pkgutil.resolve_name(f"{_HOMES.get(name, 'handspring.api')}:{name}")


def _register_environments() -> None:
    from envs.small.registry import register_small_tasks  # only once `envs` is known to be ours

    register_small_tasks()
    for name, recipe in {"Imitate": "ppo", "Heading": "heading", "Target": "target"}.items():
        # Hard starts remember earlier episodes, and Gymnasium expects a seed to settle one.
        options = {"arg_file": f"args/{recipe}.txt", "hard_start_share": 0}
        gymnasium.register(f"Handspring/{name}-v0", "handspring.api:make_env", kwargs=options)


refuse_shadowing()
_register_environments()
