"""Every command and its flags. A command imports what it needs, so that help is instant."""

import argparse
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from handspring.base.files import user_path
from handspring.cli import commands, motion_commands
from handspring.cli.flags import CommandParser, Output, count
from handspring.cli.robot_commands import add_sim2sim_flags, sim2sim
from handspring.replay.steering import DEFAULT_POLICY
from handspring.takes import TAKE_SUFFIXES

_CHECKPOINT = "a run folder, a checkpoint file, or the name of a shipped policy such as walk"
_JSON = "print one JSON object and nothing else"


def build_parser() -> CommandParser:
    parser = CommandParser(
        prog="handspring",
        description="Teach simulated characters to move like motion capture.",
        epilog="Run handspring COMMAND --help to see a command's flags.",
    )
    parser.add_argument(
        "--version", action="version", version=f"handspring {version('handspring')}"
    )
    under = parser.add_subparsers(metavar="COMMAND", required=True)
    train = _add(under, "train", commands.train, keys="train")
    train.usage = "%(prog)s [--arg_file FILE] [--flag value ...]"
    _add_simulate(under)
    _add_steer(under)
    _add_policy_commands(under)
    _add_motion_commands(under)
    _add_plot(under)
    _add(under, "list", commands.list_shipped)
    _add(under, "init", commands.init).add_argument(
        "folder", metavar="DIR", help="the folder in which to make args/"
    )
    _add(under, "doctor", commands.doctor)
    return parser


def _add(
    under: Any, name: str, run: Callable[..., None], keys: str | None = None
) -> argparse.ArgumentParser:
    """A command whose help is `run`'s docstring. `keys` names an entry of `COMMAND_KEYS`."""
    summary = str(run.__doc__).partition("\n")[0]
    command = under.add_parser(name, help=summary, description=run.__doc__, allow_abbrev=False)
    command.set_defaults(run=run)
    command.keys = keys
    return command


def _add_simulate(under: Any) -> None:
    add = _add(under, "simulate", commands.simulate).add_argument
    add("clip", metavar="CLIP", help="a motion file such as dance.fbx, or a name like mocap:run")
    add(
        "-o", "--output", action=Output, suffixes=TAKE_SUFFIXES, several=True,
        help="a file to write: a web page (.html), a video (.mp4 or .gif) or a motion (.glb, .bvh, "
        ".txt or .npz). Repeat the flag to write several",
    )  # fmt: skip
    motion_commands.add_performance_flags(add)
    add(
        "--rig", metavar="FILE",
        help="write a .glb or .bvh on this file's skeleton, or with none on the simulated "
        "character's (default: the clip's own, if it is motion capture)",
    )  # fmt: skip
    add("--policy", default="tracker", help=f"{_CHECKPOINT} (default: %(default)s)")
    add(
        "--refine_minutes", type=float, default=0, metavar="M",
        help="first train the policy on this clip for this long",
    )  # fmt: skip
    add("--no_search", action="store_true", help="run the policy once, which is faster and worse")
    add(
        "--seconds", type=float, metavar="S",
        help="how long to simulate; a looping clip repeats (default: the whole clip, once)",
    )  # fmt: skip
    add(
        "--seed", type=count(0, 2**63 - 1), default=0, metavar="N",
        help="another seed gives another take (default: %(default)s)",
    )  # fmt: skip
    add("--scene_file", metavar="FILE", help="the policy's scene file, if that names your own code")
    add("--json", action="store_true", help=_JSON)


def _add_steer(under: Any) -> None:
    add = _add(under, "steer", commands.steer, keys="steer").add_argument
    add(
        "clips", metavar="CLIPS", nargs="?", default="args/datasets/steering.json",
        help="walks, runs and turns: a dataset file, a folder, a glob, an archive or one clip "
        "(default: the built-in gaits)",
    )  # fmt: skip
    add(
        "--path", metavar="FILE",
        help="steer by this script, whose rows are a time, a speed and a direction in degrees; or "
        "write random, which is the default when there is no window",
    )  # fmt: skip
    add("--policy", default=DEFAULT_POLICY, help=f"{_CHECKPOINT} (default: %(default)s)")
    add("--json", action="store_true", help=f"{_JSON}, and open no window")


