"""Brings the tree of an older checkpoint up to the current format.

No other module knows what older formats looked like.
"""

from typing import Any

import numpy as np

FORMAT_VERSION = 2

Tree = dict[str, Any]


def migrate(tree: Tree, version: int) -> Tree:
    """`tree`, which was written in format `version`, in the current format."""
    for step in (_from_format_1,)[version - 1 :]:
        tree = step(tree)
    return tree


# In format 1, one object held all of a task's arrays. Now each of its commands holds its own.
_COMMANDS = {
    "imitate": {"clip": ["time", "turn", "origin"]},
    "imitate_amp": {},
    "heading_amp": {"heading": ["direction", "speed", "change_in"]},
    "heading_amp_getup": {
        "heading": ["direction", "speed", "change_in"],
        "getup": ["time_left", "first_fall", "_falls"],
    },
    "target_amp": {"target": ["target", "change_in"]},
    "strike_amp": {"strike": ["target", "hit", "since_hit"]},
    "dribble_amp": {"dribble": ["target", "change_in", "ball_before", "ball_now", "move_ball_in"]},
}
_SCENE = ["steps", "_time_limit", "previous_com"]
_SCENE += ["start_clip", "start_time", "start_turn", "start_origin"]


def _from_format_1(tree: Tree) -> Tree:
    environment = tree["environment"] = tree.pop("stage")
    for rank in tree.get("ranks", {}).values():  # exploration noise is now the policy's state
        rank["collector"] |= {f"policy.{k}": v for k, v in rank["agent"].pop("carried").items()}
    if "scene" in environment:
        environment |= {"edits": {}, "observation_layout": None}
        environment.get("settings", {})["scene_file"] = None
        name, action_size = environment["scene"]["scene"], len(tree["agent"]["actions"]["low"])
        for rank in tree.get("ranks", {}).values():
            collector = rank["collector"]
            collector["env"] = _declared_scene_state(collector["env"], name, action_size)
    return tree


def _declared_scene_state(old: Tree, name: str, action_size: int) -> Tree:
    """Format 1 stored every array attribute of a scene, private ones included."""

    def picked(arrays: Tree, keys: list[str]) -> Tree:
        return {key.removeprefix("_"): arrays[key] for key in keys}

    no_actions = np.zeros((len(old["physics"]), action_size))
    actions = {"actions": no_actions, "previous_actions": no_actions}
    parts = {
        "scene": picked(old["scene"], _SCENE) | actions,
        "rewards": {"owed": old["history"]["owed"]},
        "observation.frame_stack.actor": {"frames": old["history"]["frames"]},
    }
    if "starts" in old:
        parts["starts"] = picked(old["starts"], ["failure_rates"])
    if name != "imitate":
        parts["discriminator"] = {"recent": old["scene"]["_last_features"]}
    if name in _COMMANDS:
        parts |= {f"command.{c}": picked(old["task"], keys) for c, keys in _COMMANDS[name].items()}
    else:
        parts["command.task"] = old["task"]
    return {"random": old["random"], "physics": old["physics"], "parts": parts}
