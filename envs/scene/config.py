"""The keys that every character scene takes, under DeepMimic's names where it has them."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from handspring.envs.frames import FrameOptions
from handspring.envs.terrain.keys import TerrainKeys

Positive = Annotated[float, Field(gt=0, le=1e6)]
NonNegative = Annotated[float, Field(ge=0, le=1e6)]
Chance = Annotated[float, Field(ge=0, le=1)]

_RANGES = [
    ("time_lim_min", "time_lim_max"),
    ("time_end_lim_min", "time_end_lim_max"),
    ("rand_target_time_min", "rand_target_time_max"),
    ("tar_speed_min", "tar_speed_max"),
    ("rand_tar_obj_time_min", "rand_tar_obj_time_max"),
    ("min_tar_obj_dist", "max_tar_obj_dist"),
]


class FlatKeys(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        for low_key, high_key in _RANGES:
            low, high = getattr(self, low_key, None), getattr(self, high_key, None)
            if low is not None and high is not None and low > high:
                raise ValueError(f"--{low_key} {low:g} must not be above --{high_key} {high:g}")
        return self


class SceneConfig(FlatKeys, TerrainKeys, FrameOptions):
    """Every character scene takes these keys."""

    scene: str = "imitate"
    """What the character must do: `imitate`, `imitate_amp`, `imitate_add`, `tracker`, `skills`,
    `robot`, `joystick`, `kin_char`, one of the tasks, or your own task as `file.py:Class`."""
    scene_file: str | None = None
    """A JSON file that adds, changes or removes the scene's rewards, observations and other
    terms."""
    action_mode: Literal["absolute", "residual", "relative"] | None = None
    """What an action turns the joints from: the rest pose (`absolute`), the clip's pose
    (`residual`) or the present pose (`relative`). By default it is the agent file's
    `ActionMode`."""
    skill_files: str | None = None
    """A run of `args/skills.txt`, or the shipped `skills`. An action is then one of its skills."""
    teacher_files: str | None = None
    """A tracking policy, such as the shipped `tracker`, for the `Skills` agent to learn from."""
    physics_rate: float = Field(120, ge=30, le=4800)
    """Physics steps per second. It is rounded to a whole number of steps for each action."""
    simplify_robot: bool = True
    """Whether a robot trains at that rate, with only the bodies that the clips bring to the floor
    colliding. If not, it trains on its model as it is, which is several times slower."""
    vector_physics: bool = False
    """Whether training uses compiled code that steps eight copies at once, which is many times
    faster than MuJoCo. It serves one character or simplified robot on a flat floor. Evaluation uses
    MuJoCo."""
    finish_in_mujoco: bool = False
    """With `vector_physics` and `stop_when_learned`, whether training moves to MuJoCo once the pose
    is good enough and only falls remain. Many of those come from limbs that catch only there."""
    restart_every: int = Field(1, ge=1, le=30)
    """In training, episodes end and timed events happen only once in this many steps, which is
    faster. A character that has failed earns nothing while it waits."""
    optimise_warm_start: bool = False
    """Whether the agent's `WarmStartSteps` learn from the trajectory optimiser, which finds servo
    targets and feedback that perform the clips, and not from the clips' own poses."""
    half_step_share: Chance = 0
    """The share of training environments that run physics at twice that rate, so that the policy
    does not come to depend on it."""
    hard_start_share: Chance = 0
    """The share of training episodes that start where earlier episodes soon failed."""
    hard_start_bin: Positive = 0.05
    """The length of the stretches of a clip for which those failures are counted, in seconds. A
    large library needs longer ones, as each is visited less often."""
    hard_start_window: Positive = 1.5
    """The seconds after its start within which an episode's failure is counted. A robot often
    loses its balance slowly, and so needs longer."""
    spare_hopeless_starts: bool = False
    """Whether hard starts favour the stretches from which some episodes fail and some do not. Those
    from which all fail teach little until the stretches after them are learned."""
    start_by_duration: bool = False
    """Whether training episodes start more often in longer clips, so that every second of a library
    gets the same practice."""

    time_lim_min: Positive | None = None
    """The shortest time limit of a training episode, in seconds. By default it is the longest."""
    time_lim_max: Positive = 20
    """The longest time limit of a training episode, in seconds."""
    timer_type: Literal["uniform", "exp"] = "uniform"
    """The distribution from which each episode's time limit is drawn, between those two."""
    time_lim_exp: Positive = 1
    """With the `exp` timer, the mean time that is added to the shortest limit."""
    time_end_lim_min: Positive | None = None
    """The value that `time_lim_min` reaches after `anneal_samples`."""
    time_end_lim_max: Positive | None = None
    """The value that `time_lim_max` reaches after `anneal_samples`."""
    time_end_lim_exp: Positive | None = None
    """The value that `time_lim_exp` reaches after `anneal_samples`."""
    anneal_samples: int = 0
    """The number of samples over which the time limits change, by the fourth power of the
    progress. With 0 they never change."""

    fall_contact_bodies: list[str] | None = None
    """The bodies, by number or name, that must stay off the floor. By default these are all the
    bodies that the clips keep off it."""
    enable_char_contact_fall: bool = True
    """Whether touching the floor can count as a fall."""
    getup_motion_ids: list[int] = []
    """The dataset's clips that show getting up, counted from 0. Their mirrored copies count too. A
    body that touches the floor only in these clips still counts as falling."""
    enable_rand_rot_reset: bool = False
    """Whether each episode starts facing in a random direction."""
    amp_obs_gap: int = Field(1, ge=1, le=30)
    """The control steps between the two states that a discriminator sees. A longer gap shows it
    the tempo."""