def _add_policy_commands(under: Any) -> None:
    add = _add(under, "eval", commands.evaluate, keys="eval").add_argument
    add("checkpoint", help=f"{_CHECKPOINT}; or a folder of seeds")
    add(
        "--episodes", type=count(1, 4096), default=32, metavar="N",
        help="how many episodes to average over (default: %(default)s)",
    )  # fmt: skip
    add(
        "--physics_refine", type=count(1, 64), metavar="N",
        help="split each physics step into N, to check that the policy does not rely on its size",
    )  # fmt: skip
    add(
        "--disturb", nargs="+", type=str.lower, default=[], metavar="NAME",
        help="turn on what otherwise happens only in training: any of the scene's events, such as "
        "push or latency; noise, for that of the sensors; or all",
    )  # fmt: skip
    add(
        "--best_of_two", action="store_true",
        help="for a PD-VF policy: also report the better of both signs of its embedding, tried "
        "in each held-out environment",
    )  # fmt: skip
    add("--json", action="store_true", help=_JSON)

    add = _add(under, "replay", commands.replay, keys="replay").add_argument
    add("checkpoint", help=_CHECKPOINT)

    add = _add(under, "record", commands.record, keys="record").add_argument
    add("checkpoint", help=_CHECKPOINT)
    add(
        "-o", "--output", action=Output, suffixes=[".npz"], required=True,
        help="the .npz file to write",
    )  # fmt: skip
    add(
        "--episodes", type=count(1, 100_000), default=25, metavar="N",
        help="how many episodes to record (default: %(default)s)",
    )  # fmt: skip

    add = _add(under, "inspect", commands.inspect).add_argument
    add("checkpoint", help=_CHECKPOINT)
    add("--json", action="store_true", help=_JSON)

    add = _add(under, "export", commands.export).add_argument
    add("checkpoint", help=_CHECKPOINT)
    add(
        "-o", "--output", action=Output, suffixes=[".onnx", ".safetensors"],
        help="the .onnx or .safetensors file to write",
    )  # fmt: skip
    add(
        "--deploy", type=user_path, metavar="DIR",
        help="for a robot: the folder in which to write the files for Unitree's deployment program",
    )  # fmt: skip

    add = _add(under, "sim2sim", sim2sim).add_argument
    add_sim2sim_flags(add)
    add("--json", action="store_true", help=_JSON)


def _add_motion_commands(under: Any) -> None:
    summary = "Import, check or view a motion clip."
    motion = under.add_parser("motion", help=summary, description=summary)
    motions = motion.add_subparsers(metavar="COMMAND", required=True)
    motion_commands.add_commands(motions)
    _add(motions, "view", commands.view_motion, keys="motion view").add_argument(
        "clip", metavar="CLIP", help="a clip file, a dataset file, or a name such as builtin:walk"
    )


def _add_plot(under: Any) -> None:
    add = _add(under, "plot", commands.plot).add_argument
    add("runs", nargs="+", metavar="RUN", help="a run folder, a folder of seeds, or a log.csv")
    add(
        "-o", "--output", action=Output, suffixes=[".png", ".svg", ".pdf"], required=True,
        help="the .png, .svg or .pdf file to write",
    )  # fmt: skip
    add(
        "--curves", nargs="+", default=[], metavar="COLUMN",
        help="the columns of log.csv to draw, such as reward/pose (default: the main results)",
    )  # fmt: skip
    add(
        "--x", choices=["samples", "wall_seconds", "iteration"], default="samples",
        help="the column for the horizontal axis (default: %(default)s)",
    )  # fmt: skip
