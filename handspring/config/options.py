"""The keys of `handspring train`, checked and sorted by what they govern."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, field_validator

from handspring.base.errors import InputError
from handspring.base.files import find_file, user_path
from handspring.base.paths import DATA_ROOT
from handspring.base.validation import Model, validate
from handspring.config.arg_file import COMMAND_LINE, Argument, parse_command_line, read_arg_file
from handspring.envs.gym.options import GymOptions
from handspring.envs.tasks.configs import SceneKeys

MAX_REPLAY_SECONDS = 600
Seed = Annotated[int, Field(ge=0, lt=2**63)]


class _Options(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        protected_namespaces=(),
    )


class Limits(_Options):
    """Training stops at the first of these that it reaches."""

    max_iters: int | None = Field(None, ge=0)
    """Stop after this many iterations in all, including those before a resume. An iteration gathers
    one batch of samples and learns from it."""
    max_samples: int | None = Field(None, ge=0)
    """Stop after this many samples in all, including those before a resume. A sample is one step of
    one environment. You may write `4e6`."""
    max_minutes: float | None = Field(None, gt=0)
    """Stop this many minutes after the command starts. With `--seeds`, each seed gets this long."""
    stop_when_learned: bool = False
    """Stop once the character follows its clip closely, at the clip's speed, and does not fall.
    Typing `--max_samples` or `--max_iters` turns off a recipe's use of this."""
    learned_pose_error: float | None = Field(None, gt=0)
    """The pose error, in metres, that `--stop_when_learned` asks for. Without it, that is 0.02 m
    and a tenth of how far the clip's joints swing."""


class RunOptions(_Options):
    arg_file: str | None = None
    """A recipe: a text file of `--flag value` pairs. A flag on the command line overrides the same
    flag in the file."""
    data_root: str | None = None
    """A folder in which to look for relative paths first, before the working directory."""
    env: str | None = None
    """Use a Gymnasium environment instead of a character scene. Give its id, or `file.py:make` for
    a function of yours that returns one. For a PettingZoo game, give `module:parallel_env`."""
    character_files: str = "builtin:humanoid"
    """The character to simulate: a DeepMimic character file, a MuJoCo model (`.xml`) or a robot
    description (`.urdf`)."""
    char_ctrl_files: str | None = None
    """A DeepMimic controller file, which sets the joints' stiffness and damping and how often the
    policy acts. Without one, they come from the torque limits, and it acts 30 times a second."""
    robot_file: str | None = None
    """A JSON file with a real robot's gains, action scales and control rate, such as
    `args/robots/g1.json`. With it, the model's own physics is kept."""
    motion_file: str = "builtin:walk"
    """The motion to imitate: a clip file, motion capture such as `.bvh` or `.fbx`, a name such as
    `builtin:walk` or `mocap:backflip`, or many clips as a dataset file, folder, glob or archive."""
    motion_fps: float | None = Field(None, ge=1, le=2000)
    """The frames per second of a motion file that does not state them, such as a `.csv`."""
    take: str | None = None
    """Which of the animations in an FBX or glTF file to use, by its name or its number. Without
    this flag, the longest is used."""
    fit: bool = False
    """Give the built-in humanoid the proportions of the performer in the motion capture file."""
    agent_files: list[str] = Field([], min_length=1, max_length=64)
    """The JSON file that chooses the learning algorithm and holds its settings. For a PettingZoo
    game, give one for all the players to share, one for each role, or one for each player."""
    set: list[str] = []
    """Override keys of the agent file. Write each as `Key=Value`, or as `Outer.Inner=Value` for a
    key inside another."""
    model_files: str | None = None
    """Start from the weights in this checkpoint, run folder or shipped policy."""
    reward_files: str | None = None
    """For GAIL and AIRL: start from the reward that was learned in this checkpoint or run
    folder."""
    train_agents: bool = True
    """If `false`, replay the policy that `--model_files` names instead of training."""
    output_path: str = "output"
    """The run folder, which receives the log and the checkpoints. Unless you give it on the command
    line, each new run gets a numbered subfolder of it."""
    int_output_path: str | None = None
    """A folder in which to keep a copy of the policy every `IntOutputIters` iterations. If another
    run has used it, this run gets a numbered subfolder."""
    dump_rollouts: bool = False
    """Save each iteration's samples in the run folder's `rollouts/`, in the format of
    demonstrations."""
    resume: bool = False
    """Continue the run in `--output_path` from its newest checkpoint."""
    seed: Seed = 0
    """The random seed, which decides the first weights, the exploration and how episodes start."""
    seeds: list[Seed] = Field([], min_length=1, max_length=1000)
    """Train one run for each of these seeds, one after another, in the subfolders `seed_N` of the
    run folder."""
    device: Literal["cpu", "gpu"] = "cpu"
    """Whether the networks are trained on the `cpu` or a `gpu`. The simulation always uses the
    CPU."""

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("name each seed once")
        return seeds


