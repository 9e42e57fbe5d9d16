"""What each command does. The docstrings are their help."""

import importlib.util
import shlex
from argparse import Namespace
from functools import partial
from typing import TYPE_CHECKING, Any

from handspring.base.errors import InputError, log, printable
from handspring.base.files import user_path
from handspring.base.outputs import writing
from handspring.cli.reports import print_report
from handspring.cli.robot_commands import require_robots_extra
from handspring.solvers.communicator import Communicator
from handspring.solvers.runtime import lasting_imports

if TYPE_CHECKING:
    from handspring.config.options import Options

_DEFAULT_RECIPE = "args/amp.txt"


def train(words: list[str], comm: Communicator) -> None:
    """Train an agent, in one process or in several under mpiexec.

    Start from a recipe, such as --arg_file args/amp.txt, and override any of its flags on the
    command line. Run handspring list to see the recipes.
    """
    with lasting_imports():
        from handspring.config.agent_file import load_agent
        from handspring.config.effects import REPLAY, report_unused
        from handspring.config.options import parse_options

    if not words:
        log.info(f"No arguments, so running --arg_file {_DEFAULT_RECIPE}. See --help.")
    options = comm.on_root(
        lambda: parse_options(words or ["--arg_file", _DEFAULT_RECIPE]), (InputError,)
    )
    run = options.run
    if run.train_agents and options.scene.scene != "kin_char":
        if given := sorted(options.replay.model_fields_set):
            raise InputError(f"--{given[0]} is for replays. Use handspring replay after training.")
        for name in run.agent_files:  # refused sooner here, before MuJoCo is imported
            comm.on_root(
                partial(load_agent, name, run.set, options.folders, run.device), (InputError,)
            )
        with lasting_imports():
            from handspring.run.training import run_training

        run_training(options, comm)
    else:
        from handspring.replay.command import run_replay

        plays_clips = options.scene.scene == "kin_char"
        used = REPLAY | {"train_agents"} | (set() if plays_clips else {"model_files"})
        report_unused(options, used, "a replay")
        comm.on_root(lambda: run_replay(run.model_files, options), (InputError,))


def options_of(arguments: Namespace, *fixed: str) -> "Options":
    """The flags that a command shares with `train`. It warns of those that it does not use."""
    from handspring.config.effects import COMMAND_KEYS, report_unused
    from handspring.config.options import parse_options

    options = parse_options([*arguments.key_words, *fixed])
    used = COMMAND_KEYS[arguments.command] | {word[2:].partition("=")[0] for word in fixed}
    report_unused(options, used, f"handspring {arguments.command}")
    return options


def simulate(arguments: Namespace) -> None:
    """Make a motion clip physical: a simulated character performs it, from first frame to last.

    It prints how closely the clip was followed, and where and why it could not be.
    """
    from handspring.replay.display import video
    from handspring.replay.rigs import check_outputs
    from handspring.takes.command import simulate_clip

    outputs = arguments.output or []
    if any(path.suffix.lower() in video.SUFFIXES for path in outputs):
        video.open_gl().free()  # for its message, before any work is done
    check_outputs(arguments.rig, outputs)
    flags = {"seed": arguments.seed, "scene_file": arguments.scene_file, "take": arguments.take}
    flags |= {"fit": arguments.fit, "rig": arguments.rig}
    take = simulate_clip(
        arguments.clip, arguments.policy, not arguments.no_search, arguments.refine_minutes,
        arguments.seconds, flags, outputs,
    )  # fmt: skip
    for path in outputs:
        take.write(path)
    report = take.report()
    for obstacle in report["obstacles"]:
        span = " to ".join(dict.fromkeys(f"{obstacle[end]:.1f}" for end in ("start", "end")))
        log.warning(f"At {span} s, {obstacle['cause']}.")
    if not arguments.json:
        del report["obstacles"]
    print_report(report, arguments.json)


def steer(arguments: Namespace) -> None:
    """Drive a physical character with the arrow keys or a script. It needs no training.

    It moves as the clips do. Push it with the full stop, and it keeps its balance or falls.
    """
    from handspring.replay.steering.command import steer

    options = options_of(arguments, f"--motion_file={arguments.clips}")
    print_report(steer(arguments.policy, arguments.path, options, arguments.json), arguments.json)


def evaluate(arguments: Namespace) -> None:
    """Measure how well a policy does, with no exploration noise.

    For a folder of seeds, each figure is the mean over the seeds, with its standard deviation. The
    scene comes from the checkpoint, and any scene flag that you give replaces the saved value.
    """
    from handspring.config.effects import EVALUATE
    from handspring.evaluation.opening import open_for
    from handspring.evaluation.seeds import over_seeds, with_spreads
    from handspring.factories.gym import GymFactory

    options = options_of(arguments)

    def evaluate_one(name: str) -> dict[str, float]:
        trained, refine = open_for(EVALUATE, name, options), arguments.physics_refine
        if refine and isinstance(trained.factory, GymFactory):
            log.warning("--physics_refine has no effect on a Gymnasium environment.")
        report = trained.evaluate(
            arguments.episodes, options.run.seed, refine or 1, arguments.disturb
        )
        if arguments.best_of_two:
            report |= trained.best_of_two(arguments.episodes, options.run.seed)
        return report

    report: dict[str, Any] = over_seeds(arguments.checkpoint, options.folders, evaluate_one)
    print_report(report if arguments.json else with_spreads(report), arguments.json)


