"""Opens the run, or the run of each seed, that `train` asks for. Only rank 0 does this."""

from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from handspring.base.errors import InputError, log
from handspring.base.files import user_path
from handspring.config.effects import (
    DEMO_KEYS,
    TRAIN,
    report_idle,
    report_scene_keys,
    report_unused,
)
from handspring.config.options import Options
from handspring.demos.sources import EXPERT
from handspring.evaluation.seeds import read_seeds, require_like, settings_of
from handspring.factories.gym import GymFactory
from handspring.run.experiment import Experiment, new_experiment, resumed_experiment
from handspring.run.stopping import STOP_FILE
from handspring.storage.checkpoint import Tree
from handspring.storage.folder import (
    RunFolder,
    checkpoints_of,
    new_folder,
    newest_run,
    seed_folder,
    seed_runs,
)
from handspring.storage.kept_policies import PolicyFolder, check_policy_folder


@dataclass
class OpenRun:
    home: Path
    """The folder of the whole command. It is the run's own, unless there are several seeds."""
    folder: RunFolder
    experiment: Experiment
    checkpoint: Tree | None = None
    policies: PolicyFolder | None = None


def open_runs(options: Options) -> Generator[OpenRun, None, None]:
    """Each run stays locked until the next one is asked for."""
    run, first = options.run, None
    home = user_path(run.output_path)
    if run.resume:
        home, seeds = _find(options)
        (home / STOP_FILE).unlink(missing_ok=True)  # it was meant for the launch before
    else:
        # Bad input is refused before any folder is made.
        seeds = run.seeds
        first = new_experiment(_for_seed(options, seeds[0]) if seeds else options)
        _report_idle_keys(first, options, resumed=False)
        if run.int_output_path:
            check_policy_folder(run.int_output_path, home)
        home = new_folder(home, "output_path" not in options.typed, seeds, run.dump_rollouts)
    places = {seed_folder(home, seed): _for_seed(options, seed) for seed in seeds}
    for path, own in (places or {home: options}).items():
        with ExitStack() as cleanup:
            folder = cleanup.enter_context(closing(RunFolder(path)))
            if run.resume:
                opened = OpenRun(home, folder, *_restore(folder, own, bool(seeds)))
                _report_idle_keys(opened.experiment, options, bool(opened.checkpoint))
                folder.require_no_inputs()
                (path / STOP_FILE).unlink(missing_ok=True)
            else:
                folder.require_unused()
                opened, first = OpenRun(home, folder, first or new_experiment(own)), None
            _open_policies(opened, cleanup)
            yield opened


def _find(options: Options) -> tuple[Path, list[int]]:
    """The folder to resume, and its seeds, of which a single run has none."""
    run, named = options.run, user_path(options.run.output_path)
    home = newest_run(named)
    if not (found := seed_runs(home)):
        if not (home / "checkpoints").is_dir():
            raise InputError(
                f"--resume: {named} holds no run. Check --output_path, or drop --resume."
            )
        if run.seeds:
            raise InputError(f"--seeds: {home} holds a single run. Resume it without --seeds.")
        return home, []
    seeds = run.seeds or ([run.seed] if "seed" in options.typed else list(found))
    waiting = [seed for seed in seeds if not checkpoints_of(seed_folder(home, seed))]
    if waiting and not run.agent_files:
        raise InputError(
            f"--resume: seed {waiting[0]} has not begun, so {home} does not hold its settings. "
            "Repeat the whole command that started the runs, and add --resume."
        )
    if waiting and (begun := read_seeds(found.values())):
        new = new_experiment(_for_seed(options, waiting[0]))
        configs = {team: own.config() for team, own in new.by_team().items()}
        remedy = "Repeat that run's settings, or choose another --output_path."
        settings = settings_of(configs, new.factory.settings())
        require_like(begun[0], settings, f"--resume: seed {waiting[0]}", remedy)
    return home, seeds


def _for_seed(options: Options, seed: int) -> Options:
    changes: dict[str, object] = {"seed": seed}
    if name := options.run.int_output_path:
        changes["int_output_path"] = str(seed_folder(user_path(name), seed))
    return replace(options, run=options.run.model_copy(update=changes))


def _restore(folder: RunFolder, options: Options, is_seed: bool) -> tuple[Experiment, Tree | None]:
    if checkpoint := folder.latest():
        return resumed_experiment(options, checkpoint), checkpoint
    if not is_seed:
        log.warning(f"{folder.path} ended before its first save, so it starts over.")
    anew = options.run.model_copy(update={"resume": False})
    return new_experiment(replace(options, run=anew)), None


def _report_idle_keys(experiment: Experiment, options: Options, resumed: bool) -> None:
    agent, typed = experiment.agent, options.typed
    if not options.run.train_agents:  # only the command line replays in place of training
        report_idle(typed & {"train_agents"}, "on train()")
    if isinstance(experiment.factory, GymFactory):
        report_scene_keys(options, TRAIN)
    if resumed:
        # They are not refused, as a run may be resumed by repeating the command that began it.
        for key in sorted(typed & {*DEMO_KEYS, "model_files", "reward_files"}):
            log.warning(f"--{key} has no effect on a run that continues from its checkpoint.")
    elif not agent.needs_demonstrations:
        report_idle(typed & DEMO_KEYS, f"on {agent.agent_type}, which uses no demonstrations")
    elif str(options.demos.demo_file).lower() != EXPERT:
        report_idle(typed & {"demo_noise"}, "on demonstrations from a file")
    if not agent.int_output_iters:
        report_unused(options, ["int_output_path"], "while the agent's IntOutputIters is 0")


def _open_policies(opened: OpenRun, cleanup: ExitStack) -> None:
    experiment, tree = opened.experiment, opened.checkpoint
    if not (experiment.int_output_path and experiment.agent.int_output_iters):
        return
    check_policy_folder(experiment.int_output_path, opened.folder.path)
    path, kept_until = user_path(experiment.int_output_path), -1
    if tree and (name := tree["config"]["int_output_path"]):
        earlier = user_path(name).resolve()
        if path.resolve() in (earlier, earlier.parent if earlier.name.isdecimal() else earlier):
            path, kept_until = user_path(name), tree["progress"]["iteration"]
    opened.policies = cleanup.enter_context(closing(PolicyFolder(path, kept_until)))
    opened.experiment = replace(experiment, int_output_path=str(opened.policies.path))
