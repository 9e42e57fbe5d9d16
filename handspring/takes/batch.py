"""Many clips, simulated side by side, and one table."""

import logging
import signal
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from handspring.base.errors import InputError, log
from handspring.base.inputs import files_read, guarding_inputs
from handspring.base.outcome import Outcome, tabulate
from handspring.base.outputs import require_writable
from handspring.base.progress import Cancelled, progress
from handspring.motion.formats import NotMotion
from handspring.motion.loading import load_character, load_robot
from handspring.replay.outputs import check_outputs
from handspring.replay.rigs import find_rig
from handspring.takes.listing import Entry
from handspring.takes.request import Request, make_take
from handspring.takes.take import Take

_WAKING_SECONDS = 0.25
_COLUMNS = "seconds", "local_error_m", "foot_slide_mps", "assisted_seconds", "peak_assist"
_GRADES = "followed", "close", "unaided"


class Result(NamedTuple):
    report: dict[str, Any]
    cause: str = ""
    warnings: Sequence[str] = ()
    take: Take | None = None


@dataclass(eq=False)
class Batch:
    """What `simulate` returns for many clips.

    Attributes:
        takes: Each clip's take, by the name in the report. A take that was written to a folder is
            not kept, so that a large batch fits in memory.
    """

    outcome: Outcome
    takes: dict[str, Take] = field(default_factory=dict)

    def report(self) -> dict[str, Any]:
        """The figures that `handspring simulate --json` prints."""
        return self.outcome.report()

    def __str__(self) -> str:
        return self.outcome.as_text()


def simulate_batch(
    request: Request,
    entries: list[Entry],
    folder: Path | None,
    formats: Sequence[str],
    cores: int,
    unpacked: ExitStack,
) -> Batch:
    """`request` says how to simulate each entry. `unpacked` holds any files from an archive."""
    if folder:
        require_writable(folder, f"-o {folder}")
    requests = [
        replace(
            request,
            shared=entry.shared,
            outputs=[folder / f"{entry.stem}.{ending}" for ending in formats] if folder else [],
            kept=request.kept and not folder,
        )
        for entry in entries
    ]
    check_outputs([path for each in requests for path in each.outputs])
    _check_flags(requests[0])
    results: dict[int, Result | None] = {
        index: _failed(entry.fault) for index, entry in enumerate(entries) if entry.fault
    }
    waiting = sorted(set(range(len(entries))) - results.keys(), key=lambda i: -entries[i].size)
    read = files_read()
    jobs: dict[int, Job] = {
        index: partial(_attempt, requests[index], entries[index].place, read) for index in waiting
    }
    with progress(None, "Simulating", len(jobs), "clip") as bar:
        finished = _run(jobs, [entries[i].size for i in waiting], cores, partial(bar.update, 0))
        with closing(finished):
            for index, result in finished:
                results[index] = result
                bar.update()
    named = {entry.name: done for i, entry in enumerate(entries) if (done := results[i])}
    batch = Batch(_outcome(named), {name: done.take for name, done in named.items() if done.take})
    if batch.takes:  # writing a take on its own rig reads that file again
        weakref.finalize(held := _Held(), unpacked.pop_all().close)
        for take in batch.takes.values():
            take.guard = partial(held.guard, read)
    return batch


def _check_flags(request: Request) -> None:
    """Refuses at once what would make every clip fail."""
    shared, rig = request.shared, request.shared.replay.rig
    character = load_character(shared.run.character_files, shared.folders)
    if shared.run.robot_file:
        load_robot(shared.run.robot_file, character, shared.folders, shared.import_options.limb_map)
    request.set.read(shared)
    # Whose bones a map is for depends on the clip, and so does a body that is built.
    if rig and not shared.capture.bone_map and request.body != "rig":
        find_rig(
            shared.changed(motion_file=None), character, request.outputs, False, later=request.kept
        )


class _Held:
    """Unpacked files are removed once no take refers to this."""

    def guard(self, read: frozenset[Path]) -> AbstractContextManager[object]:
        return guarding_inputs(read)


Job = Callable[[int], Result | None]
"""Is told how many cores it may use."""


def _run(
    jobs: dict[int, Job], sizes: list[int], cores: int, wake: Callable[[], object]
) -> Generator[tuple[int, Result | None], None, None]:
    """`jobs` come largest first. One that would keep the others waiting gets all the cores."""
    waiting = list(jobs)
    while waiting:
        workers = min(cores, len(waiting))
        left = sizes[-len(waiting) :]
        if workers > 1 and left[0] <= 1.5 * sum(left) / workers:
            yield from _side_by_side({index: jobs[index] for index in waiting}, cores, wake)
            return
        index = waiting.pop(0)
        yield index, jobs[index](cores)


