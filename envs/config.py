"""The arg-file keys of character scenes, under DeepMimic's names."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from handspring.envs.frames import FrameOptions

Positive = Annotated[float, Field(gt=0, le=1e6)]
NonNegative = Annotated[float, Field(ge=0, le=1e6)]
Chance = Annotated[float, Field(ge=0, le=1)]
FiveTerms = Annotated[list[NonNegative], Field(min_length=5, max_length=5)]
Triple = Annotated[list[float], Field(min_length=3, max_length=3)]

_RANGES = [
    ("time_lim_min", "time_lim_max"),
    ("time_end_lim_min", "time_end_lim_max"),
    ("rand_target_time_min", "rand_target_time_max"),
    ("tar_speed_min", "tar_speed_max"),
    ("rand_tar_obj_time_min", "rand_tar_obj_time_max"),
    ("min_tar_obj_dist", "max_tar_obj_dist"),
]


class SceneConfig(FrameOptions, BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    scene: str = "imitate"
    """`imitate`, `imitate_amp`, `kin_char`, one of the tasks, or `file.py:Class`."""
    physics_rate: float = Field(120, ge=30, le=4800)
    """Physics steps per second, rounded to a whole number per control step."""
    half_step_share: Chance = 0
    """The share of training environments that split each physics step in two."""
    hard_start_share: Chance = 0
    """The share of training episodes that start where others have soon failed."""

    time_lim_min: Positive | None = None
    """The shortest time limit of a training episode, in seconds. Default: `time_lim_max`."""
    time_lim_max: Positive = 20
    """The longest time limit."""
    timer_type: Literal["uniform", "exp"] = "uniform"
    """How a limit is drawn between the two."""
    time_lim_exp: Positive = 1
    """With the `exp` timer, the mean time added to the shortest limit."""
    time_end_lim_min: Positive | None = None
    """`time_lim_min` once annealed."""
    time_end_lim_max: Positive | None = None
    """`time_lim_max` once annealed."""
    time_end_lim_exp: Positive | None = None
    """`time_lim_exp` once annealed."""
    anneal_samples: int = 0
    """Samples over which the limits anneal, by the fourth power of progress. 0: never."""

    fall_contact_bodies: list[str] | None = None
    """Bodies, by number or name, that must stay off the floor. Default: all that the clips do."""
    enable_char_contact_fall: bool = True
    """Whether touching the floor can be a fall."""
    pose_fail_dist: Positive | None = None
    """`imitate`, `imitate_amp`: in training, fail when the pose is this many metres off."""
    enable_rand_rot_reset: bool = False
    """Start each episode facing a random way."""
    enable_amp_obs_local_root: bool = False
    """Remove the heading from the discriminator's features."""
    amp_obs_joints: Literal["velocities", "positions"] = "velocities"
    """What the discriminator sees of the joints, besides their rotations."""
    amp_obs_gap: int = Field(1, ge=1, le=30)
    """Control steps between the two states that it sees. A longer gap shows it the tempo."""

    sync_char_root_pos: bool = True
    """Tracking: move the reference onto the character at each loop."""
    sync_char_root_rot: bool = False
    """Tracking: turn the reference to the character's heading at each loop."""
    enable_root_rot_fail: bool = False
    """Tracking: fail when the root is turned over 90 degrees from the reference's."""
    reward_weights: FiveTerms = [0.5, 0.05, 0.15, 0.2, 0.1]
    """Tracking: weights of the pose, velocity, end-effector, root and centre-of-mass terms."""
    reward_scales: FiveTerms = [2, 0.1, 10, 5, 10]
    """Tracking: the scale of each term's error."""
    joint_reward_share: Chance = 0
    """Tracking: the share of the reward that goes to exp(-20 times the pose error in metres)."""

    rand_target_time_min: Positive | None = None
    """Tasks: the least time between changes of goal. Default 1; heading 0.2; dribble 50."""
    rand_target_time_max: Positive | None = None
    """Tasks: the most. Default 5; heading 0.5; dribble 100."""
    tar_speed: Positive = 1
    """Tasks: the speed asked for, in m/s."""
    enable_min_tar_vel: bool = False
    """Tasks: going faster than asked costs nothing."""
    max_target_dist: Positive = 3
    """Target, strike, dribble: how far away a target may be placed."""
    target_succ_dist: Positive = 0.5
    """Target, dribble: the distance that counts as having arrived."""
    tar_fail_dist: Positive | None = None
    """Target, strike, dribble: fail when this far from the target."""
    pos_reward_scale: NonNegative = 1
    """Target, strike: the scale of the squared distance."""

    tar_speed_min: NonNegative | None = None
    """Heading: the lowest speed asked for. Default: `tar_speed`."""
    tar_speed_max: NonNegative | None = None
    """Heading: the highest. Default: `tar_speed`."""
    max_heading_turn_rate: NonNegative = 0.15
    """Heading: the deviation of each change of direction, in radians."""
    sharp_turn_prob: Chance = 0.025
    """Heading: the chance that a change picks any direction."""
    speed_change_prob: Chance = 0.1
    """Heading: the chance that a change picks a new speed."""
    vel_reward_scale: NonNegative = 1
    """Heading: the scale of the squared speed error."""

    getup_motion_ids: list[int] = []
    """Get-up: the dataset's get-up clips, counted from 0."""
    getup_height_root: Positive = 0.5
    """Get-up: the root height that earns full reward."""
    getup_height_head: Positive = 0.5
    """Get-up: the head height that earns full reward."""
    head_id: str = "0"
    """Get-up: the head's body, by number or name."""
    recover_episode_prob: Chance = 0
    """Get-up: the chance that an episode starts where the last one fell."""

    strike_bodies: list[str] = []
    """Strike: the bodies that may hit the target."""
    fail_tar_contact_bodies: list[str] = []
    """Strike: the bodies that must not touch it."""
    target_min: Triple = [-0.5, 1.2, 0.6]
    """Strike: the least bearing, height and distance of a near target."""
    target_max: Triple = [0.5, 1.4, 1.1]
    """Strike: the greatest."""
    target_radius: Positive = 0.2
    """Strike: the target's radius."""
    tar_far_prob: Chance = 0.4
    """Strike: the chance of a target anywhere within `max_target_dist`."""
    tar_near_dist: Positive = 1.4
    """Strike: the distance at which the reward turns from walking to hitting."""
    tar_reward_scale: NonNegative = 2
    """Strike: the scale of the striking body's squared distance."""
    hit_tar_speed: NonNegative = 1.5
    """Strike: the speed towards the target that makes a hit."""
    target_hit_reset_time: Positive = 2
    """Strike: how long the character must stay up after a hit."""
    init_hit_prob: Chance = 0
    """Strike: the chance that a training episode starts after the hit."""

    ball_radius: float = Field(0.2, ge=0.01, le=10)
    """Dribble: the ball's radius."""
    min_tar_obj_dist: NonNegative = 0.5
    """Dribble: the least distance at which the ball is placed."""
    max_tar_obj_dist: Positive = 10
    """Dribble: the greatest."""
    rand_tar_obj_time_min: Positive = 100
    """Dribble: the least time before the ball is moved."""
    rand_tar_obj_time_max: Positive = 200
    """Dribble: the most."""

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        for low_key, high_key in _RANGES:
            low, high = getattr(self, low_key), getattr(self, high_key)
            if low is not None and high is not None and low > high:
                raise ValueError(f"--{low_key} {low:g} must not be above --{high_key} {high:g}")
        if not any(self.reward_weights):
            raise ValueError("--reward_weights must not all be 0")
        return self
