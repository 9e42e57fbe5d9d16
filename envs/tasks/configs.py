"""Each task's own keys, under DeepMimic's names where it has them."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from handspring.envs.scene.config import Chance, FlatKeys, NonNegative, Positive, SceneConfig

FiveTerms = Annotated[list[NonNegative], Field(min_length=5, max_length=5)]
Triple = Annotated[list[float], Field(min_length=3, max_length=3)]


class ClockConfig(FlatKeys):
    """The keys of `imitate` and `imitate_add`, in which the character follows a clip in time."""

    sync_char_root_pos: bool = True
    """Whether the reference moves onto the character each time that the clip loops."""
    sync_char_root_rot: bool = False
    """Whether the reference turns to the character's heading each time that the clip loops."""
    enable_root_rot_fail: bool = False
    """Whether an episode fails when the root is turned over 90 degrees from the reference's."""
    pose_fail_dist: Positive | None = None
    """A training episode fails when the pose is this many metres from the clip's."""


class TrackingConfig(FlatKeys, BaseModel):
    """The further keys of `imitate`, which set its reward and what the policy sees."""

    reward_weights: FiveTerms = [0.5, 0.05, 0.15, 0.2, 0.1]
    """The weights of the pose, velocity, end-effector, root and centre-of-mass rewards."""
    reward_scales: FiveTerms = [2, 0.1, 10, 5, 10]
    """How steeply each of those five rewards falls as its error grows."""
    joint_reward_share: Chance = 0
    """The share of the reward that is paid for keeping the joints at the reference's positions."""
    keep_pace: bool = False
    """Whether training charges for travelling faster or slower than the clip does on average."""
    look_ahead: bool = False
    """Whether the policy also sees where the clip goes next, and its own errors of velocity."""
    observe_pose: bool = True
    """Whether the policy sees its own pose and velocities, and not only how they differ from the
    clip's. With `look_ahead` it can do without them, and each sample then costs less."""

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if not any(self.reward_weights):
            raise ValueError("--reward_weights must not all be 0")
        return self


class RobotConfig(FlatKeys):
    """The keys of `robot`, in which each clip is played from a stand to a stand."""

    leads: Literal["auto", "optimised", "planned", "none"] = "auto"
    """How each clip gets its lead-in from the robot's default pose, and its lead-out to it. They
    are `planned` as footsteps, and may then be `optimised` in the simulator, which `auto` does for
    up to 8 clips. With `none`, the clips stay as they are."""
    repeat: int | None = Field(None, ge=1, le=1000)
    """How many cycles of a looping clip lie between its lead-in and its lead-out. By default, as
    many as last 5 seconds."""
    keep_pace: bool = False
    """Whether training charges for travelling faster or slower than the clip does on average."""


class StyleConfig(FlatKeys):
    """The keys of `imitate_amp`, in which the character moves in the style of the clips."""

    pose_fail_dist: Positive | None = None
    """A training episode fails when the pose is this many metres from every pose of the clips."""
    keep_pace: bool = False
    """Whether training charges for travelling faster or slower than the clips do on average."""


class DiscriminatorConfig(FlatKeys):
    """The keys of the scenes whose names hold `amp`, for their discriminator."""

    enable_amp_obs_local_root: bool = False
    """Whether the direction that the character faces is hidden from the discriminator."""
    amp_obs_joints: Literal["velocities", "positions"] = "velocities"
    """What the discriminator sees of the joints, besides their rotations."""


class HeadingConfig(FlatKeys):
    """The keys of `heading_amp` and `heading_amp_getup`, which ask for a direction and a speed."""

    rand_target_time_min: Positive | None = None
    """The shortest time between changes of goal, in seconds. By default it is 0.2 for a heading, 1
    for a target and 50 for dribbling."""
    rand_target_time_max: Positive | None = None
    """The longest time between changes of goal, in seconds. By default it is 0.5 for a heading, 5
    for a target and 100 for dribbling."""
    tar_speed: Positive = 1
    """The speed that is asked for, in m/s."""
    enable_min_tar_vel: bool = False
    """Whether going faster than asked earns the full reward."""
    tar_speed_min: NonNegative | None = None
    """The lowest speed that is asked for, in m/s. By default it is `tar_speed`."""
    tar_speed_max: NonNegative | None = None
    """The highest speed that is asked for, in m/s. By default it is `tar_speed`."""
    max_heading_turn_rate: NonNegative = 0.15
    """The standard deviation of each change of direction, in radians."""
    sharp_turn_prob: Chance = 0.025
    """The chance that a change of goal picks a wholly new direction."""
    speed_change_prob: Chance = 0.1
    """The chance that a change of goal picks a new speed."""
    vel_reward_scale: NonNegative = 1
    """How steeply the reward falls with the squared error of the speed."""


