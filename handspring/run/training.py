"""The training loop, which iterates, logs, evaluates and saves until it is time to stop."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import threadpoolctl

from handspring.base.errors import InputError, log
from handspring.base.outcome import Outcome
from handspring.base.outputs import replacing
from handspring.base.progress import Progress, asks_to_stop, tell
from handspring.config.options import Options
from handspring.demos.npz import demo_arrays, write_demo_npz
from handspring.evaluation.learned import Goal
from handspring.run.experiment import Experiment
from handspring.run.failures import TrainingError
from handspring.run.launch import OpenRun, open_runs
from handspring.run.progress import ProgressBar
from handspring.run.stopping import STOP_FILE, Stop, StopRequests, stop_requests
from handspring.solvers.communicator import Communicator
from handspring.solvers.runtime import lasting_imports, start_tensorflow
from handspring.storage.logs import RunLog

if TYPE_CHECKING:
    from handspring.run.shared_world import SharedWorld
    from handspring.run.world import World


def run_training(options: Options, comm: Communicator) -> Outcome:
    """Train each run until it ends. The result is their folder, and any request to stop early."""
    home, stop, failures = Path(), Stop.NO, []
    with stop_requests() as requests, contextlib.closing(open_runs(options)) as runs:
        while not stop:
            job = _Job(options, comm, requests)
            if not job.open(runs):
                break
            with job.cleanup:
                failures.append(job.run())
            home, stop = job.plan.home, requests.agree(comm)
        failure = " ".join(filter(None, failures)) or None
        return Outcome(failure=failure, result=(home, requests.agree(comm)))


class _Plan(NamedTuple):
    """What every rank knows of a run."""

    experiment: Experiment
    home: Path
    path: Path
    earlier_seconds: float | None
    """How long the run trained before this launch. None if it is new."""


class _Job:
    """One launch of one run. Only rank 0 has the folder, the log and the progress bar."""

    plan: _Plan
    opened: OpenRun
    run_log: RunLog
    world: "World | SharedWorld"

    def __init__(self, options: Options, comm: Communicator, requests: StopRequests) -> None:
        self.options, self.comm, self.requests = options, comm, requests
        self.started, self.cleanup = time.monotonic(), contextlib.ExitStack()
        self.callback_error: Exception | None = None
        self.dumped = False

    def open(self, runs: Iterator[OpenRun]) -> bool:
        """Takes on the next of `runs`, if there is one."""

        def describe() -> _Plan | None:
            if not (opened := next(runs, None)):
                return None
            self.opened, path, tree = opened, opened.folder.path, opened.checkpoint
            self.requests.folders = list({opened.home, path})
            seconds = tree["progress"]["wall_seconds"] if tree else None
            return _Plan(opened.experiment, opened.home, path, seconds)

        if plan := self.comm.on_root(describe, (InputError,)):
            self.plan, self.experiment, self.path = plan, plan.experiment, plan.path
        return plan is not None

    def run(self) -> str | None:
        """Returns what to tell the user if the run ends without reaching its goal."""
        self._build_world()
        world, limits = self.world, self.experiment.limits
        config = self.experiment.agent.for_ranks(self.comm.size)
        self._on_disk(self._open_log)
        if self.plan.earlier_seconds is None:
            self._save(is_best=False)
        bar = ProgressBar(limits, self.started, world.iteration, world.samples)
        done, interrupted = self._should_stop()
        while not done:
            row = world.iterate()
            done, interrupted = self._should_stop()
            scheduled = world.iteration % config.output_iters == 0
            # A signal may leave only seconds, so saving comes without an evaluation then.
            # A warm start may have been all that an easy clip needed.
            first_chance = world.iteration == 1 and world.goal is not None
            evaluates = (scheduled or done or first_chance) and not interrupted
            results, is_best = world.evaluate() if evaluates else ({}, False)
            done = done or world.learned
            row |= {"wall_seconds": self._wall_seconds()} | results
            self._on_disk(lambda row: self.run_log.write(row), row)
            if self._callback_stops(row):
                done = interrupted = True
            if self.options.run.dump_rollouts and (rollout := world.latest):
                self.dumped = True
                self._on_disk(self._dump, self.comm.gather(demo_arrays(rollout)))
            keep = self.experiment.int_output_path and config.int_output_iters
            keep = bool(keep and world.iteration % config.int_output_iters == 0)
            if scheduled or done or keep:
                self._save(is_best, keep)
            if self.comm.is_root:
                bar.update(row, final=done)
        if self.options.run.dump_rollouts and not (self.dumped or interrupted):
            log.warning("--dump_rollouts had no effect, because the agent collected no samples.")
        failure = self._judge(world.goal) if world.goal and not interrupted else None
        ending = "Stopped; --resume continues" if interrupted else "Finished"
        log.info(f"{ending} at iteration {world.iteration}: {self.path}")
        if self.callback_error:
            raise self.callback_error
        return failure

    def _judge(self, goal: Goal) -> str | None:
        """To stop short of the goal is a failure, unless at a limit that the user typed."""
        asked = (
            f"with few falls, at its own speed, and with a pose error under {goal.pose_error:.3f} m"
        )
        if self.world.learned:
            log.info(f"The clip is learned, {asked}.")
            return None
        shortfall = f"The clip is not yet learned {asked}. To go on, --resume with a higher limit."
        if self.comm.max(int(bool(self._limits_reached() & self.options.typed))):
            log.info(shortfall)
            return None
        return f"{self.path} reached its limit. {shortfall}"

    def _build_world(self) -> None:
        if warning := self.comm.crowding():
            log.warning(warning)
        verb = "Training" if self.plan.earlier_seconds is None else "Resuming"
        types = " and ".join(own.agent.agent_type for own in self.experiment.by_team().values())
        log.info(f"{verb} {types} on {self.comm.size} rank(s): {self.path}")
        if self.comm.size > 1:  # some launchers kill the ranks at Ctrl-C, before they can save
            log.info(f"To save and stop early: touch {self.plan.home / STOP_FILE}")
        device = self.options.run.device
        agents = [own.agent for own in self.experiment.by_team().values()]
        gpus = start_tensorflow(device, any(agent.has_convolutions for agent in agents))
        if self.comm.max(int(device == "gpu" and not gpus)):
            raise InputError("--device gpu: TensorFlow finds no GPU. Use --device cpu.")
        with lasting_imports():
            from handspring.run.shared_world import SharedWorld  # imports TensorFlow
            from handspring.run.world import World

        self.cleanup.enter_context(threadpoolctl.threadpool_limits(1))
        # A diverging run is reported once, by the world, and not by a flood of NumPy warnings.
        self.cleanup.enter_context(np.errstate(over="ignore", invalid="ignore"))
        self.world = (SharedWorld if self.experiment.others else World)(self.experiment, self.comm)
        self.cleanup.callback(self.world.close)
        if self.plan.earlier_seconds is None:
            self.world.begin()
        else:
            self.world.restore(self.opened.checkpoint if self.comm.is_root else None)
            if self.comm.is_root:
                self.opened.checkpoint = None  # it may hold a large buffer

    def _open_log(self) -> None:
        self.opened.folder.write_config(
            self.experiment.config() | self.experiment.factory.settings()
        )
        self.run_log = RunLog(self.path, self.world.iteration)
        self.cleanup.callback(self.run_log.close)

    def _dump(self, parts: list[dict[str, np.ndarray]]) -> None:
        (self.path / "rollouts").mkdir(exist_ok=True)
        with replacing(self.path / "rollouts" / f"{self.world.iteration:08d}.npz", ".npz") as draft:
            write_demo_npz(parts, draft)

    def _callback_stops(self, row: dict[str, float]) -> bool:
        """Tells any listener on rank 0. If it raises, the run is saved before the error goes on."""
        answer: object = False
        if self.comm.is_root:
            seen = {k: v if isinstance(v, int) else float(v) for k, v in row.items()}
            seen = {key: value for key, value in seen.items() if math.isfinite(value)}
            if self.path != self.plan.home:
                seen["seed"] = self.experiment.seed
            try:
                total = self.experiment.limits.max_samples
                answer = tell(Progress("Training", self.world.samples, total, "sample", seen))
            except Exception as error:
                answer, self.callback_error = True, error
        return bool(self.comm.max(int(asks_to_stop(answer))))

    def _wall_seconds(self) -> float:
        return (self.plan.earlier_seconds or 0) + time.monotonic() - self.started

    def _limits_reached(self) -> set[str]:
        counts = {
            "max_iters": self.world.iteration,
            "max_samples": self.world.samples,
            "max_minutes": (time.monotonic() - self.started) / 60,
        }
        limits = self.experiment.limits.model_dump(exclude_none=True)
        return {key for key, count in counts.items() if count >= limits.get(key, math.inf)}

    def _should_stop(self) -> tuple[bool, bool]:
        """Whether to stop, and whether a user asked to. Every rank gets the same answer."""
        reached = self.world.finished or bool(self._limits_reached())
        asked = bool(self.requests.agree(self.comm))
        return bool(self.comm.max(int(reached))) or asked, asked

    def _save(self, is_best: bool, keep: bool = False) -> None:
        tree = self.world.snapshot(self._wall_seconds())

        def write() -> None:
            self.run_log.sync()
            self.opened.folder.save(tree, is_best)
            if keep and self.opened.policies:
                self.opened.policies.keep(tree)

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
