"""`handspring sim2sim`, and what `export --deploy` shares with it."""

import argparse
import importlib.util
from collections.abc import Callable
from pathlib import Path

from handspring.base.errors import InputError
from handspring.base.files import find_file, user_path
from handspring.base.outputs import writing
from handspring.cli.flags import Output, count, number
from handspring.cli.motion_commands import add_rate_flag
from handspring.cli.reports import print_report

_LOOP_SECONDS = 20.0


def require_robots_extra() -> None:
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime", "yaml"))):
        raise InputError("This needs the robots extra. In the checkout: pip install '.[robots]'")


def add_sim2sim_flags(add: Callable[..., object]) -> None:
    add(
        "folder",
        metavar="DIR",
        type=user_path,
        help="the folder that holds policy.onnx and deploy.yaml",
    )
    add("--character_files", required=True, metavar="MODEL", help="the robot's MuJoCo model")
    add(
        "--motion_file",
        required=True,
        metavar="CLIP",
        help="the motion that the policy is to follow",
    )
    add_rate_flag(add)
    add(
        "--seconds", type=number(0.1, 3600), metavar="S",
        help=f"how long to run (default: the whole clip, or {_LOOP_SECONDS:g} s of one that loops)",
    )  # fmt: skip
    add(
        "--runs", type=count(1, 4096), default=1, metavar="N",
        help="how many runs to make, each with its own disturbances (default: %(default)s)",
    )  # fmt: skip
    add(
        "--delay", type=number(0, 1), default=0.0, metavar="S",
        help="the seconds that each target takes to reach the motors, such as 0.02",
    )  # fmt: skip
    add("--noise", action="store_true", help="add noise to the sensors")
    add(
        "--friction", type=number(0.01, 10), nargs=2, metavar=("LOW", "HIGH"),
        help="draw each run's friction from this range",
    )  # fmt: skip
    add(
        "--push", type=number(0, 10), default=0.0, metavar="SPEED",
        help="every 1 to 3 seconds, add this many m/s to the robot in a random direction",
    )  # fmt: skip
    add("--seed", type=count(0, 2**63 - 1), default=0, metavar="N", help="the disturbances' seed")
    add(
        "--export", action=Output, suffixes=[".npz"],
        help="write the run that ended soonest as a .npz clip, for handspring motion view",
    )  # fmt: skip


def sim2sim(arguments: argparse.Namespace) -> None:
    """Run a robot's deployment folder as Unitree's program would, on its model in plain MuJoCo.

    It shares no simulation with training, so it tests the very files that the robot would get.
    """
    require_robots_extra()
    import numpy as np

    from handspring.deploy.sim2sim.folder import Deployment
    from handspring.deploy.sim2sim.judge import Disturbances, Judge
    from handspring.deploy.sim2sim.world import World
    from handspring.motion.clips.clip import Clip
    from handspring.motion.formats.npz_clip import write_npz_clip
    from handspring.motion.loading import load_character, load_clips

    deployment = Deployment(arguments.folder)
    character = load_character(arguments.character_files, [Path()])
    if not character.physics or len(character.hinges) < len(character.joints):
        raise InputError(
            f"--character_files {arguments.character_files}: name the MJCF or URDF model of a "
            "robot, whose joints are all hinges."
        )
    clips = load_clips(arguments.motion_file, character, [Path()], fps=arguments.motion_fps)
    if len(clips) != 1:
        raise InputError(
            f"--motion_file {arguments.motion_file}: holds {len(clips)} clips. Name one."
        )
    clip, world = clips[0], World(find_file(arguments.character_files, [Path()]), character)
    seconds = arguments.seconds or (_LOOP_SECONDS if clip.loop else clip.duration)
    judge = Judge(
        deployment, world, character, clip, seconds if clip.loop else min(seconds, clip.duration)
    )
    friction = arguments.friction and (min(arguments.friction), max(arguments.friction))
    disturbances = Disturbances(arguments.delay, arguments.noise, friction, arguments.push)
    report, worst = judge.report(arguments.runs, arguments.seed, disturbances)
    if arguments.export:
        run = Clip("sim2sim", judge.dt * np.arange(len(worst.qpos)), worst.qpos, loop=False)
        with writing(arguments.export, "--export") as draft:
            write_npz_clip(run, character, draft)
    print_report(report, arguments.json)
