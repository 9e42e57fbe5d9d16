"""The world loop: iterate, log, evaluate, save, and stop when told to."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import threadpoolctl

from handspring.config.options import Options
from handspring.demos.npz import demo_arrays, write_demo_npz
from handspring.motion.errors import InputError, log
from handspring.run.checkpoint import Tree
from handspring.run.experiment import Experiment, new_experiment, resumed_experiment
from handspring.run.failures import TrainingError
from handspring.run.folder import RunFolder, keep_policy
from handspring.run.logs import RunLog
from handspring.run.progress import ProgressBar
from handspring.solvers.communicator import Communicator
from handspring.solvers.runtime import lasting_imports, start_tensorflow

if TYPE_CHECKING:
    from handspring.run.world import World


def run_training(options: Options, comm: Communicator) -> Path:
    """Train until a limit or a signal. Returns the run folder."""
    with contextlib.ExitStack() as cleanup:
        job = _Job(options, comm, cleanup)
        job.run()
        return job.path


class _Job:
    """One launch. Only rank 0 has the folder, the log and the progress bar."""

    folder: RunFolder
    run_log: RunLog
    world: "World"

    def __init__(self, options: Options, comm: Communicator, cleanup: contextlib.ExitStack) -> None:
        self.options, self.comm, self.cleanup = options, comm, cleanup
        self.started = time.monotonic()
        self.signalled = cleanup.enter_context(_stop_requests())
        self.checkpoint: Tree | None = None
        self.experiment, self.path, self.earlier_seconds = comm.on_root(self._open, (InputError,))

    def _open(self) -> tuple[Experiment, Path, float | None]:
        options, path = self.options, Path(self.options.run.output_path).expanduser()
        if options.run.resume:
            self.folder = RunFolder.reopen(path)
            self.cleanup.callback(self.folder.close)
            self.checkpoint = self.folder.latest()
            if self.checkpoint:
                experiment = resumed_experiment(options, self.checkpoint)
                return experiment, self.folder.path, self.checkpoint["progress"]["wall_seconds"]
            log.warning(f"{self.folder.path} ended before its first save, so it starts over.")
            return new_experiment(options), self.folder.path, None
        experiment = new_experiment(options)
        self.folder = RunFolder.create(path, numbered="output_path" not in options.typed)
        self.cleanup.callback(self.folder.close)
        return experiment, self.folder.path, None

    def run(self) -> None:
        self._build_world()
        world, config, limits = self.world, self.experiment.agent, self.experiment.limits
        self._on_disk(self._open_log)
        if self.earlier_seconds is None:
            self._save(is_best=False)
        bar = ProgressBar(limits, self.started, world.iteration, world.collector.samples)
        done, interrupted = self._should_stop()
        while not done:
            row = world.iterate()
            done, interrupted = self._should_stop()
            scheduled = world.iteration % config.output_iters == 0
            # A signal may leave only seconds, so saving comes without an evaluation then.
            evaluates = (scheduled or done) and not interrupted
            results, is_best = world.evaluate() if evaluates else ({}, False)
            row |= {"wall_seconds": self._wall_seconds()} | results
            self._on_disk(self._write_row, row)
            if self.options.run.dump_rollouts and (rollout := world.collector.latest):
                self._on_disk(self._dump, self.comm.gather(demo_arrays(rollout)))
            keep = self.experiment.int_output_path and config.int_output_iters
            keep = bool(keep and world.iteration % config.int_output_iters == 0)
            if scheduled or done or keep:
                self._save(is_best, keep)
            if self.comm.is_root:
                bar.update(row, final=done)
        ending = "Stopped; --resume continues" if interrupted else "Finished"
        log.info(f"{ending} at iteration {world.iteration}: {self.path}")

    def _build_world(self) -> None:
        if warning := self.comm.crowding():
            log.warning(warning)
        verb = "Training" if self.earlier_seconds is None else "Resuming"
        log.info(
            f"{verb} {self.experiment.agent.agent_type} on {self.comm.size} rank(s): {self.path}"
        )
        device = self.options.run.device
        gpus = start_tensorflow(device)
        if self.comm.max(int(device == "gpu" and not gpus)):
            raise InputError("--device gpu: TensorFlow finds no GPU. Use --device cpu.")
        with lasting_imports():
            from handspring.run.world import World  # imports TensorFlow

        self.cleanup.enter_context(threadpoolctl.threadpool_limits(1))
        # A diverging run is reported once, by the world, and not by a flood of NumPy warnings.
        self.cleanup.enter_context(np.errstate(over="ignore", invalid="ignore"))
        self.world = World(self.experiment, self.comm)
        self.cleanup.callback(self.world.close)
        if self.earlier_seconds is None:
            self.world.begin()
        else:
            self.world.restore(self.checkpoint)
            self.checkpoint = None

    def _open_log(self) -> None:
        self.folder.write_config(self.experiment.config() | self.experiment.factory.settings())
        self.run_log = RunLog(self.path, self.world.iteration)
        self.cleanup.callback(self.run_log.close)

    def _write_row(self, row: dict[str, float]) -> None:
        self.run_log.write(row)

    def _dump(self, parts: list[dict[str, np.ndarray]]) -> None:
        (self.path / "rollouts").mkdir(exist_ok=True)
        write_demo_npz(parts, self.path / "rollouts" / f"{self.world.iteration:08d}.npz")

    def _wall_seconds(self) -> float:
        return (self.earlier_seconds or 0) + time.monotonic() - self.started

    def _should_stop(self) -> tuple[bool, bool]:
        """Whether to stop, and whether that is for a signal. Every rank gets the same answer."""
        limits = self.experiment.limits
        minutes = (time.monotonic() - self.started) / 60
        counts = self.world.iteration, self.world.collector.samples, minutes
        goals = limits.max_iters, limits.max_samples, limits.max_minutes
        reached = self.world.agent.finished or any(
            goal is not None and at >= goal for at, goal in zip(counts, goals, strict=True)
        )
        reached, signalled = self.comm.max([int(reached), int(self.signalled.is_set())])
        return bool(reached or signalled), bool(signalled)

    def _save(self, is_best: bool, keep: bool = False) -> None:
        tree = self.world.snapshot(self._wall_seconds())

        def write() -> None:
            self.run_log.sync()
            self.folder.save(tree, is_best)
            if keep:
                keep_policy(tree, Path(str(self.experiment.int_output_path)))

        self._on_disk(write)

    def _on_disk(self, write: Callable[..., None], *arguments: Any) -> None:
        def attempt() -> None:
            try:
                write(*arguments)
            except OSError as error:
                raise TrainingError(
                    f"Cannot write to {error.filename or self.path}: {error.strerror}. Earlier "
                    "checkpoints are untouched: make room, then continue with --resume."
                ) from None

        self.comm.on_root(attempt, (TrainingError,))


@contextlib.contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turns SIGINT and SIGTERM into a flag. A second SIGINT interrupts at once."""
    requested = threading.Event()

    def request(number: int, frame: object) -> None:
        if number == signal.SIGINT and requested.is_set():
            raise KeyboardInterrupt
        requested.set()

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    previous = {number: signal.signal(number, request) for number in numbers}
    try:
        yield requested
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
