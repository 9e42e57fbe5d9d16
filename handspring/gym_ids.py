"""Registers Handspring's environments with Gymnasium, so that other libraries can use them."""

import gymnasium

from handspring.envs.gym.small.registry import register_small_tasks


def register_environments() -> None:
    register_small_tasks()
    for name, recipe in {"Imitate": "ppo", "Heading": "heading", "Target": "target"}.items():
        # Hard starts remember earlier episodes, and Gymnasium expects a seed to settle one.
        options = {"arg_file": f"args/{recipe}.txt", "hard_start_share": 0}
        if recipe == "ppo":  # a released id keeps its episodes, which the recipe has shortened
            options |= {"time_lim_min": 1, "time_lim_max": 6}
        gymnasium.register(
            f"Handspring/{name}-v0",
            entry_point="handspring.api:make_env",
            vector_entry_point="handspring.api:make_vector_env",
            kwargs=options,
        )
