"""Which keys have an effect on which command, and what to say about the others."""

from collections.abc import Collection

from handspring.base.errors import InputError, log
from handspring.config.options import (
    KEYS,
    BulletOptions,
    DemoOptions,
    Limits,
    Options,
    ReplayOptions,
)
from handspring.envs.gym.options import GymOptions
from handspring.envs.terrain.keys import TerrainKeys

Keys = frozenset[str]

NEWER_KEYS = frozenset(
    {"seeds", "scene_file", "hard_start_bin", "start_by_duration", "take", "fit", "rig"}
    | {"robot_file", "motion_fps", "simplify_robot", *TerrainKeys.model_fields}
    | {"stop_when_learned", "learned_pose_error", "keep_pace", "look_ahead"}
)
"""No release has accepted these where they do nothing, so there they are refused.

Every other key only draws a warning, because users' scripts may pass it. Add each new key here.
"""

REPLAY_KEYS, _BULLET = frozenset(ReplayOptions.model_fields), frozenset(BulletOptions.model_fields)
DEMO_KEYS = frozenset(DemoOptions.model_fields)
_SEARCH = frozenset({"arg_file", "data_root"})
_LEARNING = DEMO_KEYS | {
    *Limits.model_fields, "agent_files", "set", "model_files", "reward_files", "train_agents",
    "output_path", "int_output_path", "dump_rollouts", "resume", "seeds", "device",
}  # fmt: skip
# These shape only the training episodes, or only what the discriminator sees.
_TRAINING_EPISODES = frozenset(
    key
    for key in KEYS
    if key.startswith(("time_lim_", "time_end_lim_", "amp_obs_", "enable_amp_obs_"))
) | {
    "timer_type", "anneal_samples", "half_step_share", "hard_start_share", "pose_fail_dist",
    "init_hit_prob", "recover_episode_prob", "hard_start_bin", "start_by_duration",
    "simplify_robot", "keep_pace",
}  # fmt: skip

TRAIN = frozenset(KEYS) - _BULLET
EVALUATE = TRAIN - _LEARNING - REPLAY_KEYS - _TRAINING_EPISODES
MAKE_ENV = EVALUATE - {"seed"} | _TRAINING_EPISODES | {"agent_files", "set"}
RECORD = EVALUATE | {"demo_noise"}
REPLAY = EVALUATE | REPLAY_KEYS
VIEW = _SEARCH | REPLAY_KEYS | {"character_files", "char_ctrl_files", "take", "fit", "motion_fps"}
STEER = REPLAY - {"scene", "motion_file", "env", "env_kwargs", "horizon"}

COMMAND_KEYS = {
    "train": TRAIN,
    "eval": EVALUATE,
    "record": RECORD,
    "replay": REPLAY,
    "steer": STEER,
    "motion view": VIEW,
}

_SCENE = MAKE_ENV - _SEARCH - _LEARNING - {"env", *GymOptions.model_fields}


def report_idle(keys: Collection[str], where: str) -> None:
    """Says that `keys`, which the user gave, have no effect `where`."""
    if refused := sorted(NEWER_KEYS & set(keys)):
        raise InputError(f"--{refused[0]} has no effect {where}. Leave it out.")
    if keys:
        flags = ", ".join(f"--{key}" for key in KEYS if key in keys)
        log.warning(f"{flags} {'has' if len(keys) == 1 else 'have'} no effect {where}.")


def report_unused(options: Options, used: Keys, command: str) -> None:
    """Only typed keys are reported, because one arg file may serve several commands."""
    report_idle(options.typed - used, f"on {command}")


def report_scene_keys(options: Options, used: Keys) -> None:
    """For a command that turned out to run a Gymnasium environment."""
    # An arg file's own scene goes quietly, with its keys, when --env is typed to replace it.
    given = options.typed if "scene" in options.given else options.given
    report_idle(given & used & _SCENE, "on a Gymnasium environment, which takes --env_kwargs")