class GetupConfig(FlatKeys):
    """The further keys of `heading_amp_getup`, which allows time to get up after a fall."""

    getup_height_root: Positive = 0.5
    """The height of the root that earns the full reward while getting up, in metres."""
    getup_height_head: Positive = 0.5
    """The height of the head that earns the full reward while getting up, in metres."""
    head_id: str = "0"
    """The head's body, by number or name."""
    recover_episode_prob: Chance = 0
    """The chance that a training episode starts where the last one fell."""


class TargetConfig(FlatKeys):
    """The keys of `target_amp`, in which the character goes to a point on the floor."""

    rand_target_time_min: Positive | None = None
    """The shortest time before the target moves, in seconds. By default it is 1."""
    rand_target_time_max: Positive | None = None
    """The longest time before the target moves, in seconds. By default it is 5."""
    tar_speed: Positive = 1
    """The speed that is asked for, in m/s."""
    enable_min_tar_vel: bool = False
    """Whether going faster than asked earns the full reward."""
    max_target_dist: Positive = 3
    """How far away a target may be placed, in metres."""
    target_succ_dist: Positive = 0.5
    """The distance from the target that counts as having arrived, in metres."""
    tar_fail_dist: Positive | None = None
    """An episode fails when the character is this many metres from the target."""
    pos_reward_scale: NonNegative = 1
    """How steeply the reward falls with the squared distance to the target."""


class StrikeConfig(FlatKeys, BaseModel):
    """The keys of `strike_amp`, in which the character walks to a floating target and hits it."""

    tar_speed: Positive = 1
    """The speed at which to approach, in m/s."""
    enable_min_tar_vel: bool = False
    """Whether going faster than asked earns the full reward."""
    max_target_dist: Positive = 3
    """How far away a far target may be placed, in metres."""
    tar_fail_dist: Positive | None = None
    """An episode fails when the character is this many metres from the target."""
    pos_reward_scale: NonNegative = 1
    """How steeply the reward falls with the squared distance that is left to walk."""
    strike_bodies: list[str] = []
    """The bodies that may hit the target, by number or name."""
    fail_tar_contact_bodies: list[str] = []
    """The bodies that fail the episode if they touch the target."""
    target_min: Triple = [-0.5, 1.2, 0.6]
    """The smallest bearing (in radians), height and distance (in metres) of a near target."""
    target_max: Triple = [0.5, 1.4, 1.1]
    """The largest bearing, height and distance of a near target."""
    target_radius: Positive = 0.2
    """The target's radius, in metres."""
    tar_far_prob: Chance = 0.4
    """The chance that a target is a far one, placed anywhere within `max_target_dist`."""
    tar_near_dist: Positive = 1.4
    """The distance at which the reward turns from walking to hitting, in metres."""
    tar_reward_scale: NonNegative = 2
    """How steeply the reward falls with the striking body's squared distance to the target."""
    hit_tar_speed: NonNegative = 1.5
    """The speed towards the target that makes a touch count as a hit, in m/s."""
    target_hit_reset_time: Positive = 2
    """How long the character must stay up after a hit, in seconds."""
    init_hit_prob: Chance = 0
    """The chance that a training episode starts as if the target had been hit already."""


class DribbleConfig(FlatKeys):
    """The keys of `dribble_amp`, in which the character takes a ball to a point on the floor."""

    rand_target_time_min: Positive | None = None
    """The shortest time before the target moves, in seconds. By default it is 50."""
    rand_target_time_max: Positive | None = None
    """The longest time before the target moves, in seconds. By default it is 100."""
    tar_speed: Positive = 1
    """The speed that is asked of the character and of the ball, in m/s."""
    max_target_dist: Positive = 3
    """How far from the ball a target may be placed, in metres."""
    target_succ_dist: Positive = 0.5
    """The ball's distance from the target that counts as a delivery, in metres."""
    tar_fail_dist: Positive | None = None
    """An episode fails when the character is this many metres from the target."""
    ball_radius: float = Field(0.2, ge=0.01, le=10)
    """The ball's radius, in metres."""
    min_tar_obj_dist: NonNegative = 0.5
    """The shortest distance from the character at which the ball is placed, in metres."""
    max_tar_obj_dist: Positive = 10
    """The longest distance from the character at which the ball is placed, in metres."""
    rand_tar_obj_time_min: Positive = 100
    """The shortest time before the ball is moved to a new place, in seconds."""
    rand_tar_obj_time_max: Positive = 200
    """The longest time before the ball is moved to a new place, in seconds."""


TASK_CONFIGS: tuple[type[FlatKeys], ...] = (
    *(ClockConfig, TrackingConfig, RobotConfig, StyleConfig, DiscriminatorConfig),
    *(HeadingConfig, GetupConfig, TargetConfig, StrikeConfig, DribbleConfig),
)


class SceneKeys(SceneConfig, *TASK_CONFIGS):  # type: ignore[misc]
    """All of these keys together, as an arg file may give them before its scene is known."""
