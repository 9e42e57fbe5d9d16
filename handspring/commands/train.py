"""`handspring train`, and `handspring plot`, which draws what it logs."""

from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from handspring.base.errors import InputError, log
from handspring.base.outcome import Outcome
from handspring.commands.options import CommandOptions, Output, UserPath
from handspring.commands.replay import replay_in_place_of_training
from handspring.config.effects import REPLAY_KEYS
from handspring.config.options import KEYS, options_from
from handspring.solvers.communicator import join
from handspring.solvers.runtime import lasting_imports

DEFAULT_RECIPE = "args/amp.txt"


class TrainOptions(CommandOptions):
    shares = frozenset(KEYS)


def train(options: TrainOptions) -> Outcome:
    """Train an agent, in one process or in several under mpiexec.

    Start from a recipe, such as --arg_file args/amp.txt, and override any of its
    flags on the command line. Run handspring list to see the recipes.
    """
    shared, comm = options.shared, join()
    if not shared.typed:
        log.info(f"No arguments, so running --arg_file {DEFAULT_RECIPE}. See --help.")
        shared = comm.on_root(partial(options_from, arg_file=DEFAULT_RECIPE), (InputError,))
    run = shared.run
    if not run.train_agents or shared.scene.scene == "kin_char":
        return comm.on_root(partial(replay_in_place_of_training, shared), (InputError,))
    if given := sorted(shared.given & REPLAY_KEYS):
        raise InputError(f"--{given[0]} is for replays. Use handspring replay after training.")
    with lasting_imports():
        from handspring.config.agent_file import load_agent
    for name in run.agent_files:  # refused sooner here, before MuJoCo is imported
        comm.on_root(partial(load_agent, name, run.set, shared.folders, run.device), (InputError,))
    with lasting_imports():
        from handspring.run.training import run_training
    return run_training(shared, comm)


class PlotOptions(CommandOptions):
    positional = "runs"
    runs: list[str]
    """One or more run folders, folders of seeds, or `log.csv` files."""
    output: Annotated[UserPath, Output(".png", ".svg", ".pdf")]
    """The `.png`, `.svg` or `.pdf` file to write."""
    curves: list[str] = Field([])
    """The columns of `log.csv` to draw, such as `reward/pose`, in place of the main results."""
    x: Literal["samples", "wall_seconds", "iteration"] = "samples"
    """The column for the horizontal axis."""


def plot(options: PlotOptions) -> Outcome:
    """Draw the learning curves of one run, or compare several.

    A folder of seeds is drawn as its mean, inside a band of one standard deviation
    either way.
    """
    from handspring.evaluation.plot import write_plot

    write_plot(options.runs, options.output, options.curves, options.x)
    return Outcome()