def replay(arguments: Namespace) -> None:
    """Watch a policy in a window, or write its motion as a web page, a video or a clip.

    The scene comes from the checkpoint, and any scene flag that you give replaces the saved value.
    """
    from handspring.replay.command import run_replay

    run_replay(arguments.checkpoint, options_of(arguments))


def record(arguments: Namespace) -> None:
    """Save a policy's episodes as demonstrations, for another agent to imitate.

    The scene comes from the checkpoint, and any scene flag that you give replaces the saved value.
    """
    from handspring.config.effects import RECORD
    from handspring.demos.npz import demo_arrays, write_demo_npz
    from handspring.demos.recording import MOST_ENVS, play_episodes
    from handspring.envs.scene.scene import EvalSettings
    from handspring.evaluation.opening import open_for
    from handspring.storage.checkpoint import team_of

    options, episodes = options_of(arguments), arguments.episodes
    trained = open_for(RECORD, arguments.checkpoint, options)
    team_of(trained.whole or {}, None, arguments.checkpoint)  # refuses several agents at once
    env = trained.make_env(min(episodes, MOST_ENVS), EvalSettings(measured=False))
    policy, seed, noise = trained.policy_for(env), options.run.seed, options.demos.demo_noise
    arrays = demo_arrays(play_episodes(env, policy.act, episodes, seed, noise, policy.reset))
    with writing(arguments.output, "-o") as draft:
        write_demo_npz([arrays], draft)
    steps, mean = len(arrays["rewards"]), arrays["rewards"].sum() / episodes
    log.info(f"{episodes} episodes, {steps} steps, mean return {mean:.5g}")


def inspect(arguments: Namespace) -> None:
    """Describe a checkpoint: its agent, its environment and how long it has trained."""
    from handspring.storage.checkpoint import weights_sha256
    from handspring.storage.folder import open_checkpoint
    from handspring.storage.stored_clips import stored_names

    tree = open_checkpoint(arguments.checkpoint)
    factory, progress = tree["environment"], tree["progress"]
    agents = tree.get("teams", {"": tree})
    networks = {team: own["agent"]["networks"] for team, own in agents.items()}
    summary = {
        "format_version": tree["format_version"],
        "agent": ", ".join(own["config"]["agent"]["AgentType"] for own in agents.values()),
        "environment": factory["env"] if "env" in factory else factory["scene"]["scene"],
        "clips": stored_names(factory.get("clips", {})),
        "iteration": progress["iteration"],
        "samples": progress["samples"],
        "wall_seconds": progress["wall_seconds"],
        "resumable": all("ranks" in own for own in agents.values()),
        "weights_sha256": weights_sha256(tree.get("agent") or {"networks": networks}),
    } | ({"agents": list(agents)} if "teams" in tree else {})
    print_report(summary, arguments.json)


def export(arguments: Namespace) -> None:
    """Write only the policy: as .onnx, as .safetensors for sharing, or as a robot's folder."""
    from handspring.storage.checkpoint import SUFFIX, policy_only, team_of, write_checkpoint
    from handspring.storage.folder import open_checkpoint

    if not (arguments.output or arguments.deploy):
        raise InputError("Say what to write, with -o FILE or --deploy DIR.")
    tree = open_checkpoint(arguments.checkpoint)
    if arguments.deploy:
        require_robots_extra()
        from handspring.deploy.export.robot_folder import write_deployment

        write_deployment(team_of(tree, None, arguments.checkpoint), arguments.deploy)
    if not arguments.output:
        return
    with writing(arguments.output, "-o") as draft:
        if draft.suffix == SUFFIX:
            write_checkpoint(policy_only(tree), draft)
        elif importlib.util.find_spec("onnx"):
            from handspring.deploy.export.writer import write_onnx

            write_onnx(team_of(tree, None, arguments.checkpoint), draft)
        else:
            raise InputError("ONNX needs the onnx extra. In the checkout: pip install '.[onnx]'")


def view_motion(arguments: Namespace) -> None:
    """Play a clip or a dataset with no physics, in a window or into a file."""
    from handspring.replay.command import view_clips

    view_clips(options_of(arguments, "--scene=kin_char", f"--motion_file={arguments.clip}"))


def plot(arguments: Namespace) -> None:
    """Draw the learning curves of one run, or compare several.

    A folder of seeds is drawn as its mean, inside a band of one standard deviation either way.
    """
    from handspring.evaluation.plot import write_plot

    write_plot(arguments.runs, arguments.output, arguments.curves, arguments.x)


def list_shipped(arguments: Namespace) -> None:
    """List the policies, recipes, nets and clips that ship with Handspring."""
    from handspring.cli.catalog import catalog

    print(catalog())


def init(arguments: Namespace) -> None:
    """Copy the shipped recipes to a folder, for you to edit. No existing file is replaced."""
    from handspring.cli.catalog import copy_recipes

    folder = user_path(arguments.folder)
    written, kept = copy_recipes(folder)
    already = f", and left alone {len(kept)} that were there" if kept else ""
    print(
        printable(f"Wrote {len(written)} files in {folder / 'args'}{already}. Edit them, then run:")
    )
    print(printable(f"  handspring train --arg_file {shlex.quote(str(folder / _DEFAULT_RECIPE))}"))


def doctor(arguments: Namespace) -> None:
    """Check that physics, learning, MPI and video work on this machine."""
    from handspring.cli.doctor import run_checks

    if not run_checks():
        raise SystemExit(1)
