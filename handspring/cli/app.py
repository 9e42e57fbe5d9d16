"""The `handspring` command: joins the MPI job, runs one command, and reports how it ended."""

import sys
import time
from collections.abc import Sequence
from importlib.metadata import version

from handspring.base.errors import InputError, log, printable, suggest
from handspring.base.inputs import guarding_inputs
from handspring.base.outcome import Outcome
from handspring.cli.help import command_help, overview
from handspring.commands import COMMANDS, find_command
from handspring.config.arg_file import parse_command_line
from handspring.config.options import KEYS
from handspring.run.failures import reporting
from handspring.run.stopping import exiting_cleanly
from handspring.solvers.communicator import Communicator, join
from handspring.solvers.launcher import LaunchError

_SECONDS_FOR_RANK_0 = 1.0


def main(words: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if words is None else words)
    try:
        comm = join()
    except LaunchError as error:
        if error.rank == 0:
            print(f"error: {error}", file=sys.stderr)
        else:  # Open MPI kills every rank when one exits, perhaps before rank 0 has said why
            time.sleep(_SECONDS_FOR_RANK_0)
        raise SystemExit(2) from None

    wants_help = bool({"-h", "--help"} & set(words))
    if wants_help or words[:1] != ["train"]:  # all else is one process's work
        if not comm.is_root:
            return
        comm = Communicator()
    with exiting_cleanly(), reporting(comm), guarding_inputs():
        status = _run(words, wants_help, comm)
    if status is not None:
        raise SystemExit(status)


def _run(words: list[str], wants_help: bool, comm: Communicator) -> int | None:
    """Returns an exit status, unless a command ran and succeeded."""
    length = 2 if words[:1] == ["motion"] else 1
    name, words = " ".join(words[:length]), words[length:]
    if name == "--version":
        print(f"handspring {version('handspring')}")
        return 0
    if wants_help or name in ("", "motion"):
        print(command_help(name) if name in COMMANDS else overview())
        return 0
    if name not in COMMANDS:
        raise InputError(f"handspring has no command {name[:80]!r}. {suggest(name, COMMANDS)}")
    command, model = find_command(name)

    def read_options() -> object:
        arguments = parse_command_line(words, KEYS | model.flags(), model.positional)
        return model.fill(arguments, f"handspring {name}")

    options = comm.on_root(read_options, (InputError,))
    outcome = command(options)
    comm.on_root(lambda: _show(outcome, getattr(options, "as_json", False)), ())
    return outcome.status or None


def _show(outcome: Outcome, as_json: bool) -> None:
    for warning in outcome.warnings:
        log.warning(warning)
    if text := outcome.as_json() if as_json else printable(outcome.as_text()):
        print(text, flush=True)
    if outcome.failure:
        print(printable(f"failed: {outcome.failure}"), file=sys.stderr)
