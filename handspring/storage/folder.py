"""Run folders: choosing one, locking it, and keeping its checkpoints."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import filelock

from handspring.base.errors import InputError, log
from handspring.base.files import user_path
from handspring.base.inputs import refuse_input
from handspring.base.outputs import DRAFTS, require_writable, write_atomically
from handspring.base.paths import PACKAGE
from handspring.storage.checkpoint import (
    SUFFIX,
    DamagedCheckpoint,
    Tree,
    read_checkpoint,
    team_of,
    write_checkpoint,
)

KEPT_CHECKPOINTS = 3
STOP_FILE = "STOP"
_SECONDS_TO_DIE = 3  # a launcher may return before its killed ranks have let go of the lock
_SEED = re.compile(r"seed_(0|[1-9][0-9]*)")
_TENSORFLOW_1 = re.compile(r"\.ckpt(-\d+)?(\.index|\.meta|\.data-\d+-of-\d+)?$")


class RunFolder:
    """Locked from construction to `close`. The system frees the lock if the process dies."""

    def __init__(self, path: Path) -> None:
        self.path, self._checkpoints = path, path / "checkpoints"
        self._lock = filelock.FileLock(path / ".lock", timeout=_SECONDS_TO_DIE)
        try:
            self._checkpoints.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"{path}: another job is training here. Stop it, or choose another --output_path."
            ) from None
        except OSError as error:
            raise InputError(
                f"{path}: cannot write here ({error.strerror}). Change --output_path."
            ) from None
        for leftover in [*self._checkpoints.glob(DRAFTS), *self._checkpoints.glob(".tmp*")]:
            leftover.unlink()

    def require_unused(self) -> None:
        if any(self._checkpoints.glob(f"*{SUFFIX}")) or (self.path / "log.csv").exists():
            raise _taken(self.path)

    def require_no_inputs(self) -> None:
        """Refuses if the command has read a file that training here would replace."""
        for path in [self.path / "config.json", self.path / "log.csv", *_rollouts_of(self.path)]:
            refuse_input(path, "--output_path")

    def write_config(self, config: dict[str, Any]) -> None:
        write_atomically(self.path / "config.json", json.dumps(config, indent=2).encode() + b"\n")

    def latest(self) -> Tree | None:
        """The newest sound checkpoint, if any was saved. Damaged newer ones are set aside."""
        if not checkpoints_of(self.path):
            if (best := self._checkpoints / f"best{SUFFIX}").exists():
                raise InputError(
                    f"--resume: {self.path} has no numbered checkpoint, and starting over would "
                    f"replace {best.name}. Start a new run with --model_files {best}."
                )
            return None
        tree, damaged = _newest_sound(self.path)
        for path in damaged:
            path.replace(path.with_suffix(".damaged"))
        return tree

    def save(self, tree: Tree, is_best: bool) -> None:
        if is_best:
            write_checkpoint(tree, self._checkpoints / f"best{SUFFIX}")
        write_checkpoint(tree, self._checkpoints / checkpoint_name(tree))
        for old in checkpoints_of(self.path)[:-KEPT_CHECKPOINTS]:
            old.unlink()

    def close(self) -> None:
        self._lock.release()


def new_folder(path: Path, numbered: bool, seeds: Sequence[int], dumps_rollouts: bool) -> Path:
    """Where a new run, or the runs of `seeds`, will go: `path`, or its next numbered subfolder.

    Every seed's folder is made now, so that `--resume` knows of those that have not begun.
    """
    require_writable(path, f"--output_path {path}")
    if numbered:
        path = claim_number(path)
    if seed_runs(path) or (seeds and _is_run(path)):
        raise _taken(path)
    runs = [seed_folder(path, seed) for seed in seeds]
    for run in [path, *runs]:
        names = ["config.json", "log.csv", STOP_FILE] if run in runs or not seeds else [STOP_FILE]
        needed = [run / name for name in names] + (_rollouts_of(run) if dumps_rollouts else [])
        in_the_way = next(filter(os.path.lexists, needed), None)
        # A run that is there is refused later, once its lock has shown whether it is still live.
        if in_the_way and not checkpoints_of(run):
            raise InputError(
                f"{in_the_way} exists, and training would replace it. Choose another "
                f"--output_path{', or add --resume' * _is_run(run)}."
            )
        if dumps_rollouts:
            require_writable(run / "rollouts", "--dump_rollouts")
    for run in runs:
        RunFolder(run).close()
    return path


def seed_folder(parent: Path, seed: int) -> Path:
    return parent / f"seed_{seed}"


def seed_runs(parent: Path) -> dict[int, Path]:
    """The run of each seed, if `parent` is a folder of seeds and not itself a run."""
    runs = [] if _is_run(parent) else filter(_is_run, parent.glob("seed_*"))
    return dict(sorted((int(m[1]), run) for run in runs if (m := _SEED.fullmatch(run.name))))


def find_seed_runs(name: str, folders: Sequence[Path] = (Path(),)) -> list[Path]:
    """The runs that have begun, if `name` is a folder of seeds, and otherwise none."""
    path = next(filter(os.path.exists, (folder / user_path(name) for folder in folders)), None)
    runs = list(seed_runs(newest_run(path)).values()) if path else []
    begun = [run for run in runs if (run / "log.csv").exists() or checkpoints_of(run)]
    if runs and not begun:
        raise InputError(f"{name}: no seed has begun training yet.")
    if waiting := [run.name for run in runs if run not in begun]:
        log.warning(f"{name}: leaving out {', '.join(waiting)}, where training has not begun.")
    return begun


def newest_run(path: Path) -> Path:
    """`path` if it is a run or a folder of seeds; else its highest numbered subfolder that is."""
    places = [path, *reversed(_numbered(path))]
    return next((place for place in places if _is_run(place) or seed_runs(place)), path)


def shipped_policies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(PACKAGE.glob(f"data/*{SUFFIX}"))}


def open_checkpoint(name: str, folders: Sequence[Path] = (Path(),)) -> Tree:
    """From a checkpoint file, a run folder, a folder of numbered runs, or a shipped policy.

    Where that holds several agents, `NAME/AGENT` stands for one of them.
    """
    tried = list(dict.fromkeys(folder / user_path(name) for folder in folders))
    shipped = shipped_policies()
    path = next(filter(os.path.exists, tried), shipped.get(name.lower()))
    for place in [] if path else tried:
        if os.path.isfile(place.parent) or checkpoints_of(newest_run(place.parent)):  # noqa: PTH113
            if "teams" in (tree := open_checkpoint(str(place.parent))):
                return team_of(tree, place.name, str(place.parent))
            break
    if _TENSORFLOW_1.search(name) and not (path and path.is_dir()):
        raise InputError(
            f"{name} is a TensorFlow 1 checkpoint. Its policy is fitted to Bullet's physics and to "
            "other observations, so it must be retrained: run handspring train with the matching "
            "train_*.txt arg file (args/ppo.txt or args/amp.txt with its --motion_file is far "
            "faster), then pass the run folder as --model_files."
        )
    if path is None:
        raise InputError(
            f"{name}: no such checkpoint or run. Tried {', '.join(map(str, tried))}. The shipped "
            f"policies are {', '.join(shipped)}."
        )
    if path.is_file():
        return read_checkpoint(path)
    run = path.parent if path.name == "checkpoints" else newest_run(path)
    if seeds := list(seed_runs(run).values()):
        raise InputError(f"{path}: holds a run for each seed. Name one, such as {seeds[0]}.")
    if not checkpoints_of(run):
        raise InputError(f"{path}: holds no checkpoint. Name a run folder or a {SUFFIX} file.")
    return _newest_sound(run)[0]


def open_agent(name: str, folders: Sequence[Path] = (Path(),), team: str = "") -> Tree:
    """The checkpoint of one agent. If `name` holds several, `team` says which."""
    tree = open_checkpoint(name, folders)
    return team_of(tree, team or None if "teams" in tree else None, name)


def checkpoint_name(tree: Tree) -> str:
    return f"{tree['progress']['iteration']:08d}{SUFFIX}"


def _taken(path: Path) -> InputError:
    return InputError(
        f"{path} already holds a run. Add --resume to continue it, or choose another --output_path."
    )


def _rollouts_of(run: Path) -> list[Path]:
    return [path for path in run.glob("rollouts/*.npz") if path.stem.isdecimal()]


def _is_run(path: Path) -> bool:
    return os.path.isdir(path / "checkpoints")  # noqa: PTH112, as it never raises


def checkpoints_of(run: Path) -> list[Path]:
    saved = [path for path in run.glob(f"checkpoints/*{SUFFIX}") if path.stem.isdecimal()]
    return sorted(saved, key=lambda path: int(path.stem))


def _numbered(parent: Path) -> list[Path]:
    numbered = [path for path in parent.glob("[0-9]*") if path.name.isdecimal()]
    return sorted(numbered, key=lambda path: int(path.name))


def claim_number(parent: Path) -> Path:
    number = max((int(path.name) for path in _numbered(parent)), default=0)
    while True:
        number += 1
        try:
            (parent / f"{number:03d}").mkdir(parents=True)
            return parent / f"{number:03d}"
        except OSError as error:
            if not (parent / f"{number:03d}").exists():  # else another job took it first
                raise InputError(
                    f"{parent}: cannot write here ({error.strerror}). Change --output_path."
                ) from None


def _newest_sound(run: Path) -> tuple[Tree, list[Path]]:
    damaged: list[Path] = []
    for path in reversed(checkpoints_of(run)):
        try:
            tree = read_checkpoint(path)
        except DamagedCheckpoint:
            damaged.append(path)
            continue
        if damaged:
            log.warning(f"{', '.join(map(str, damaged))}: damaged. Using {path.name} instead.")
        return tree, damaged
    raise InputError(
        f"{run}: every numbered checkpoint is damaged. Restore one from a backup, or try "
        f"checkpoints/best{SUFFIX} as --model_files."
    )
