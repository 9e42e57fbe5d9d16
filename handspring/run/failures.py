"""Ends a job on an error: one message, one exit status, and no rank left waiting."""

import logging
import os
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from handspring.base.errors import InputError, log, printable
from handspring.base.progress import Cancelled
from handspring.solvers.communicator import Communicator

_SECONDS_TO_AGREE = 2.0


class TrainingError(RuntimeError):
    """Training cannot go on, for a reason that the message explains."""


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()


@contextmanager
def reporting(comm: Communicator) -> Iterator[None]:
    """Print rank 0's notices, and turn an exception on any rank into the job's exit."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log.addHandler(handler)
    log.setLevel(logging.INFO if comm.is_root else logging.CRITICAL)
    log.propagate = False
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        if isinstance(error, BrokenPipeError) and comm.size == 1:  # as after `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise SystemExit(1) from None
        _exit(error, comm)
    except SystemExit as error:
        if comm.size == 1:
            raise
        _exit(TrainingError(f"sys.exit({error.code!r}) was called during the job."), comm)
    finally:
        log.removeHandler(handler)
        log.propagate = True


def _exit(error: BaseException, comm: Communicator) -> None:
    status = 2 if isinstance(error, InputError) else 1
    if isinstance(error, (KeyboardInterrupt, Cancelled)):
        message = "Interrupted."
    elif isinstance(error, (InputError, TrainingError)):
        message = f"error: {error}"
    else:
        message = "".join(traceback.format_exception(error)).rstrip()
    message = printable(message)

    if comm.fail_together(_SECONDS_TO_AGREE):
        if comm.is_root:
            print(message, file=sys.stderr)
        raise SystemExit(status)
    # If several ranks failed, the lowest speaks and ends the job before the others do.
    time.sleep(min(0.3 * comm.rank, 4))
    print(f"Rank {comm.rank} of {comm.size} failed.\n{message}", file=sys.stderr)
    comm.abort(status)
