"""Registers Handspring's environments with Gymnasium, so that other libraries can use them."""

import gymnasium

from handspring.base.paths import PACKAGE
from handspring.envs.gym.small.registry import register_small_tasks


def register_environments() -> None:
    register_small_tasks()
    for name in ("Imitate", "Heading", "Target"):
        # A definition of its own, so that no change to a recipe changes a released id.
        options = {"arg_file": str(PACKAGE / "data" / f"{name}-v0.txt")}
        if name != "Imitate":
            options["motion_file"] = str(PACKAGE / "data" / "gaits-v0.json")
        gymnasium.register(
            f"Handspring/{name}-v0",
            entry_point="handspring.api:make_env",
            vector_entry_point="handspring.api:make_vector_env",
            kwargs=options,
        )
