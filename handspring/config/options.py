"""The keys of `handspring train`, checked and sorted by what they govern."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, field_validator

from handspring.config.arg_file import COMMAND_LINE, Argument, parse_command_line, read_arg_file
from handspring.envs.gym_options import GymOptions
from handspring.envs.tasks.configs import SceneKeys
from handspring.motion.errors import InputError
from handspring.motion.files import find_file, user_path
from handspring.motion.validation import Model, validate
from handspring.paths import DATA_ROOT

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
    """Stop at this many iterations, counting those before a resume."""
    max_samples: int | None = Field(None, ge=0)
    """Stop at this many samples, counting those before a resume."""
    max_minutes: float | None = Field(None, gt=0)
    """Stop this long after the launch."""


class RunOptions(_Options):
    arg_file: str | None = None
    """A file of these keys. The command line wins over it."""
    data_root: str | None = None
    """The first folder in which relative paths are tried."""
    env: str | None = None
    """A Gymnasium id, or `file.py:make`, in place of a scene."""
    character_files: str = "builtin:humanoid"
    """A DeepMimic character file, MJCF (`.xml`) or URDF (`.urdf`)."""
    char_ctrl_files: str | None = None
    """The controller file. Default: gains from the torque limits, at 30 Hz."""
    motion_file: str = "builtin:walk"
    """A DeepMimic clip or dataset, a `.bvh`, a `.npz`, `builtin:NAME` or `mocap:NAME`."""
    agent_files: str | None = None
    """The agent's JSON."""
    set: list[str] = []
    """Overrides of the agent's keys, as `Key=Value` or `Outer.Inner=Value`."""
    model_files: str | None = None
    """A checkpoint or run folder whose weights to start from."""
    reward_files: str | None = None
    """A GAIL or AIRL checkpoint whose learned reward to start from."""
    train_agents: bool = True
    """`false` replays `--model_files`."""
    output_path: str = "output"
    """The run folder."""
    int_output_path: str | None = None
    """A folder in which to keep a policy every `IntOutputIters` iterations."""
    dump_rollouts: bool = False
    """Write each iteration's samples to `rollouts/` in the run folder, as demonstrations."""
    resume: bool = False
    """Continue the run in `--output_path`."""
    seed: Seed = 0
    """Seeds the weights, the exploration and the environments."""
    seeds: list[Seed] = Field([], min_length=1, max_length=1000)
    """Train one run for each of these seeds in turn, in subfolders `seed_N` of the run folder."""
    device: Literal["cpu", "gpu"] = "cpu"
    """Where the networks are trained."""

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("name each seed once")
        return seeds


class DemoOptions(_Options):
    """For the agents that learn from demonstrations. A checkpoint holds the demonstrations."""

    demo_file: str | None = None
    """A `.npz`, an mjrl pickle, a Minari dataset's folder or id, or `builtin:expert`."""
    demo_episodes: int | None = Field(None, ge=1, le=100_000)
    """Use only the first episodes of a file. For `builtin:expert`, how many: 25 by default."""
    demo_noise: float = Field(0, ge=0)
    """The deviation of noise on `builtin:expert`'s actions, in normalised units."""
    demo_transform: str | None = None
    """`file.py:function`, from an episode and a random generator to a list of episodes."""


class ReplayOptions(_Options):
    """For `replay`, `--train_agents false` and `--scene kin_char`. With no file named: a window."""

    seconds: float | None = Field(None, gt=0, le=MAX_REPLAY_SECONDS)
    """How long to replay. Default: 10 for a file, and for a window until it is closed."""
    video: str | None = None
    """Write a `.mp4` or `.gif`."""
    html: str | None = None
    """Write a web page with a 3D view, which needs no other file."""
    export: str | None = None
    """Write the motion, up to any fall: a DeepMimic clip (`.txt`), `.bvh` or `.npz`."""


class BulletOptions(_Options):
    """DeepMimic's keys that choose nothing here."""

    num_update_substeps: int = 0
    """No effect; see `--physics_rate`."""
    num_sim_substeps: int = 0
    """No effect; see `--physics_rate`."""
    world_scale: float = 1
    """No effect: MuJoCo needs no rescaling."""
    enable_char_soft_contact: bool = False
    """No effect: MuJoCo's contacts are always soft."""
    terrain_file: str | None = None
    """Must describe a plane."""
    char_types: Literal["general"] = "general"
    """The only kind of character."""
    char_ctrls: Literal["ct_pd"] = "ct_pd"
    """The only kind of controller."""
    kin_ctrl: Literal["motion", "clips"] = "motion"
    """Either; `--motion_file` itself shows whether it is a dataset."""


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
        if key.endswith(("_file", "_files")) and argument.words:
            with contextlib.suppress(InputError):  # reported if the file is needed
                find_file(argument.words[0], folders)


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
    return _kind(key) is not bool and get_origin(_kind(key)) is not list


def _kind(key: str) -> Any:
    kind = KEYS[key].annotation
    return get_args(kind)[0] if get_origin(kind) in (Union, UnionType) else kind


def _value(key: str, argument: Argument) -> Any:
    kind, words = _kind(key), argument.words
    if get_origin(kind) is list:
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