class DemoOptions(_Options):
    """For the agents that learn from demonstrations, which are recorded episodes of an expert."""

    demo_file: str | None = None
    """The demonstrations to learn from: a `.npz` file, a pickle of mjrl's, a Minari dataset's
    folder or id, or `builtin:expert` for a built-in task's scripted expert."""
    demo_episodes: int | None = Field(None, ge=1, le=100_000)
    """Use only this many episodes from the start of the file. With `builtin:expert`, record this
    many instead of 25."""
    demo_noise: float = Field(0, ge=0)
    """The standard deviation of the noise that is added to actions while demonstrations are
    recorded, where 1 is half of an action's range."""
    demo_transform: str | None = None
    """A function of yours, as `file.py:function`, that changes or multiplies the demonstrations. It
    takes an episode and a random generator, and returns a list of episodes."""


class ReplayOptions(_Options):
    """For `replay`, `motion view` and `--train_agents false`. With no file, a window opens."""

    seconds: float | None = Field(None, gt=0, le=MAX_REPLAY_SECONDS)
    """How many seconds to replay. Without it, a file gets 10 seconds and a window plays until you
    close it."""
    video: str | None = None
    """Write a video to this `.mp4` or `.gif` file, instead of opening a window."""
    html: str | None = None
    """Write a web page with a 3D view to this `.html` file. The page needs no other file."""
    export: str | None = None
    """Write the motion, up to any fall, to this file: a DeepMimic clip (`.txt`), a `.bvh`, a
    `.glb` or a `.npz`."""
    rig: str | None = None
    """Put an exported `.bvh` or `.glb` on the skeleton of this file, such as a character in `.fbx`
    or `.glb`. A `.glb` also keeps that file's mesh."""


class BulletOptions(_Options):
    """Keys of DeepMimic's that are accepted, so that its arg files work, but change nothing."""

    num_update_substeps: int = 0
    """Has no effect. `--physics_rate` sets the size of a physics step."""
    num_sim_substeps: int = 0
    """Has no effect. `--physics_rate` sets the size of a physics step."""
    world_scale: float = 1
    """Has no effect, because MuJoCo does not need the world to be rescaled."""
    enable_char_soft_contact: bool = False
    """Has no effect, because MuJoCo's contacts are always soft."""
    terrain_file: str | None = None
    """A DeepMimic terrain file. It must describe flat ground; `--terrain` gives other kinds."""
    char_types: Literal["general"] = "general"
    """Must be `general`, the only kind of character."""
    char_ctrls: Literal["ct_pd"] = "ct_pd"
    """Must be `ct_pd`, the only kind of controller."""
    kin_ctrl: Literal["motion", "clips"] = "motion"
    """Has no effect, because `--motion_file` itself shows whether it is a clip or a dataset."""


GROUPS: tuple[type[BaseModel], ...] = (
    RunOptions,
    Limits,
    ReplayOptions,
    GymOptions,
    DemoOptions,
    SceneKeys,
    BulletOptions,
)
KEYS = {key: field for group in GROUPS for key, field in group.model_fields.items()}


@dataclass(frozen=True)
class Options:
    """What the user wrote. A group's `model_fields_set` tells given keys from defaults."""

    run: RunOptions
    limits: Limits
    replay: ReplayOptions
    gym: GymOptions
    demos: DemoOptions
    scene: SceneKeys
    bullet: BulletOptions
    folders: list[Path]
    """Where relative paths are tried, in order."""
    typed: frozenset[str]
    """The keys that came from the command line."""
    given: frozenset[str]
    """The keys that came from the command line or the arg file."""


