"""What each command does. The docstrings are their help."""

import importlib.util
import json
import math
import shlex
from argparse import Namespace
from typing import Any

from handspring.motion.errors import InputError, log, printable
from handspring.motion.files import user_path
from handspring.solvers.communicator import Communicator
from handspring.solvers.runtime import lasting_imports

_DEFAULT_RECIPE = "args/amp.txt"
VIEW_KEYS = ("character_files", "html", "video", "export", "seconds")


def train(words: list[str], comm: Communicator) -> None:
    """Train an agent, alone or under mpiexec."""
    with lasting_imports():
        from handspring.config.agent_file import load_agent
        from handspring.config.options import parse_options

    if not words:
        log.info(f"No arguments, so running --arg_file {_DEFAULT_RECIPE}. See --help.")
    options = comm.on_root(
        lambda: parse_options(words or ["--arg_file", _DEFAULT_RECIPE]), (InputError,)
    )
    if options.run.train_agents and options.scene.scene != "kin_char":
        if given := sorted(options.replay.model_fields_set):
            raise InputError(f"--{given[0]} is for replays. Use handspring replay after training.")
        if name := options.run.agent_files:  # refused sooner here, before MuJoCo is imported
            comm.on_root(lambda: load_agent(name, options.run.set, options.folders), (InputError,))
        with lasting_imports():
            from handspring.run.training import run_training

        run_training(options, comm)
    else:
        from handspring.replay.command import run_replay

        comm.on_root(lambda: run_replay(options.run.model_files, options), (InputError,))


def train_help() -> str:
    from handspring.config.descriptions import descriptions
    from handspring.config.options import GROUPS

    keys = {key: text for group in GROUPS for key, text in descriptions(group).items()}
    lines = [f"  --{key:<26}{text}" for key, text in keys.items()]
    return "\n".join(["usage: handspring train [--arg_file FILE] [--key value ...]", "", *lines])


def evaluate(arguments: Namespace) -> None:
    """Evaluate a policy, without exploration noise.

    Also takes --seed, and the scene keys of train, which replace the checkpoint's.
    """
    from handspring.config.options import parse_options
    from handspring.evaluation.seeds import over_seeds, with_spreads
    from handspring.evaluation.trained import open_trained

    options = parse_options(arguments.keys)

    def evaluate_one(name: str) -> dict[str, float]:
        trained = open_trained(name, options)
        report = trained.evaluate(arguments.episodes, options.run.seed, arguments.physics_refine)
        if arguments.best_of_two:
            report |= trained.best_of_two(arguments.episodes, options.run.seed)
        return report

    report: dict[str, Any] = over_seeds(arguments.checkpoint, options.folders, evaluate_one)
    _print(report if arguments.json else with_spreads(report), arguments.json)


def replay(arguments: Namespace) -> None:
    """Watch a policy in a window, or write its motion to a file.

    Takes --html F.html, --video F.mp4 or F.gif, --export F.txt, F.bvh or F.npz, --seconds S,
    --seed N, and the scene keys of train, which replace the checkpoint's.
    """
    from handspring.config.options import parse_options
    from handspring.replay.command import run_replay

    run_replay(arguments.checkpoint, parse_options(arguments.keys))


def record(arguments: Namespace) -> None:
    """Write a policy's episodes as demonstrations.

    Also takes --seed, --demo_noise, and the scene keys of train, which replace the checkpoint's.
    """
    from handspring.config.options import parse_options
    from handspring.demos.npz import demo_arrays, write_demo_npz
    from handspring.demos.recording import MOST_ENVS, play_episodes
    from handspring.envs.scene import EvalSettings
    from handspring.evaluation.trained import open_trained
    from handspring.outputs import writing

    options, episodes = parse_options(arguments.keys), arguments.episodes
    trained = open_trained(arguments.checkpoint, options)
    env = trained.make_env(min(episodes, MOST_ENVS), EvalSettings(measured=False))
    policy, seed, noise = trained.policy_for(env), options.run.seed, options.demos.demo_noise
    with writing(arguments.output, "-o") as draft:
        arrays = demo_arrays(play_episodes(env, policy.act, episodes, seed, noise, policy.reset))
        write_demo_npz([arrays], draft)
    steps, mean = len(arrays["rewards"]), arrays["rewards"].sum() / episodes
    log.info(f"{episodes} episodes, {steps} steps, mean return {mean:.5g}")


