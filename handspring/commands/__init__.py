"""The commands. Each is a function from its own options model to an `Outcome`.

The command line and the Python API both fill that model. A function's docstring and those of its
model's fields are its help. It imports what it needs itself, so that help comes at once.
"""

import pkgutil
from collections.abc import Callable
from typing import Any

from handspring.base.outcome import Outcome

COMMANDS = {
    "simulate": "simulate:simulate",
    "blender": "blender:build_addon",
    "steer": "replay:steer",
    "motion import": "motion:import_motion",
    "motion check": "motion:check_motion",
    "motion view": "replay:view",
    "draft": "draft:draft",
    "train": "train:train",
    "eval": "policies:evaluate",
    "replay": "replay:replay",
    "record": "policies:record",
    "inspect": "policies:inspect",
    "plot": "train:plot",
    "export": "export:export",
    "sim2sim": "sim2sim:sim2sim",
    "list": "catalog:list_shipped",
    "init": "catalog:init",
    "doctor": "doctor:doctor",
}


def find_command(name: str) -> tuple[Callable[..., Outcome], Any]:
    """Its function and its options model."""
    function = pkgutil.resolve_name(f"{__name__}.{COMMANDS[name]}")
    return function, function.__annotations__["options"]
