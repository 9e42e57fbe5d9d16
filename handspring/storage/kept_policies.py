"""The folder that `--int_output_path` names, where a run keeps a policy every so often."""

import contextlib
from pathlib import Path

import filelock

from handspring.base.errors import InputError, log
from handspring.base.files import user_path
from handspring.base.outputs import require_writable
from handspring.storage.checkpoint import SUFFIX, Tree, policy_only, write_checkpoint
from handspring.storage.folder import checkpoint_name, claim_number


def check_policy_folder(name: str, run: Path) -> None:
    """Refuses a place that cannot hold the policies of the run in `run`."""
    path = user_path(name)
    require_writable(path, f"--int_output_path {path}")
    taken = {(run / own).resolve() for own in ("checkpoints", "config.json", "log.csv")}
    places = {path.resolve(), *path.resolve().parents}
    in_a_run = path.resolve().name == "checkpoints" and (path.resolve().parent / "log.csv").exists()
    if in_a_run or taken & places:
        raise InputError(
            f"--int_output_path {path}: a run keeps its own files there. Choose another folder."
        )


class PolicyFolder:
    """Locked until `close`. Where another run keeps policies, this one gets a numbered subfolder.

    Args:
        kept_until: The iteration up to which any policies in `path` are this run's own.
    """

    def __init__(self, path: Path, kept_until: int) -> None:
        try:
            if not self._claim(path, kept_until):
                self._claim(claim_number(path), kept_until)
                log.info(f"Another run keeps policies in {path}, so this one's go to {self.path}.")
        except OSError as error:
            raise InputError(
                f"--int_output_path {path}: cannot write here ({error.strerror})."
            ) from None

    def keep(self, tree: Tree) -> None:
        write_checkpoint(policy_only(tree), self.path / checkpoint_name(tree))

    def close(self) -> None:
        with contextlib.suppress(OSError):
            Path(self._lock.lock_file).unlink()
        self._lock.release()

    def _claim(self, path: Path, kept_until: int) -> bool:
        path.mkdir(parents=True, exist_ok=True)
        self.path, self._lock = path, filelock.FileLock(path / ".policies.lock", timeout=0)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            return False
        kept = [int(file.stem) for file in path.glob(f"*{SUFFIX}") if file.stem.isdecimal()]
        if max(kept, default=kept_until) > kept_until:
            self.close()
            return False
        return True
