"""Run folders: choosing one, locking it, and keeping its checkpoints."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import filelock

from handspring.motion.errors import InputError, log
from handspring.paths import PACKAGE
from handspring.run.checkpoint import (
    SUFFIX,
    DamagedCheckpoint,
    Tree,
    policy_only,
    read_checkpoint,
    write_atomically,
    write_checkpoint,
)

KEPT_CHECKPOINTS = 3
_SECONDS_TO_DIE = 3  # a launcher may return before its killed ranks have let go of the lock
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
        for leftover in [*self._checkpoints.glob(".*.partial"), *self._checkpoints.glob(".tmp*")]:
            leftover.unlink()

    @classmethod
    def create(cls, path: Path, numbered: bool) -> "RunFolder":
        """A folder for a new run: `path` itself, or its next numbered subfolder."""
        if numbered:
            return cls(_claim_number(path))
        folder = cls(path)
        if _checkpoints_of(path) or (path / "log.csv").exists():
            folder.close()
            raise InputError(
                f"{path} already holds a run. Add --resume to continue it, or choose another "
                "--output_path."
            )
        return folder

    @classmethod
    def reopen(cls, path: Path) -> "RunFolder":
        run = newest_run(path)
        if not _is_run(run):
            raise InputError(
                f"--resume: {path} holds no run. Check --output_path, or drop --resume."
            )
        return cls(run)

    def write_config(self, config: dict[str, Any]) -> None:
        write_atomically(self.path / "config.json", json.dumps(config, indent=2).encode() + b"\n")

    def latest(self) -> Tree | None:
        """The newest sound checkpoint, if any was saved. Damaged newer ones are set aside."""
        if not _checkpoints_of(self.path):
            return None
        tree, damaged = _newest_sound(self.path)
        for path in damaged:
            path.replace(path.with_suffix(".damaged"))
        return tree

    def save(self, tree: Tree, is_best: bool) -> None:
        if is_best:
            write_checkpoint(tree, self._checkpoints / f"best{SUFFIX}")
        write_checkpoint(tree, self._checkpoints / _file_name(tree))
        for old in _checkpoints_of(self.path)[:-KEPT_CHECKPOINTS]:
            old.unlink()

    def close(self) -> None:
        self._lock.release()


def keep_policy(tree: Tree, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_checkpoint(policy_only(tree), folder / _file_name(tree))


def newest_run(path: Path) -> Path:
    """`path` if it is a run, and otherwise its highest numbered subfolder that is."""
    runs = [] if _is_run(path) else [run for run in _numbered(path) if _is_run(run)]
    return runs[-1] if runs else path


def shipped_policies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(PACKAGE.glob(f"data/*{SUFFIX}"))}


def open_checkpoint(name: str, folders: Sequence[Path] = (Path(),)) -> Tree:
    """From a checkpoint file, a run folder, a folder of numbered runs, or a shipped policy."""
    tried, shipped = list(dict.fromkeys(folder / name for folder in folders)), shipped_policies()
    path = next((path for path in tried if path.exists()), shipped.get(name.lower()))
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
    if not _checkpoints_of(run):
        raise InputError(f"{path}: holds no checkpoint. Name a run folder or a {SUFFIX} file.")
    return _newest_sound(run)[0]


def _file_name(tree: Tree) -> str:
    return f"{tree['progress']['iteration']:08d}{SUFFIX}"


def _is_run(path: Path) -> bool:
    return (path / "checkpoints").is_dir()


def _checkpoints_of(run: Path) -> list[Path]:
    saved = [path for path in run.glob(f"checkpoints/*{SUFFIX}") if path.stem.isdecimal()]
    return sorted(saved, key=lambda path: int(path.stem))


def _numbered(parent: Path) -> list[Path]:
    numbered = [path for path in parent.glob("[0-9]*") if path.name.isdecimal()]
    return sorted(numbered, key=lambda path: int(path.name))


def _claim_number(parent: Path) -> Path:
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
    for path in reversed(_checkpoints_of(run)):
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
