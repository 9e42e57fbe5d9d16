"""The built-in scenes. Each is a list of terms, which its task's keys fill in."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic.alias_generators import to_pascal

from handspring.base.errors import InputError, suggest
from handspring.base.user_code import load_by_path
from handspring.envs.scene.config import FlatKeys, SceneConfig
from handspring.envs.scene.scene_file import ACTOR, CRITIC, DISCRIMINATOR, Listing
from handspring.envs.tasks import configs
from handspring.envs.terms.goals.task import Task, task_terms
from handspring.motion.characters.controller import Controller

_GOAL = {"Goal": True}
_SUCCESS = {"Outcome": "success"}
_LOOK_AHEAD: Listing = {
    "up_direction": {},
    "root_spin": {"Term": "root_angular_velocity", "Frame": "root"},
    "com_velocity": {"Frame": "root"},
    "com_offset": {},
    "velocity_errors": {},
    "end_effector_heights": {},
    "end_effector_errors": {},
    "future": {"Seconds": [0.15, 0.4]},
}


class Preset(NamedTuple):
    configs: tuple[type[FlatKeys], ...]
    """The keys that it takes, besides those of every scene."""
    own_terms: Callable[[Any, Controller], Listing]
    follows_clip: bool = False
    """Whether the aim is the clip itself, so that evaluation measures pose error."""
    compares: bool = False
    """Whether the discriminator sees differences from the reference, and not steps."""

    def key_names(self) -> set[str]:
        return set(SceneConfig.model_fields).union(*(c.model_fields for c in self.configs))

    def terms(self, keys: Any, controller: Controller) -> Listing:
        """`keys` are `SceneKeys`."""
        actor = _body("world" if controller.world_root_rot else "heading")
        actor |= {"root_position": {}} if controller.world_root_pos else {}
        shared: Listing = {ACTOR: actor, "Terminations": {"fall": {}}}
        if configs.DiscriminatorConfig in self.configs:
            frame = "heading" if keys.enable_amp_obs_local_root else "world"
            shared[DISCRIMINATOR] = _body(frame, keys.amp_obs_joints)
        if keys.has_terrain:
            shared["Terminations"]["off_terrain"] = {"Outcome": "timeout"}
        own = self.own_terms(keys, controller)
        joined = {part: shared.get(part, {}) | own.get(part, {}) for part in shared | own}
        return {
            part: {name: entry for name, entry in entries.items() if entry is not None}
            for part, entries in joined.items()
        }


def _body(frame: str, joints: str = "velocities") -> Listing:
    vectors = ("root_rotation", "root_velocity", "root_angular_velocity", "end_effector_offsets")
    last = (
        {"joint_offsets": {"Frame": frame}} if joints == "positions" else {"joint_velocities": {}}
    )
    rotations: Listing = {"ball_joint_rotations": {}, "hinge_angles": {}}
    return {"root_height": {}} | {name: {"Frame": frame} for name in vectors} | rotations | last


def _keys_of(config: type[FlatKeys], keys: Any) -> dict[str, Any]:
    return {to_pascal(name): getattr(keys, name) for name in config.model_fields}


def _straying(name: str, keys: Any) -> Listing:
    entry = {"Term": name, "Distance": keys.pose_fail_dist, "During": "training"}
    return {"strayed": entry} if keys.pose_fail_dist else {}


def _pace(keys: Any, **own: str) -> Listing:
    return {"pace": {"During": "training", **own}} if keys.keep_pace else {}


def _too_far(keys: Any) -> Listing:
    return {"too_far": {"Distance": keys.tar_fail_dist}} if keys.tar_fail_dist else {}


def _tracking(keys: Any, controller: Controller) -> Listing:
    names = ("pose", "velocity", "end_effectors", "root", "center_of_mass")
    share = (1 - keys.joint_reward_share) / sum(keys.reward_weights)
    rewards = {
        name: {"Weight": share * weight, "Scale": scale}
        for name, weight, scale in zip(names, keys.reward_weights, keys.reward_scales, strict=True)
    }
    if keys.joint_reward_share:
        rewards["joint_positions"] = {"Weight": keys.joint_reward_share}
    terms = _in_time(keys, controller, _SUCCESS)
    terms[ACTOR] |= _LOOK_AHEAD if keys.look_ahead else {}
    return terms | {"Rewards": rewards | _pace(keys)}


def _differences(keys: Any, controller: Controller) -> Listing:
    compared: Listing = (
        {"root_position": {}} | _body("world") | {"joint_offsets": {"Frame": "world"}}
    )
    compared |= {"end_effector_offsets": None}
    return _in_time(keys, controller, {"Outcome": "timeout"}) | {DISCRIMINATOR: compared}


def _in_time(keys: Any, controller: Controller, clip_end: Listing) -> Listing:
    phase = {"phase": {"FixedScale": [0, 1]}} if controller.observe_phase else {}
    frame = "world" if controller.world_root_rot else "heading"
    turned: Listing = {"root_turned": {}} if keys.enable_root_rot_fail else {}
    sync = {"SyncPosition": keys.sync_char_root_pos, "SyncHeading": keys.sync_char_root_rot}
    return {
        "Commands": {"clip": sync},
        ACTOR: phase | {"pose_difference": {"Frame": frame}},
        "Terminations": turned | _straying("strayed", keys) | {"clip_end": clip_end},
    }


def _tracker(keys: Any, controller: Controller) -> Listing:
    vectors = ("root_velocity", "root_angular_velocity", "com_velocity", "end_effector_offsets")
    others = ["up_direction", "com_offset", "end_effector_heights", "root_error", "joint_errors"]
    others += ["velocity_errors", "end_effector_errors", "future"]
    actor: Listing = {"root_rotation": None, "root_position": None}
    actor |= {name: {"Frame": "root"} for name in vectors} | {name: {} for name in others}
    training = {"During": "training"}
    return {
        "Commands": {"clip": {"SyncPosition": False, "Leash": 0.3}},
        ACTOR: actor,
        "Rewards": {
            "joint_positions": {"Weight": 0.25},
            "world_positions": {"Weight": 0.25},
            "pose": {"Weight": 0.12},
            "end_effectors": {"Weight": 0.08},
            "center_of_mass": {"Weight": 0.15, "Scale": 40},
            "planted_feet": {"Weight": 0.1},
            "velocity": {"Weight": 0.05},
        },
        "Terminations": {
            "fall": None,
            "strayed": {"Distance": 0.25} | training,
            "wrong_height": training,
            "lost": {"During": "evaluation"},
            "clip_end": {"Outcome": "timeout"},
        },
    }


def _robot(keys: Any, controller: Controller) -> Listing:
    hidden = dict.fromkeys(_body("heading") | {"root_position": {}})
    measured: Listing = {
        "root_angular_velocity": {"Frame": "root", "Noise": 0.12},
        "up_direction": {"Noise": 0.03},
        "anchor_error": {"Noise": 0.03},
        "reference_angles": {},
        "reference_speeds": {},
        "joint_errors": {"Noise": 0.006},
        "joint_speed_errors": {"Noise": 0.3},
        "last_target": {},
    }
    known = ["root_height", "com_offset", "end_effector_errors", "end_effector_heights", "contacts"]
    critic: Listing = {name: {} for name in known} | {"future": {"Seconds": [0.15, 0.4]}}
    critic |= {"com_velocity": {"Frame": "root"}, "com_velocity_error": {}}
    reset, startup = {"At": "reset"}, {"At": "startup"}
    return {
        "Commands": {"clip": {}},
        ACTOR: hidden | measured,
        CRITIC: critic,
        "Rewards": {
            "alive": {"Weight": 0.2},
            "joint_positions": {"Weight": 0.3, "Scale": 15},
            "pose": {"Weight": 0.1},
            "anchor_rotation": {"Weight": 0.15},
            "center_of_mass": {"Weight": 0.15, "Scale": 40},
            "end_effector_lifts": {"Weight": 0.1, "Scale": 40},
            "action_rate": {"Weight": -0.002},
            "torque": {"Weight": -0.1},
            "joint_limits": {"Weight": -0.1, "Share": 0.98},
        },
        "Terminations": {
            "fall": None,
            "wrong_height": {"Distance": 0.25},
            "strayed": {"Distance": 0.2, "During": "training"},
            "anchor_turned": {"During": "training"},
            "clip_end": {"Outcome": "timeout"},
        },
        "Events": {
            "push": {"Every": [1, 3], "Speed": 0.3},
            "latency": reset | {"Range": [0, 0.025]},
            "friction": reset | {"Range": [0.35, 1.25]},
            "gains": reset,
            "mass": startup,
            "center_of_mass": startup,
        },
    }


def _style(keys: Any, controller: Controller) -> Listing:
    frame = "heading" if keys.enable_amp_obs_local_root else "world"
    return {"Rewards": _pace(keys, Frame=frame), "Terminations": _straying("off_style", keys)}


def _heading(keys: Any, controller: Controller) -> Listing:
    return {
        "Commands": {"heading": _keys_of(configs.HeadingConfig, keys)},
        ACTOR: {"heading_goal": _GOAL},
        "Rewards": {"heading": {}},
    }


def _getup(keys: Any, controller: Controller) -> Listing:
    heading = _heading(keys, controller)
    return {
        "Commands": heading["Commands"] | {"getup": _keys_of(configs.GetupConfig, keys)},
        ACTOR: heading[ACTOR] | {"getup_time": _GOAL | {"FixedScale": [0.5, 0.5]}},
        "Rewards": {"rise_or_heading": {}},
        "Terminations": {"fall": {"Term": "fall_when_up"}},
    }


def _target(keys: Any, controller: Controller) -> Listing:
    return {
        "Commands": {"target": _keys_of(configs.TargetConfig, keys)},
        ACTOR: {"target_goal": _GOAL},
        "Rewards": {"target_distance": {"Weight": 0.6}, "target_pace": {"Weight": 0.4}},
        "Terminations": _too_far(keys),
    }


def _strike(keys: Any, controller: Controller) -> Listing:
    return {
        "Commands": {"strike": _keys_of(configs.StrikeConfig, keys)},
        ACTOR: {"strike_goal": _GOAL | {"FixedScale": [0, 1]}},
        "Rewards": {"strike": {}},
        "Terminations": _too_far(keys) | {"bumped": {}, "struck": _SUCCESS},
    }


def _dribble(keys: Any, controller: Controller) -> Listing:
    weights = {"ball_chase": 0.1, "ball_distance": 0.1, "ball_pace": 0.3, "ball_delivery": 0.5}
    ball: Listing = {"ball_direction": {}, "ball_position": {}, "ball_velocity": {}}
    return {
        "Commands": {"dribble": _keys_of(configs.DribbleConfig, keys)},
        ACTOR: ball | {"dribble_goal": _GOAL},
        "Rewards": {name: {"Weight": weight} for name, weight in weights.items()},
        "Terminations": _too_far(keys) | {"ball_lost": {}, "delivered": _SUCCESS},
    }


_AMP = configs.DiscriminatorConfig
PRESETS = {
    "imitate": Preset((configs.ClockConfig, configs.TrackingConfig), _tracking, follows_clip=True),
    "imitate_add": Preset((configs.ClockConfig,), _differences, follows_clip=True, compares=True),
    "tracker": Preset((), _tracker, follows_clip=True),
    "robot": Preset((), _robot, follows_clip=True),
    "imitate_amp": Preset((_AMP, configs.StyleConfig), _style, follows_clip=True),
    "heading_amp": Preset((_AMP, configs.HeadingConfig), _heading),
    "heading_amp_getup": Preset((_AMP, configs.HeadingConfig, configs.GetupConfig), _getup),
    "target_amp": Preset((_AMP, configs.TargetConfig), _target),
    "strike_amp": Preset((_AMP, configs.StrikeConfig), _strike),
    "dribble_amp": Preset((_AMP, configs.DribbleConfig), _dribble),
}


def find_preset(scene: str) -> Preset:
    if scene == "kin_char":  # nothing is simulated, but the clips are read as for tracking
        return PRESETS["imitate"]
    if ".py:" in scene:
        task = load_by_path(scene)
        if not (inspect.isclass(task) and issubclass(task, Task)):
            raise InputError(f"--scene {scene}: must be a subclass of handspring.Task.")
        # A user's task may read any key, through `self.config`.
        return Preset(configs.TASK_CONFIGS, lambda *_: task_terms(task), task.follows_clip)
    if scene not in PRESETS:
        hint = suggest(scene, [*PRESETS, "kin_char"])
        raise InputError(f"--scene {scene}: no such scene. {hint}")
    return PRESETS[scene]
