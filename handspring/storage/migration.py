"""Brings the tree of an older checkpoint up to the current format.

No other module knows what older formats looked like.
"""

from typing import Any

import numpy as np

FORMAT_VERSION = 3

Tree = dict[str, Any]


def migrate(tree: Tree, version: int) -> Tree:
    """`tree`, which was written in format `version`, in the current format."""
    for step in (_from_format_1, _from_format_2)[version - 1 :]:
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


def _from_format_2(tree: Tree) -> Tree:
    """Format 2 stored a scene's flags and edits, and not the spec that they compile to."""
    old = tree["environment"]
    if "scene" not in old:
        return tree
    keys = old["scene"] | {"action_mode": tree["config"]["agent"]["ActionMode"]}
    controller, character = old["controller"], old["character"]
    main = {"character": character, "clips": old["clips"], "position": [0.0, 0.0]}
    main["actuators"] = old.get("robot") or _servos(controller, character["torque_limits"])
    new = tree["environment"] = {key: old.get(key) for key in ("height_map", "observation_layout")}
    new |= {"scene": keys, "characters": {"character": main}, "props": {}}
    new["sensing"] = {
        k: controller[k] for k in ("observe_phase", "world_root_pos", "world_root_rot")
    }
    new |= _compiled(old, keys, new["sensing"], tree["agent"])
    if settings := old.get("settings"):
        new["settings"] = {k: v for k, v in settings.items() if k not in _REPLACED_SETTINGS}
        new["settings"] |= {"actuators": main["actuators"], "entities": {}}
        if ".py:" not in keys["scene"]:
            new["settings"]["terms"] = {part: own for part, own in new["terms"].items() if own}
    for rank in tree.get("ranks", {}).values():
        _keep_targets(rank["collector"]["env"], character)
    return tree


_REPLACED_SETTINGS = ("char_ctrl_files", "robot_file", "terms")


def _servos(controller: Tree, limits: Tree) -> Tree:
    joints = {
        name: {"stiffness": kp, "damping": controller["kd"][name], "torque_limit": limits[name]}
        for name, kp in controller["kp"].items()
    }
    return {"rate": controller["rate"], "joints": joints, "anchor": None, "clock": None}


def _compiled(old: Tree, keys: Tree, sensing: Tree, agent: Tree) -> Tree:
    """The terms that a run recorded, or else those that the presets give. No user's code is run."""
    # These bring in MuJoCo, which a checkpoint of today's format does not need.
    from handspring.envs.scene.scene_file import with_code
    from handspring.envs.tasks import compiler, configs, presets
    from handspring.motion.characters.controller import Sensing

    scene, edits = keys["scene"], with_code(old["edits"])
    if is_task := ".py:" in scene:
        goal = agent["networks"].get("actor", {}).get("goal_size")
        preset = presets.task_preset(scene, bool(goal), follows_clip=False)
    else:
        preset = presets.find_preset(scene)
    if scene == "robot":
        today = preset.own_terms
        preset = preset._replace(
            own_terms=lambda sensing: _robot_of_format_2(today(sensing)), hidden_from_critic=()
        )
    terms = compiler.compile_terms(preset, configs.SceneKeys(**keys), Sensing(**sensing), edits)
    for part, entries in ({} if is_task else old.get("settings", {}).get("terms", {})).items():
        # A user's own entries were recorded with defaults that JSON cannot always hold.
        terms[part] = {n: terms[part][n] if ".py:" in e["Term"] else e for n, e in entries.items()}
    aim = {"follows_clip": preset.follows_clip, "compares": preset.compares}
    return aim | {"terms": with_code(compiler.pinned(terms, scene)), "edits": edits}


def _robot_of_format_2(terms: Tree) -> Tree:
    """What the preset saw and did then. A run lists no actions, and a shared policy no terms."""
    from handspring.envs.scene.scene_file import ACTOR, CRITIC

    later = "reference_outline", "foot_offsets", "foot_velocities"
    actor = {name: entry for name, entry in terms[ACTOR].items() if name not in later}
    known = "root_height", "com_offset", "end_effector_errors", "end_effector_heights", "contacts"
    critic: Tree = {name: {} for name in known} | {"future": {"Seconds": [0.15, 0.4]}}
    critic |= {"com_velocity": {"Frame": "root"}, "com_velocity_error": {}}
    return terms | {"Actions": {"joint_targets": {}}, ACTOR: actor, CRITIC: critic}


def _keep_targets(state: Tree, character: Tree) -> None:
    """The scene now keeps the servos' last targets. Before, only a term that read them did."""
    from handspring.motion.characters.character import Character

    parts, rest = state["parts"], Character(**character).model.qpos0[7:]
    parts["scene"]["targets"] = np.tile(rest, (len(state["physics"]), 1))
    parts["scene"] |= parts.pop("observation.actor.last_target", {})