def parse_options(words: Sequence[str]) -> Options:
    typed = parse_command_line(words, KEYS)
    arguments, file_folders = typed, []
    if arg_file := _build(RunOptions, typed).arg_file:
        path = find_file(arg_file, _folders(typed, []))
        filed = read_arg_file(path, KEYS)
        if not filed:
            raise InputError(f"{path}: holds no keys. Write one --key value on each line.")
        arguments, file_folders = filed | typed, list(path.resolve().parents)
        if "set" in filed and "set" in typed:
            arguments["set"] = Argument(filed["set"].words + typed["set"].words, COMMAND_LINE)
        if {"max_samples", "max_iters"} & typed.keys() and "stop_when_learned" not in typed:
            arguments.pop("stop_when_learned", None)
    if {"seed", "seeds"} <= arguments.keys():
        if ("seed" in typed) == ("seeds" in typed):
            raise InputError("--seed and --seeds exclude each other. Keep one.")
        del arguments["seeds" if "seed" in typed else "seed"]
    folders = _folders(arguments, file_folders)
    _note_named_files(arguments, folders)
    return Options(
        _build(RunOptions, arguments),
        _build(Limits, arguments),
        _build(ReplayOptions, arguments),
        _build(GymOptions, arguments),
        _build(DemoOptions, arguments),
        _build(SceneKeys, arguments),
        _build(BulletOptions, arguments),
        folders,
        frozenset(typed),
        frozenset(arguments),
    )


def _note_named_files(arguments: dict[str, Argument], folders: list[Path]) -> None:
    """Makes them count as inputs from the start, even those that the command does not read."""
    for key, argument in arguments.items():
        for name in argument.words if key.endswith(("_file", "_files", "terrain")) else ():
            with contextlib.suppress(InputError):  # reported if the file is needed
                find_file(name, folders)


def _folders(arguments: dict[str, Argument], file_folders: list[Path]) -> list[Path]:
    root = _build(RunOptions, arguments).data_root
    if root and not os.path.isdir(user_path(root)):  # noqa: PTH112, as it never raises
        raise InputError(f"--data_root {root}: no such folder.")
    return [*([user_path(root)] if root else []), Path(), *file_folders, DATA_ROOT]


def _build(group: type[Model], arguments: dict[str, Argument]) -> Model:
    values = {key: _value(key, arguments[key]) for key in group.model_fields if key in arguments}
    try:
        return validate(group, values, "", "--")
    except InputError as error:
        # Messages lead with the key at fault; say where that key was written.
        problem = str(error).removeprefix(": ")
        key = problem.removeprefix("--").replace(".", ":").replace(" ", ":").split(":")[0]
        source = arguments[key].source if key in arguments else "the arguments"
        raise InputError(f"{source}: {problem}") from None


def takes_one_value(key: str) -> bool:
    """False for a list, and for a switch, whose value may be left out."""
    is_list = get_origin(_kind(key)) is list and key != "agent_files"  # only `train` takes several
    return _kind(key) is not bool and not is_list


def _kind(key: str) -> Any:
    kind = KEYS[key].annotation
    return get_args(kind)[0] if get_origin(kind) in (Union, UnionType) else kind


def _value(key: str, argument: Argument) -> Any:
    kind, words = _kind(key), argument.words
    if get_origin(kind) is list and (words or key != "agent_files"):
        return words
    if kind is bool and not words:
        return True
    if not words:
        raise InputError(f"{argument.source}: --{key} needs a value.")
    if len(words) > 1:
        hint = f"Did you mean --{words[1]}?" if words[1] in KEYS else "Quote a path with spaces."
        given = " ".join(words)[:80]
        raise InputError(f"{argument.source}: --{key} takes one value, not {given!r}. {hint}")
    if kind is int and "e" in words[0].lower():
        return _number(words[0])
    return words[0].lower() if key == "scene" and ".py:" not in words[0] else words[0]


def _number(word: str) -> float | str:
    """Lets a count be written as 3e6."""
    try:
        return float(word)
    except ValueError:
        return word
