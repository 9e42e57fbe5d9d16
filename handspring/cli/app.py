"""The `handspring` command. Each command imports what it needs, so that help is instant."""

import argparse
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any, NoReturn

from handspring.cli import commands, motion_commands
from handspring.cli.flags import Output
from handspring.motion.errors import InputError
from handspring.motion.inputs import guarding_inputs
from handspring.run.failures import reporting
from handspring.solvers.communicator import Communicator, LaunchError, join, launcher_rank


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def _count(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"expected a whole number from {low} to {high}")
        return int(text)

    return parse


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="handspring", description="Teach simulated characters to move.")
    parser.add_argument(
        "--version", action="version", version=f"handspring {version('handspring')}"
    )
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)

    def add(
        name: str,
        run: Callable[..., None],
        checkpoint: bool = True,
        under: Any = subparsers,
    ) -> argparse.ArgumentParser:
        summary = str(run.__doc__).partition("\n")[0]
        command = under.add_parser(name, help=summary, description=run.__doc__, allow_abbrev=False)
        command.set_defaults(run=run)
        if checkpoint:
            command.add_argument(
                "checkpoint", help="a run folder, a checkpoint or a shipped policy"
            )
        return command

    add("train", commands.train, checkpoint=False)

    evaluate = add("eval", commands.evaluate)
    evaluate.set_defaults(takes_keys=True)
    evaluate.add_argument("--episodes", type=_count(1, 4096), default=32)
    evaluate.add_argument(
        "--physics_refine", type=_count(1, 64), default=1, metavar="N",
        help="split each physics step in N, to check that the policy does not depend on the step",
    )  # fmt: skip
    evaluate.add_argument(
        "--best_of_two", action="store_true",
        help="PD-VF: also report the better of both signs, tried in each held-out environment",
    )  # fmt: skip
    evaluate.add_argument("--json", action="store_true", help="print JSON and nothing else")

    add("replay", commands.replay).set_defaults(takes_keys=True)
    record = add("record", commands.record)
    record.set_defaults(takes_keys=True)
    record.add_argument(
        "-o", "--output", action=Output, suffixes=[".npz"], required=True, help="a .npz file"
    )
    record.add_argument("--episodes", type=_count(1, 100_000), default=25)
    add("inspect", commands.inspect).add_argument("--json", action="store_true")
    add("export", commands.export).add_argument(
        "-o", "--output", action=Output, suffixes=[".onnx", ".safetensors"], required=True
    )
    motion = subparsers.add_parser("motion", help="Import, check or view a clip.")
    motions: Any = motion.add_subparsers(metavar="COMMAND", required=True)
    motion_commands.add_commands(motions)
    view = add("view", commands.view_motion, checkpoint=False, under=motions)
    view.set_defaults(takes_keys=True)
    view.add_argument("clip", metavar="CLIP", help="a clip, a dataset, or such as builtin:walk")
    # Declared, so that a file to be written is never taken for the clip when its flag comes first.
    for key in commands.VIEW_KEYS:
        view.add_argument(f"--{key}", metavar="S" if key == "seconds" else "F")

    plot = add("plot", commands.plot, checkpoint=False)
    plot.add_argument("runs", nargs="+", metavar="RUN", help="a run folder")
    plot.add_argument(
        "-o",
        "--output",
        action=Output,
        suffixes=[".png", ".svg", ".pdf"],
        required=True,
        help="a .png, .svg or .pdf file",
    )
    plot.add_argument(
        "--curves", nargs="+", default=[], metavar="COLUMN",
        help="columns of log.csv (default: returns, survival and errors)",
    )  # fmt: skip
    plot.add_argument("--x", choices=["samples", "wall_seconds", "iteration"], default="samples")

    add("list", commands.list_shipped, checkpoint=False)
    add("init", commands.init, checkpoint=False).add_argument("folder", metavar="DIR")
    add("doctor", commands.doctor, checkpoint=False)
    return parser


def main(words: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if words is None else words)
    try:
        comm = join()
    except LaunchError as error:
        if launcher_rank() == 0:
            print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2) from None

    if words[:1] == ["train"] and not {"-h", "--help"} & set(words):
        with reporting(comm), guarding_inputs():
            commands.train(words[1:], comm)
    elif comm.is_root:  # every other command is one process's work
        with reporting(Communicator()), guarding_inputs():
            _run(words)


def _run(words: list[str]) -> None:
    if words[:1] == ["train"]:
        print(commands.train_help())
        return
    arguments, rest = build_parser().parse_known_args(words or ["--help"])
    if rest and not getattr(arguments, "takes_keys", False):
        raise InputError(f"unexpected {' '.join(rest)}. See handspring {words[0]} --help.")
    arguments.keys = rest
    arguments.run(arguments)