def _side_by_side(
    jobs: dict[int, Job], cores: int, wake: Callable[[], object]
) -> Iterator[tuple[int, Result | None]]:
    """Each worker has a pool to itself, so that one that dies takes only its own clip with it."""
    import loky  # unlike multiprocessing, it does not run the user's script again in each worker

    new_pool = partial(loky.ProcessPoolExecutor, 1, initializer=_prepare_worker)
    pools, waiting = [new_pool() for _ in range(min(cores, len(jobs)))], list(jobs)
    idle = list(range(len(pools)))
    running: dict[Future[Result | None], tuple[int, int]] = {}
    try:
        while waiting or running:
            while waiting and idle:
                index, lane = waiting.pop(0), idle.pop()
                running[pools[lane].submit(jobs[index], cores // len(pools))] = index, lane
            wake()
            for future in wait(running, _WAKING_SECONDS, FIRST_COMPLETED).done:
                index, lane = running.pop(future)
                idle.append(lane)
                try:
                    result = future.result()
                except BrokenExecutor:
                    result = _failed("Its process was killed, perhaps for want of memory.")
                    pools[lane] = new_pool()
                yield index, result
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=bool(running))


def _prepare_worker() -> None:
    import threadpoolctl

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its workers
    threadpoolctl.threadpool_limits(1)


def _attempt(request: Request, place: str, read: frozenset[Path], cores: int) -> Result | None:
    """None for a file that holds no motion, such as an index of the folder."""

    def placed(message: object) -> str:
        return (
            str(message).replace(request.shared.run.motion_file, place) if place else str(message)
        )

    try:
        with _noting_warnings() as warnings, guarding_inputs(read):
            take = make_take(request, cores)
    except NotMotion:
        return None
    except Cancelled:
        raise
    except InputError as error:
        return _failed(placed(error))
    except Exception as error:
        return _failed(f"It could not be simulated ({type(error).__name__}: {error}).")
    report = {"outputs": list(map(str, request.outputs))} | take.report()
    cause = take.account.cause
    kept = take if request.kept else None
    return Result(report, cause.label if cause else "", [*map(placed, warnings)], kept)


def _failed(message: str) -> Result:
    return Result({"outputs": [], **dict.fromkeys(_GRADES, False), "failure": message})


@contextmanager
def _noting_warnings() -> Iterator[list[str]]:
    """One clip's notices and bars would bury the batch's, so only its warnings are kept."""
    warnings: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        warnings.append(record.getMessage())
        return False

    level = log.level
    log.setLevel(logging.WARNING)
    log.addFilter(note)
    try:
        yield warnings
    finally:
        log.removeFilter(note)
        log.setLevel(level)


def _outcome(results: dict[str, Result]) -> Outcome:
    if not results:
        raise InputError("None of those files holds a motion. Name a folder of clips.")
    clips: list[dict[str, Any]] = [
        {"name": name} | result.report for name, result in results.items()
    ]
    totals = {grade: sum(clip[grade] for clip in clips) for grade in _GRADES}
    rows = [
        {"name": clip["name"], "result": _grade(clip)}
        | {key: round(clip[key], 3) if key in clip else None for key in _COLUMNS}
        | {"cause": result.cause}
        for clip, result in zip(clips, results.values(), strict=True)
    ]
    summary = "Of {} clips, {followed} were followed, {close} closely and {unaided} unaided."
    text = f"{tabulate({'clips': rows}).lstrip()}\n\n{summary.format(len(clips), **totals)}"
    warnings = [*dict.fromkeys(said for result in results.values() for said in result.warnings)]
    failures = [f"\n  {_named(clip)}" for clip in clips if "failure" in clip]
    failure = f"{len(failures)} of {len(clips)} clips were lost or could not be simulated."
    figures = {"total": len(clips), **totals, "clips": clips}
    return Outcome(figures, failure + "".join(failures) if failures else None, warnings, text)


def _named(clip: dict[str, Any]) -> str:
    """A message about a file begins with its path already."""
    name, failure = clip["name"], clip["failure"]
    return failure if failure.partition(": ")[0].endswith(name) else f"{name}: {failure}"


def _grade(clip: dict[str, Any]) -> str:
    if not clip["followed"]:
        return "lost" if "fell_at" in clip else "error"
    return "unaided" if clip["unaided"] else "helped" if clip["close"] else "loose"
