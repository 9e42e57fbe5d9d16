"""What each task's flags change in its terms."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from pydantic.alias_generators import to_pascal

from handspring.envs.scene.config import FlatKeys
from handspring.envs.scene.scene_file import ACTOR, DISCRIMINATOR, Listing, merged
from handspring.envs.tasks import configs

TRACKING_REWARDS = ("pose", "velocity", "end_effectors", "root", "center_of_mass")
BODY_VECTORS = ("root_rotation", "root_velocity", "root_angular_velocity", "end_effector_offsets")

_OWN_POSE = (*BODY_VECTORS, "ball_joint_rotations", "hinge_angles", "joint_velocities")
_TRAINING = {"During": "training"}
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


class Flag(NamedTuple):
    """How the flags `names` edit one section. Each function takes the `SceneKeys`."""

    names: str
    section: str
    entries: Callable[[Any], Listing]
    present: Callable[[Any], object] | None = None
    """Whether those entries exist. Without this, only the keys of entries that exist are set."""

    def apply(self, terms: Listing, keys: Any, spared: Collection[str] = ()) -> None:
        """Turning a flag off removes no entry of `spared`, which a user has listed by name."""
        section = terms[self.section]
        for name, entry in self.entries(keys).items():
            entry = {"Term": name} | entry
            if self.present and not self.present(keys):
                if name not in spared:
                    section.pop(name, None)
            elif self.present or section.get(name, {}).get("Term") == entry["Term"]:
                section[name] = merged(section.get(name, entry), entry)


def _sets(flag: str, section: str, term: str, key: str = "") -> Flag:
    return Flag(flag, section, lambda keys: {term: {key or to_pascal(flag): getattr(keys, flag)}})


def _adds(flag: str, section: str, entries: Callable[[Any], Listing]) -> Flag:
    return Flag(flag, section, entries, lambda keys: getattr(keys, flag))


def _command(term: str, config: type[FlatKeys]) -> list[Flag]:
    return [_sets(flag, "Commands", term) for flag in config.model_fields]


def _straying(term: str) -> Flag:
    def entries(keys: Any) -> Listing:
        return {"strayed": {"Term": term, "Distance": keys.pose_fail_dist} | _TRAINING}

    return _adds("pose_fail_dist", "Terminations", entries)


def _weights(keys: Any) -> Listing:
    share = (1 - keys.joint_reward_share) / sum(keys.reward_weights)
    return {
        n: {"Weight": share * w} for n, w in zip(TRACKING_REWARDS, keys.reward_weights, strict=True)
    }


def _scales(keys: Any) -> Listing:
    return {n: {"Scale": s} for n, s in zip(TRACKING_REWARDS, keys.reward_scales, strict=True)}


def _frames(keys: Any, *terms: str, **others: str) -> Listing:
    frame = "heading" if keys.enable_amp_obs_local_root else "world"
    return {term: {"Frame": frame} | others for term in terms}


_TOO_FAR = _adds(
    "tar_fail_dist", "Terminations", lambda k: {"too_far": {"Distance": k.tar_fail_dist}}
)

_APART = _adds(
    "vector_physics", "Rewards", lambda _: {"limb_overlap": {"Weight": -0.3} | _TRAINING}
)

EVERY_SCENE = [
    Flag(
        "action_mode", "Actions", lambda k: {"joint_targets": {"Mode": k.action_mode or "absolute"}}
    ),
    Flag(
        "terrain",
        "Terminations",
        lambda _: {"off_terrain": {"Outcome": "timeout"}},
        lambda k: k.has_terrain,
    ),
]
BY_CONFIG: dict[type[FlatKeys], list[Flag]] = {
    configs.ClockConfig: [
        _sets("sync_char_root_pos", "Commands", "clip", "SyncPosition"),
        _sets("sync_char_root_rot", "Commands", "clip", "SyncHeading"),
        _adds("enable_root_rot_fail", "Terminations", lambda _: {"root_turned": {}}),
        _straying("strayed"),
        _APART,
    ],
    configs.TrackingConfig: [
        Flag("reward_weights joint_reward_share", "Rewards", _weights),
        Flag("reward_scales", "Rewards", _scales),
        _adds(
            "joint_reward_share",
            "Rewards",
            lambda k: {"joint_positions": {"Weight": k.joint_reward_share}},
        ),
        _adds("keep_pace", "Rewards", lambda _: {"pace": _TRAINING | {"Rate": 0.04, "Gain": 0.6}}),
        _adds("look_ahead", ACTOR, lambda _: _LOOK_AHEAD),
        Flag(
            "observe_pose",
            ACTOR,
            lambda _: {name: {} for name in _OWN_POSE},
            lambda k: k.observe_pose,
        ),
    ],
    configs.RobotConfig: [_adds("keep_pace", "Rewards", lambda _: {"pace": _TRAINING})],
    configs.StyleConfig: [
        _straying("off_style"),
        _APART,
        _adds("keep_pace", "Rewards", lambda k: _frames(k, "pace", **_TRAINING)),
        Flag("enable_amp_obs_local_root", "Rewards", lambda k: _frames(k, "pace")),
    ],
    configs.DiscriminatorConfig: [
        Flag(
            "amp_obs_joints",
            DISCRIMINATOR,
            lambda _: {"joint_velocities": {}},
            lambda k: k.amp_obs_joints == "velocities",
        ),
        Flag(
            "amp_obs_joints",
            DISCRIMINATOR,
            lambda k: _frames(k, "joint_offsets"),
            lambda k: k.amp_obs_joints == "positions",
        ),
        Flag(
            "enable_amp_obs_local_root",
            DISCRIMINATOR,
            lambda k: _frames(k, *BODY_VECTORS, "joint_offsets"),
        ),
    ],
    configs.HeadingConfig: _command("heading", configs.HeadingConfig),
    configs.GetupConfig: _command("getup", configs.GetupConfig),
    configs.TargetConfig: [*_command("target", configs.TargetConfig), _TOO_FAR],
    configs.StrikeConfig: [*_command("strike", configs.StrikeConfig), _TOO_FAR],
    configs.DribbleConfig: [*_command("dribble", configs.DribbleConfig), _TOO_FAR],
}
