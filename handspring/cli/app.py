"""The `handspring` command: joins the MPI job, runs one command, and reports how it ended."""

import sys
import time
from collections.abc import Sequence

from handspring.base.inputs import guarding_inputs
from handspring.cli import commands
from handspring.cli.parser import build_parser
from handspring.run.failures import reporting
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

    if words[:1] == ["train"] and not {"-h", "--help"} & set(words):
        with reporting(comm), guarding_inputs():
            commands.train(words[1:], comm)
    elif comm.is_root:  # every other command is one process's work
        with reporting(Communicator()), guarding_inputs():
            arguments = build_parser().parse_args(words or ["--help"])
            arguments.run(arguments)