def inspect(arguments: Namespace) -> None:
    """Say what a checkpoint holds."""
    from handspring.run.checkpoint import weights_sha256
    from handspring.run.folder import open_checkpoint

    tree = open_checkpoint(arguments.checkpoint)
    factory, progress = tree["environment"], tree["progress"]
    summary = {
        "format_version": tree["format_version"],
        "agent": tree["config"]["agent"]["AgentType"],
        "environment": factory["env"] if "env" in factory else factory["scene"]["scene"],
        "clips": [clip["name"] for clip in factory.get("clips", {}).values()],
        "iteration": progress["iteration"],
        "samples": progress["samples"],
        "wall_seconds": progress["wall_seconds"],
        "resumable": "ranks" in tree,
        "weights_sha256": weights_sha256(tree["agent"]),
    }
    _print(summary, arguments.json)


def export(arguments: Namespace) -> None:
    """Write the policy alone: as .onnx for other programs, or as .safetensors for sharing."""
    from handspring.outputs import writing
    from handspring.run.checkpoint import SUFFIX, policy_only, write_checkpoint
    from handspring.run.folder import open_checkpoint

    tree = open_checkpoint(arguments.checkpoint)
    with writing(arguments.output, "-o") as draft:
        if draft.suffix == SUFFIX:
            write_checkpoint(policy_only(tree), draft)
        elif importlib.util.find_spec("onnx"):
            from handspring.export.writer import write_onnx

            write_onnx(tree, draft)
        else:
            raise InputError("ONNX needs the onnx extra. In the checkout: pip install '.[onnx]'")


def view_motion(arguments: Namespace) -> None:
    """Play a clip or a dataset in a window, or write it to a file.

    The options are those of replay, and the character is builtin:humanoid unless one is named.
    """
    from handspring.config.options import parse_options
    from handspring.replay.command import run_replay

    given = {key: getattr(arguments, key) for key in VIEW_KEYS}
    given |= {"scene": "kin_char", "motion_file": arguments.clip}
    words = [f"--{key}={value}" for key, value in given.items() if value is not None]
    run_replay(None, parse_options([*arguments.keys, *words]))


def plot(arguments: Namespace) -> None:
    """Draw the learning curves of one run, or compare several."""
    from handspring.evaluation.plot import write_plot

    write_plot(arguments.runs, arguments.output, arguments.curves, arguments.x)


def list_shipped(arguments: Namespace) -> None:
    """List the policies, recipes, nets and clips that ship with Handspring."""
    from handspring.cli.catalog import catalog

    print(catalog())


def init(arguments: Namespace) -> None:
    """Copy the recipes to a folder, for editing. Overwrites nothing."""
    from handspring.cli.catalog import copy_recipes

    folder = user_path(arguments.folder)
    written, kept = copy_recipes(folder)
    already = f", and left alone {len(kept)} that were there" if kept else ""
    print(
        printable(f"Wrote {len(written)} files in {folder / 'args'}{already}. Edit them, then run:")
    )
    print(printable(f"  handspring train --arg_file {shlex.quote(str(folder / _DEFAULT_RECIPE))}"))


def doctor(arguments: Namespace) -> None:
    """Check the installation."""
    from handspring.cli.doctor import run_checks

    if not run_checks():
        raise SystemExit(1)


def _print(report: dict[str, Any], as_json: bool) -> None:
    report = {k: None if isinstance(v, float) and math.isnan(v) else v for k, v in report.items()}
    if as_json:
        print(json.dumps(report))
        return
    width = max(16, *map(len, report))
    for key, value in report.items():
        text = ", ".join(value) if isinstance(value, list) else value
        text = f"{value:.5g}" if isinstance(value, float) else text
        print(printable(f"{key:<{width}} {'-' if text in (None, '') else text}"))
